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

/// What becomes of a task that finds a bounded queue full.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Overflow {
    #[default]
    Block,
    Abort,
    CallerRuns,
    Discard,
    DiscardOldest,
    /// A handler gives it to [`count_and_drop`](crate::workload::count_and_drop).
    Handler,
}

/// Has a bounded queue, and applies the shape's [`Overflow`].
pub trait Offer: Execute {
    /// Returns false if the submitter is told of a refusal.
    fn offer(&self, task: impl Task) -> bool;
}

/// Can withdraw a task that has not started.
pub trait Cancel: Execute {
    /// Submits a task that has a result, cancels it and drops its handle.
    fn submit_and_cancel(&self, task: impl Task<u32>);
}

/// What a monitor asks of a pool.
#[derive(Debug, PartialEq)]
pub struct Gauges {
    pub threads: usize,
    pub active: usize,
    pub queued: usize,
    pub completed: u64,
}

/// Reports on itself.
pub trait Observe: Execute {
    fn gauges(&self) -> Gauges;
}

/// Can be ended.
pub trait Close: Execute {
    /// Waits for the tasks, and on the row `create` joins the threads.
    fn close(self);
}

/// Makes an async submitter wait for room.
pub trait Admit: Sync {
    /// Is ready once the pool has taken the task.
    fn admit(&self, task: impl Task) -> impl Future<Output = ()> + Send;
}
