//! The part of a FIFO queue that does not fit its ring.
//!
//! Every task here is younger than every task in the ring: submitters come here for as long as
//! anything is spilled, and workers only once the ring is empty. Each side has a buffer and a lock
//! of its own, and the two swap buffers when the workers' is empty. A worker that is not
//! alone at their lock moves a batch into the ring, to share it without one.

use std::collections::VecDeque;

use crossbeam_utils::CachePadded;

use super::shared::{HeapRing, withdraw_from_ring};
use super::{Effort, Took};
use crate::sync::{Acquire, AtomicBool, Lock, Release, SeqCst, fence, prefetch};
use crate::task::{Cell, Location, Task};

pub(super) struct Spill {
    /// Written under the lock of `newer`. Clearing it releases the ring's tail to submitters.
    in_use: AtomicBool,
    /// Locked before `newer`.
    older: CachePadded<Lock<Older>>,
    newer: CachePadded<Lock<Buffer>>,
}

#[derive(Default)]
struct Older {
    buffer: Buffer,
    /// The ring has been seen empty since `buffer` was swapped in or moved from.
    is_next: bool,
    /// Tells the worker that came last from others: the address that it takes its tasks to.
    last_taker: usize,
}

/// Tasks in order, each with a number that finds it. A withdrawn one leaves an empty task behind.
#[derive(Default)]
struct Buffer {
    tasks: VecDeque<Task>,
    first_number: usize,
    holes: usize,
}

impl Buffer {
    /// What an emptied buffer keeps, to spare small bursts the allocator.
    const KEPT: usize = 256;
    const PREFETCH_AHEAD: usize = 16;

    #[inline]
    fn location_at(&self, index: usize) -> Location {
        Location::List((self.first_number.wrapping_add(index) % Location::LIST_LEN) as u32)
    }

    #[inline]
    fn push(&mut self, task: &mut Task) -> bool {
        let has_room = self.tasks.len() < self.tasks.capacity() || self.tasks.try_reserve(1).is_ok();
        if has_room {
            task.set_location(self.location_at(self.tasks.len()));
            self.tasks.push_back(Task::empty());
            let last = self.tasks.back_mut().expect("it was just pushed");
            last.fill_from(task);
            prefetch(std::ptr::from_ref(last).wrapping_add(Self::PREFETCH_AHEAD));
        }
        has_room
    }

    /// Offers the first task to `receiver`, and leaves it there if that returns false.
    #[inline]
    fn pop(&mut self, receiver: impl FnOnce(&mut Task) -> bool) -> bool {
        while self.holes > 0 && self.tasks.front().is_some_and(Task::is_empty) {
            self.holes -= 1;
            self.drop_empty_front();
        }
        let Some(task) = self.tasks.front_mut() else { return false };
        prefetch(std::ptr::from_ref(task).wrapping_add(Self::PREFETCH_AHEAD));
        let is_taken = receiver(task);
        if is_taken {
            self.drop_empty_front();
        } else {
            self.tasks[0].set_location(self.location_at(0));
        }
        is_taken
    }

    #[inline]
    fn drop_empty_front(&mut self) {
        std::mem::forget(self.tasks.pop_front());
        self.first_number = self.first_number.wrapping_add(1);
        if self.tasks.is_empty() {
            self.shrink();
        }
    }

    fn withdraw(&mut self, cell: &Cell, into: &mut Task) -> Option<()> {
        let Location::List(number) = cell.location() else { return None };
        let index = (number as usize).wrapping_sub(self.first_number) % Location::LIST_LEN;
        into.fill_from(self.tasks.get_mut(index).filter(|task| task.is_of(cell))?);
        self.holes += 1;
        if self.holes > self.tasks.len() / 2 {
            self.tasks.retain(|task| !task.is_empty());
            self.tasks
                .iter()
                .enumerate()
                .for_each(|(index, task)| task.set_location(self.location_at(index)));
            self.holes = 0;
            self.shrink();
        }
        Some(())
    }

    fn shrink(&mut self) {
        if self.tasks.is_empty() {
            // Starting from the front again keeps short bursts in warm memory.
            self.tasks.clear();
            self.tasks.shrink_to(Self::KEPT);
        }
    }
}

impl Spill {
    pub(super) fn new() -> Self {
        let (older, newer) = (Lock::new(Older::default()), Lock::new(Buffer::default()));
        Self {
            in_use: AtomicBool::new(false),
            older: CachePadded::new(older),
            newer: CachePadded::new(newer),
        }
    }

    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        self.in_use.load(Acquire)
    }

    /// Returns false if memory cannot be had.
    #[inline(never)]
    pub(super) fn push(&self, task: &mut Task) -> bool {
        let mut newer = self.newer.lock();
        let is_pushed = newer.push(task);
        // While the flag is up no worker goes to sleep, so only raising it needs a barrier.
        if is_pushed && !self.is_in_use() {
            self.in_use.store(true, Release);
            fence(SeqCst);
        }
        is_pushed
    }

    /// Moves the oldest task `into` an empty one, for a caller that has found `ring` empty.
    #[inline]
    pub(super) fn pop_into(&self, ring: &HeapRing, into: &mut Task) -> Took {
        let mut older = self.older.lock();
        let taker = std::ptr::from_ref(into).addr();
        if std::mem::replace(&mut older.last_taker, taker) != taker {
            self.refill(&mut older, ring);
        } else if self.pop(&mut older, ring, into) {
            return Took::Task;
        }
        drop(older);
        ring.pop_into(into, Effort::Thorough)
    }

    /// Returns false if the oldest task, if there is any, is in the ring.
    #[inline]
    fn pop(&self, older: &mut Older, ring: &HeapRing, into: &mut Task) -> bool {
        loop {
            older.is_next = older.is_next || !ring.has_ready(Effort::Thorough);
            if older.is_next
                && older.buffer.pop(|task| {
                    into.fill_from(task);
                    true
                })
            {
                return true;
            } else if !older.is_next || !self.swap(older) {
                return false;
            }
        }
    }

    #[cold]
    fn refill(&self, older: &mut Older, ring: &HeapRing) {
        older.is_next = false;
        while older.buffer.pop(|task| ring.push_from(task))
            || (older.buffer.tasks.is_empty() && self.swap(older))
        {}
    }

    /// Replaces the workers' empty buffer, or returns false if nothing is spilled any more.
    #[cold]
    fn swap(&self, older: &mut Older) -> bool {
        let mut newer = self.newer.lock();
        if newer.tasks.is_empty() {
            self.in_use.store(false, Release);
            return false;
        }
        std::mem::swap(&mut older.buffer, &mut newer);
        older.is_next = false;
        true
    }

    /// Takes the task of `cell` from here or from `ring`. The locks keep it from moving on.
    pub(super) fn withdraw(&self, ring: &HeapRing, cell: &Cell, into: &mut Task) -> Took {
        let mut older = self.older.lock();
        let spilled = older.buffer.withdraw(cell, into).or_else(|| self.newer.lock().withdraw(cell, into));
        spilled.map_or_else(|| withdraw_from_ring(ring, cell, into), |()| Took::Task)
    }
}
