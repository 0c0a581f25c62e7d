//! What a `ThreadPool` should do, with a sorted map for a queue and numbers for threads.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ctlpool::{Growth, Policy, Reason, RunState, Stats};

use super::stage::{Event, Id, Outcome};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Ring { capacity: usize },
    Linked,
    Priority,
    Handoff,
}

/// How a task behaves.
#[derive(Clone, Copy, Debug)]
pub struct Script {
    pub priority: i64,
    pub is_held: bool,
    pub panics: bool,
    pub has_handle: bool,
    /// Its start deadline is shorter than the keep-alive.
    pub is_perishable: bool,
}

struct Record {
    script: Script,
    /// The value of `Model::keep_alives` at its submission.
    submitted_at: usize,
    outcome: Option<Outcome>,
}

type Rank = (Reverse<i64>, Id);

pub struct Model {
    pub kind: Kind,
    growth: Growth,
    strict_fifo: bool,
    /// The limits and counters. `gauges` fills in the rest.
    pub stats: Stats,
    phase: RunState,
    pub refuses_threads: bool,
    keep_alives: usize,
    tasks: Vec<Record>,
    queue: BTreeSet<Rank>,
    /// Queued tasks that may be in a deque, and so have no place in the order.
    unordered: BTreeSet<Id>,
    /// The held tasks, and whether each has been told to stop.
    pub running: BTreeMap<Id, bool>,
    /// What the real pool did in this step. It settles the choices that are the pool's to make.
    pub seen: Vec<Event>,
    pub expected: Vec<Event>,
}

impl Model {
    pub fn new(kind: Kind, growth: Growth, strict_fifo: bool, stats: Stats) -> Self {
        Self {
            kind,
            growth,
            strict_fifo,
            stats,
            phase: RunState::Running,
            refuses_threads: false,
            keep_alives: 0,
            tasks: Vec::new(),
            queue: BTreeSet::new(),
            unordered: BTreeSet::new(),
            running: BTreeMap::new(),
            seen: Vec::new(),
            expected: Vec::new(),
        }
    }

    pub fn next_id(&self) -> Id {
        self.tasks.len()
    }

    pub fn outcome(&self, id: Id) -> Option<Outcome> {
        self.tasks[id].outcome
    }

    pub fn queued(&self) -> impl ExactSizeIterator<Item = Id> {
        self.queue.iter().map(|&(_, id)| id)
    }

    pub fn is_ordered(&self) -> bool {
        self.unordered.is_empty()
    }

    pub fn gauges(&self) -> Stats {
        let mut stats = self.stats;
        (stats.active, stats.queued) = (self.running.len(), self.queue.len());
        stats
    }

    pub fn state(&self) -> RunState {
        let has_ended = self.phase != RunState::Running && self.stats.threads == 0;
        if has_ended { RunState::Terminated } else { self.phase }
    }

    pub fn submit(&mut self, script: Script, policy: &Policy, from: Option<Id>) -> Result<(), Reason> {
        let id = self.next_id();
        self.tasks.push(Record { script, submitted_at: self.keep_alives, outcome: None });
        let Err(reason) = self.admit(id, from) else { return Ok(()) };
        self.stats.rejected += 1;
        match policy {
            _ if reason != Reason::Full => return self.refuse(id, reason),
            Policy::Discard => self.discard(id),
            Policy::CallerRuns => {
                self.stats.ran_inline += 1;
                self.expected.push(Event::Started(id));
                self.end(id, Outcome::Returned);
            }
            Policy::DiscardOldest if self.kind != Kind::Handoff => self.evict_for(id, from),
            Policy::BlockFor(_) if from.is_some() => return self.refuse(id, Reason::WouldDeadlock),
            Policy::BlockFor(_) => return self.refuse(id, Reason::TimedOut),
            _ => return self.refuse(id, reason),
        }
        Ok(())
    }

    /// Includes dropping the task that comes back.
    fn refuse(&mut self, id: Id, reason: Reason) -> Result<(), Reason> {
        self.end(id, Outcome::Discarded);
        Err(reason)
    }

    fn admit(&mut self, id: Id, from: Option<Id>) -> Result<(), Reason> {
        let Stats { core_threads: core, max_threads: max, .. } = self.stats;
        let prefers_thread = self.kind == Kind::Handoff || self.growth == Growth::ThreadsFirst;
        if self.phase != RunState::Running {
            return Err(Reason::Shutdown);
        } else if self.add_thread(core.max(1)) || self.idle() > 0 || (prefers_thread && self.add_thread(max))
        {
            self.start(id);
        } else if self.stats.threads == 0 {
            return Err(Reason::NoThread);
        } else if self.has_room() {
            self.queue.insert(self.rank(id));
            if from.is_some() && !self.strict_fifo && max > 1 && self.kind != Kind::Priority {
                self.unordered.insert(id);
            }
        } else if self.add_thread(max) {
            self.start(id);
        } else if self.drop_expired() {
            return self.admit(id, from);
        } else {
            return Err(Reason::Full);
        }
        Ok(())
    }

    /// Returns whether any queued task had expired.
    fn drop_expired(&mut self) -> bool {
        let expired: Vec<_> = self.queued().filter(|&id| self.is_late(id)).collect();
        for &id in &expired {
            self.dequeue(id);
            self.start(id);
        }
        !expired.is_empty()
    }

    fn is_late(&self, id: Id) -> bool {
        self.tasks[id].script.is_perishable && self.tasks[id].submitted_at < self.keep_alives
    }

    fn has_room(&self) -> bool {
        self.stats.queue_limit.is_none_or(|limit| self.queue.len() < limit)
    }

    fn evict_for(&mut self, newcomer: Id, from: Option<Id>) {
        loop {
            let victim = match self.kind {
                Kind::Priority => self.queue.last().map(|&last| last.max(self.rank(newcomer)).1),
                _ => self.next_in_queue(),
            };
            let victim = victim.expect("a full queue has a task");
            self.dequeue(victim);
            self.discard(victim);
            if victim == newcomer || self.admit(newcomer, from).is_ok() {
                return;
            }
        }
    }

    pub fn cancel(&mut self, id: Id) -> bool {
        self.running.entry(id).and_modify(|is_told| *is_told = true);
        let was_queued = self.dequeue(id);
        if was_queued {
            self.stats.cancelled += 1;
            self.end(id, Outcome::Cancelled);
        }
        was_queued
    }

    pub fn release(&mut self, id: Id) {
        self.running.remove(&id);
        self.complete(id);
    }

    pub fn resize(&mut self, core: usize, max: usize) {
        let wanted = core.saturating_sub(self.stats.core_threads).min(self.queue.len());
        let grows_for_backlog = self.growth == Growth::ThreadsFirst && max > self.stats.max_threads;
        (self.stats.core_threads, self.stats.max_threads) = (core, max);
        let started = (0..wanted).filter(|_| self.prestart()).count();
        if grows_for_backlog {
            (started..self.queue.len()).for_each(|_| _ = self.add_thread(max));
        }
    }

    pub fn prestart(&mut self) -> bool {
        (self.phase == RunState::Running || !self.queue.is_empty())
            && self.add_thread(self.stats.core_threads)
    }

    pub fn pass_keep_alive(&mut self) {
        self.keep_alives += 1;
        self.retire_down_to(if self.stats.core_times_out { 0 } else { self.stats.core_threads });
    }

    pub fn shutdown(&mut self) {
        self.phase = self.phase.max(RunState::Shutdown);
    }

    /// Includes dropping the tasks that come back, in order.
    pub fn shutdown_now(&mut self) {
        self.phase = RunState::Stop;
        self.running.values_mut().for_each(|is_told| *is_told = true);
        self.unordered.clear();
        while let Some((_, id)) = self.queue.pop_first() {
            self.end(id, Outcome::Discarded);
        }
    }

    /// Lets the workers do all that they can.
    pub fn settle(&mut self) {
        self.retire_down_to(self.stats.max_threads);
        while let Some(id) = self.next_in_queue().filter(|_| self.idle() > 0) {
            self.dequeue(id);
            self.start(id);
        }
        if self.phase != RunState::Running {
            self.retire_down_to(0);
        }
    }

    fn idle(&self) -> usize {
        self.stats.threads - self.running.len()
    }

    fn add_thread(&mut self, limit: usize) -> bool {
        let is_added = self.stats.threads < limit && !self.refuses_threads;
        self.stats.threads += usize::from(is_added);
        is_added
    }

    fn retire_down_to(&mut self, kept: usize) {
        self.stats.threads = self.stats.threads.min(kept.max(self.running.len()));
    }

    fn rank(&self, id: Id) -> Rank {
        (Reverse(if self.kind == Kind::Priority { self.tasks[id].script.priority } else { 0 }), id)
    }

    fn was_seen(&self, id: Id) -> bool {
        self.seen.contains(&Event::Started(id)) || self.seen.contains(&Event::Dropped(id))
    }

    /// The first task in the order, unless the pool chose one that has no place in it.
    fn next_in_queue(&self) -> Option<Id> {
        let first = self.queued().find(|id| !self.unordered.contains(id));
        let mut candidates = first.into_iter().chain(self.unordered.iter().copied());
        let fallback = candidates.clone().next();
        if self.is_ordered() { first } else { candidates.find(|&id| self.was_seen(id)).or(fallback) }
    }

    fn dequeue(&mut self, id: Id) -> bool {
        self.unordered.remove(&id);
        self.queue.remove(&self.rank(id))
    }

    fn start(&mut self, id: Id) {
        if self.is_late(id) {
            self.stats.expired += 1;
            return self.discard(id);
        }
        self.expected.push(Event::Started(id));
        if self.tasks[id].script.is_held {
            self.running.insert(id, false);
        } else {
            self.complete(id);
        }
    }

    fn complete(&mut self, id: Id) {
        let panics = self.tasks[id].script.panics;
        self.stats.completed += 1;
        self.stats.panicked += u64::from(panics);
        self.end(id, if panics { Outcome::Panicked } else { Outcome::Returned });
    }

    fn discard(&mut self, id: Id) {
        self.stats.discarded += 1;
        self.end(id, Outcome::Discarded);
    }

    fn end(&mut self, id: Id, outcome: Outcome) {
        self.tasks[id].outcome = Some(outcome);
        self.expected.push(Event::Dropped(id));
    }
}
