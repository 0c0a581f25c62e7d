//! The priority queue: one FIFO list for each priority in use, which makes it stable.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crossbeam_utils::CachePadded;

use super::deadline::Nanos;
use super::lists::{Arena, Link};
use super::{Took, Victim};
use crate::sync::{AtomicU32, Lock, Relaxed, SeqCst, fence};
use crate::task::{Cell, Task};

pub(super) struct PriorityQueue {
    urgency: Wake,
    levels: CachePadded<Lock<Levels>>,
}

/// How the highest queued priority compares with zero, or `None` for an empty queue. It is written
/// under the queue's lock, and workers read it without.
struct Wake(AtomicU32);

impl Wake {
    const VALUES: [Option<Ordering>; 4] =
        [None, Some(Ordering::Less), Some(Ordering::Equal), Some(Ordering::Greater)];

    #[inline]
    fn get(&self) -> Option<Ordering> {
        Self::VALUES[self.0.load(Relaxed) as usize % Self::VALUES.len()]
    }

    /// Writes only a change, so that the readers keep their copy of the cache line.
    #[inline]
    fn update(&self, levels: &Levels) {
        let index = if levels.arena.is_empty() { 0 } else { (levels.highest.0.signum() + 2) as u32 };
        if self.0.load(Relaxed) != index {
            self.0.store(index, Relaxed);
        }
    }
}

/// The ends of the list of one priority. Both are `None` if it is empty.
#[derive(Clone, Copy, Default)]
struct List {
    first: Option<Link>,
    last: Option<Link>,
}

struct Levels {
    /// The tasks, each with its priority.
    arena: Arena<i64>,
    /// Kept out of the map, which a queue that is short or has one priority then never touches.
    /// Its list is empty only if the queue is.
    highest: (i64, List),
    lower: BTreeMap<i64, List>,
}

impl Levels {
    #[inline]
    fn push(&mut self, task: &mut Task, priority: i64) {
        if self.arena.is_empty() {
            self.highest.0 = priority;
        } else if priority > self.highest.0 {
            let (outranked, list) = std::mem::replace(&mut self.highest, (priority, List::default()));
            self.lower.insert(outranked, list);
        }
        let list = if priority == self.highest.0 {
            &mut self.highest.1
        } else {
            self.lower.entry(priority).or_default()
        };
        list.last = Some(self.arena.push(list.last, priority, task));
        list.first = list.first.or(list.last);
    }

    fn lowest(&self) -> (i64, List) {
        self.lower.first_key_value().map_or(self.highest, |(&priority, &list)| (priority, list))
    }

    #[inline]
    fn remove(&mut self, link: Link, into: &mut Task) {
        let (priority, neighbours) = self.arena.get(link);
        if neighbours.previous().or(neighbours.next()).is_some() {
            self.replace_ends(link, List { first: neighbours.next(), last: neighbours.previous() });
        } else if priority == self.highest.0 {
            self.highest = self.lower.pop_last().unwrap_or_default();
        } else {
            self.lower.remove(&priority);
        }
        if self.arena.remove(link, into).is_some() {
            self.replace_ends(link, List { first: Some(link), last: Some(link) });
        }
    }

    /// If the node at `link` is at an end of its list, takes that end from `ends`.
    #[inline]
    fn replace_ends(&mut self, link: Link, ends: List) {
        let (priority, neighbours) = self.arena.get(link);
        let (is_first, is_last) = (neighbours.previous().is_none(), neighbours.next().is_none());
        if !is_first && !is_last {
            return;
        }
        let list = if priority == self.highest.0 {
            &mut self.highest.1
        } else {
            self.lower.get_mut(&priority).expect("every task has a level")
        };
        if is_first {
            list.first = ends.first;
        }
        if is_last {
            list.last = ends.last;
        }
    }
}

impl PriorityQueue {
    pub(super) fn new() -> Self {
        let levels = Levels { arena: Arena::new(), highest: (0, List::default()), lower: BTreeMap::new() };
        Self { urgency: Wake(AtomicU32::new(0)), levels: CachePadded::new(Lock::new(levels)) }
    }

    pub(super) fn has_tasks(&self) -> bool {
        self.urgency().is_some()
    }

    #[inline]
    pub(super) fn urgency(&self) -> Option<Ordering> {
        self.urgency.get()
    }

    /// Passes a full barrier, or returns false if memory cannot be had.
    pub(super) fn push(&self, task: &mut Task, priority: i64) -> bool {
        let mut levels = self.levels.lock();
        if !levels.arena.reserve() {
            return false;
        }
        levels.push(task, priority);
        self.urgency.update(&levels);
        drop(levels);
        fence(SeqCst);
        true
    }

    pub(super) fn pop(&self, into: &mut Task) -> Took {
        if self.has_tasks() { self.remove(into, |levels| levels.highest.1.first) } else { Took::Nothing }
    }

    /// Takes the task that would run last, unless a newcomer of `priority` would run later still.
    pub(super) fn evict(&self, priority: i64, into: &mut Task) -> Victim {
        let mut is_least = false;
        let took = self.remove(into, |levels| {
            let (lowest, list) = levels.lowest();
            let last = list.last?;
            is_least = priority <= lowest;
            (!is_least).then_some(last)
        });
        if is_least { Victim::Newcomer } else { took.into() }
    }

    pub(super) fn withdraw(&self, cell: &Cell, into: &mut Task) -> Took {
        self.remove(into, |levels| levels.arena.find(cell))
    }

    /// Takes out the tasks whose deadlines are before `now`. It calls `receive` under the lock.
    pub(super) fn remove_expired(&self, now: Nanos, mut receive: impl FnMut(Task)) {
        let mut levels = self.levels.lock();
        for link in levels.arena.expired(now) {
            Task::filled(|into| levels.remove(link, into)).into_iter().for_each(&mut receive);
        }
        self.urgency.update(&levels);
    }

    pub(super) fn earliest_deadline(&self) -> Nanos {
        self.levels.lock().arena.earliest_deadline()
    }

    #[inline]
    fn remove(&self, into: &mut Task, choose: impl FnOnce(&Levels) -> Option<Link>) -> Took {
        let mut levels = self.levels.lock();
        let Some(link) = choose(&levels) else { return Took::Nothing };
        levels.remove(link, into);
        self.urgency.update(&levels);
        Took::Task
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
