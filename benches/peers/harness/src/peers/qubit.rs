//! Qubit's fixed pool, which of the Rust peers has the most of the JDK's features.

use std::convert::Infallible;

use qubit_executor::{CancelResult, ExecutorService};
use qubit_thread_pool::FixedThreadPool;

use crate::Shape;
use crate::pool::{Cancel, Close, Execute, Gauges, Observe, Offer, Submit, Task};

pub(super) fn unbounded(shape: &Shape) -> FixedThreadPool {
    FixedThreadPool::new(shape.workers).unwrap()
}

pub(super) fn bounded(shape: &Shape) -> FixedThreadPool {
    FixedThreadPool::builder().pool_size(shape.workers).queue_capacity(shape.capacity).build().unwrap()
}

/// Qubit takes only fallible closures that can be called again.
fn repeatable<T: 'static>(task: impl Task<T>) -> impl FnMut() -> Result<T, Infallible> + Send + 'static {
    let mut task = Some(task);
    move || Ok(task.take().expect("a task runs once")())
}

impl Execute for FixedThreadPool {
    fn execute(&self, task: impl Task) {
        ExecutorService::submit(self, repeatable(task)).unwrap();
    }
}

impl Submit for FixedThreadPool {
    fn submit(&self, task: impl Task<u32>) -> impl FnOnce() -> u32 {
        let handle = self.submit_callable(repeatable(task)).unwrap();
        move || handle.get().unwrap()
    }
}

/// An error is its only policy.
impl Offer for FixedThreadPool {
    fn offer(&self, task: impl Task) -> bool {
        ExecutorService::submit(self, repeatable(task)).is_ok()
    }
}

impl Cancel for FixedThreadPool {
    fn submit_and_cancel(&self, task: impl Task<u32>) {
        assert_eq!(self.submit_tracked_callable(repeatable(task)).unwrap().cancel(), CancelResult::Cancelled);
    }
}

impl Observe for FixedThreadPool {
    fn gauges(&self) -> Gauges {
        let stats = self.stats();
        Gauges {
            threads: stats.live_workers,
            active: stats.running_tasks,
            queued: stats.queued_tasks,
            completed: stats.completed_tasks as u64,
        }
    }
}

/// It does not join its threads.
impl Close for FixedThreadPool {
    fn close(self) {
        self.shutdown();
        self.wait_termination();
    }
}
