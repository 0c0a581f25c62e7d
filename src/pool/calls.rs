//! Calls of one function that a pool runs as tasks, and that are never refused or lost.
//!
//! Each call is a task with a handle. One that the pool refuses runs on the spot. One that the pool
//! drops gives its argument back, and runs when its result is taken.

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::PoolHandle;
use super::context::{self, WorkerContext};
use super::nested;
use super::notes::Marks;
use crate::engine::{Awaited, Help, Helping};
use crate::queue::Rank;
use crate::sync::Lock;
use crate::task::interrupt::{Watch, while_watched};
use crate::task::{Context, JoinError, Notes, Task, TaskHandle, block_on};

/// What the calls share. The padding keeps it off the cache line of the reference count.
type Shared<'a, T, U> = Arc<CachePadded<Function<'a, T, U>>>;

struct Function<'a, T, U> {
    body: Box<dyn Fn(T) -> U + Send + Sync + 'a>,
    /// That of the task which the calls belong to.
    watch: Option<Watch>,
    /// The arguments of the calls that were dropped unrun, by their numbers.
    given_back: Lock<Vec<(usize, T)>>,
}

/// A call that has not started. Dropping it gives the argument back.
struct Call<'a, T, U> {
    number: usize,
    parts: Option<(Shared<'a, T, U>, T)>,
}

/// A result comes back with its call's reference, so that only one thread writes the count.
type Handle<'a, T, U> = TaskHandle<(U, Shared<'a, T, U>)>;

impl<'a, T, U> Call<'a, T, U> {
    fn run(mut self) -> (U, Shared<'a, T, U>) {
        let (function, argument) = self.parts.take().expect("a call runs once");
        let call = || (function.body)(argument);
        let result = match &function.watch {
            Some(watch) => while_watched(Some(watch), call),
            None => call(),
        };
        (result, function)
    }
}

impl<T, U> Drop for Call<'_, T, U> {
    fn drop(&mut self) {
        if let Some((function, argument)) = self.parts.take() {
            function.given_back.lock().push((self.number, argument));
        }
    }
}

/// The calls whose results have not been taken, oldest first.
pub(super) struct Calls<'a, T, U> {
    pool: PoolHandle,
    marks: Marks,
    /// Captured once, so that it does not depend on where the results are asked for.
    context: Context,
    function: Shared<'a, T, U>,
    handles: VecDeque<(usize, Handle<'a, T, U>)>,
    next_number: usize,
    /// This many of the oldest are known to have left the queue.
    dequeued: usize,
    is_cancelled: bool,
}

/// Calls that a scope can still finish after their user has dropped or forgotten them.
pub(super) struct SharedCalls<'a, T, U>(Mutex<Calls<'a, T, U>>);

impl<'a, T: Send + 'a, U: Send + 'a> SharedCalls<'a, T, U> {
    /// # Safety
    ///
    /// Unless `'a` is `'static`, every result must have been taken before `'a` ends.
    pub(super) unsafe fn new(pool: &PoolHandle, body: impl Fn(T) -> U + Send + Sync + 'a) -> Arc<Self> {
        let (host, watch) = (&pool.shared.host, Watch::inherited());
        // A call never expires, and one that belongs to a task has that one's time limit.
        let marks = Marks {
            start_deadline: host.start_deadline.map(|_| Duration::MAX),
            time_limit: (watch.is_some() && host.notes_every_task).then_some(Duration::MAX),
            label: watch.as_ref().and_then(|watch| watch.label.clone()),
        };
        let function = Function { body: Box::new(body), watch, given_back: Lock::new(Vec::new()) };
        Arc::new(Self(Mutex::new(Calls {
            pool: pool.clone(),
            marks,
            context: host.carriers.capture(),
            function: Arc::new(CachePadded::new(function)),
            handles: VecDeque::new(),
            next_number: 0,
            dequeued: 0,
            is_cancelled: false,
        })))
    }
}

impl<T: Send + 'static, U: Send + 'static> SharedCalls<'static, T, U> {
    pub(super) fn without_borrows(
        pool: &PoolHandle,
        body: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Arc<Self> {
        // SAFETY: the lifetime is `'static`.
        unsafe { Self::new(pool, body) }
    }
}

impl<'a, T, U> SharedCalls<'a, T, U> {
    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, Calls<'a, T, U>> {
        // User code that panics under the lock leaves the calls whole.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a, T: Send, U: Send> Calls<'a, T, U> {
    fn make_task(&self, number: usize, argument: T) -> (Task, Handle<'a, T, U>) {
        let call = Call { number, parts: Some((Arc::clone(&self.function), argument)) };
        // SAFETY: our maker has promised to take every result while the borrows live.
        unsafe { TaskHandle::of_borrowing(&self.pool.shared, || call.run()) }
    }

    /// Starts a call, whose place in the order is `index`.
    pub(super) fn start(&mut self, index: usize, argument: T) {
        let (mut task, handle) = self.make_task(self.next_number, argument);
        // The handle is stored first, so that a panic below cannot lose it.
        self.handles.insert(index, (self.next_number, handle));
        self.dequeued = self.dequeued.min(index);
        self.next_number = self.next_number.wrapping_add(1);
        let (pool, rank) = (&self.pool.shared, &Rank::DEFAULT);
        if self.context.is_empty() {
            self.pool.annotate(&mut task, rank, &self.marks);
        } else {
            let notes = Notes { context: self.context.clone(), ..Notes::default() };
            self.pool.attach_notes(&mut task, rank, &self.marks, notes);
        }
        if context::with_submission(pool, rank, |submission| pool.admit(&mut task, submission)).is_err() {
            pool.host.run_noted_on_caller(task);
        }
    }

    /// Takes the result of a call that is finished, as `first_finished` has said.
    #[inline]
    pub(super) fn take(&mut self, index: usize) -> Result<U, JoinError> {
        let removed = if index == 0 { self.handles.pop_front() } else { self.handles.remove(index) };
        let (number, mut handle) = removed.expect("the index is that of a call");
        self.dequeued -= usize::from(index < self.dequeued);
        match handle.try_collect().expect("the call is finished") {
            Err(error) if error.is_discarded() && !self.is_cancelled => self.run_given_back(number),
            outcome => outcome,
        }
        .map(|(result, _)| result)
    }

    #[cold]
    fn run_given_back(&self, number: usize) -> Result<(U, Shared<'a, T, U>), JoinError> {
        let mut given_back = self.function.given_back.lock();
        let index = given_back.iter().position(|&(other, _)| other == number);
        let (_, argument) = given_back.swap_remove(index.expect("a call is dropped before it is finished"));
        drop(given_back);
        let (task, mut handle) = self.make_task(number, argument);
        self.context.enter(|| task.run());
        handle.try_collect().expect("the call has run")
    }
}

impl<T, U> Calls<'_, T, U> {
    pub(super) fn pool(&self) -> &PoolHandle {
        &self.pool
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.handles.len()
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }

    pub(super) fn is_finished(&self, index: usize) -> bool {
        self.handles[index].1.is_finished()
    }

    /// The index of the first call that is finished, `among` this many of the oldest.
    #[inline]
    pub(super) fn first_finished(&self, among: usize) -> Option<usize> {
        self.handles.iter().take(among).position(|(_, handle)| handle.is_finished())
    }

    /// Drops the calls that have not started, and tells the others to stop.
    pub(super) fn cancel(&mut self) {
        self.is_cancelled = true;
        // Latest first, so that a worker does not start the next as each one stops.
        self.handles.iter().rev().for_each(|(_, handle)| _ = handle.cancel());
        let arguments = std::mem::take(&mut *self.function.given_back.lock());
        arguments.into_iter().for_each(|argument| self.pool.drop_contained(argument));
    }

    /// Runs the oldest call that is still queued, if this thread is a worker that may do so at once.
    #[inline]
    pub(super) fn try_help(&mut self) -> bool {
        context::with_worker(|worker| {
            let helper = worker.filter(|worker| self.are_in_pool_of(worker) && worker.may_run_on_join());
            helper.is_some_and(|worker| self.help(worker) == Help::Ran)
        })
    }

    fn are_in_pool_of(&self, worker: &WorkerContext) -> bool {
        Arc::ptr_eq(&self.pool.shared, &worker.pool)
    }

    fn help(&mut self, worker: &WorkerContext) -> Help {
        while let Some((_, handle)) = self.handles.get_mut(self.dequeued) {
            self.dequeued += 1;
            if nested::run_if_queued(handle.hold(), worker) == Help::Ran {
                return Help::Ran;
            }
        }
        Help::NothingQueued
    }

    /// Waits until one of the calls at `indexes` is finished, or until the deadline.
    pub(super) fn wait(&mut self, indexes: Range<usize>, deadline: Option<Duration>) {
        if self.handles[indexes.start].1.spin_until_finished() {
            return;
        }
        context::with_worker(|worker| {
            let Some(worker) = worker else {
                return block_on(deadline, |waker| self.poll_any(indexes.clone(), waker)).is_some();
            };
            let helping = match deadline {
                Some(_) => Helping::Never { deadline },
                None if worker.may_run_on_join() => Helping::AtOnce,
                None => Helping::LastResort,
            };
            worker.wait_for(&mut AnyOf { calls: self, indexes, worker }, helping)
        });
    }

    fn poll_any(&mut self, indexes: Range<usize>, waker: &Waker) -> Poll<()> {
        let is_ready =
            self.handles.range_mut(indexes).any(|(_, handle)| handle.poll_finished(waker).is_ready());
        if is_ready { Poll::Ready(()) } else { Poll::Pending }
    }
}

/// A worker's wait for one of some calls. Meanwhile it may run any of the calls.
struct AnyOf<'w, 'a, T, U> {
    calls: &'w mut Calls<'a, T, U>,
    indexes: Range<usize>,
    worker: &'w WorkerContext,
}

impl<T, U> Awaited for AnyOf<'_, '_, T, U> {
    fn poll(&mut self, waker: &Waker) -> Poll<()> {
        self.calls.poll_any(self.indexes.clone(), waker)
    }

    fn is_in_pool(&mut self) -> bool {
        self.calls.are_in_pool_of(self.worker)
    }

    fn help(&mut self) -> Help {
        self.calls.help(self.worker)
    }
}
