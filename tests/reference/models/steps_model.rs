//! What a pool of a fixed size should do with futures and keyed tasks, as a list of the live tasks.
//!
//! Which of the ready tasks is next is left to the pool, since `pool_model.rs` checks that order.

use std::collections::BTreeMap;

use ctlpool::{Policy, Reason, RunState, Stats};

use super::stage::{Event, Id, Outcome};

/// What a future does before a poll returns `Pending`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    WakesItself,
    LeavesWaker,
    DoesNothing,
}

/// How a task behaves. It holds its worker in each poll until it is released.
#[derive(Clone, Debug)]
pub struct Script {
    pub key: Option<u8>,
    /// `None` for a closure.
    pub pauses: Option<Vec<Pause>>,
    pub priority: i64,
    pub panics: bool,
    pub has_handle: bool,
    pub has_deadline: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub threads: usize,
    /// `None` for a hand-off.
    pub queue: Option<usize>,
    pub running_per_key: usize,
    pub waiting_per_key: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Phase {
    Running,
    Draining,
    Shutdown,
    Stop,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// It waits for its key or for a worker.
    New,
    Running,
    Suspended,
    Woken,
    /// It waits for a worker to drop it.
    Abandoned,
}

struct Live {
    script: Script,
    state: State,
    polls: usize,
    is_late: bool,
    is_told_to_stop: bool,
    is_woken_in_poll: bool,
    has_waker: bool,
}

pub struct Model {
    pub limits: Limits,
    /// Only the counters are kept here.
    pub stats: Stats,
    phase: Phase,
    live: BTreeMap<Id, Live>,
    pub outcomes: BTreeMap<Id, Outcome>,
    /// What the real pool did in this step. It settles the choices that are the pool's to make.
    pub seen: Vec<Event>,
    pub expected: Vec<Event>,
}

impl Model {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            stats: Stats::default(),
            phase: Phase::Running,
            live: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            seen: Vec::new(),
            expected: Vec::new(),
        }
    }

    pub fn next_id(&self) -> Id {
        self.live.len() + self.outcomes.len()
    }

    fn those(&self, is_wanted: impl Fn(Id, &Live) -> bool) -> Vec<Id> {
        self.live.iter().filter(|&(&id, task)| is_wanted(id, task)).map(|(&id, _)| id).collect()
    }

    pub fn live(&self) -> Vec<Id> {
        self.those(|_, _| true)
    }

    pub fn running(&self) -> Vec<Id> {
        self.those(|_, task| task.state == State::Running)
    }

    pub fn is_told_to_stop(&self, id: Id) -> bool {
        self.live[&id].is_told_to_stop
    }

    /// A future has its place for its whole life, and a closure until it starts.
    pub fn places(&self) -> usize {
        self.those(|_, task| task.state != State::Running || task.script.pauses.is_some()).len()
    }

    pub fn state(&self) -> RunState {
        match self.phase {
            Phase::Running => RunState::Running,
            _ if self.live.is_empty() => RunState::Terminated,
            Phase::Draining | Phase::Shutdown => RunState::Shutdown,
            Phase::Stop => RunState::Stop,
        }
    }

    /// The live tasks of a key, oldest first. The first few have a turn.
    fn line(&self, key: Option<u8>) -> Vec<Id> {
        self.those(|_, task| key.is_some() && task.script.key == key)
    }

    fn waiting_for(&self, key: Option<u8>) -> Vec<Id> {
        self.line(key).into_iter().skip(self.limits.running_per_key).collect()
    }

    pub fn has_free_turn(&self, key: Option<u8>) -> bool {
        self.line(key).len() < self.limits.running_per_key
    }

    fn is_key_full(&self, key: Option<u8>) -> bool {
        self.waiting_for(key).len() >= self.limits.waiting_per_key
    }

    /// The tasks that lack only a worker.
    fn ready(&self) -> Vec<Id> {
        self.those(|id, task| match task.state {
            State::New => !self.waiting_for(task.script.key).contains(&id),
            State::Woken | State::Abandoned => true,
            State::Running | State::Suspended => false,
        })
    }

    fn idle(&self) -> usize {
        self.limits.threads - self.running().len()
    }

    fn has_room(&self, key: Option<u8>) -> bool {
        !self.is_key_full(key)
            && match self.limits.queue {
                Some(limit) => self.places() < limit,
                None if self.has_free_turn(key) => self.idle() > 0,
                None => self.places() < self.idle(),
            }
    }

    pub fn submit(&mut self, script: Script, policy: &Policy, is_from_worker: bool) -> Result<(), Reason> {
        let (id, key) = (self.next_id(), script.key);
        let is_open = self.phase == Phase::Running || (self.phase == Phase::Draining && is_from_worker);
        // Dropping expired tasks would free no worker of a hand-off.
        let lacks_only_worker = self.limits.queue.is_none() && self.has_free_turn(key);
        if is_open && !self.has_room(key) && !lacks_only_worker {
            self.those(|_, task| task.is_late).into_iter().for_each(|late| self.start(late));
        }
        if !is_open || !self.has_room(key) {
            self.stats.rejected += 1;
            let would_block_worker = is_from_worker && script.pauses.is_some();
            match policy {
                _ if !is_open => return self.refuse(id, Reason::Shutdown),
                Policy::CallerRuns if self.has_free_turn(key) && !would_block_worker => {
                    self.stats.ran_inline += 1;
                    self.expected.push(Event::Started(id));
                    self.end(id, Outcome::Returned);
                    return Ok(());
                }
                Policy::CallerRuns | Policy::Overflow => {}
                Policy::Discard => {
                    self.discard(id);
                    return Ok(());
                }
                Policy::DiscardOldest if self.evict_for(key) => {}
                Policy::BlockFor(_) if is_from_worker => return self.refuse(id, Reason::WouldDeadlock),
                Policy::BlockFor(_) => return self.refuse(id, Reason::TimedOut),
                _ => return self.refuse(id, Reason::Full),
            }
        }
        let task = Live {
            script,
            state: State::New,
            polls: 0,
            is_late: false,
            is_told_to_stop: false,
            is_woken_in_poll: false,
            has_waker: false,
        };
        self.live.insert(id, task);
        Ok(())
    }

    /// Includes dropping the task that comes back.
    fn refuse(&mut self, id: Id, reason: Reason) -> Result<(), Reason> {
        self.end(id, Outcome::Discarded);
        Err(reason)
    }

    /// Returns whether it made room. Neither a future that has started nor another key's waiting task is a victim.
    fn evict_for(&mut self, key: Option<u8>) -> bool {
        while !self.has_room(key)
            && (self.is_key_full(key) || self.ready().is_empty())
            && let Some(&oldest) = self.waiting_for(key).first()
        {
            self.discard(oldest);
        }
        while !self.has_room(key) {
            let mut victims = self.ready();
            victims.retain(|id| self.live[id].state == State::New);
            let chosen = victims.iter().find(|&&id| self.seen.contains(&Event::Dropped(id)));
            let Some(&victim) = chosen.or(victims.first()) else { return false };
            self.discard(victim);
        }
        true
    }

    /// Lets a running task's closure or poll return.
    pub fn release(&mut self, id: Id) {
        let task = self.live.get_mut(&id).expect("it is running");
        let Some(&pause) = task.script.pauses.iter().flatten().nth(task.polls) else {
            let panics = task.script.panics;
            self.stats.completed += 1;
            self.stats.panicked += u64::from(panics);
            return self.end(id, if panics { Outcome::Panicked } else { Outcome::Returned });
        };
        task.polls += 1;
        task.has_waker |= pause == Pause::LeavesWaker;
        if task.is_told_to_stop {
            self.end_cancelled(id);
        } else if pause == Pause::WakesItself || task.is_woken_in_poll {
            (task.state, task.is_woken_in_poll) = (State::Woken, false);
        } else if task.has_waker {
            task.state = State::Suspended;
        } else {
            self.discard(id);
        }
    }

    pub fn wake(&mut self, id: Id) {
        match self.live.get_mut(&id) {
            Some(task) if task.state == State::Suspended => task.state = State::Woken,
            Some(task) if task.state == State::Running => task.is_woken_in_poll = true,
            _ => {}
        }
    }

    pub fn drop_waker(&mut self, id: Id) {
        let Some(task) = self.live.get_mut(&id) else { return };
        task.has_waker = false;
        if task.state == State::Suspended {
            task.state = State::Abandoned;
        }
    }

    pub fn cancel(&mut self, id: Id) -> bool {
        let Some(task) = self.live.get_mut(&id) else { return false };
        task.is_told_to_stop = true;
        let ends_now = task.state != State::Running;
        if ends_now {
            self.end_cancelled(id);
        }
        ends_now
    }

    pub fn pass_deadlines(&mut self) {
        self.live
            .values_mut()
            .for_each(|task| task.is_late = task.state == State::New && task.script.has_deadline);
    }

    /// For `Stop`, it includes dropping the tasks that come back.
    pub fn close(&mut self, phase: Phase) {
        if phase > self.phase {
            self.phase = phase;
        }
        for id in self.those(|_, _| phase == Phase::Stop) {
            match self.live[&id].state {
                State::New => self.end(id, Outcome::Discarded),
                _ => _ = self.cancel(id),
            }
        }
    }

    /// Lets the workers do all that they can.
    pub fn settle(&mut self) {
        while self.idle() > 0 {
            let ready = self.ready();
            let seen = |event: fn(Id) -> Event| ready.iter().find(|&&id| self.seen.contains(&event(id)));
            // Those that are only dropped come first, since they leave the worker free.
            let Some(&id) = seen(Event::Dropped).or(seen(Event::Started)).or(ready.first()) else { return };
            self.start(id);
        }
    }

    fn start(&mut self, id: Id) {
        let task = self.live.get_mut(&id).expect("it is ready");
        if task.is_late || task.state == State::Abandoned {
            self.stats.expired += u64::from(task.is_late);
            return self.discard(id);
        }
        task.state = State::Running;
        self.expected.push(Event::Started(id));
    }

    fn discard(&mut self, id: Id) {
        self.stats.discarded += 1;
        self.end(id, Outcome::Discarded);
    }

    fn end_cancelled(&mut self, id: Id) {
        self.stats.cancelled += 1;
        self.end(id, Outcome::Cancelled);
    }

    fn end(&mut self, id: Id, outcome: Outcome) {
        self.live.remove(&id);
        self.outcomes.insert(id, outcome);
        self.expected.push(Event::Dropped(id));
    }
}
