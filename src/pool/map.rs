//! `Map`: an iterator's items, streamed through a pool.

use std::fmt;
use std::iter::FusedIterator;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::PoolHandle;
use super::calls::{Calls, SharedCalls};
use crate::engine::MOST_THREADS;
use crate::platform::{Platform, StdPlatform};
use crate::task::{Payload, report_panic};
use crate::tuning::{MAP_ITEMS_PER_THREAD, MAP_LINGER, MAP_THREADS_IF_UNLIMITED, MOST_MAP_STRIDE};

impl PoolHandle {
    /// A lazy iterator of `function(item)` for each of the `items`, computed on the pool, in input order.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = ctlpool::ThreadPool::fixed(4)?;
    /// let numbers = pool.map(["1", "2", "3"], str::parse::<u32>);
    /// assert_eq!(numbers.collect::<Result<Vec<_>, _>>()?, [1, 2, 3]);
    /// # Ok(()) }
    /// ```
    ///
    /// [`Scope::map`](crate::Scope::map) is the same for items and functions that borrow.
    pub fn map<I, U>(
        &self,
        items: I,
        function: impl Fn(I::Item) -> U + Send + Sync + 'static,
    ) -> Map<'static, I::IntoIter, U>
    where
        I: IntoIterator<Item: Send + 'static>,
        U: Send + 'static,
    {
        Map::new(items.into_iter(), SharedCalls::without_borrows(self, function))
    }
}

/// The results of [`PoolHandle::map`] or [`Scope::map`](crate::Scope::map).
///
/// Each item is a task of its own, which belongs to the task that made the map: it sees that one's
/// cancellation and time limit. It is never refused. If the pool is full or shut down, or drops the
/// task, the thread that calls `next` runs it. On a worker, `next` also runs queued items while it waits.
///
/// The input is read only inside `next`, and only while no result is ready. So if the input blocks, as
/// a pipe does, a result that is finished meanwhile comes out when that one read returns. With a
/// [`window`](Self::window) of 1, each result comes out before the next read.
///
/// Dropping it cancels the items that have not started, and tells those that are running through
/// [`current`](crate::current). It does not wait for them.
///
/// # Panics
///
/// `next` resumes a panic of the function in place of that item's result, and one of the input after
/// all earlier results. A panic that `next` never gets to goes to [`on_panic`](crate::Builder::on_panic).
#[must_use = "a map does nothing until it is iterated"]
pub struct Map<'a, I: Iterator, U> {
    input: Input<I>,
    calls: Arc<SharedCalls<'a, I::Item, U>>,
    order: Order,
    pace: Pace,
}

enum Input<I> {
    Open(I),
    Panicked(Payload),
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Order {
    OfInput,
    AsFinished,
}

/// How far the consumer reads ahead, and how many results it lets gather while it sleeps.
struct Pace {
    threads: usize,
    /// The window is from the first to the second, as wide as the stride needs.
    window: (usize, usize),
    /// The index of the call to sleep for. Waking for each of many quick items would cost more than they do.
    stride: usize,
}

impl Pace {
    fn new(pool: &PoolHandle) -> Self {
        let stats = pool.stats();
        let threads =
            if stats.max_threads == MOST_THREADS { MAP_THREADS_IF_UNLIMITED } else { stats.max_threads };
        // Half of the queue is left to other submitters.
        let most = stats.queue_limit.map_or(usize::MAX, |limit| threads + limit / 2);
        Self { threads, window: (most.min(threads.saturating_mul(MAP_ITEMS_PER_THREAD)), most), stride: 0 }
    }

    fn window(&self) -> usize {
        (2 * self.stride).clamp(self.window.0, self.window.1)
    }

    /// Sleeps until one of the oldest `wanted` calls may be finished.
    fn wait<T, U>(&mut self, calls: &mut Calls<'_, T, U>, wanted: usize) {
        let start = StdPlatform.now();
        let stride = self.stride.min(calls.len() / 2);
        if stride > 0 && !calls.is_finished(stride) {
            // That call may be slow, and must not hold up the earlier ones for long.
            calls.wait(stride..stride + 1, Some(start + MAP_LINGER));
        } else {
            calls.wait(0..wanted, None);
        }
        let waited = StdPlatform.now() - start;
        if waited < MAP_LINGER / 4 {
            self.stride = (2 * self.stride + 1).min(MOST_MAP_STRIDE);
        } else if waited >= MAP_LINGER {
            self.stride = stride / 2;
        }
    }
}

impl<'a, I: Iterator, U> Map<'a, I, U> {
    pub(super) fn new(items: I, calls: Arc<SharedCalls<'a, I::Item, U>>) -> Self {
        let pace = Pace::new(calls.lock().pool());
        Self { input: Input::Open(items), calls, order: Order::OfInput, pace }
    }

    /// Sets the most items that are read but not yet yielded, which bounds the memory in use.
    ///
    /// The default is 16 for each thread that the pool may have, and grows to about 500 while items take
    /// microseconds. It leaves half of the pool's queue to others.
    ///
    /// # Panics
    ///
    /// If `items` is 0.
    #[track_caller]
    pub fn window(mut self, items: usize) -> Self {
        assert!(items > 0, "the window of a map must be at least 1");
        self.pace.window = (items, items);
        self
    }

    /// Yields the results as they are finished, so that a slow item does not hold up the later ones.
    pub fn unordered(mut self) -> Self {
        self.order = Order::AsFinished;
        self
    }
}

impl<I: Iterator> Input<I> {
    /// The next item. A panic is kept, to be resumed in its turn.
    #[inline]
    fn read(&mut self) -> Option<I::Item> {
        let Self::Open(items) = self else { return None };
        *self = match catch_unwind(AssertUnwindSafe(|| items.next())) {
            Ok(Some(item)) => return Some(item),
            Ok(None) => Self::Ended,
            Err(panic) => Self::Panicked(panic),
        };
        None
    }

    fn end(&mut self) -> Option<Payload> {
        if let Self::Panicked(panic) = std::mem::replace(self, Self::Ended) { Some(panic) } else { None }
    }
}

impl<I: Iterator<Item: Send>, U: Send> Iterator for Map<'_, I, U> {
    type Item = U;

    fn next(&mut self) -> Option<U> {
        let mut calls = self.calls.lock();
        let is_ordered = self.order == Order::OfInput;
        // Calls start oldest first, so between two reads it is enough to look past the running ones.
        let likely = if is_ordered { 1 } else { self.pace.threads + 1 };
        let index = loop {
            if let Some(index) = calls.first_finished(likely) {
                break index;
            } else if calls.len() < self.pace.window()
                && let Some(item) = self.input.read()
            {
                calls.start(item);
                continue;
            } else if calls.len() == 0 {
                return self.input.end().map(|panic| resume_unwind(panic));
            }
            let wanted = if is_ordered { 1 } else { calls.len() };
            if let Some(index) = calls.first_finished(wanted) {
                break index;
            } else if !calls.try_help() {
                self.pace.wait(&mut calls, wanted);
            }
        };
        Some(calls.take(index).unwrap_or_else(|error| resume_unwind(error.into_panic())))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) =
            if let Input::Open(items) = &self.input { items.size_hint() } else { (0, Some(0)) };
        let started = self.calls.lock().len();
        (least.saturating_add(started), most.and_then(|most| most.checked_add(started)))
    }
}

impl<I: Iterator<Item: Send>, U: Send> FusedIterator for Map<'_, I, U> {}

impl<I: Iterator, U> Drop for Map<'_, I, U> {
    fn drop(&mut self) {
        let mut calls = self.calls.lock();
        calls.cancel();
        if let Some(panic) = self.input.end() {
            report_panic(calls.pool().shared.host.hooks.on_panic.as_ref(), panic);
        }
    }
}

impl<I: Iterator, U> fmt::Debug for Map<'_, I, U> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = formatter.debug_struct("Map");
        map.field("order", &self.order).field("window", &self.pace.window()).finish_non_exhaustive()
    }
}
