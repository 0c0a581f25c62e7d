//! The tasks of one key: those that have a turn, and those that wait for one.
//!
//! This file only keeps the books. It takes no lock, and neither runs nor drops a task.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};

use crate::engine::TurnHolder;
use crate::task::{Hold, Location, Task};

/// Names one submission within its shard. The low bits are of its key's hash, so that its line can be
/// found without calling the key's `Hash` or `Eq`. The rest is a serial number, which wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

impl Ticket {
    const HASH_BITS: u32 = 24;
    pub(super) const FIRST: Self = Self(0);
    pub(super) const LAST: Self = Self(u64::MAX);

    #[inline]
    pub(super) fn new(serial: u64, key_hash: u64) -> Self {
        Self(serial << Self::HASH_BITS | key_hash >> (u64::BITS - Self::HASH_BITS))
    }

    /// Lets whoever holds the cell of a task that is about to wait find it in its line.
    #[inline]
    pub(super) fn write_to(self, task: &Task) {
        task.set_location(Location::Line(self.0 as usize));
    }

    /// The low bits of the ticket of a task that may be waiting. They include the hash.
    pub(super) fn read_from(task: &Hold) -> Option<Self> {
        let Location::Line(low_bits) = task.location() else { return None };
        Some(Self(low_bits as u64))
    }

    /// The same for all tickets of a key. The table looks at both ends of it.
    #[inline]
    pub(super) fn hash(self) -> u64 {
        let hash = self.0 % (1 << Self::HASH_BITS);
        hash | hash << (u64::BITS - Self::HASH_BITS)
    }

    #[inline]
    fn cmp_age(self, other: Self) -> Ordering {
        self.0.wrapping_sub(other.0).cast_signed().cmp(&0)
    }
}

/// How many tasks of one key may run, and how many more may wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyLimits {
    pub(crate) running: u32,
    pub(crate) waiting: u32,
}

impl KeyLimits {
    pub(crate) const IN_ORDER: Self = Self { running: 1, waiting: u32::MAX };
}

pub(super) struct Waiter {
    pub(super) ticket: Ticket,
    pub(super) priority: i64,
    /// It holds a queue place. It is empty, and holds none, while somebody else has the task.
    pub(super) task: Task,
    is_tombstone: bool,
}

/// Who has a turn, by ticket. It does not allocate for one.
///
/// A turn ends while its task's cell has another holder, so dropping a `TurnHolder` runs no user code.
#[derive(Default)]
pub(super) struct Turns {
    one: Option<(Ticket, TurnHolder)>,
    others: BTreeMap<Ticket, TurnHolder>,
}

impl Turns {
    #[inline]
    fn len(&self) -> usize {
        usize::from(self.one.is_some()) + self.others.len()
    }

    #[inline]
    fn push(&mut self, ticket: Ticket, task: &Task) {
        self.others.extend(self.one.replace((ticket, TurnHolder::of(task))));
    }

    #[inline]
    fn contains(&self, ticket: Ticket) -> bool {
        self.one.as_ref().is_some_and(|(one, _)| *one == ticket) || self.others.contains_key(&ticket)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut TurnHolder> {
        match &mut self.one {
            Some((one, holder)) if *one == ticket => Some(holder),
            _ => self.others.get_mut(&ticket),
        }
    }

    #[inline]
    fn remove(&mut self, ticket: Ticket) -> bool {
        self.one.take_if(|(one, _)| *one == ticket).is_some() || self.others.remove(&ticket).is_some()
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = &TurnHolder> {
        self.one.iter().map(|(_, holder)| holder).chain(self.others.values())
    }
}

pub(super) struct Line<K> {
    pub(super) key: K,
    /// The ticket of the submission that began this line, which names it.
    pub(super) id: Ticket,
    limits: KeyLimits,
    /// The tasks that are in the pool's queue or running.
    pub(super) turns: Turns,
    /// In the order of their tickets. Neither end is a tombstone.
    waiters: VecDeque<Waiter>,
    tombstones: u32,
    /// The submitters that count against the limits while they wait for room in the pool.
    pub(super) entering: u32,
}

impl<K> Line<K> {
    #[inline]
    pub(super) fn new(key: K, id: Ticket, limits: KeyLimits) -> Self {
        Self {
            key,
            id,
            limits,
            turns: Turns::default(),
            waiters: VecDeque::new(),
            tombstones: 0,
            entering: 0,
        }
    }

    #[inline]
    fn len(&self) -> usize {
        self.turns.len() + self.waiters.len() - self.tombstones as usize + self.entering as usize
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        (self.len() as u64) < u64::from(self.limits.running) + u64::from(self.limits.waiting)
    }

    #[inline]
    fn has_free_turn(&self) -> bool {
        self.turns.len() < self.limits.running as usize
    }

    /// Gives `ticket` a turn, if one is free. Nobody waits while one is.
    #[inline]
    pub(super) fn try_take_turn(&mut self, ticket: Ticket, task: &Task) -> bool {
        let is_free = self.has_free_turn();
        if is_free {
            self.turns.push(ticket, task);
        }
        is_free
    }

    /// Adds a waiter, nearly always at the back.
    #[inline]
    pub(super) fn wait(&mut self, ticket: Ticket, priority: i64, task: Task) {
        let waiter = Waiter { ticket, priority, task, is_tombstone: false };
        if self.waiters.back().is_none_or(|last| last.ticket.cmp_age(ticket).is_lt()) {
            self.waiters.push_back(waiter);
        } else {
            let index = self.waiters.partition_point(|other| other.ticket.cmp_age(ticket).is_lt());
            self.waiters.insert(index, waiter);
        }
    }

    #[inline]
    pub(super) fn contains(&self, ticket: Ticket) -> bool {
        self.turns.contains(ticket) || self.index_of(ticket).is_some()
    }

    fn index_of(&self, ticket: Ticket) -> Option<usize> {
        let index = self.waiters.binary_search_by(|waiter| waiter.ticket.cmp_age(ticket)).ok();
        index.filter(|&index| !self.waiters[index].is_tombstone)
    }

    pub(super) fn waiter(&mut self, ticket: Ticket) -> Option<&mut Waiter> {
        self.index_of(ticket).map(|index| &mut self.waiters[index])
    }

    /// Whether `task` waits here, given what `Ticket::read_from` has for it.
    pub(super) fn has_waiting(&self, task: &Hold, low_bits: Ticket) -> bool {
        let (Some(oldest), Some(newest)) = (self.waiters.front(), self.waiters.back()) else { return false };
        // Several tickets of a line end in those bits only where a word has 32.
        let (newest, period) = (newest.ticket.0, 1 << Location::TICKET_BITS);
        let first = Ticket(newest.wrapping_sub(newest.wrapping_sub(low_bits.0) % period));
        std::iter::successors(Some(first), |ticket| Some(Ticket(ticket.0.wrapping_sub(period))))
            .take_while(|ticket| ticket.cmp_age(oldest.ticket).is_ge())
            .any(|ticket| self.index_of(ticket).is_some_and(|index| self.waiters[index].task.is_of(task)))
    }

    /// The waiters whose tasks are here, oldest first. One whose task is taken keeps its position.
    pub(super) fn with_tasks(&mut self) -> impl Iterator<Item = &mut Waiter> {
        self.waiters.iter_mut().filter(|waiter| !waiter.task.is_empty())
    }

    /// Ends the turn or the wait of `ticket`. Returns its task, if that was waiting here.
    #[inline]
    pub(super) fn remove(&mut self, ticket: Ticket) -> Option<Task> {
        if self.turns.remove(ticket) {
            return None;
        }
        let waiter = self.waiter(ticket)?;
        waiter.is_tombstone = true;
        let task = waiter.task.take();
        self.tombstones += 1;
        self.drop_tombstones();
        Some(task).filter(|task| !task.is_empty())
    }

    /// Gives a free turn to the oldest waiter, and returns that.
    #[inline]
    pub(super) fn pass_turn(&mut self) -> Option<Waiter> {
        let next = self.has_free_turn().then(|| self.waiters.pop_front())??;
        self.turns.push(next.ticket, &next.task);
        self.drop_tombstones();
        Some(next)
    }

    /// Drops the tombstones at either end, and all others once they outnumber the tasks.
    #[inline]
    fn drop_tombstones(&mut self) {
        while self.tombstones > 0 {
            if self.waiters.front().is_some_and(|waiter| waiter.is_tombstone) {
                self.waiters.pop_front();
            } else if self.waiters.back().is_some_and(|waiter| waiter.is_tombstone) {
                self.waiters.pop_back();
            } else if 2 * self.tombstones as usize > self.waiters.len() {
                self.waiters.retain(|waiter| !waiter.is_tombstone);
                self.tombstones = 1;
            } else {
                break;
            }
            self.tombstones -= 1;
        }
        if let Some(capacity) = super::smaller_capacity(self.waiters.len(), self.waiters.capacity()) {
            self.waiters.shrink_to(capacity);
        }
    }
}
