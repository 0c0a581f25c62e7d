//! Tasks that borrow from the caller's stack.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::panic::resume_unwind;
use std::time::Duration;

use super::PoolHandle;
use super::context::{self, WorkerContext};
use crate::engine::Host;
use crate::platform::{StdPlatform, deadline_after, with_thread_spin};
use crate::queue::{Effort, Origin, Rank, Took};
use crate::task::{Group, Task, report_panic};

/// Spawns tasks that may borrow whatever outlives the call to [`PoolHandle::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    pool: &'env PoolHandle,
    group: Group,
    owner: Origin,
    /// Invariant, so that neither lifetime can be shrunk to fit a shorter borrow.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl PoolHandle {
    /// Calls `body`, and returns once every task that was spawned on the scope has run.
    ///
    /// On a worker of this pool, the wait runs the scope's own tasks and no others.
    ///
    /// ```
    /// # fn main() -> Result<(), ctlpool::BuildError> {
    /// let pool = ctlpool::ThreadPool::fixed(2)?;
    /// let mut numbers = [1, 2, 3, 4];
    /// pool.scope(|scope| {
    ///     for pair in numbers.chunks_mut(2) {
    ///         scope.spawn(|| pair.reverse());
    ///     }
    /// });
    /// assert_eq!(numbers, [2, 1, 4, 3]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// With the first panic of `body` or a task, after all tasks have ended. Later ones go to
    /// [`on_panic`](crate::Builder::on_panic).
    pub fn scope<'env, R>(&'env self, body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R) -> R {
        context::with_worker_of(&self.shared, |worker| {
            let owner = if worker.is_some() { Origin::Worker } else { Origin::Outside };
            let scope = Scope { pool: self, group: Group::new(), owner, lifetimes: PhantomData };
            let value = scope.group.enter(|| body(&scope));
            // Nothing in the wait unwinds. If it did, tasks would be left with dangling borrows.
            let abort_on_unwind = scopeguard::guard((), |()| std::process::abort());
            scope.finish(worker);
            scopeguard::ScopeGuard::into_inner(abort_on_unwind);
            if let Some((first, later)) = scope.group.take_panics() {
                later
                    .into_iter()
                    .for_each(|panic| report_panic(self.shared.host.hooks.on_panic.as_ref(), panic));
                self.drop_contained(value);
                resume_unwind(first);
            }
            value.expect("a body that did not panic has returned")
        })
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Runs `closure` exactly once before the scope ends.
    ///
    /// The pool's policy does not apply. A task that the pool cannot take runs here and now, and
    /// one that it drops, as `shutdown_now` does, runs on the thread that made the scope. So the
    /// tasks of a scope must not wait for one another.
    #[inline]
    pub fn spawn(&'scope self, closure: impl FnOnce() + Send + 'scope) {
        // SAFETY: `scope` keeps the group in place until it is finished, even after a panic, and
        // the closure's borrows outlive that call.
        self.dispatch(&mut unsafe { self.group.member(closure) });
    }

    fn dispatch(&self, task: &mut Task) {
        let pool = &self.pool.shared;
        let is_admitted = context::with_submission(pool, &Rank::Scoped, |submission| {
            // A worker that waits for a scope can find its tasks only in deques.
            let can_be_found =
                submission.local.map_or(self.owner == Origin::Outside, |local| local.has_room());
            can_be_found && pool.admit(task, submission).is_ok()
        });
        if !is_admitted && !pool.host.run_inline(|| task.run_in_place()) {
            // Nested too deeply. Dropped, it goes to the scope's own thread.
            task.clear();
        }
    }

    fn finish(&self, worker: Option<&WorkerContext>) {
        // Nobody tells a sleeping worker of new tasks that it could help with, so it looks now and then.
        const NAPS: std::ops::Range<Duration> = Duration::from_micros(50)..Duration::from_millis(20);
        let mut nap = NAPS.start;
        let poll = || (self.group.is_finished() || self.run_one(worker, Effort::Quick)).then_some(());
        while !self.group.is_finished() {
            // After this long, the task may be under a worker that waits for us.
            let effort = if nap == NAPS.end { Effort::Thorough } else { Effort::Quick };
            if self.run_one(worker, effort) {
                nap = NAPS.start;
                continue;
            }
            with_thread_spin(|spin| {
                if spin.poll(&StdPlatform, poll).is_none() {
                    let deadline = worker.and_then(|_| deadline_after(&StdPlatform, nap));
                    spin.time(&StdPlatform, || self.group.wait(deadline));
                    nap = NAPS.end.min(nap * 2);
                }
            });
        }
    }

    /// Runs a task that this scope waits for, if one is to be had.
    fn run_one(&self, worker: Option<&WorkerContext>, effort: Effort) -> bool {
        if let Some(orphan) = self.group.take_orphan() {
            orphan.run();
            return true;
        }
        let Some(worker) = worker else { return false };
        let pool = &self.pool.shared;
        let mut task = Task::empty();
        let took = pool.host.store.pick(&mut task, &worker.lane, effort, |task| self.group.waits_for(task));
        if took == Took::Task {
            pool.after_pick(worker.lane.len());
            pool.run_nested(worker.seat, &mut task);
        } else {
            // The tasks that were passed over were out of sight for a moment.
            pool.wake_if_needed();
        }
        took == Took::Task
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scope").finish_non_exhaustive()
    }
}
