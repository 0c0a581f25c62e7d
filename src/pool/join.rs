//! Joining a task, which on a worker may mean running it.

use std::task::{Poll, Waker};
use std::time::Duration;

use super::context::{self, WorkerContext};
use super::dependencies::run_with_dependencies;
use super::nested::run_if_queued;
use crate::engine::{Awaited, Help, Helping};
use crate::platform::{StdPlatform, deadline_after};
use crate::task::{Home, JoinError, TaskHandle, Whereabouts};

impl<T> TaskHandle<T> {
    /// Waits for the task, and returns its value.
    ///
    /// On a worker of the pool where the task is still queued, this runs that task, and no other, on
    /// the spot. With [`run_on_join`](crate::Builder::run_on_join) off, or once a quarter of the stack
    /// is used, it does so only when all the pool's workers are waiting. Either way a join does
    /// not deadlock for want of a free worker. A cycle of joins does, and a task that joins a later task
    /// of its own key is such a cycle.
    ///
    /// When all the workers are waiting, one that joins a future also runs the tasks whose handles that
    /// future has polled and still holds, and one that joins a keyed task runs the earlier tasks of its
    /// key. The pool cannot see through a channel or a lock: a future that needs a queued task in that way
    /// needs a free worker.
    ///
    /// # Errors
    ///
    /// If the task panicked, or will never run. A worker of a pool that has been stopped does not
    /// wait for a task that `shutdown_now` has handed back, and gets an error that
    /// [`is_cancelled`](JoinError::is_cancelled). Whoever has the task can still run it.
    #[doc(alias = "get")]
    #[inline]
    pub fn join(mut self) -> Result<T, JoinError> {
        context::with_worker(|worker| match worker {
            Some(worker) if !self.is_finished() => self.join_on(worker),
            _ => self.wait(None),
        })
        .expect("a wait without a deadline ends with an outcome")
    }

    /// Waits for the task for at most `limit`. Unlike [`join`](Self::join), it never runs the task.
    ///
    /// # Errors
    ///
    /// Returns the handle if the time runs out. The task is not affected.
    pub fn join_timeout(mut self, limit: Duration) -> Result<Result<T, JoinError>, Self> {
        let outcome = if limit.is_zero() {
            self.try_collect()
        } else {
            self.join_until(deadline_after(&StdPlatform, limit))
        };
        outcome.ok_or(self)
    }

    /// Waits without running the task, and returns `None` at the deadline.
    pub(super) fn join_until(&mut self, deadline: Option<Duration>) -> Option<Result<T, JoinError>> {
        context::with_worker(|worker| match worker {
            Some(worker) => self.wait_on(worker, Helping::Never { deadline }),
            None => self.wait(deadline),
        })
    }

    fn join_on(&mut self, worker: &WorkerContext) -> Option<Result<T, JoinError>> {
        if !worker.may_run_on_join() {
            self.wait_on(worker, Helping::LastResort)
        } else if !self.hold().may_wait_outside_queue() && run_if_queued(self.hold(), worker) == Help::Ran {
            self.try_collect()
        } else {
            self.wait_on(worker, Helping::AtOnce)
        }
    }

    #[inline(never)]
    fn wait_on(&mut self, worker: &WorkerContext, helping: Helping) -> Option<Result<T, JoinError>> {
        let runs_it_now = helping == Helping::AtOnce && self.hold().may_wait_outside_queue();
        let is_over = (!runs_it_now && self.spin_until_finished())
            || worker.wait_for(&mut Joining { handle: self, worker }, helping);
        // A wait that is over without an outcome was for a task that has been handed back.
        self.try_collect().or(is_over.then_some(Err(JoinError::CANCELLED)))
    }

    /// Whether the worker's pool has stopped, and the task is in no pool that would run it.
    pub(super) fn is_handed_back(&self, worker: &WorkerContext) -> bool {
        worker.pool.is_stopped() && self.hold().whereabouts(&*worker.pool) == Whereabouts::InNoPool
    }
}

struct Joining<'a, T> {
    handle: &'a mut TaskHandle<T>,
    worker: &'a WorkerContext,
}

impl<T> Awaited for Joining<'_, T> {
    fn poll(&mut self, waker: &Waker) -> Poll<()> {
        if self.handle.is_handed_back(self.worker) {
            Poll::Ready(())
        } else {
            self.handle.poll_finished(waker)
        }
    }

    fn is_in_pool(&mut self) -> bool {
        self.handle.hold().whereabouts(&*self.worker.pool) == Whereabouts::InPool
    }

    fn cell_with_steps(&self) -> Option<usize> {
        let task = self.handle.hold();
        task.may_wait_outside_queue().then(|| task.address())
    }

    fn help(&mut self) -> Help {
        run_if_queued(self.handle.hold(), self.worker)
    }

    fn help_as_last_resort(&mut self) -> Help {
        run_with_dependencies(self.handle.hold(), self.worker, || self.handle.is_finished())
    }
}
