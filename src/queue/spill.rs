//! The part of a linked queue that does not fit its ring.
//!
//! Every task here is younger than every task in the ring: submitters come here for as long as
//! anything is spilled, and workers move the oldest tasks over when the ring runs dry. Each side
//! has a buffer and a lock of its own, and the two swap buffers when the workers' is empty.

use std::collections::VecDeque;

use crossbeam_utils::CachePadded;

use super::shared::{HeapRing, withdraw_from_ring};
use crate::sync::{Acquire, AtomicBool, Lock, Release, SeqCst, fence, prefetch};
use crate::task::{Cell, Place, Task};

pub(super) struct Spill {
    /// Written under the lock of `newer`. Clearing it releases the ring's tail to submitters.
    in_use: AtomicBool,
    /// Locked before `newer`.
    older: CachePadded<Lock<Buffer>>,
    newer: CachePadded<Lock<Buffer>>,
}

/// Tasks in order, each with a number that finds it. A withdrawn one leaves an empty task behind.
#[derive(Default)]
struct Buffer {
    tasks: VecDeque<Task>,
    first_number: usize,
    holes: usize,
    /// Whether it has been emptied before, since the pool was last at rest.
    is_busy: bool,
}

impl Buffer {
    /// What an emptied buffer keeps, to spare small bursts the allocator.
    const KEPT: usize = 256;
    /// What it keeps between bursts that follow each other. Fresh pages cost more than their tasks.
    const KEPT_WHILE_BUSY: usize = 1 << 19;
    const PREFETCH_AHEAD: usize = 16;

    #[inline]
    fn place_at(&self, index: usize) -> Place {
        Place::List((self.first_number.wrapping_add(index) % Place::LIST_LEN) as u32)
    }

    #[inline]
    fn push(&mut self, task: &mut Task) -> bool {
        let has_room = self.tasks.len() < self.tasks.capacity() || self.tasks.try_reserve(1).is_ok();
        if has_room {
            task.set_place(self.place_at(self.tasks.len()));
            self.tasks.push_back(task.take());
            prefetch(
                self.tasks
                    .back()
                    .map_or(std::ptr::null(), std::ptr::from_ref)
                    .wrapping_add(Self::PREFETCH_AHEAD),
            );
        }
        has_room
    }

    /// Moves tasks into `ring` until it is full.
    fn move_into(&mut self, ring: &HeapRing) {
        while let Some(task) = self.tasks.front_mut() {
            prefetch(std::ptr::from_ref(task).wrapping_add(Self::PREFETCH_AHEAD));
            if task.is_empty() {
                self.holes -= 1;
            } else if !ring.push_from(task) {
                return self.tasks[0].set_place(self.place_at(0));
            }
            std::mem::forget(self.tasks.pop_front());
            self.first_number = self.first_number.wrapping_add(1);
        }
        self.shrink();
    }

    fn withdraw(&mut self, cell: &Cell) -> Option<Task> {
        let Place::List(number) = cell.place() else { return None };
        let index = (number as usize).wrapping_sub(self.first_number) % Place::LIST_LEN;
        let task = self.tasks.get_mut(index).filter(|task| task.is_of(cell))?.take();
        self.holes += 1;
        if self.holes > self.tasks.len() / 2 {
            self.tasks.retain(|task| !task.is_empty());
            self.tasks.iter().enumerate().for_each(|(index, task)| task.set_place(self.place_at(index)));
            self.holes = 0;
            self.shrink();
        }
        Some(task)
    }

    fn shrink(&mut self) {
        if self.tasks.is_empty() {
            let was_busy = std::mem::replace(&mut self.is_busy, true);
            // Starting from the front again keeps short bursts in warm memory.
            self.tasks.clear();
            self.tasks.shrink_to(if was_busy { Self::KEPT_WHILE_BUSY } else { Self::KEPT });
        }
    }

    fn trim(&mut self) {
        if std::mem::take(&mut self.is_busy) && self.tasks.is_empty() {
            self.tasks.shrink_to(Self::KEPT);
        }
    }
}

impl Spill {
    pub(super) fn new() -> Self {
        let buffer = || CachePadded::new(Lock::new(Buffer::default()));
        Self { in_use: AtomicBool::new(false), older: buffer(), newer: buffer() }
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
        if is_pushed && !self.is_in_use() {
            self.in_use.store(true, Release);
        }
        drop(newer);
        fence(SeqCst);
        is_pushed
    }

    /// Moves tasks into `ring` until it is full.
    #[cold]
    pub(super) fn refill(&self, ring: &HeapRing) {
        let mut older = self.older.lock();
        older.move_into(ring);
        while older.tasks.is_empty() {
            let mut newer = self.newer.lock();
            if newer.tasks.is_empty() {
                return self.in_use.store(false, Release);
            }
            std::mem::swap(&mut *older, &mut *newer);
            drop(newer);
            older.move_into(ring);
        }
    }

    /// Takes the task of `cell` from here or from `ring`. The locks keep it from moving on.
    pub(super) fn withdraw(&self, ring: &HeapRing, cell: &Cell) -> Option<Task> {
        let mut older = self.older.lock();
        older
            .withdraw(cell)
            .or_else(|| self.newer.lock().withdraw(cell))
            .or_else(|| withdraw_from_ring(ring, cell))
    }

    /// Gives back the memory that was kept for another burst.
    pub(super) fn trim(&self) {
        self.older.lock().trim();
        self.newer.lock().trim();
    }
}
