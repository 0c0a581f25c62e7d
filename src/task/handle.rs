//! `TaskHandle`: waiting for a task, and cancelling it.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::cell::{Purpose, Receiver, track, track_borrowing, track_fallible, track_future};
use super::{Failure, Hold, Home, JoinError, Task, block_on};
use crate::platform::SPINNER;

/// The result of a submitted task, to be joined or awaited on any runtime.
///
/// A handle always resolves: to the task's value, its panic, or the news that it will never run.
/// Dropping the handle detaches the task, which still runs.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let pool = ctlpool::ThreadPool::fixed(2)?;
/// let answer = pool.submit(|| 6 * 7)?;
/// assert_eq!(answer.join()?, 42);
/// # Ok(()) }
/// ```
#[doc(alias("Future", "FutureTask"))]
pub struct TaskHandle<T>(Receiver<T>);

impl TaskHandle<()> {
    /// Wraps a task of a scope, so that the scope can find it again in any queue of `home`.
    pub(crate) fn of_scoped<H: Home + 'static>(home: &Arc<H>, task: Task) -> (Task, Self) {
        let (stub, receiver) = track(Some(home), Purpose::Scope, || task.run());
        (Task::from_stub(stub), Self(receiver))
    }
}

impl<T> TaskHandle<T> {
    /// Makes a task for `home` and the handle to its result.
    #[inline]
    pub(crate) fn new<H, F>(home: &Arc<H>, closure: F) -> (Task, Self)
    where
        H: Home + 'static,
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (stub, receiver) = track(Some(home), Purpose::Result, closure);
        (Task::from_stub(stub), Self(receiver))
    }

    /// As `new`, for a task that may have to wait for its key.
    #[inline]
    pub(crate) fn of_keyed<H, F>(home: &Arc<H>, closure: F) -> (Task, Self)
    where
        H: Home + 'static,
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (stub, receiver) = track(Some(home), Purpose::Keyed, closure);
        (Task::from_stub(stub), Self(receiver))
    }

    /// As `new`, for a future. `guard` is dropped straight after it.
    #[inline]
    pub(crate) fn of_future<H, F>(
        home: &Arc<H>,
        priority: i64,
        future: F,
        guard: impl Send + 'static,
    ) -> (Task, Self)
    where
        H: Home + 'static,
        F: Future<Output = T> + Send + 'static,
        T: Send + 'static,
    {
        let (stub, receiver) = track_future(home, priority, future, guard);
        (Task::from_stub(stub), Self(receiver))
    }

    #[inline]
    pub(crate) fn hold(&self) -> &Hold {
        &self.0.hold
    }

    /// As `new`, for a closure whose failure the handle gives as an error.
    #[inline]
    pub(crate) fn of_fallible<H, F>(home: &Arc<H>, closure: F) -> (Task, Self)
    where
        H: Home + 'static,
        F: FnOnce() -> Result<T, Failure> + Send + 'static,
        T: Send + 'static,
    {
        let (stub, receiver) = track_fallible(home, closure);
        (Task::from_stub(stub), Self(receiver))
    }

    /// As `new`, for a closure that borrows. The pool drops such a task rather than hand it out.
    ///
    /// # Safety
    ///
    /// What `F` and `T` borrow must live until the handle has given the outcome.
    #[inline]
    #[allow(unsafe_code)]
    pub(crate) unsafe fn of_borrowing<H, F>(home: &Arc<H>, closure: F) -> (Task, Self)
    where
        H: Home + 'static,
        F: FnOnce() -> T + Send,
        T: Send,
    {
        // SAFETY: the caller's promise.
        let (stub, receiver) = unsafe { track_borrowing(Some(home), Purpose::Scope, closure) };
        (Task::from_stub(stub), Self(receiver))
    }

    /// As `new`, for a task whose pool is not known yet.
    pub(crate) fn unbound<H, F>(closure: F) -> (Task, Self)
    where
        H: Home + 'static,
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (stub, receiver) = track::<H, _, _>(None, Purpose::Result, closure);
        (Task::from_stub(stub), Self(receiver))
    }

    /// Whether the task has ended in any way, so that joining it will not wait.
    #[doc(alias = "isDone")]
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// Returns true if this call stopped the task from ever starting. Its captures have then been
    /// dropped, and its queue place is free.
    ///
    /// A task that is running is told through [`current`](crate::current), and the handle still
    /// waits for it.
    ///
    /// A [future](crate::PoolHandle::spawn_future) that has started is dropped at its next suspension.
    /// If it is between two polls, this call drops it and returns true.
    #[doc(alias("remove", "purge"))]
    pub fn cancel(&self) -> bool {
        self.0.cancel()
    }

    pub(crate) fn try_collect(&mut self) -> Option<Result<T, JoinError>> {
        self.0.collect()
    }

    /// Spins until the task has ended, if its pool allows that and it has lately paid. Returns
    /// whether the task has ended.
    #[inline]
    pub(crate) fn spin_until_finished(&self) -> bool {
        if self.is_finished() {
            SPINNER.with(|spinner| spinner.extend_streak(1));
            return true;
        }
        self.0.allows_spinning()
            && SPINNER.with(|spinner| spinner.spin(|| self.is_finished().then_some(()))).is_some()
    }

    /// Waits until the task ends, or returns `None` at the deadline. It never runs the task.
    #[inline]
    pub(crate) fn wait(&mut self, deadline: Option<Duration>) -> Option<Result<T, JoinError>> {
        if !self.spin_until_finished() {
            block_on(deadline, |waker| self.poll_finished(waker));
        }
        self.0.collect()
    }

    /// Has `waker` woken when the task ends, without taking the outcome.
    pub(crate) fn poll_finished(&mut self, waker: &Waker) -> Poll<()> {
        if !self.is_finished() && self.0.register(waker) { Poll::Pending } else { Poll::Ready(()) }
    }

    /// Lets a worker that waits for the future that this thread is polling, if any, find this task.
    /// Returns false if that changes nothing.
    pub(crate) fn note_awaiter(&mut self) -> bool {
        self.0.note_awaiter()
    }

    /// Undoes `note_awaiter`.
    pub(crate) fn forget_awaiter(&mut self) {
        self.0.forget_awaiter();
    }
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if self.poll_finished(context.waker()).is_pending() {
            self.note_awaiter();
            return Poll::Pending;
        }
        self.forget_awaiter();
        self.0.collect().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("TaskHandle").field("finished", &self.is_finished()).finish()
    }
}
