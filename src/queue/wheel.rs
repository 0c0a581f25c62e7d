//! Timers in order of due time, with constant cost to add and cancel one.
//!
//! A timer's bucket is given by the highest six-bit digit in which its due time differs from the
//! cursor, and by its value of that digit. So lower buckets hold earlier timers, and only the
//! first one ever needs sorting: when its time comes, the cursor moves there and its timers spread
//! over the levels below. A timer that is cancelled before that is never sorted at all.

use super::lists::{Arena, Link, List};
use crate::task::{Cell, Task};

const DIGIT_BITS: u32 = 6;
const BUCKETS_PER_LEVEL: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;

/// Nanoseconds on the platform's clock.
pub(super) type Nanos = u64;

/// Timers fire in the order of this type.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Timer {
    pub(super) due: Nanos,
    /// The order of submission, which a periodic task keeps from run to run.
    pub(super) serial: u64,
    pub(super) is_periodic: bool,
}

#[derive(Clone, Copy)]
struct Bucket {
    list: List,
    /// No timer here is due sooner. Cancelling does not raise it.
    earliest: Nanos,
}

impl Bucket {
    const EMPTY: Self = Self { list: List::EMPTY, earliest: Nanos::MAX };
}

pub(super) struct Wheel {
    arena: Arena<Timer>,
    cursor: Nanos,
    /// A bit for each bucket that has a timer.
    occupied: [u64; LEVELS],
    buckets: Box<[Bucket]>,
}

impl Wheel {
    pub(super) fn new() -> Self {
        let buckets = vec![Bucket::EMPTY; LEVELS * BUCKETS_PER_LEVEL].into();
        Self { arena: Arena::new(), cursor: 0, occupied: [0; LEVELS], buckets }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.arena.is_empty()
    }

    /// No timer is due before this. One is due then, unless it has been cancelled.
    #[inline]
    pub(super) fn earliest(&self) -> Option<Nanos> {
        self.first_bucket().map(|index| self.buckets[index].earliest)
    }

    /// Returns false if memory cannot be had.
    #[inline]
    pub(super) fn insert(&mut self, timer: Timer, task: &mut Task) -> bool {
        if !self.arena.reserve() {
            return false;
        }
        let link = self.arena.insert(timer, task);
        self.file(link);
        true
    }

    /// The first timer, if it is due by `now`.
    pub(super) fn first_due(&mut self, now: Nanos) -> Option<Link> {
        loop {
            let index = self.first_bucket()?;
            let Bucket { mut list, earliest } = self.buckets[index];
            if earliest > now {
                return None;
            }
            self.cursor = self.cursor.max(earliest);
            if index < BUCKETS_PER_LEVEL {
                // Emptying the wheel moves the cursor past the clock, so its bucket may hold later timers.
                let first = list.first()?;
                let due = self.arena.key(first).due;
                self.buckets[index].earliest = due;
                return (due <= now).then_some(first);
            }
            self.clear(index);
            while let Some(link) = list.first() {
                self.arena.detach(&mut list, link);
                self.file(link);
            }
        }
    }

    /// The timer of `cell`, if it is here.
    #[inline]
    pub(super) fn find(&self, cell: &Cell) -> Option<(Link, Timer)> {
        self.arena.find(cell)
    }

    #[inline]
    pub(super) fn remove(&mut self, link: Link, into: &mut Task) {
        let index = self.bucket_of(self.arena.key(link).due);
        self.arena.remove(&mut self.buckets[index].list, link, into);
        if self.buckets[index].list.first().is_none() {
            self.clear(index);
        }
    }

    pub(super) fn remove_all(&mut self, mut is_chosen: impl FnMut(Timer) -> bool) -> Vec<Task> {
        let chosen: Vec<_> = self.arena.entries().filter(|&(_, timer)| is_chosen(timer)).collect();
        chosen.into_iter().filter_map(|(link, _)| Task::filled(|into| self.remove(link, into))).collect()
    }

    /// Puts a node that is in no list into its bucket.
    #[inline]
    fn file(&mut self, link: Link) {
        let timer = self.arena.key(link);
        let index = self.bucket_of(timer.due);
        let bucket = &mut self.buckets[index];
        // The lowest level is where timers fire from, so it is kept sorted.
        let goes_before = |other: Timer| index < BUCKETS_PER_LEVEL && timer < other;
        self.arena.attach(&mut bucket.list, link, goes_before);
        bucket.earliest = bucket.earliest.min(timer.due);
        self.occupied[index / BUCKETS_PER_LEVEL] |= 1 << (index % BUCKETS_PER_LEVEL);
    }

    fn clear(&mut self, index: usize) {
        self.buckets[index] = Bucket::EMPTY;
        self.occupied[index / BUCKETS_PER_LEVEL] &= !(1 << (index % BUCKETS_PER_LEVEL));
    }

    /// A timer that is overdue shares the cursor's own bucket.
    #[inline]
    fn bucket_of(&self, due: Nanos) -> usize {
        let due = due.max(self.cursor);
        let level = ((due ^ self.cursor) | 1).ilog2() / DIGIT_BITS;
        level as usize * BUCKETS_PER_LEVEL + (due >> (level * DIGIT_BITS)) as usize % BUCKETS_PER_LEVEL
    }

    #[inline]
    fn first_bucket(&self) -> Option<usize> {
        let level = self.occupied.iter().position(|&buckets| buckets != 0)?;
        Some(level * BUCKETS_PER_LEVEL + self.occupied[level].trailing_zeros() as usize)
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
