//! Giving a `StaticPool` a task, and which pools may be given one in an interrupt.

use super::host::Fixed;
use super::{
    Abort, Discard, DiscardOldest, Fifo, Lent, Priority, StaticPolicy, StaticPool, StaticQueue, Workers,
};
use crate::engine::{Engine, Submission};
use crate::error::Rejected;
use crate::platform::Platform;
use crate::queue::Rank;
use crate::task::Task;

/// A part of a pool that neither takes a lock, nor waits, nor runs the task when one is submitted.
///
/// [`StaticPool::execute`] compiles only if the queue, the workers and the policy all are.
/// Implement it for a [`RejectionHandler`](super::RejectionHandler) that is fit for an interrupt.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not safe in an interrupt, so this pool has no `execute`",
    note = "outside of interrupts, use `spawn`"
)]
pub trait InterruptSafe {}

impl<const CAPACITY: usize> InterruptSafe for Fifo<CAPACITY> {}
impl<const MAX: usize> InterruptSafe for Lent<MAX> {}
impl InterruptSafe for Abort {}
impl InterruptSafe for Discard {}
impl InterruptSafe for DiscardOldest {}

/// Wraps a closure, or fails the build if that would allocate.
#[inline]
pub(super) fn in_slot<F: FnOnce() + Send + 'static>(closure: F) -> Task {
    const { Task::assert_fits::<F>() };
    Task::new(closure)
}

impl<P: Platform, Q: StaticQueue, W: Workers, R: StaticPolicy> StaticPool<P, Q, W, R> {
    /// Queues `task` without taking a lock or waiting, so an interrupt may call it.
    ///
    /// Of the platform it calls only `wake_one` and `wake_all`. A closure larger than
    /// [`Task::INLINE_BYTES`], by default 48, or aligned to more than 8, is a compile error:
    ///
    /// ```compile_fail,E0080
    /// # use ctlpool::{StaticPool, StdPlatform, static_pool::Fifo};
    /// static POOL: StaticPool<StdPlatform, Fifo<4>> = StaticPool::new(StdPlatform);
    ///
    /// let frame = [0u8; 49];
    /// POOL.execute(move || println!("{frame:?}"));
    /// ```
    ///
    /// # Errors
    ///
    /// The pool is full or shut down, and the policy gave the task back.
    #[inline]
    pub fn execute(&self, task: impl FnOnce() + Send + 'static) -> Result<(), Rejected>
    where
        Q: InterruptSafe,
        W: InterruptSafe,
        R: InterruptSafe,
    {
        submit::<_, _, _, R>(&self.engine, &mut in_slot(task), &Rank::DEFAULT)
    }

    /// As [`execute`](Self::execute), for a [`Job`](crate::Job) or a task that was given back.
    ///
    /// # Errors
    ///
    /// As for `execute`.
    pub fn execute_task(&self, mut task: Task) -> Result<(), Rejected>
    where
        Q: InterruptSafe,
        W: InterruptSafe,
        R: InterruptSafe,
    {
        submit::<_, _, _, R>(&self.engine, &mut task, &Rank::DEFAULT)
    }

    /// Submits `task` to a pool of any kind. This may take a lock, start a thread or run the task,
    /// so it is not for interrupts.
    ///
    /// # Errors
    ///
    /// The pool is full, shut down or cannot start a thread, and the policy gave the task back.
    #[inline]
    pub fn spawn(&'static self, task: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        submit::<_, _, _, R>(self.bound_engine(), &mut in_slot(task), &Q::plain_rank(self.platform()))
    }

    /// As [`spawn`](Self::spawn), for a [`Job`](crate::Job) or a task that was given back.
    ///
    /// # Errors
    ///
    /// As for `spawn`.
    pub fn spawn_task(&'static self, mut task: Task) -> Result<(), Rejected> {
        submit::<_, _, _, R>(self.bound_engine(), &mut task, &Q::plain_rank(self.platform()))
    }
}

impl<P: Platform, const CAPACITY: usize, W: Workers, R: StaticPolicy>
    StaticPool<P, Priority<CAPACITY>, W, R>
{
    /// As [`spawn`](Self::spawn), whose priority is 0. Higher goes first.
    ///
    /// # Errors
    ///
    /// As for `spawn`.
    pub fn spawn_with_priority(
        &'static self,
        priority: i64,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<(), Rejected> {
        submit::<_, _, _, R>(self.bound_engine(), &mut in_slot(task), &Rank::Priority(priority))
    }
}

/// Each way in calls this itself, since passing a task on by value would copy it.
#[inline]
fn submit<P: Platform, Q: StaticQueue, W: Workers, R: StaticPolicy>(
    engine: &Engine<Fixed<P, Q, W>>,
    task: &mut Task,
    rank: &Rank,
) -> Result<(), Rejected> {
    R::conclude(|| engine.admit_or(task, Submission::new(rank, None), R::FALLBACK))
}
