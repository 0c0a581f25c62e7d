//! How late tasks start.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

/// A place for each of a number of tasks to write how late it started.
#[derive(Clone, Copy)]
pub(super) struct Records(&'static [AtomicU64]);

/// What one task carries to write its record.
#[derive(Clone, Copy)]
pub(super) struct Stopwatch {
    due: Instant,
    record: &'static AtomicU64,
}

impl Records {
    pub fn new(tasks: usize) -> Self {
        // Not zero, so that the pages are touched now.
        Self(Vec::leak((0..tasks).map(|_| AtomicU64::new(u64::MAX)).collect()))
    }

    pub fn stopwatch(self, task: usize, due: Instant) -> Stopwatch {
        Stopwatch { due, record: &self.0[task] }
    }

    /// In nanoseconds. The tally must have counted every task, which makes its record visible.
    pub fn read(self) -> Vec<f64> {
        self.0.iter().map(|record| record.load(Ordering::Relaxed) as f64).collect()
    }
}

impl Stopwatch {
    pub fn stop(self) {
        let late = Instant::now().checked_duration_since(self.due).expect("the task started early");
        self.record.store(late.as_nanos() as u64, Ordering::Relaxed);
    }
}
