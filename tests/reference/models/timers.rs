//! A `ScheduledPool` against a sorted set of due times. Every run is held until it is released, so
//! the clock can move, and anything else happen, while it is under way.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use ctlpool::{
    AfterPanic, MissedTicks, PeriodicHandle, Reason, RunState, ScheduleError, ScheduledPool, TaskHandle,
    current,
};

use super::dice::{Dice, traced};
use super::stage::{DEADLINE, Event, Events, Id, Outcome, Stage, panic_quietly, sorted};

type Nanos = u64;
const NEVER: Nanos = Nanos::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cadence {
    Once,
    Rate(Nanos),
    Delay(Nanos),
}

/// How a run ends.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Return,
    StopRepeating,
    Panic,
}

struct Timer {
    cadence: Cadence,
    due: Nanos,
    /// Its key in `pending`, which is later than `due` for a series that is far behind.
    rank: Nanos,
    started: Nanos,
    is_cancelled: bool,
    outcome: Option<Outcome>,
}

struct Model {
    threads: usize,
    max_pending: usize,
    missed_ticks: MissedTicks,
    after_panic: AfterPanic,
    keeps_delayed: bool,
    keeps_periodic: bool,
    phase: RunState,
    now: Nanos,
    timers: Vec<Timer>,
    pending: BTreeSet<(Nanos, Id)>,
    running: BTreeSet<Id>,
    completed: u64,
    expected: Vec<Event>,
}

impl Model {
    fn schedule(&mut self, delay: Nanos, cadence: Cadence) -> Result<(), Reason> {
        let (id, due) = (self.timers.len(), self.now.saturating_add(delay));
        self.timers.push(Timer { cadence, due, rank: due, started: 0, is_cancelled: false, outcome: None });
        if self.phase == RunState::Running && self.pending.len() < self.max_pending {
            self.pending.insert((due, id));
            return Ok(());
        }
        self.end(id, Outcome::Discarded);
        Err(if self.phase == RunState::Running { Reason::Full } else { Reason::Shutdown })
    }

    fn cancel(&mut self, id: Id) -> bool {
        let timer = &mut self.timers[id];
        if self.pending.remove(&(timer.rank, id)) {
            self.end(id, Outcome::Cancelled);
            return true;
        }
        timer.cadence != Cadence::Once
            && timer.outcome.is_none()
            && !mem::replace(&mut timer.is_cancelled, true)
    }

    fn release(&mut self, id: Id, ending: Ending) {
        self.running.remove(&id);
        self.completed += 1;
        let Timer { cadence, due, started, is_cancelled, .. } = self.timers[id];
        let next = match cadence {
            _ if is_cancelled => return self.end(id, Outcome::Cancelled),
            _ if ending == Ending::Panic
                && (cadence == Cadence::Once || self.after_panic == AfterPanic::Stop) =>
            {
                return self.end(id, Outcome::Panicked);
            }
            _ if ending == Ending::StopRepeating => return self.end(id, Outcome::Returned),
            Cadence::Once => return self.end(id, Outcome::Returned),
            Cadence::Delay(delay) => self.now.saturating_add(delay),
            Cadence::Rate(period) => match self.missed_ticks {
                MissedTicks::Skip => {
                    due.saturating_add(((self.now - due) / period + 1).saturating_mul(period))
                }
                MissedTicks::Delay if self.now - due >= period => self.now.saturating_add(period),
                _ => due.saturating_add(period),
            },
        };
        let rank = match (cadence, self.now - started) {
            (Cadence::Rate(period), length @ 1..) => {
                let most_lag = (period / length).saturating_mul(period.saturating_sub(length));
                next.max(self.now.saturating_sub(most_lag))
            }
            _ => next,
        };
        (self.timers[id].due, self.timers[id].rank) = (next, rank);
        self.pending.insert((rank, id));
    }

    /// Once the pool is shut down, a switch that is off stays off.
    fn keep(&mut self, delayed: bool, periodic: bool) {
        let is_running = self.phase == RunState::Running;
        self.keeps_delayed = delayed && (is_running || self.keeps_delayed);
        self.keeps_periodic = periodic && (is_running || self.keeps_periodic);
    }

    /// Includes dropping the tasks that come back, in order.
    fn shutdown_now(&mut self) {
        (self.phase, self.keeps_periodic) = (RunState::Stop, false);
        while let Some((_, id)) = self.pending.pop_first() {
            self.end(id, Outcome::Discarded);
        }
    }

    fn settle(&mut self) {
        for (due, id) in self.pending.clone() {
            let is_kept = match self.timers[id].cadence {
                Cadence::Once => self.keeps_delayed || due <= self.now,
                _ => self.keeps_periodic,
            };
            if self.phase != RunState::Running && !is_kept {
                self.cancel(id);
            } else if due <= self.now && self.running.len() < self.threads {
                self.pending.remove(&(due, id));
                self.running.insert(id);
                self.timers[id].started = self.now;
                self.expected.push(Event::Started(id));
            }
        }
    }

    fn end(&mut self, id: Id, outcome: Outcome) {
        self.timers[id].outcome = Some(outcome);
        self.expected.push(Event::Dropped(id));
    }

    fn state(&self) -> RunState {
        let has_ended = self.phase != RunState::Running && self.pending.is_empty() && self.running.is_empty();
        if has_ended { RunState::Terminated } else { self.phase }
    }
}

enum Handle {
    Once(TaskHandle<()>),
    Series(PeriodicHandle),
}

thread_local! {
    /// Set inside a held run, just before it is released.
    static ENDING: std::cell::Cell<Ending> = const { std::cell::Cell::new(Ending::Return) };
}

struct Run {
    stage: Stage,
    events: Events,
    pool: ScheduledPool,
    handles: Vec<(Id, Handle)>,
    model: Model,
}

/// One-shot and periodic timers at every scale from a nanosecond to never.
pub fn timers(mut dice: Dice) {
    let mut run = Run::new(&mut dice);
    while !dice.is_spent() {
        let next_due = run.model.pending.iter().map(|&(due, _)| due).find(|&due| due > run.model.now);
        let until_next = next_due.map_or(1, |due| due - run.model.now);
        match dice.below(128) {
            0..28 => run.schedule(span(&mut dice), Cadence::Once),
            28..34 => run.schedule(until_next, Cadence::Once),
            34..42 => run.schedule(span(&mut dice), Cadence::Rate(span(&mut dice).max(1))),
            42..46 => run.schedule(span(&mut dice), Cadence::Delay(span(&mut dice).max(1))),
            46..82 => run.release(&mut dice),
            82..94 => run.cancel(&mut dice),
            94..104 => run.advance(span(&mut dice)),
            104..124 => run.advance(until_next - u64::from(dice.one_in(3))),
            124..126 => run.keep(dice.one_in(2), dice.one_in(2)),
            126 if dice.one_in(2) => run.shutdown(),
            127 if dice.one_in(4) => run.shutdown_now(),
            _ => {}
        }
    }
    run.finish();
}

fn span(dice: &mut Dice) -> Nanos {
    match dice.below(64) {
        0..8 => dice.below(4) as Nanos,
        63 => NEVER,
        shift => (dice.below(256) as Nanos) << (shift - 8),
    }
}

fn duration(nanos: Nanos) -> Duration {
    if nanos == NEVER { Duration::MAX } else { Duration::from_nanos(nanos) }
}

impl Run {
    fn new(dice: &mut Dice) -> Self {
        let core = dice.below(4);
        let model = Model {
            threads: core.max(1),
            max_pending: dice.pick(&[usize::MAX, usize::MAX, 1, 5]),
            missed_ticks: dice.pick(&[MissedTicks::CatchUp, MissedTicks::Skip, MissedTicks::Delay]),
            after_panic: dice.pick(&[AfterPanic::Stop, AfterPanic::Continue]),
            keeps_delayed: true,
            keeps_periodic: false,
            phase: RunState::Running,
            now: 0,
            timers: Vec::new(),
            pending: BTreeSet::new(),
            running: BTreeSet::new(),
            completed: 0,
            expected: Vec::new(),
        };
        let stage = Stage::default();
        let builder = ScheduledPool::builder().core_threads(core).max_pending(model.max_pending);
        let builder = traced(builder.missed_ticks(model.missed_ticks).after_panic(model.after_panic));
        let pool = builder.platform(stage.clone()).thread_factory(stage.factory()).build().unwrap();
        Self { stage, events: Events::default(), pool, handles: Vec::new(), model }
    }

    /// Does to the model what has just been done to the pool, and compares the two.
    fn mirror<R>(&mut self, step: impl FnOnce(&mut Model) -> R) -> R {
        self.stage.settle();
        let model = &mut self.model;
        let result = step(model);
        model.settle();
        assert_eq!(sorted(self.events.take()), sorted(mem::take(&mut model.expected)));
        let stats = self.pool.stats();
        assert_eq!(
            (stats.queued, stats.active, stats.completed, self.pool.state()),
            (model.pending.len(), model.running.len(), model.completed, model.state())
        );
        result
    }

    fn schedule(&mut self, delay: Nanos, cadence: Cadence) {
        let id = self.model.timers.len();
        traced(("schedule", id, delay, cadence));
        let (stage, token, first) = (self.stage.clone(), self.events.token(id), duration(delay));
        let body = move || {
            token.start();
            stage.hold(id);
            match ENDING.get() {
                Ending::Return => {}
                Ending::StopRepeating => current::stop_repeating(),
                Ending::Panic => panic_quietly(),
            }
        };
        let pool = &self.pool;
        let scheduled = match cadence {
            Cadence::Once => pool.schedule(first, body).map(Handle::Once).map_err(ScheduleError::Rejected),
            Cadence::Rate(period) => {
                pool.schedule_at_fixed_rate(first, duration(period), body).map(Handle::Series)
            }
            Cadence::Delay(gap) => {
                pool.schedule_with_fixed_delay(first, duration(gap), body).map(Handle::Series)
            }
        };
        let result = scheduled.map(|handle| self.handles.push((id, handle))).map_err(|error| match error {
            ScheduleError::Rejected(rejected) => rejected.reason(),
            other => panic!("{other}"),
        });
        assert_eq!(result, self.mirror(|model| model.schedule(delay, cadence)));
    }

    fn release(&mut self, dice: &mut Dice) {
        let Some(&id) = dice.pick_from(self.model.running.iter()) else { return };
        let ending =
            if dice.one_in(4) { dice.pick(&[Ending::StopRepeating, Ending::Panic]) } else { Ending::Return };
        traced(("release", id, ending));
        self.stage.call(Some(id), move || ENDING.set(ending));
        self.stage.release(id);
        self.mirror(|model| model.release(id, ending));
    }

    fn cancel(&mut self, dice: &mut Dice) {
        let Some(&(id, ref handle)) = dice.pick_from(self.handles.iter()) else { return };
        traced(("cancel", id));
        let is_cancelled = match handle {
            Handle::Once(handle) => handle.cancel(),
            Handle::Series(handle) => handle.cancel(),
        };
        assert_eq!(is_cancelled, self.mirror(|model| model.cancel(id)));
    }

    fn advance(&mut self, by: Nanos) {
        if self.model.now.saturating_add(by) < NEVER {
            traced(("advance", by));
            self.stage.advance(duration(by));
            self.mirror(|model| model.now += by);
        }
    }

    fn keep(&mut self, delayed: bool, periodic: bool) {
        traced(("keep", delayed, periodic));
        self.pool.set_run_delayed_after_shutdown(delayed);
        self.pool.set_continue_periodic_after_shutdown(periodic);
        self.mirror(|model| model.keep(delayed, periodic));
    }

    fn shutdown(&mut self) {
        traced("shutdown");
        self.pool.shutdown();
        self.mirror(|model| model.phase = model.phase.max(RunState::Shutdown));
    }

    fn shutdown_now(&mut self) {
        traced("shutdown_now");
        drop(self.pool.shutdown_now());
        self.model.shutdown_now();
        assert_eq!(self.events.take(), mem::take(&mut self.model.expected), "what came back, in order");
        self.mirror(|_| ());
    }

    fn finish(mut self) {
        self.shutdown_now();
        while !self.model.running.is_empty() {
            self.release(&mut Dice::new(&[]));
        }
        assert!(self.pool.await_termination(DEADLINE));
        for (id, handle) in self.handles {
            let joined = match handle {
                Handle::Once(handle) => handle.join_timeout(Duration::ZERO).ok(),
                Handle::Series(handle) => handle.join_timeout(Duration::ZERO).ok(),
            };
            assert_eq!(joined.as_ref().map(Outcome::of), self.model.timers[id].outcome, "timer {id}");
        }
    }
}
