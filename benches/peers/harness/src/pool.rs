//! What the workloads ask of a pool. An adapter panics if its pool refuses or loses a task.

use std::ops::Range;
use std::time::Duration;

/// A task that returns `T`.
pub trait Task<T = ()>: FnOnce() -> T + Send + 'static {}

impl<T, F: FnOnce() -> T + Send + 'static> Task<T> for F {}

/// The body of a scoped task, which may borrow.
pub trait Leaf: Fn() + Copy + Send + Sync {}

impl<F: Fn() + Copy + Send + Sync> Leaf for F {}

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
    /// Submits the task at once. The future only waits for it.
    fn offload(&self, task: impl Task<u32>) -> impl Future<Output = u32> + Send;
}

/// Runs the tasks of each key one at a time, in order.
pub trait ExecuteKeyed {
    fn execute(&self, key: u32, task: impl Task);
}

/// Polls futures on its threads.
pub trait Spawn {
    /// Starts the future at once. The one that is returned only waits for it.
    fn spawn(&self, future: impl Future<Output = u32> + Send + 'static) -> impl Future<Output = u32>;
}

/// Runs tasks after a delay.
pub trait Schedule {
    /// Returns the call that cancels the timer. Dropping it leaves the timer set.
    fn schedule(&self, delay: Duration, task: impl Task) -> impl FnOnce();
}

/// Runs tasks that borrow from the caller.
pub trait Scope {
    /// Opens one scope and spawns `leaf` in it, `tasks` times.
    fn flat(&self, tasks: u32, leaf: impl Leaf);

    /// Opens a scope with a task for each half of the leaves. Each does the same, down to one leaf.
    fn nested(&self, leaves: u32, leaf: impl Leaf);
}

/// Runs two borrowing closures in parallel.
pub trait Join: Sync {
    /// Runs the root of a recursion.
    fn enter<R: Send>(&self, root: impl FnOnce() -> R + Send) -> R;

    fn join<R: Send>(&self, a: impl FnOnce() -> R + Send, b: impl FnOnce() -> R + Send) -> (R, R);
}

/// What is applied to each item of a stream.
pub trait Mapper: Fn(u64) -> u64 + Copy + Send + Sync + 'static {}

impl<F: Fn(u64) -> u64 + Copy + Send + Sync + 'static> Mapper for F {}

/// Maps a stream in parallel, in bounded memory, and gives the results to the caller in order.
pub trait MapInOrder {
    fn map_in_order(&self, items: Range<u64>, map: impl Mapper, consume: impl FnMut(u64));
}

/// Splits a number of leaves between two tasks.
pub fn halves(leaves: u32) -> [u32; 2] {
    [leaves / 2, leaves.div_ceil(2)]
}

/// What becomes of a task that finds a bounded queue full.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Overflow {
    #[default]
    Block,
    Abort,
}

/// Has a bounded queue, and can refuse a task.
pub trait Offer: Execute {
    /// Returns false if the queue is full.
    fn offer(&self, task: impl Task) -> bool;
}

/// Starts a thread whenever none is free.
pub trait Grow: Execute {
    /// The most threads that it has had at once.
    fn peak_threads(&self) -> usize;
}
