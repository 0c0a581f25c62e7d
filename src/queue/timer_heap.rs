//! Timers in order of due time: a heap of sorted lists.
//!
//! A timer that fires after the one added just before it joins the end of that one's list. Any other
//! starts a new list, and the heap orders the lists by their first timers. Time-outs of one length
//! thus form one list, where adding, cancelling and firing take constant time. At worst each timer
//! is a list of its own, and an operation takes logarithmic time. None ever takes longer.

use super::chunked::Chunked;
use super::deadline::Nanos;
use super::lists::{Arena, Link};
use crate::task::{Cell, Task};

/// Children for each entry of the heap. Four halve its depth, and lie side by side in memory.
const ARITY: usize = 4;

/// Timers fire in the order of this type.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Timer {
    pub(super) due: Nanos,
    /// The order of submission, which a periodic task keeps from run to run.
    pub(super) serial: u64,
    pub(super) is_periodic: bool,
}

/// A timer and an index. The fields are spelled out so that the index fits in the timer's padding.
#[derive(Clone, Copy)]
struct Indexed {
    due: Nanos,
    serial: u64,
    is_periodic: bool,
    index: u32,
}

impl Indexed {
    #[inline]
    fn new(Timer { due, serial, is_periodic }: Timer, index: u32) -> Self {
        Self { due, serial, is_periodic, index }
    }

    #[inline]
    fn timer(self) -> Timer {
        Timer { due: self.due, serial: self.serial, is_periodic: self.is_periodic }
    }

    /// The order of `Timer` as one number, which compares without a branch.
    #[inline]
    fn order(self) -> u128 {
        u128::from(self.due) << u64::BITS | u128::from(self.serial)
    }
}

pub(super) struct TimerHeap {
    /// Every timer. The first of each list has the index of its entry in `heap`.
    arena: Arena<Indexed>,
    /// The first timer of each list, with its link in `arena`.
    heap: Chunked<Indexed>,
    /// The end of the list that was last added to, unless that list is gone.
    newest: Option<Link>,
}

impl TimerHeap {
    pub(super) fn new() -> Self {
        Self { arena: Arena::new(), heap: Chunked::default(), newest: None }
    }

    /// Every link below this is a timer. A removal only ever gives a timer a lower link.
    #[inline]
    pub(super) fn len(&self) -> Link {
        self.arena.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.arena.is_empty()
    }

    /// When the first timer is due.
    #[inline]
    pub(super) fn earliest(&self) -> Option<Nanos> {
        self.heap.get(0).map(|first| first.due)
    }

    /// The first timer, if it is due by `now`.
    #[inline]
    pub(super) fn first_due(&self, now: Nanos) -> Option<Link> {
        self.heap.get(0).filter(|first| first.due <= now).map(|first| first.index)
    }

    /// The timer of `cell`, if it is here.
    #[inline]
    pub(super) fn find(&self, cell: &Cell) -> Option<Link> {
        self.arena.find(cell)
    }

    #[inline]
    pub(super) fn timer(&self, link: Link) -> Timer {
        self.arena.get(link).0.timer()
    }

    /// Returns false if memory cannot be had.
    #[inline]
    pub(super) fn insert(&mut self, timer: Timer, task: &mut Task) -> bool {
        if !self.arena.reserve() || !self.heap.reserve() {
            return false;
        }
        let last = self.newest.filter(|&newest| self.timer(newest) <= timer);
        let link = self.arena.push(last, Indexed::new(timer, 0), task);
        self.newest = Some(link);
        if last.is_none() {
            let entry = *self.heap.push(Indexed::new(timer, link));
            self.sift(self.heap.len() - 1, entry);
        }
        true
    }

    /// Moves the task of the timer at `link` `into` an empty one.
    #[inline]
    pub(super) fn remove(&mut self, link: Link, into: &mut Task) {
        let (key, neighbours) = self.arena.get(link);
        if self.newest == Some(link) {
            self.newest = neighbours.previous();
        }
        if neighbours.previous().is_none() {
            // The list's entry passes to its next timer. If there is none, the last entry fills the gap.
            let successor = neighbours.next().map(|next| Indexed::new(self.timer(next), next));
            let entry = successor.or_else(|| self.heap.pop().filter(|last| last.index != link));
            entry.into_iter().for_each(|entry| self.sift(key.index as usize, entry));
        }
        let Some(moved_from) = self.arena.remove(link, into) else { return };
        if self.newest == Some(moved_from) {
            self.newest = Some(link);
        }
        let (moved, neighbours) = self.arena.get(link);
        if neighbours.previous().is_none() {
            self.heap[moved.index as usize].index = link;
        }
    }

    /// Puts `entry` in the heap, as far above or below the `gap` as its order demands.
    #[inline]
    fn sift(&mut self, mut gap: usize, entry: Indexed) {
        while let Some(other) = self.later_parent(gap, entry) {
            self.place(gap, self.heap[other]);
            gap = other;
        }
        while let Some(other) = self.earlier_child(gap, entry) {
            self.place(gap, self.heap[other]);
            gap = other;
        }
        self.place(gap, entry);
    }

    #[inline]
    fn later_parent(&self, index: usize, entry: Indexed) -> Option<usize> {
        Some(index.checked_sub(1)? / ARITY).filter(|&parent| self.heap[parent].order() > entry.order())
    }

    /// The earliest child of `index`, if it is earlier than `entry`.
    #[inline]
    fn earlier_child(&self, index: usize, entry: Indexed) -> Option<usize> {
        let first = index * ARITY + 1;
        let (mut earliest, mut least) = (index, entry.order());
        for child in first..self.heap.len().min(first.saturating_add(ARITY)) {
            let order = self.heap[child].order();
            (earliest, least) = if order < least { (child, order) } else { (earliest, least) };
        }
        (earliest != index).then_some(earliest)
    }

    #[inline]
    fn place(&mut self, index: usize, entry: Indexed) {
        self.heap[index] = entry;
        self.arena.key_mut(entry.index).index = index as u32;
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
