//! `Map`: an iterator's items, streamed through a pool.

use std::collections::VecDeque;
use std::iter::FusedIterator;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::{fmt, mem};

use super::batch::{Batch, Content, Work};
use super::calls::{Calls, SharedCalls};
use super::pace::Pace;
use super::{PoolHandle, context};
use crate::platform::{StdPlatform, deadline_after, real_time};
use crate::task::{Home, Payload, report_panic};
use crate::tuning::MAP_LINGER;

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
        Map::new(
            items.into_iter(),
            SharedCalls::without_borrows(self, move |work: Work<_, _>| work.run(&function)),
        )
    }
}

/// The results of [`PoolHandle::map`] or [`Scope::map`](crate::Scope::map).
///
/// The items belong to the task that made the map: they see its cancellation and time limit. They are
/// never refused. If the pool is full or shut down, or drops one, the thread that calls `next` runs it.
/// On a worker, `next` also runs queued items while it waits.
///
/// Items that have lately taken microseconds share a task. If one of them turns out to be slow, `next`
/// gives each of the others a task of its own after waiting for a millisecond.
///
/// The input is read only inside `next`, and only while no result is ready. So if the input blocks, as
/// a pipe does, the items that were read still run, but their results come out only when that read
/// returns. With a [`window`](Self::window) of 1, each result comes out before the next read.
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
    calls: SharedMapCalls<'a, I::Item, U>,
    stream: Stream<I, U>,
}

type SharedMapCalls<'a, T, U> = Arc<SharedCalls<'a, Work<T, U>, Option<U>>>;
type MapCalls<'a, I, U> = Calls<'a, Work<<I as Iterator>::Item, U>, Option<U>>;

/// The part of a map that only its consumer uses.
struct Stream<I: Iterator, U> {
    input: Input<I>,
    order: Order,
    pace: Pace,
    /// For each call, what comes before the result that the call itself returns.
    earlier: VecDeque<Earlier<I::Item, U>>,
    /// How many of those are batches.
    batches: usize,
    /// The results that are next.
    ready: VecDeque<U>,
    /// How many items have been read and not yielded.
    under_way: usize,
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

enum Earlier<T, U> {
    Batch(Arc<Batch<T, U>>),
    /// Those of a batch that has been parted, or none.
    Results(VecDeque<U>),
}

impl<'a, I: Iterator, U> Map<'a, I, U> {
    pub(super) fn new(items: I, calls: SharedMapCalls<'a, I::Item, U>) -> Self {
        let stream = Stream {
            input: Input::Open(items),
            order: Order::OfInput,
            pace: Pace::new(&calls.lock().pool().stats()),
            earlier: VecDeque::new(),
            batches: 0,
            ready: VecDeque::new(),
            under_way: 0,
        };
        Self { calls, stream }
    }

    /// Sets the most items that are read but not yet yielded, which bounds the memory in use.
    ///
    /// The default is 16 for each thread that the pool may have, and grows to 2,048 while items take
    /// microseconds. It leaves half of the pool's queue to others.
    ///
    /// # Panics
    ///
    /// If `items` is 0.
    #[track_caller]
    pub fn window(mut self, items: usize) -> Self {
        assert!(items > 0, "the window of a map must be at least 1");
        self.stream.pace.fix_window(items);
        self
    }

    /// Yields the results as they are finished, so that a slow item does not hold up the later ones.
    pub fn unordered(mut self) -> Self {
        self.stream.order = Order::AsFinished;
        self
    }
}

impl<I: Iterator> Input<I> {
    fn is_open(&self) -> bool {
        matches!(self, Self::Open(_))
    }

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

impl<I: Iterator<Item: Send>, U: Send> Stream<I, U> {
    /// The next result or panic, once none is `ready`.
    fn advance(&mut self, calls: &mut MapCalls<'_, I, U>) -> Option<Result<U, Payload>> {
        let is_ordered = self.order == Order::OfInput;
        // Calls start oldest first, so between two reads it is enough to look past the running ones.
        let likely = if is_ordered { 1 } else { self.pace.threads + 1 };
        while self.ready.is_empty() {
            let wanted = if is_ordered { 1 } else { calls.len() };
            let may_read = self.under_way < self.pace.window() && self.input.is_open();
            if let Some(index) = calls.first_finished(if may_read { likely } else { wanted }) {
                self.part(calls, index);
                if !self.make_ready(index) {
                    self.earlier.remove(index);
                    if let Some(outcome) = calls.take(index).transpose() {
                        return Some(outcome.map_err(|error| error.into_panic()));
                    }
                }
            } else if may_read {
                self.read_ahead(calls);
            } else if calls.len() == 0 {
                return None;
            } else if !(0..wanted).any(|index| self.make_ready(index)) && !calls.try_help() {
                self.wait(calls, wanted);
            }
        }
        self.ready.pop_front().map(Ok)
    }

    /// Starts one item, or a batch of them.
    fn read_ahead(&mut self, calls: &mut MapCalls<'_, I, U>) {
        let room = self.pace.batch().min(self.pace.window() - self.under_way);
        let Some(first) = self.read() else { return };
        // A worker may be running an item itself when it should be parting a batch.
        if room == 1 || context::is_part_of(&calls.pool().shared) {
            return self.start(calls, calls.len(), first);
        }
        let (batch, tick) =
            (Batch::new(first, room, calls.pool().shared.allows_spinning()), real_time::coarse());
        self.earlier.push_back(Earlier::Batch(Arc::clone(&batch)));
        self.batches += 1;
        calls.start(calls.len(), Work::Batch(Arc::clone(&batch)));
        // After a read that has blocked, the results that are finished come first.
        let too_late = (1..room)
            .map_while(|_| (real_time::coarse() == tick).then(|| self.read())?)
            .find_map(|item| batch.add(item).err());
        batch.end_filling();
        too_late.into_iter().for_each(|item| self.start(calls, calls.len(), item));
    }

    #[inline]
    fn read(&mut self) -> Option<I::Item> {
        self.input.read().inspect(|_| self.under_way += 1)
    }

    fn start(&mut self, calls: &mut MapCalls<'_, I, U>, index: usize, item: I::Item) {
        self.earlier.insert(index, Earlier::Results(VecDeque::new()));
        calls.start(index, Work::Item(item));
    }

    /// If the call at `index` is a batch, takes its results and gives each unstarted item its own call.
    fn part(&mut self, calls: &mut MapCalls<'_, I, U>, index: usize) {
        if let Earlier::Batch(batch) = &self.earlier[index] {
            let Content { unstarted, results, .. } = batch.take();
            self.earlier[index] = Earlier::Results(results);
            self.batches -= 1;
            (index + 1..).zip(unstarted).for_each(|(index, item)| self.start(calls, index, item));
        }
    }

    /// Makes the results that come before that of the call at `index` the next, if there are any.
    fn make_ready(&mut self, index: usize) -> bool {
        if let Earlier::Results(results) = &mut self.earlier[index] {
            mem::swap(&mut self.ready, results);
        }
        !self.ready.is_empty()
    }

    /// Sleeps until one of the oldest `wanted` calls may be finished.
    fn wait(&mut self, calls: &mut MapCalls<'_, I, U>, wanted: usize) {
        // Waking for each of many quick items would cost more than they do.
        let later = (self.pace.stride() / self.pace.batch()).min(calls.len() / 2);
        // A worker may have to run the items itself, which it does not do in a wait with a deadline.
        let may_linger = !context::is_part_of(&calls.pool().shared);
        let awaited = match later {
            1.. if may_linger && !calls.is_finished(later) => later..later + 1,
            _ if self.batches > 0 => 0..wanted,
            _ => return calls.wait(0..wanted, None),
        };
        // A slow item must hold up neither the earlier results nor the rest of its batch for long.
        calls.wait(awaited.clone(), deadline_after(&StdPlatform, MAP_LINGER));
        if calls.first_finished(wanted).is_none() && !calls.is_finished(awaited.start) {
            self.pace.slow_down();
            let mut index = 0;
            while self.batches > 0 {
                self.part(calls, index);
                index += 1;
            }
        }
    }
}

impl<I: Iterator<Item: Send>, U: Send> Iterator for Map<'_, I, U> {
    type Item = U;

    #[inline]
    fn next(&mut self) -> Option<U> {
        let stream = &mut self.stream;
        let outcome = stream.ready.pop_front().map(Ok).or_else(|| stream.advance(&mut self.calls.lock()));
        let Some(outcome) = outcome else { return stream.input.end().map(|panic| resume_unwind(panic)) };
        stream.under_way -= 1;
        stream.pace.count_result();
        Some(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let Stream { input, under_way, .. } = &self.stream;
        let (least, most) = if let Input::Open(items) = input { items.size_hint() } else { (0, Some(0)) };
        (least.saturating_add(*under_way), most.and_then(|most| most.checked_add(*under_way)))
    }
}

impl<I: Iterator<Item: Send>, U: Send> FusedIterator for Map<'_, I, U> {}

impl<I: Iterator, U> Drop for Map<'_, I, U> {
    fn drop(&mut self) {
        let mut calls = self.calls.lock();
        for earlier in &self.stream.earlier {
            if let Earlier::Batch(batch) = earlier {
                calls.pool().drop_contained(batch.take());
            }
        }
        calls.cancel();
        if let Some(panic) = self.stream.input.end() {
            report_panic(calls.pool().shared.host.hooks.on_panic.as_ref(), panic);
        }
    }
}

impl<I: Iterator, U> fmt::Debug for Map<'_, I, U> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stream { order, pace, .. } = &self.stream;
        formatter
            .debug_struct("Map")
            .field("order", order)
            .field("window", &pace.window())
            .finish_non_exhaustive()
    }
}
