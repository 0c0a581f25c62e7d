//! The ways to make a `ThreadPool`: its builder, and the presets.

use std::time::Duration;

use super::{Builder, Queue, ThreadPool};
use crate::engine::MOST_THREADS;
use crate::error::BuildError;

impl ThreadPool {
    /// The default settings, to change and then build.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Up to `threads` threads behind an unbounded FIFO queue.
    ///
    /// # Errors
    ///
    /// If `threads` is 0 or above 2²⁹ − 1.
    #[doc(alias = "newFixedThreadPool")]
    pub fn fixed(threads: usize) -> Result<Self, BuildError> {
        Self::fixed_builder(threads).build()
    }

    /// As many threads as there are tasks at once. A thread retires after 60 idle seconds.
    #[doc(alias = "newCachedThreadPool")]
    pub fn cached() -> Self {
        Self::preset(Self::builder().core_threads(0).max_threads(MOST_THREADS).queue(Queue::handoff()))
    }

    /// One thread that runs tasks in the order of submission, across panics too. It cannot be resized.
    #[doc(alias = "newSingleThreadExecutor")]
    pub fn single() -> Self {
        Self::preset(Self::fixed_builder(1).single())
    }

    fn fixed_builder(threads: usize) -> Builder {
        Self::builder().threads(threads).keep_alive(Duration::ZERO).queue(Queue::unbounded())
    }

    fn preset(builder: Builder) -> Self {
        builder.build().expect("a preset's settings are valid, so only the allocator can fail")
    }
}
