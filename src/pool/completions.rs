//! `Completions`: results in the order in which tasks finish.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use super::context;
use super::join::next_look;
use crate::platform::{StdPlatform, deadline_after};
use crate::sync::Lock;
use crate::task::{JoinError, TaskHandle, block_on};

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
    /// The handles before this one are known not to be queued in the pool of this thread.
    next_to_run: Key,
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
            next_to_run: 0,
            finished: Arc::new(Lock::new(Finished::default())),
        }
    }

    /// Adds a task. One that has finished already counts as finishing now.
    pub fn push(&mut self, mut handle: TaskHandle<T>) {
        let reporter = Waker::from(Arc::new(Reporter(self.next_key, Arc::clone(&self.finished))));
        if handle.poll_finished(&reporter).is_ready() {
            reporter.wake();
        }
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
        let key = self.finished.lock().keys.pop_front()?;
        self.handles.remove(&key).map(TaskHandle::join)
    }

    /// The next result, or `None` if the set is empty or no task finishes within `limit`.
    pub fn next_timeout(&mut self, limit: Duration) -> Option<Result<T, JoinError>> {
        self.next_until(deadline_after(&StdPlatform, limit))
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
            } else if deadline.is_none() && self.run_one_here() {
                continue;
            }
            let looks_again = deadline.is_none()
                && self.next_to_run < self.next_key
                && context::with_worker(|worker| worker.is_some());
            let finished = block_on(if looks_again { next_look() } else { deadline }, |waker| {
                let mut finished = self.finished.lock();
                finished.reader = Some(waker.clone());
                if finished.keys.is_empty() { Poll::Pending } else { Poll::Ready(()) }
            });
            if finished.is_none() && !looks_again {
                break;
            }
        }
        None
    }

    /// As `join` does, so that a worker that waits for its own pool cannot deadlock it.
    fn run_one_here(&mut self) -> bool {
        if context::with_worker(|worker| worker.is_none()) {
            return false;
        }
        let mut first_awaited = None;
        for (&key, handle) in self.handles.range_mut(self.next_to_run..) {
            if handle.run_if_queued_here() {
                self.next_to_run = first_awaited.unwrap_or(key + 1);
                return true;
            }
            first_awaited = first_awaited.or_else(|| handle.may_yet_queue_here().then_some(key));
        }
        self.next_to_run = first_awaited.unwrap_or(self.next_key);
        false
    }
}

/// Waits for the next task to finish. Like [`TaskHandle::join`], on a worker it runs a task of
/// the set that is still queued in that worker's pool.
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
        handles.into_iter().for_each(|handle| set.push(handle));
        set
    }
}

impl<T> fmt::Debug for Completions<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Completions").field("len", &self.len()).finish()
    }
}
