//! `Completions`: results in the order in which tasks finish.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::context::{self, WorkerContext};
use super::dependencies::run_with_dependencies;
use super::identity::PoolId;
use crate::engine::{Awaited, Help, Helping};
use crate::platform::{StdPlatform, deadline_after};
use crate::sync::Lock;
use crate::task::{Home, JoinError, TaskHandle, Whereabouts, block_on};

/// A set of handles, from any pools, that yields each result as its task finishes.
///
/// Dropping it detaches the tasks that are left.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let pool = ctlpool::ThreadPool::fixed(4)?;
/// let mut squares = ctlpool::Completions::new();
/// for n in 1..=3 {
///     squares.push(pool.submit(move || n * n)?);
/// }
/// assert_eq!(squares.sum::<Result<i32, _>>()?, 14);
/// # Ok(()) }
/// ```
#[doc(alias = "ExecutorCompletionService")]
pub struct Completions<T> {
    handles: BTreeMap<Key, TaskHandle<T>>,
    next_key: Key,
    /// The handles before this key are known to belong to other pools than this one.
    foreign_before: Option<(PoolId, Key)>,
    finished: Arc<Lock<Finished>>,
}

type Key = u64;

#[derive(Default)]
struct Finished {
    keys: VecDeque<Key>,
    reader: Option<Waker>,
}

/// The waker of one handle.
struct Reporter(Key, Arc<Lock<Finished>>);

impl Wake for Reporter {
    fn wake(self: Arc<Self>) {
        let reader = {
            let mut finished = self.1.lock();
            finished.keys.push_back(self.0);
            finished.reader.take()
        };
        reader.into_iter().for_each(Waker::wake);
    }
}

impl<T> Completions<T> {
    /// An empty set.
    pub fn new() -> Self {
        Self {
            handles: BTreeMap::new(),
            next_key: 0,
            foreign_before: None,
            finished: Arc::new(Lock::new(Finished::default())),
        }
    }

    /// Adds a task. One that has finished already counts as finishing now.
    pub fn push(&mut self, mut handle: TaskHandle<T>) {
        let reporter = Waker::from(Arc::new(Reporter(self.next_key, Arc::clone(&self.finished))));
        if handle.poll_finished(&reporter).is_ready() {
            reporter.wake();
        }
        handle.forget_awaiter();
        self.handles.insert(self.next_key, handle);
        self.next_key += 1;
    }

    /// How many results are still to be taken.
    pub fn len(&self) -> usize {
        self.handles.len()
    }

    /// Whether every result has been taken.
    pub fn is_empty(&self) -> bool {
        self.handles.is_empty()
    }

    /// The next result, if a task has finished.
    #[doc(alias = "poll")]
    pub fn try_next(&mut self) -> Option<Result<T, JoinError>> {
        // The key of a task that was handed back may still come, after its handle has gone.
        let keys = std::iter::from_fn(|| self.finished.lock().keys.pop_front());
        keys.filter_map(|key| self.handles.remove(&key)).map(TaskHandle::join).next()
    }

    /// The next result, or `None` if the set is empty or no task finishes within `limit`.
    pub fn next_timeout(&mut self, limit: Duration) -> Option<Result<T, JoinError>> {
        self.next_until(deadline_after(&StdPlatform, limit))
    }

    /// Awaits the next result, on any runtime. It is `None` if the set is empty.
    ///
    /// Dropping the future loses no result, so it may be a branch of a `select!`.
    ///
    /// ```
    /// # async fn sum(mut parts: ctlpool::Completions<u64>) -> Result<u64, ctlpool::JoinError> {
    /// let mut sum = 0;
    /// while let Some(part) = parts.next_async().await {
    ///     sum += part?;
    /// }
    /// # Ok(sum) }
    /// ```
    pub fn next_async(&mut self) -> impl Future<Output = Option<Result<T, JoinError>>> + Unpin {
        std::future::poll_fn(|context| self.poll_next(context))
    }

    /// Polls for the next result, as a `Stream` does. Only the waker of the latest call is woken.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<T, JoinError>>> {
        while !self.is_empty() {
            if let Some(result) = self.try_next() {
                return Poll::Ready(Some(result));
            }
            if self.poll_any(context.waker()).is_pending() {
                // Once a handle knows of this awaiter, so do all that were pushed before it.
                self.handles.values_mut().rev().all(TaskHandle::note_awaiter);
                return Poll::Pending;
            }
        }
        Poll::Ready(None)
    }

    /// Cancels every task that is left. Their results are still to be taken.
    pub fn cancel_all(&self) {
        // Latest first, so that a worker does not start the next as each one stops.
        for handle in self.handles.values().rev() {
            handle.cancel();
        }
    }

    pub(super) fn into_handles(self) -> impl Iterator<Item = TaskHandle<T>> {
        self.handles.into_values()
    }

    pub(super) fn next_until(&mut self, deadline: Option<Duration>) -> Option<Result<T, JoinError>> {
        while !self.is_empty() {
            if let Some(result) = self.try_next() {
                return Some(result);
            }
            let mut handed_back = None;
            let is_in_time = context::with_worker(|worker| {
                let Some(worker) = worker else {
                    return block_on(deadline, |waker| self.poll_any(waker)).is_some();
                };
                let helping =
                    if deadline.is_some() { Helping::Never { deadline } } else { Helping::LastResort };
                worker.wait_for(&mut AnyOf { set: self, worker, handed_back: &mut handed_back }, helping)
            });
            if let Some(key) = handed_back {
                self.handles.remove(&key);
                return Some(Err(JoinError::CANCELLED));
            } else if !is_in_time {
                break;
            }
        }
        None
    }

    fn poll_any(&self, waker: &Waker) -> Poll<()> {
        // Cloning and dropping a waker run its owner's code, so both happen outside the lock.
        let mut reader = Some(waker.clone());
        let mut finished = self.finished.lock();
        std::mem::swap(&mut finished.reader, &mut reader);
        if finished.keys.is_empty() { Poll::Pending } else { Poll::Ready(()) }
    }
}

/// A worker's wait for the next task of a set.
struct AnyOf<'a, T> {
    set: &'a mut Completions<T>,
    worker: &'a WorkerContext,
    /// Set if the wait ends because the stopped pool has handed this task back.
    handed_back: &'a mut Option<Key>,
}

impl<T> AnyOf<'_, T> {
    /// The handles in order, from the first that may concern the worker's pool.
    fn candidates(&mut self) -> impl Iterator<Item = (&Key, &mut TaskHandle<T>)> {
        let (pool, set) = (&*self.worker.pool, &mut *self.set);
        let known = set.foreign_before.filter(|&(id, _)| id == pool.host.id).map_or(0, |(_, key)| key);
        let first = set.handles.range_mut(known..).find_map(|(&key, handle)| {
            (handle.hold().whereabouts(pool) != Whereabouts::Elsewhere).then_some(key)
        });
        let first = first.unwrap_or(set.next_key);
        set.foreign_before = Some((pool.host.id, first));
        set.handles.range_mut(first..)
    }
}

impl<T> Awaited for AnyOf<'_, T> {
    fn poll(&mut self, waker: &Waker) -> Poll<()> {
        let worker = self.worker;
        let any_finished = self.set.poll_any(waker);
        if any_finished.is_pending() && worker.pool.is_stopped() {
            let key =
                self.candidates().find_map(|(&key, handle)| handle.is_handed_back(worker).then_some(key));
            *self.handed_back = key;
        }
        if self.handed_back.is_some() { Poll::Ready(()) } else { any_finished }
    }

    fn is_in_pool(&mut self) -> bool {
        let pool = &*self.worker.pool;
        self.candidates().any(|(_, handle)| handle.hold().whereabouts(pool) == Whereabouts::InPool)
    }

    fn help(&mut self) -> Help {
        let (worker, mut help) = (self.worker, Help::NothingQueued);
        let finished = Arc::clone(&self.set.finished);
        let has_result = || !finished.lock().keys.is_empty();
        for (_, handle) in self.candidates() {
            help = help.or(run_with_dependencies(handle.hold(), worker, has_result));
            if has_result() {
                break;
            }
        }
        help
    }
}

/// Waits for the next task to finish. A worker runs a task of the set itself only as the last resort,
/// when all the workers of its pool are waiting: the task that it picked might outlast the others.
impl<T> Iterator for Completions<T> {
    type Item = Result<T, JoinError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_until(None)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len(), Some(self.len()))
    }
}

impl<T> Default for Completions<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> FromIterator<TaskHandle<T>> for Completions<T> {
    fn from_iter<I: IntoIterator<Item = TaskHandle<T>>>(handles: I) -> Self {
        let mut set = Self::new();
        set.extend(handles);
        set
    }
}

impl<T> Extend<TaskHandle<T>> for Completions<T> {
    fn extend<I: IntoIterator<Item = TaskHandle<T>>>(&mut self, handles: I) {
        handles.into_iter().for_each(|handle| self.push(handle));
    }
}

impl<T> fmt::Debug for Completions<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Completions").field("len", &self.len()).finish()
    }
}
