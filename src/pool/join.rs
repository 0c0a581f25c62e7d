//! Joining a task, which on a worker may mean running it.

use std::task::{Poll, Waker};
use std::time::Duration;

use super::context::{self, WorkerContext};
use super::current::watch_for_stop;
use super::hooks::Nesting;
use crate::engine::{Awaited, Help, Helping};
use crate::platform::{StdPlatform, deadline_after, real_time};
use crate::queue::Took;
use crate::task::{Home, JoinError, Task, TaskHandle, Whereabouts, interrupt};
use crate::tuning::TIME_SLICE;

impl<T> TaskHandle<T> {
    /// Waits for the task, and returns its value.
    ///
    /// On a worker of the pool where the task is still queued, this runs that task, and no other, on
    /// the spot. With [`run_on_join`](crate::Builder::run_on_join) off, or once a quarter of the stack
    /// is used, it does so only when all the pool's workers are waiting. Either way a join does
    /// not deadlock for want of a free worker. A cycle of joins does, and a task that joins a later task
    /// of its own key is such a cycle.
    ///
    /// A future or a keyed task may depend on other tasks. So when all the workers are waiting, one that
    /// waits for such a task runs whichever is next in the queue. The waiting task cannot go on
    /// until that one returns, so if that one joins the waiting task, the two deadlock. To avoid this,
    /// make the waiting task a future, and await the handle.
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
        } else if !self.may_wait_outside_queue() && self.run_if_queued(worker) == Help::Ran {
            self.try_collect()
        } else {
            self.wait_on(worker, Helping::AtOnce)
        }
    }

    #[inline(never)]
    fn wait_on(&mut self, worker: &WorkerContext, helping: Helping) -> Option<Result<T, JoinError>> {
        let runs_it_now = helping == Helping::AtOnce && self.may_wait_outside_queue();
        let is_over = (!runs_it_now && self.spin_until_finished())
            || worker.wait_for(&mut Joining { handle: self, worker }, helping);
        // A wait that is over without an outcome was for a task that has been handed back.
        self.try_collect().or(is_over.then_some(Err(JoinError::CANCELLED)))
    }

    /// Whether the worker's pool has stopped, and the task is in no pool that would run it.
    pub(super) fn is_handed_back(&mut self, worker: &WorkerContext) -> bool {
        worker.pool.is_stopped() && self.whereabouts(&*worker.pool) == Whereabouts::InNoPool
    }

    /// Runs the task between the pool's hooks, if it is queued in the worker's pool.
    pub(super) fn run_if_queued(&mut self, worker: &WorkerContext) -> Help {
        if self.may_wait_outside_queue() { self.run_steps(worker) } else { self.run_step(worker) }
    }

    fn run_step(&mut self, worker: &WorkerContext) -> Help {
        let mut task = Task::empty();
        let help = self.withdraw(worker, &mut task);
        if help == Help::Ran {
            run_nested(worker, &mut task);
        }
        help
    }

    /// Runs the steps of a future or keyed task while they are queued, for one time slice at most.
    fn run_steps(&mut self, worker: &WorkerContext) -> Help {
        let (end, mut help) = (real_time::precise() + TIME_SLICE, Help::Indirect);
        while help != Help::Yielded && !self.is_finished() && self.run_step(worker) == Help::Ran {
            help = if real_time::precise() < end { Help::Ran } else { Help::Yielded };
        }
        if help == Help::Indirect && self.whereabouts(&*worker.pool) != Whereabouts::InPool {
            return Help::NothingQueued;
        }
        help
    }

    /// Moves the task out of the worker's pool, `into` an empty one. On `Ran`, the caller is to run it.
    pub(super) fn withdraw(&mut self, worker: &WorkerContext, into: &mut Task) -> Help {
        let pool = &*worker.pool;
        // A task that is handed off has its worker, and a stopped pool starts no task.
        if pool.host.queue.is_handoff() || pool.is_stopped() {
            return Help::NothingQueued;
        }
        let store = &pool.host.store;
        let help = self.while_pending_in(pool, |hold| {
            let due = store.timers().and_then(|timers| timers.due_of(hold));
            match due.filter(|&due| due > pool.host.platform.now()) {
                Some(due) => Some(Help::NotBefore(due)),
                None => (store.withdraw(hold, Some(&worker.local), into) == Took::Task).then_some(Help::Ran),
            }
        });
        if help == Some(Help::Ran) {
            pool.after_removal();
        }
        help.unwrap_or(Help::NothingQueued)
    }
}

fn run_nested(worker: &WorkerContext, task: &mut Task) {
    worker.with_room_to_nest(|worker| {
        let run = || worker.pool.host.run_task(task, Nesting::Nested);
        // Only a periodic body itself may end its series.
        watch_for_stop(|| worker.pool.run_nested(worker.seat, run));
    });
}

/// Runs the next queued task on this worker, which is waiting inside another.
pub(super) fn run_next_nested() {
    context::with_worker(|worker| {
        let worker = worker.expect("only a worker waits in its pool");
        if let Some(mut task) = Task::filled(|into| worker.pool.take_nested(&worker.local, into)) {
            // The task may have no handle, and that of the waiting one must not interrupt it.
            interrupt::while_running(None, || run_nested(worker, &mut task));
        }
    });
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
        self.handle.whereabouts(&*self.worker.pool) == Whereabouts::InPool
    }

    fn help(&mut self) -> Help {
        self.handle.run_if_queued(self.worker)
    }
}
