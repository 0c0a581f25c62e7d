//! `ScheduledPool`: a `ThreadPool` whose queue holds timers.
//!
//! This module uses that pool through its public methods and through `pool::Timers`.

#![forbid(unsafe_code)]

mod builder;
#[cfg(feature = "serde")]
mod config;
mod handle;
mod invoke;
mod periodic;

use std::ops::Deref;

use crate::pool::forward_executor;
use crate::{BuildError, ThreadPool};

pub use crate::series::MissedTicks;
pub use builder::ScheduledBuilder;
pub use handle::ScheduledHandle;
pub use periodic::{AfterPanic, PeriodicHandle, ScheduleError};

/// A pool that runs tasks after a delay, or again and again. It has every method of
/// [`ScheduledHandle`].
///
/// Dropping it cancels the periodic tasks and the timers that are not yet due, and then does what
/// dropping a [`ThreadPool`] does.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use std::time::Duration;
///
/// let pool = ctlpool::ScheduledPool::new(2)?;
/// let time_out = pool.schedule(Duration::from_secs(30), || println!("too slow"))?;
/// // The answer came in time.
/// assert!(time_out.cancel());
/// # Ok(()) }
/// ```
#[doc(alias = "ScheduledThreadPoolExecutor")]
#[derive(Debug)]
pub struct ScheduledPool {
    owner: ThreadPool,
    handle: ScheduledHandle,
}

impl ScheduledPool {
    /// A pool of `core` threads. With none, one runs for as long as a timer is pending.
    ///
    /// # Errors
    ///
    /// If `core` is above 2²⁹ − 1.
    #[doc(alias = "newScheduledThreadPool")]
    pub fn new(core: usize) -> Result<Self, BuildError> {
        Self::builder().core_threads(core).build()
    }

    /// One thread, which runs tasks one at a time in the order of their due times. It cannot be resized.
    #[doc(alias = "newSingleThreadScheduledExecutor")]
    pub fn single() -> Self {
        Self::builder()
            .single()
            .build()
            .expect("a preset's settings are valid, so only the allocator can fail")
    }

    /// The default settings, to change and then build.
    pub fn builder() -> ScheduledBuilder {
        ScheduledBuilder::default()
    }

    /// A handle that other threads can schedule through. It does not keep the pool running.
    pub fn handle(&self) -> ScheduledHandle {
        self.handle.clone()
    }

    /// Shuts the pool down, as [`shutdown`](ScheduledHandle::shutdown) does, and does not wait.
    pub fn detach(self) {
        self.owner.detach();
    }
}

impl Deref for ScheduledPool {
    type Target = ScheduledHandle;

    #[inline]
    fn deref(&self) -> &ScheduledHandle {
        &self.handle
    }
}

forward_executor!(impl[][] ScheduledHandle, |pool| pool);
forward_executor!(impl[][] ScheduledPool, |pool| **pool);
