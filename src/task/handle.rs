//! `TaskHandle`: waiting for a task, and cancelling it.

use std::cell::Cell;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::awaiting::Stage;
use super::cell::{Receiver, track};
use super::{Hold, Home, JoinError, Task, block_on};
use crate::platform::{StdPlatform, deadline_after, with_thread_spin};
use crate::sync::pause;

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
pub struct TaskHandle<T>(Receiver<T>, Stage);

thread_local! {
    /// How many joins in a row have found their task finished.
    static READY_STREAK: Cell<u32> = const { Cell::new(0) };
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
        let (stub, receiver) = track(Some(home), closure);
        (Task::from_stub(stub), Self(receiver, Stage::New))
    }

    /// As `new`, for a task whose pool is not known yet.
    pub(crate) fn unbound<H, F>(closure: F) -> (Task, Self)
    where
        H: Home + 'static,
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (stub, receiver) = track::<H, _, _>(None, closure);
        (Task::from_stub(stub), Self(receiver, Stage::New))
    }

    /// Waits for the task for at most `limit`. Unlike [`join`](Self::join), it never runs the task.
    ///
    /// # Errors
    ///
    /// Returns the handle if the time runs out. The task is not affected.
    pub fn join_timeout(mut self, limit: Duration) -> Result<Result<T, JoinError>, Self> {
        let outcome =
            if limit.is_zero() { self.0.collect() } else { self.wait(deadline_after(&StdPlatform, limit)) };
        outcome.ok_or(self)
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
    #[doc(alias("remove", "purge"))]
    pub fn cancel(&self) -> bool {
        self.0.cancel()
    }

    pub(crate) fn try_collect(&mut self) -> Option<Result<T, JoinError>> {
        self.0.collect()
    }

    /// Waits until the task ends, or returns `None` at the deadline.
    #[inline]
    pub(crate) fn wait(&mut self, deadline: Option<Duration>) -> Option<Result<T, JoinError>> {
        if self.is_finished() {
            READY_STREAK.set(READY_STREAK.get().wrapping_add(1));
        } else {
            self.block(deadline);
        }
        self.0.collect()
    }

    fn block(&mut self, deadline: Option<Duration>) {
        const LONGEST_LAG: u32 = 128;
        with_thread_spin(|spin| {
            // Having caught up with a worker in a batch, let it get ahead rather than fight for each cell.
            let streak = READY_STREAK.replace(0);
            if streak > 2 && !cfg!(ctlpool_loom) && !spin.is_crowded() {
                pause(streak.min(LONGEST_LAG));
            }
            let _ = spin.poll(&StdPlatform, || self.is_finished().then_some(())).or_else(|| {
                spin.time(&StdPlatform, || block_on(deadline, |waker| self.poll_finished(waker)))
            });
        });
    }

    /// Has `waker` woken when the task ends, without taking the outcome.
    pub(crate) fn poll_finished(&mut self, waker: &Waker) -> Poll<()> {
        if !self.is_finished() && self.0.register(waker) { Poll::Pending } else { Poll::Ready(()) }
    }

    /// Runs `look_up` if the task is pending in `pool`, and keeps it from entering another.
    pub(crate) fn while_pending_in<H, R>(
        &mut self,
        pool: &H,
        look_up: impl FnOnce(&Hold) -> Option<R>,
    ) -> Option<R> {
        self.0.while_pending_in(pool, look_up)
    }
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self(receiver, stage) = &mut *self;
        std::task::ready!(stage.advance(context.waker(), receiver.address(), || receiver.is_finished()));
        std::task::ready!(self.poll_finished(context.waker()));
        self.0.collect().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("TaskHandle").field("finished", &self.is_finished()).finish()
    }
}
