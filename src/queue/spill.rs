//! The overflow of a FIFO queue: the tasks that do not fit its ring.
//!
//! Every task here is younger than every task in the ring: submitters come here for as long as
//! anything is spilled, and workers only once the ring is empty. Submitters and workers each have a
//! buffer and a lock of their own, and swap buffers when the workers' is empty. Workers take
//! tasks straight from a long buffer. They move a short one into the ring, so that the queue is
//! lock-free again as soon as its backlog fits there.

use crossbeam_utils::CachePadded;

use super::chunked::{CHUNK_LEN, Chunked};
use super::deadline::{NEVER, Nanos, deadline_of};
use super::ring::SLOTS_PER_PLACE;
use super::shared::{HeapRing, withdraw_from_ring};
use super::{Effort, Took};
use crate::sync::{Acquire, AtomicBool, Lock, Release, SeqCst, fence};
use crate::task::{Cell, Location, Task};

pub(super) struct Spill {
    /// Whether anything is spilled. It is written under the lock of `newer`. A submitter that sees
    /// it cleared also sees the tasks that were moved to the ring, and so queues behind them.
    in_use: AtomicBool,
    /// Locked before `newer`.
    older: CachePadded<Lock<Older>>,
    newer: CachePadded<Lock<Buffer>>,
}

#[derive(Default)]
struct Older {
    buffer: Buffer,
    /// The first task of `buffer` is the oldest of all: the ring has been seen empty since it was
    /// last refilled.
    is_next: bool,
}

/// Tasks in order, each with a number by which its handle finds it.
#[derive(Default)]
struct Buffer {
    /// Those before `head` have been taken. An empty one after that is the tombstone of a task that
    /// was cancelled or has expired.
    tasks: Chunked<Task>,
    head: usize,
    /// The number of the task at index 0.
    first_number: usize,
    tombstones: usize,
}

impl Buffer {
    /// The number of tasks, without the tombstones.
    #[inline]
    fn len(&self) -> usize {
        self.tasks.len() - self.head - self.tombstones
    }

    /// Whether there is not even a tombstone.
    #[inline]
    fn is_empty(&self) -> bool {
        self.head == self.tasks.len()
    }

    /// Tells the handle of `task`, and the bounds on deadlines, that it is going to `index`.
    #[inline]
    fn register(&mut self, index: usize, task: &Task) {
        task.set_location(self.location_at(index));
        self.tasks.note_deadline(index, deadline_of(task));
    }

    #[inline]
    fn location_at(&self, index: usize) -> Location {
        Location::List((self.first_number.wrapping_add(index) % Location::LIST_LEN) as u32)
    }

    #[inline]
    fn push(&mut self, task: &mut Task) -> bool {
        let has_room = self.tasks.reserve();
        if has_room {
            self.register(self.tasks.len(), task);
            let last = self.tasks.push(Task::empty());
            last.fill_from(task);
        }
        has_room
    }

    /// Offers the first task to `receiver`, and leaves it there if that returns false.
    #[inline]
    fn pop(&mut self, receiver: impl FnOnce(&mut Task) -> bool) -> bool {
        if self.tombstones > 0 {
            self.drop_tombstones();
        }
        if self.is_empty() {
            return false;
        }
        let task = &mut self.tasks[self.head];
        let is_taken = receiver(task);
        if is_taken {
            self.advance_head();
        } else {
            // A ring that has refused the task may have changed its location first.
            self.tasks[self.head].set_location(self.location_at(self.head));
        }
        is_taken
    }

    #[inline]
    fn advance_head(&mut self) {
        self.head += 1;
        if self.head == CHUNK_LEN || self.is_empty() {
            self.tasks.drop_first_chunk();
            self.first_number = self.first_number.wrapping_add(std::mem::take(&mut self.head));
        }
    }

    fn withdraw(&mut self, cell: &Cell, into: &mut Task) -> Option<()> {
        let Location::List(number) = cell.location() else { return None };
        let index = (number as usize).wrapping_sub(self.first_number) % Location::LIST_LEN;
        self.tasks.get(index).filter(|task| task.is_of(cell))?;
        into.fill_from(&mut self.tasks[index]);
        self.tombstones += 1;
        self.drop_tombstones();
        Some(())
    }

    fn remove_expired(&mut self, now: Nanos, receive: &mut impl FnMut(Task)) {
        for index in self.tasks.expired(now, deadline_of) {
            self.tombstones += 1;
            receive(self.tasks[index].take());
        }
        self.drop_tombstones();
    }

    /// Drops the tombstones at the front, and all others once they outnumber the tasks.
    fn drop_tombstones(&mut self) {
        while self.tasks.get(self.head).is_some_and(Task::is_empty) {
            self.tombstones -= 1;
            self.advance_head();
        }
        if self.tombstones > self.len() {
            self.compact();
        }
    }

    #[cold]
    fn compact(&mut self) {
        let mut len = 0;
        for index in self.head..self.tasks.len() {
            let task = self.tasks[index].take();
            if !task.is_empty() {
                self.register(len, &task);
                self.tasks[len] = task;
                len += 1;
            }
        }
        while self.tasks.len() > len {
            self.tasks.pop();
        }
        (self.head, self.tombstones) = (0, 0);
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
        if older.buffer.len() <= ring.slot_count() / SLOTS_PER_PLACE {
            self.refill(&mut older, ring);
        } else if older.is_next || !ring.has_ready(Effort::Thorough) {
            older.is_next = true;
            older.buffer.pop(|task| {
                into.fill_from(task);
                true
            });
            return Took::Task;
        }
        drop(older);
        ring.pop_into(into, Effort::Thorough)
    }

    /// Moves tasks to the ring until that is full or none is left.
    #[cold]
    fn refill(&self, older: &mut Older, ring: &HeapRing) {
        older.is_next = false;
        while older.buffer.pop(|task| ring.push_from(task)) || (older.buffer.is_empty() && self.swap(older)) {
        }
    }

    /// Replaces the workers' empty buffer, or returns false if nothing is spilled any more.
    #[cold]
    fn swap(&self, older: &mut Older) -> bool {
        let mut newer = self.newer.lock();
        if newer.is_empty() {
            self.in_use.store(false, Release);
            return false;
        }
        std::mem::swap(&mut older.buffer, &mut newer);
        true
    }

    /// Takes the task of `cell` from here or from `ring`. The locks keep it from moving on.
    pub(super) fn withdraw(&self, ring: &HeapRing, cell: &Cell, into: &mut Task) -> Took {
        let mut older = self.older.lock();
        let spilled = older.buffer.withdraw(cell, into).or_else(|| self.newer.lock().withdraw(cell, into));
        spilled.map_or_else(|| withdraw_from_ring(ring, cell, into), |()| Took::Task)
    }

    /// Takes out the tasks whose deadlines are before `now`. It calls `receive` under the locks.
    pub(super) fn remove_expired(&self, now: Nanos, mut receive: impl FnMut(Task)) {
        if self.is_in_use() {
            let mut older = self.older.lock();
            older.buffer.remove_expired(now, &mut receive);
            self.newer.lock().remove_expired(now, &mut receive);
        }
    }

    pub(super) fn earliest_deadline(&self) -> Nanos {
        if !self.is_in_use() {
            return NEVER;
        }
        let older = self.older.lock();
        older.buffer.tasks.earliest_deadline().min(self.newer.lock().tasks.earliest_deadline())
    }
}
