//! The part of a linked queue that does not fit its ring.
//!
//! Every task here is younger than every task in the ring: submitters come here for as long as
//! anything is spilled, and workers move the oldest tasks over when the ring runs dry.

use crossbeam_utils::CachePadded;

use super::lists::{Arena, List};
use super::shared::{HeapRing, withdraw_from_ring};
use crate::sync::{Acquire, AtomicBool, Lock, Release, SeqCst, fence};
use crate::task::{Cell, Task};

pub(super) struct Spill {
    /// Written under the lock. Clearing it releases the ring's tail to submitters.
    in_use: AtomicBool,
    backlog: CachePadded<Lock<Backlog>>,
}

struct Backlog {
    arena: Arena<()>,
    list: List,
}

impl Spill {
    pub(super) fn new() -> Self {
        let backlog = Backlog { arena: Arena::new(), list: List::EMPTY };
        Self { in_use: AtomicBool::new(false), backlog: CachePadded::new(Lock::new(backlog)) }
    }

    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        self.in_use.load(Acquire)
    }

    /// Returns the task if memory cannot be had.
    pub(super) fn push(&self, task: Task) -> Result<(), Task> {
        {
            let Backlog { arena, list } = &mut *self.backlog.lock();
            if !arena.reserve() {
                return Err(task);
            }
            if arena.is_empty() {
                self.in_use.store(true, Release);
            }
            arena.push_back(list, (), task);
        }
        fence(SeqCst);
        Ok(())
    }

    /// Moves tasks into `ring` until it is full.
    #[cold]
    pub(super) fn refill(&self, ring: &HeapRing) {
        let Backlog { arena, list } = &mut *self.backlog.lock();
        while let Some(first) = list.first()
            && arena.try_move(list, first, |task| ring.push(task))
        {}
        self.note_if_empty(arena);
    }

    /// Takes the task of `cell` from here or from `ring`. The lock keeps it from moving over.
    pub(super) fn withdraw(&self, ring: &HeapRing, cell: &Cell) -> Option<Task> {
        let Backlog { arena, list } = &mut *self.backlog.lock();
        let Some((link, ())) = arena.find(cell) else { return withdraw_from_ring(ring, cell) };
        let task = arena.remove(list, link);
        self.note_if_empty(arena);
        Some(task)
    }

    fn note_if_empty(&self, arena: &Arena<()>) {
        if arena.is_empty() {
            self.in_use.store(false, Release);
        }
    }
}
