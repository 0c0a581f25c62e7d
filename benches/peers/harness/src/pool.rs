//! What the workloads ask of a pool. An adapter panics if its pool refuses or loses a task.

use std::time::Duration;

use crate::workload::Leaf;

/// A task that returns `T`.
pub trait Task<T = ()>: FnOnce() -> T + Send + 'static {}

impl<T, F: FnOnce() -> T + Send + 'static> Task<T> for F {}

/// Runs tasks without results.
pub trait Execute: Sync {
    fn execute(&self, task: impl Task);
}

/// Runs tasks whose result a thread waits for.
pub trait Submit {
    /// Returns the call that joins the task.
    fn submit(&self, task: impl Task<u32>) -> impl FnOnce() -> u32;

    /// Submits and joins at once.
    fn call(&self, task: impl Task<u32>) -> u32 {
        self.submit(task)()
    }
}

/// Runs tasks whose result is awaited.
pub trait Offload: Sync {
    fn offload(&self, task: impl Task<u32>) -> impl Future<Output = u32> + Send;
}

/// Runs tasks after a delay.
pub trait Schedule {
    /// Returns the call that cancels the timer. Dropping it leaves the timer set.
    fn schedule(&self, delay: Duration, task: impl Task) -> impl FnOnce();
}

/// Runs tasks that borrow from the caller.
pub trait Scope {
    /// Opens one scope and spawns `leaf.run()` in it, `tasks` times.
    fn flat(&self, tasks: u32, leaf: Leaf<'_>);

    /// Calls `leaf.run()`. Above level 1, also opens a scope and spawns the level below twice.
    fn nested(&self, levels: u32, leaf: Leaf<'_>);
}
