//! A work-stealing deque of any length, built from `crossbeam-deque`s that never resize.
//!
//! Resizing one would allocate, which a bounded pool must not. It would also run the destructors
//! that other users of `crossbeam-epoch` have deferred, at a point where a panic loses a task. So a
//! fixed deque is a ring of such *segments*. A growing deque has one segment for its newest tasks,
//! and moves them to an *overflow* list behind a lock whenever that is full.
//!
//! An entry may be a tombstone: the stub of a task that its handle has withdrawn.

use std::cell::Cell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use crossbeam_deque::{Steal, Stealer, Worker};

use crate::sync::{Acquire, AtomicUsize, Lock, Release, SeqCst, fence};
use crate::task::{Fork, Task, contain};

/// What a `crossbeam-deque` holds without resizing.
const SEGMENT_LEN: usize = if cfg!(ctlpool_loom) { 2 } else { 64 };
/// A worker's deque holds as much as a queue of the default size, and no more.
const MOST_SEGMENTS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Capacity {
    /// About this many tasks, allocated at the start.
    Fixed(usize),
    Growing,
}

/// What a deque holds. It is moved through references, since copying a task at each call is slow.
pub(super) trait Entry: Send {
    /// Moves `other` into this empty entry.
    fn fill_from(&mut self, other: &mut Self);

    /// Takes the entry if it is a tombstone.
    fn take_tombstone(&mut self) -> Option<Task>;

    fn take(&mut self) -> Self;
}

impl Entry for Task {
    #[inline(always)]
    fn fill_from(&mut self, other: &mut Self) {
        self.fill_from(other);
    }

    fn take_tombstone(&mut self) -> Option<Task> {
        self.is_tombstone().then(|| self.take())
    }

    #[inline(always)]
    fn take(&mut self) -> Self {
        self.take()
    }
}

impl Entry for Option<Fork> {
    #[inline(always)]
    fn fill_from(&mut self, other: &mut Self) {
        *self = other.take();
    }

    fn take_tombstone(&mut self) -> Option<Task> {
        None
    }

    #[inline(always)]
    fn take(&mut self) -> Self {
        self.take()
    }
}

/// The owner's end, where the newest task is.
pub(super) struct Deque<T = Task> {
    /// A power of two of them.
    segments: Box<[Worker<T>]>,
    /// The owner's copies of the numbers in `far_end`.
    oldest: Cell<usize>,
    newest: Cell<usize>,
    /// The length at which the overflow list is next cleared of tombstones. Zero while it is empty.
    compact_at: Cell<usize>,
    capacity: Capacity,
    far_end: Arc<FarEnd<T>>,
}

/// The thieves' end, where the oldest task is.
pub(super) struct FarEnd<T = Task> {
    segments: Box<[Stealer<T>]>,
    /// The numbers of the first and last segment that may have a task. They wrap around the ring,
    /// and only the owner writes them.
    oldest: AtomicUsize,
    newest: AtomicUsize,
    /// Its tasks are older than those of the segments.
    overflow: Lock<VecDeque<T>>,
    /// Written under the lock, so that an empty list costs no lock.
    overflow_len: AtomicUsize,
}

/// Does the allocation of a thread's first steal now, and not under load.
pub(super) fn prepare_thread() {
    steal_from(&Worker::<()>::new_lifo().stealer());
}

fn steal_from<T>(segment: &Stealer<T>) -> Option<T> {
    // Before it takes anything, a steal may run a stranger's deferred destructor.
    contain(None, || segment.steal()).and_then(Steal::success)
}

impl<T: Entry> Deque<T> {
    pub(super) fn new(capacity: Capacity) -> Self {
        let count = match capacity {
            Capacity::Fixed(tasks) => tasks.div_ceil(SEGMENT_LEN).min(MOST_SEGMENTS).next_power_of_two(),
            Capacity::Growing => 1,
        };
        let segments: Box<[_]> = (0..count).map(|_| Worker::new_lifo()).collect();
        let far_end = Arc::new(FarEnd {
            segments: segments.iter().map(Worker::stealer).collect(),
            oldest: AtomicUsize::new(0),
            newest: AtomicUsize::new(0),
            overflow: Lock::new(VecDeque::new()),
            overflow_len: AtomicUsize::new(0),
        });
        Self {
            segments,
            oldest: Cell::new(0),
            newest: Cell::new(0),
            compact_at: Cell::new(0),
            capacity,
            far_end,
        }
    }

    pub(super) fn far_end(&self) -> &Arc<FarEnd<T>> {
        &self.far_end
    }

    #[inline(always)]
    fn segment(&self, number: usize) -> &Worker<T> {
        &self.segments[number & (self.segments.len() - 1)]
    }

    #[inline(always)]
    fn top(&self) -> &Worker<T> {
        self.segment(self.newest.get())
    }

    /// Whether there may be tasks below the newest segment.
    #[inline(always)]
    fn is_deep(&self) -> bool {
        self.oldest.get() != self.newest.get() || self.compact_at.get() != 0
    }

    /// Tombstones count too.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.top().len() + if self.is_deep() { self.len_below_top() } else { 0 }
    }

    #[inline(never)]
    fn len_below_top(&self) -> usize {
        // Thieves empty the segments in order, so all but the oldest are full.
        let in_segments = match self.count_segments_below_top() {
            0 => 0,
            count => self.segment(self.oldest.get()).len() + (count - 1) * SEGMENT_LEN,
        };
        in_segments + self.far_end.overflow_len.load(Acquire)
    }

    /// It first gives up the segments that thieves have emptied.
    fn count_segments_below_top(&self) -> usize {
        while self.oldest.get() != self.newest.get() && self.segment(self.oldest.get()).is_empty() {
            self.oldest.set(self.oldest.get().wrapping_add(1));
            self.far_end.oldest.store(self.oldest.get(), Release);
        }
        self.newest.get().wrapping_sub(self.oldest.get())
    }

    fn set_newest(&self, number: usize) {
        self.newest.set(number);
        self.far_end.newest.store(number, Release);
    }

    /// Makes sure that one `push` has room. Returns false if the deque is full.
    #[inline(always)]
    #[must_use]
    pub(super) fn reserve(&self) -> bool {
        while self.top().len() >= SEGMENT_LEN {
            if !self.make_room() {
                return false;
            }
        }
        true
    }

    #[cold]
    fn make_room(&self) -> bool {
        if self.capacity == Capacity::Growing {
            return self.move_top_to_overflow();
        }
        let has_free_segment = self.count_segments_below_top() + 1 < self.segments.len();
        if has_free_segment {
            self.set_newest(self.newest.get().wrapping_add(1));
        }
        has_free_segment
    }

    /// Returns false if memory cannot be had.
    fn move_top_to_overflow(&self) -> bool {
        let mut overflow = self.far_end.overflow.lock();
        if overflow.try_reserve(SEGMENT_LEN).is_err() {
            return false;
        }
        let mut tombstones = Vec::new();
        if overflow.len() >= self.compact_at.get() {
            overflow.retain_mut(|entry| {
                entry.take_tombstone().map(|tombstone| tombstones.push(tombstone)).is_none()
            });
            self.compact_at.set(2 * (overflow.len() + SEGMENT_LEN));
        }
        // This sends a thief that finds the segment empty to the lock, to wait for us. One that misses
        // the tasks all the same is woken after the push that follows.
        self.far_end.overflow_len.store(overflow.len() + SEGMENT_LEN, Release);
        let mut newest_first =
            heapless::Vec::<T, SEGMENT_LEN>::from_iter(std::iter::from_fn(|| self.top().pop()));
        overflow.extend(std::iter::from_fn(|| newest_first.pop()));
        self.far_end.overflow_len.store(overflow.len(), Release);
        drop(overflow);
        // Dropping a tombstone can run user code.
        tombstones.iter_mut().for_each(Task::clear_tombstone);
        true
    }

    /// Call after `reserve`, or to put back what was just popped.
    #[inline(always)]
    pub(super) fn push(&self, task: &mut T) {
        self.top().push(task.take());
    }

    /// Moves the newest entry `into` an empty task.
    #[inline(always)]
    pub(super) fn pop(&self, into: &mut T) -> bool {
        self.pop_top(into) || (self.is_deep() && self.pop_below_top(into))
    }

    /// As `pop`, if the entry `is_wanted`. One that is not was out of sight for a moment, and a full
    /// barrier follows its return.
    #[inline(always)]
    pub(super) fn pop_if(&self, into: &mut T, is_wanted: impl Fn(&T) -> bool) -> bool {
        if !self.pop(into) {
            return false;
        } else if is_wanted(into) {
            return true;
        }
        self.push(into);
        fence(SeqCst);
        false
    }

    #[inline(always)]
    fn pop_top(&self, into: &mut T) -> bool {
        ManuallyDrop::new(self.top().pop()).as_mut().map(|task| into.fill_from(task)).is_some()
    }

    #[inline(never)]
    fn pop_below_top(&self, into: &mut T) -> bool {
        while self.newest.get() != self.oldest.get() {
            self.set_newest(self.newest.get().wrapping_sub(1));
            if self.pop_top(into) {
                return true;
            }
        }
        let newest = self.far_end.take_from_overflow(VecDeque::pop_back);
        if newest.is_none() {
            self.compact_at.set(0);
        }
        newest.map(|mut task| into.fill_from(&mut task)).is_some()
    }
}

impl<T: Entry> FarEnd<T> {
    /// Those that may have a task, oldest first.
    fn segments_in_use(&self) -> impl Iterator<Item = &Stealer<T>> {
        let last = self.segments.len() - 1;
        // The oldest number only rises, so reading it first gives a range that is never too short.
        let oldest = self.oldest.load(Acquire);
        let above_oldest = self.newest.load(Acquire).wrapping_sub(oldest).min(last);
        (0..above_oldest + 1).map(move |offset| &self.segments[oldest.wrapping_add(offset) & last])
    }

    pub(super) fn is_empty(&self) -> bool {
        // Tasks move from a segment to the overflow list, so look in that order.
        self.segments_in_use().all(Stealer::is_empty) && self.overflow_len.load(Acquire) == 0
    }

    /// A hint, since the owner and thieves may be changing it.
    pub(super) fn len(&self) -> usize {
        self.segments_in_use().map(Stealer::len).sum::<usize>() + self.overflow_len.load(Acquire)
    }

    /// Takes the oldest entry.
    pub(super) fn steal(&self) -> Option<T> {
        loop {
            if let Some(task) = self.take_from_overflow(VecDeque::pop_front) {
                return Some(task);
            }
            match self.segments_in_use().find(|segment| !segment.is_empty()).map(steal_from) {
                Some(Some(task)) => return Some(task),
                None if self.overflow_len.load(Acquire) == 0 => return None,
                _ => {}
            }
        }
    }

    #[inline]
    fn take_from_overflow(&self, pop: fn(&mut VecDeque<T>) -> Option<T>) -> Option<T> {
        if self.overflow_len.load(Acquire) == 0 {
            return None;
        }
        let mut overflow = self.overflow.lock();
        let task = pop(&mut overflow);
        let len = overflow.len();
        if overflow.capacity() > 4 * (len + SEGMENT_LEN) {
            overflow.shrink_to(2 * len);
        }
        self.overflow_len.store(len, Release);
        task
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
