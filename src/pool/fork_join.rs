//! `join`: a scope of one task, which skips all that it can while nobody steals that task.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use super::PoolHandle;
use super::context::{self, WorkerContext};
use super::scope::finish_on;
use crate::task::{Fork, Group};

impl PoolHandle {
    /// Runs both closures, in parallel if a worker is free, and returns their values. They may borrow.
    ///
    /// The calling thread runs `a`, while `b` is offered to the pool. A worker of the pool then runs
    /// `b` itself unless another has taken it, which costs no allocation and no queue place. Any
    /// other thread waits for a worker to run it.
    ///
    /// `b` is a task of a [`scope`](Self::scope) in all else. It is never refused: if the pool
    /// cannot take it, the calling thread runs it. So the two must not wait for one another.
    ///
    /// ```
    /// fn sum(pool: &ctlpool::PoolHandle, numbers: &[u64]) -> u64 {
    ///     if numbers.len() <= 100 {
    ///         return numbers.iter().sum();
    ///     }
    ///     let (left, right) = numbers.split_at(numbers.len() / 2);
    ///     let (left, right) = pool.join(|| sum(pool, left), || sum(pool, right));
    ///     left + right
    /// }
    ///
    /// # fn main() -> Result<(), ctlpool::BuildError> {
    /// let pool = ctlpool::ThreadPool::fixed(4)?;
    /// assert_eq!(sum(&pool, &[1; 1000]), 1000);
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// With the panic of either closure, after both have ended. If both panic, one of the two goes
    /// to [`on_panic`](crate::Builder::on_panic).
    #[inline]
    #[doc(alias("fork", "invokeAll"))]
    pub fn join<A: Send, B: Send>(
        &self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        context::with_worker_of(&self.shared, |worker| match worker {
            Some(worker)
                if worker.can_nest() && self.shared.allows_forks() && worker.local.reserve_fork() =>
            {
                self.fork_and_join(worker, a, b)
            }
            _ => self.join_in_scope(worker, a, b),
        })
    }

    /// The worker's deque must have room.
    #[inline(always)]
    fn fork_and_join<A, B: Send>(
        &self,
        worker: &WorkerContext,
        a: impl FnOnce() -> A,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let mut b = Call::Unrun(b);
        // SAFETY: the group is a local, and the worker keeps its pool for longer.
        let mut group = unsafe { Group::new(Some(worker.as_owner()), Some(&*worker.pool)) };
        group.capture_context(&self.shared.host.carriers);
        // SAFETY: nothing below unwinds until the fork has been taken back or the group is finished.
        let (group, task) = unsafe { group.fork(|| b.run()) };
        // Dropping a member would hand it to the group as an orphan.
        let mut task = ManuallyDrop::new(task);
        let task = NonNull::from(&mut *task);
        let abort_on_unwind = scopeguard::guard((), |()| std::process::abort());
        let thief = group.enter_as_thief();
        // SAFETY: only the address is used below. Whoever takes the task does so before the group finishes.
        self.shared.host.store.push_fork(unsafe { Fork::new(task) }, &worker.local);
        self.shared.wake_for_fork();
        group.wake_helpers();

        let a = catch_unwind(AssertUnwindSafe(a)).map_err(|panic| group.keep_panic(panic)).ok();

        let taken_back = worker.local.pop_fork(|fork| fork.is(task));
        let has_b_run = taken_back.is_none() || a.is_none();
        if has_b_run {
            finish_fork(group, worker, taken_back);
        }
        drop(thief);
        scopeguard::ScopeGuard::into_inner(abort_on_unwind);
        let mut values = (a, b);
        if has_b_run {
            values = self.unless_panicked(group, values);
        }
        (values.0.expect("a closure that did not panic has returned"), values.1.into_value())
    }

    #[inline(never)]
    fn join_in_scope<A: Send, B: Send>(
        &self,
        worker: Option<&WorkerContext>,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let (mut a, mut b) = (Call::Unrun(a), Call::Unrun(b));
        self.scope(|scope| {
            scope.spawn(|| b.run());
            // A scope's worker runs its tasks on a fresh stack when its own is deep.
            if worker.is_none_or(WorkerContext::can_nest) { a.run() } else { scope.spawn(|| a.run()) }
        });
        (a.into_value(), b.into_value())
    }
}

/// Runs the fork if it was taken back, and otherwise waits for its thief.
#[cold]
#[inline(never)]
fn finish_fork(group: &Group, worker: &WorkerContext, taken_back: Option<Fork>) {
    taken_back.into_iter().for_each(|fork| fork.into_task().run());
    // If an older fork came off the deque in place of this one, it was out of sight for a moment.
    worker.pool.after_put_back();
    group.wake_helpers();
    finish_on(group, worker);
}

/// A closure and then its value. It stays in the caller's frame, so a task needs only its address.
enum Call<F, T> {
    Unrun(F),
    Started,
    Returned(T),
}

impl<F: FnOnce() -> T, T> Call<F, T> {
    fn run(&mut self) {
        *self = Self::Returned(std::mem::replace(self, Self::Started).into_value());
    }

    /// Runs the closure, unless it has returned already.
    #[inline(always)]
    fn into_value(self) -> T {
        match self {
            Self::Unrun(closure) => closure(),
            Self::Returned(value) => value,
            Self::Started => unreachable!("the closure's panic has been resumed"),
        }
    }
}
