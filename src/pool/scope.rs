//! Tasks that borrow from the caller's stack.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::panic::resume_unwind;
use std::task::{Poll, Waker};

use super::PoolHandle;
use super::context::{self, WorkerContext};
use super::hooks::Nesting;
use super::host::Shared;
use super::nested;
use super::open_calls::OpenCalls;
use crate::engine::{Awaited, Help, Helping, Host, Submission};
use crate::platform::SPINNER;
use crate::queue::{Origin, Rank, Took};
use crate::task::{Group, Home, Listed, Task, TaskHandle, report_panic};

/// Spawns tasks that may borrow whatever outlives the call to [`PoolHandle::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    pub(super) pool: &'env PoolHandle,
    pub(super) group: Group,
    pub(super) open_calls: OpenCalls<'scope>,
    owner: Origin,
    /// Invariant, so that neither lifetime can be shrunk to fit a shorter borrow.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl PoolHandle {
    /// Calls `body`, and returns once every task that was spawned on the scope has run.
    ///
    /// On a worker of this pool, the wait runs the scope's own tasks, and those of the scopes that
    /// they open, but no others. With [`run_on_join`](crate::Builder::run_on_join) off, those that
    /// it runs are a part of the waiting task: they pass no hook and are not counted.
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
        context::with_worker(|any_worker| {
            let worker = any_worker.filter(|worker| std::ptr::eq(&*worker.pool, &*self.shared));
            let owner = worker.map(WorkerContext::as_owner);
            let scope = Scope {
                pool: self,
                // SAFETY: the group is dropped in this closure, for all of which the worker keeps its pool.
                group: unsafe { Group::new(owner, any_worker.map(|worker| &*worker.pool as &dyn Home)) }
                    .carrying(self.shared.host.carriers.capture()),
                open_calls: OpenCalls::new(),
                owner: if worker.is_some() { Origin::Worker } else { Origin::Outside },
                lifetimes: PhantomData,
            };
            let outer_scope = worker.map(|worker| (worker, worker.innermost_scope.replace(scope.address())));
            let thief = scope.group.enter_as_thief();
            let value = scope.group.enter(|| body(&scope));
            // Nothing in the wait unwinds. If it did, tasks would be left with dangling borrows.
            let abort_on_unwind = scopeguard::guard((), |()| std::process::abort());
            loop {
                match worker {
                    Some(worker) => finish_on(&scope.group, worker),
                    None => scope.finish_outside(),
                }
                if !scope.open_calls.finish(&scope.group) {
                    break;
                }
            }
            outer_scope.inspect(|(worker, outer_scope)| worker.innermost_scope.set(*outer_scope));
            drop(thief);
            scopeguard::ScopeGuard::into_inner(abort_on_unwind);
            self.unless_panicked(&scope.group, value).expect("a body that did not panic has returned")
        })
    }

    /// Returns `value`, unless the finished `group` has a panic to resume.
    #[inline]
    pub(super) fn unless_panicked<T>(&self, group: &Group, value: T) -> T {
        let Some((first, later)) = group.take_panics() else { return value };
        later.into_iter().for_each(|panic| report_panic(self.shared.host.hooks.on_panic.as_ref(), panic));
        self.drop_contained(value);
        resume_unwind(first);
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Runs `closure` exactly once before the scope ends.
    ///
    /// The task belongs to the one that made the scope: on whichever thread it runs, it sees that
    /// one's cancellation, time limit, [context](crate::Builder::context) and tracing span.
    ///
    /// The pool's policy does not apply. If the pool is full or shut down, the task runs here and now.
    /// One that the pool drops, as `shutdown_now` does, runs on the thread that made the scope. So the
    /// tasks of a scope must not wait for one another.
    #[inline]
    pub fn spawn(&'scope self, closure: impl FnOnce() + Send + 'scope) {
        // SAFETY: `scope` keeps the group in place until it is finished, even after a panic, and
        // the closure's borrows outlive that call.
        self.dispatch(&mut unsafe { self.group.member(closure) });
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Queues a task where the scope's own thread will find it, if that is a worker.
    fn dispatch(&self, task: &mut Task) {
        let pool = &self.pool.shared;
        let is_admitted = context::with_worker_of(pool, |worker| {
            let local = worker.map(|worker| &worker.local);
            if worker.is_some_and(|worker| worker.innermost_scope.get() == self.address()) {
                pool.admit(task, Submission::new(&Rank::OwnScope, local)).map(|()| self.group.wake_helpers())
            } else {
                let handle = (self.owner == Origin::Worker).then(|| self.give_handle(task));
                let admitted = pool.admit(task, Submission::new(&Rank::Scoped, local));
                admitted
                    .map(|()| handle.into_iter().for_each(|handle| self.group.list(Listed::Handle(handle))))
            }
            .is_ok()
        });
        if !is_admitted && !pool.host.run_inline(|| task.run_in_place()) {
            // Nested too deeply. Dropped, it goes to the scope's own thread.
            task.clear();
        }
    }

    #[inline(never)]
    fn give_handle(&self, task: &mut Task) -> TaskHandle<()> {
        let handle;
        (*task, handle) = TaskHandle::of_scoped(&self.pool.shared, task.take());
        handle
    }

    /// Waits on a thread that is no worker of the pool, and so runs only what the pool has dropped.
    fn finish_outside(&self) {
        if !self.group.is_finished()
            && spin(&self.pool.shared, || self.group.is_finished().then_some(())).is_none()
        {
            self.group.wait_and_run_orphans();
        }
    }
}

/// Waits for a group that this worker has opened, and runs the tasks that it depends on.
#[inline]
pub(super) fn finish_on(group: &Group, worker: &WorkerContext) {
    if group.is_finished() {
        return;
    }
    worker.with_room_to_nest(|worker| {
        let mut wait = ScopeWait { group, worker, may_have_own_tasks: true };
        wait.work_until_idle();
        if !group.is_finished() {
            worker.wait_for(&mut wait, Helping::AtOnce);
        }
    });
}

fn spin(pool: &Shared, look: impl FnMut() -> Option<()>) -> Option<()> {
    pool.allows_spinning().then(|| SPINNER.with(|spinner| spinner.spin(look)))?
}

/// A worker's wait for a scope that it has opened.
struct ScopeWait<'a> {
    group: &'a Group,
    worker: &'a WorkerContext,
    /// Only this worker adds to its deque, so once that has no task of the scope, it has none until
    /// the worker runs one.
    may_have_own_tasks: bool,
}

/// A task that a scope's worker is to run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    FromQueue,
    /// The pool has dropped it, and so does not count it.
    Orphan,
}

impl ScopeWait<'_> {
    /// Runs the scope's tasks until it is finished, or none has turned up during a spin.
    #[inline]
    fn work_until_idle(&mut self) {
        let (group, mut task) = (self.group, Task::empty());
        while !group.is_finished() {
            let mut found = self.take(&mut task);
            if found.is_none() {
                spin(&self.worker.pool, || {
                    found = self.take(&mut task);
                    (found.is_some() || group.is_finished()).then_some(())
                });
            }
            let Some(found) = found else { return };
            self.run(found, &mut task);
        }
    }

    #[inline]
    fn run(&mut self, found: Found, task: &mut Task) {
        self.may_have_own_tasks = true;
        let pool = &self.worker.pool;
        if found == Found::FromQueue && pool.host.runs_on_join {
            pool.run_nested(self.worker.seat, || pool.host.run_task(task, Nesting::Nested));
        } else {
            // This cannot unwind: a scoped task keeps its panic for the scope.
            task.run_in_place();
        }
    }

    /// Moves a task that the scope waits for `into` an empty one.
    #[inline]
    fn take(&mut self, into: &mut Task) -> Option<Found> {
        let (pool, group) = (&self.worker.pool, self.group);
        if self.may_have_own_tasks {
            if pool.host.store.pop_scoped(into, &self.worker.local, |task| group.waits_for(task))
                == Took::Task
            {
                pool.after_nested_take();
                return Some(Found::FromQueue);
            }
            self.may_have_own_tasks = false;
            // The task that was on top was out of sight for a moment.
            pool.after_put_back();
            group.wake_helpers();
        }
        self.take_from_others(into)
    }

    #[inline(never)]
    fn take_from_others(&self, into: &mut Task) -> Option<Found> {
        let (pool, group) = (&self.worker.pool, self.group);
        while let Some(work) = group.take_listed() {
            match work {
                Listed::Orphan(orphan) => {
                    *into = orphan;
                    return Some(Found::Orphan);
                }
                Listed::Handle(handle) => {
                    if nested::withdraw(handle.hold(), self.worker, into) == Help::Ran {
                        return Some(Found::FromQueue);
                    }
                }
            }
        }
        loop {
            let thieves = || group.thieves().filter(|&thief| thief != self.worker.local.index());
            let task = pool.host.store.steal_scoped(thieves)?;
            pool.after_removal();
            if group.waits_for(&task) {
                *into = task;
                return Some(Found::FromQueue);
            }
            // The thief's deque can also hold tasks of other scopes.
            self.requeue(task);
        }
    }

    /// Queues another scope's task again, where both a free worker and that scope's own can find it.
    #[cold]
    fn requeue(&self, task: Task) {
        let pool = &self.worker.pool;
        task.with_its_group(|task, group| {
            let (mut task, handle) = TaskHandle::of_scoped(pool, task);
            // If it is refused, it is dropped, and so goes to its scope as an orphan.
            if pool.admit(&mut task, Submission::new(&Rank::Scoped, Some(&self.worker.local))).is_ok() {
                group.list(Listed::Handle(handle));
            }
        });
    }
}

impl Awaited for ScopeWait<'_> {
    fn poll(&mut self, waker: &Waker) -> Poll<()> {
        self.group.poll_finished(waker)
    }

    fn is_in_pool(&mut self) -> bool {
        true
    }

    fn help(&mut self) -> Help {
        let mut task = Task::empty();
        let Some(found) = self.take(&mut task) else { return Help::NothingQueued };
        self.run(found, &mut task);
        self.work_until_idle();
        Help::Ran
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scope").finish_non_exhaustive()
    }
}
