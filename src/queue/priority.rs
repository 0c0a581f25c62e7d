//! The priority queue: one FIFO list for each priority in use, which makes it stable.

use std::collections::BTreeMap;
use std::collections::btree_map::{Entry, OccupiedEntry};

use crossbeam_utils::CachePadded;

use super::lists::{Arena, Link, List};
use super::{Took, Victim};
use crate::sync::{AtomicBool, Lock, Relaxed, SeqCst, fence};
use crate::task::{Cell, Task};

pub(super) struct PriorityQueue {
    /// Written under the lock, so that idle workers can poll without it.
    has_tasks: AtomicBool,
    levels: CachePadded<Lock<Levels>>,
}

struct Levels {
    arena: Arena<i64>,
    lists: BTreeMap<i64, List>,
}

impl PriorityQueue {
    pub(super) fn new() -> Self {
        let levels = Levels { arena: Arena::new(), lists: BTreeMap::new() };
        Self { has_tasks: AtomicBool::new(false), levels: CachePadded::new(Lock::new(levels)) }
    }

    pub(super) fn has_tasks(&self) -> bool {
        self.has_tasks.load(Relaxed)
    }

    /// Returns false if memory cannot be had.
    pub(super) fn push(&self, task: &mut Task, priority: i64) -> bool {
        {
            let Levels { arena, lists } = &mut *self.levels.lock();
            if !arena.reserve() {
                return false;
            }
            if arena.is_empty() {
                self.has_tasks.store(true, Relaxed);
            }
            arena.push_back(lists.entry(priority).or_insert(List::EMPTY), priority, task);
        }
        fence(SeqCst);
        true
    }

    pub(super) fn pop(&self) -> Option<Task> {
        if !self.has_tasks() {
            return None;
        }
        let Levels { arena, lists } = &mut *self.levels.lock();
        self.remove(arena, lists.last_entry()?, List::first)
    }

    /// Takes the task that would run last, unless a newcomer of `priority` would run later still.
    pub(super) fn evict(&self, priority: i64, into: &mut Task) -> Victim {
        let Levels { arena, lists } = &mut *self.levels.lock();
        match lists.first_entry() {
            Some(lowest) if *lowest.key() >= priority => Victim::Newcomer,
            lowest => {
                Took::moving(lowest.and_then(|lowest| self.remove(arena, lowest, List::last)), into).into()
            }
        }
    }

    pub(super) fn withdraw(&self, cell: &Cell) -> Option<Task> {
        let Levels { arena, lists } = &mut *self.levels.lock();
        let (link, priority) = arena.find(cell)?;
        let Entry::Occupied(level) = lists.entry(priority) else { return None };
        self.remove(arena, level, |_| Some(link))
    }

    fn remove(
        &self,
        arena: &mut Arena<i64>,
        mut level: OccupiedEntry<'_, i64, List>,
        choose: impl FnOnce(List) -> Option<Link>,
    ) -> Option<Task> {
        let link = choose(*level.get())?;
        let task = arena.remove(level.get_mut(), link);
        if level.get().first().is_none() {
            level.remove();
        }
        if arena.is_empty() {
            self.has_tasks.store(false, Relaxed);
        }
        Some(task)
    }
}
