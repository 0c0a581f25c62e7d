//! Qubit's fixed pool, which of the Rust peers has the most of the JDK's features.

use std::convert::Infallible;

use qubit_executor::ExecutorService;
use qubit_thread_pool::FixedThreadPool;

use crate::Shape;
use crate::pool::{Execute, Offer, Submit, Task};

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

impl Offer for FixedThreadPool {
    fn offer(&self, task: impl Task) -> bool {
        ExecutorService::submit(self, repeatable(task)).is_ok()
    }
}
