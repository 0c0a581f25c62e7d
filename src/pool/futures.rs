//! Awaiting room in a pool, and its termination, on any runtime.

use std::cell::Cell;
use std::fmt;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use super::host::Hosted;
use super::{PoolHandle, context};
use crate::engine::{Fallback, RoomWait, Submission};
use crate::keys::KeyEntrance;
use crate::queue::Rank;
use crate::task::PlaceInLine;
use crate::tuning::ADMISSIONS_PER_YIELD;
use crate::{Reason, Rejected, RunState, Task};

thread_local! {
    /// How many admissions this thread has completed since one was pending.
    static READY_IN_A_ROW: Cell<u32> = const { Cell::new(0) };
}

/// A submission that waits for room without blocking its thread. It yields `T`, which is the
/// task's handle or nothing, once the pool has accepted the task.
///
/// Waiters get in in the order of their first poll, and the pool's policy does not apply. If this
/// is dropped first, the task has not entered the pool and the next waiter gets the room.
///
/// Now and then it is pending once although there is room, so that a loop of submissions lets its
/// runtime serve other futures and timers.
#[must_use = "the task is not submitted until this is awaited"]
pub struct Admission<'a, T> {
    pool: &'a PoolHandle,
    rank: Rank,
    /// Empty once the wait has ended.
    task: Task,
    output: Option<T>,
    ticket: PlaceInLine,
    wait: RoomWait,
    /// For a keyed task. The lock is never taken, and only keeps this `Sync`.
    entry: Option<Mutex<Box<dyn KeyEntrance<Hosted> + Send + 'a>>>,
}

impl<T> Unpin for Admission<'_, T> {}

impl<'a, T> Admission<'a, T> {
    #[inline]
    pub(super) fn new(pool: &'a PoolHandle, rank: Rank, task: Task, output: T) -> Self {
        Self {
            pool,
            rank,
            task,
            output: Some(output),
            ticket: PlaceInLine::default(),
            wait: RoomWait::default(),
            entry: None,
        }
    }

    pub(super) fn through(mut self, entry: Box<dyn KeyEntrance<Hosted> + Send + 'a>) -> Self {
        self.entry = Some(Mutex::new(entry));
        self
    }

    /// Gives up waiting, and returns the task unless the wait had ended.
    pub fn into_task(mut self) -> Option<Task> {
        Some(self.task.take()).filter(|task| !task.is_empty()).inspect(|task| _ = task.unbind())
    }
}

impl<T> Future for Admission<'_, T> {
    type Output = Result<T, Rejected>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { pool, rank, task, output, ticket, wait, entry: own_entry } = self.get_mut();
        let ready_in_a_row = READY_IN_A_ROW.take();
        if ready_in_a_row >= ADMISSIONS_PER_YIELD {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let shared = &pool.shared;
        let entry =
            own_entry.as_mut().map(|entry| &**entry.get_mut().unwrap_or_else(PoisonError::into_inner));
        // A worker is refused below instead.
        if let Some(entry) = entry.filter(|_| !context::is_working_for(shared))
            && entry.poll_room(context.waker()).is_pending()
        {
            super::expiry::drop_expired(shared);
            return Poll::Pending;
        }
        let attempt = || {
            context::with_submission(shared, rank, |submission| {
                let submission = Submission { entrance: entry.map(|entry| entry as _), ..submission };
                assert!(!task.is_empty(), "`Admission` polled after it finished");
                let reason = match shared.admit_waiter(task, submission, wait) {
                    Ok(()) => return Poll::Ready(Ok(())),
                    Err(Reason::Full) if shared.may_wait_for_room(submission) => return Poll::Pending,
                    Err(Reason::Full) => Reason::WouldDeadlock,
                    Err(reason) => reason,
                };
                Poll::Ready(shared.reject(reason, task, submission, Fallback::Abort))
            })
        };
        // A worker must not wait in line either.
        let is_over = || shared.state() != RunState::Running || context::is_working_for(shared);
        let admitted = shared.host.room_waiters.poll(ticket, context.waker(), is_over, attempt);
        if admitted.is_ready() {
            shared.end_wait_for_room(wait);
            *own_entry = None;
            READY_IN_A_ROW.set(ready_in_a_row + 1);
        } else {
            wait.before_sleep();
            // Only the first in line makes an attempt, and nothing wakes it when a task expires.
            super::expiry::drop_expired(shared);
        }
        admitted.map_ok(|()| output.take().expect("a task is admitted once"))
    }
}

impl<T> Drop for Admission<'_, T> {
    fn drop(&mut self) {
        self.pool.shared.end_wait_for_room(&mut self.wait);
        self.pool.shared.host.room_waiters.leave(&mut self.ticket);
    }
}

impl<T> fmt::Debug for Admission<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Admission").finish_non_exhaustive()
    }
}

/// A future that is ready once a pool has terminated. It does not wait for the threads to exit.
#[must_use = "this does nothing until it is awaited"]
pub struct Terminated {
    pool: PoolHandle,
    ticket: PlaceInLine,
}

impl Terminated {
    pub(super) fn new(pool: PoolHandle) -> Self {
        Self { pool, ticket: PlaceInLine::default() }
    }

    pub(super) fn poll_with(&mut self, waker: &Waker) -> Poll<()> {
        let is_over = || self.pool.state() == RunState::Terminated;
        let attempt = || if is_over() { Poll::Ready(()) } else { Poll::Pending };
        self.pool.shared.host.termination_waiters.poll(&mut self.ticket, waker, is_over, attempt)
    }
}

impl Future for Terminated {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.poll_with(context.waker())
    }
}

impl Drop for Terminated {
    fn drop(&mut self) {
        self.pool.shared.host.termination_waiters.leave(&mut self.ticket);
    }
}

impl fmt::Debug for Terminated {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Terminated").finish_non_exhaustive()
    }
}
