//! Drives a `ThreadPool` and its model side by side, and compares them after every step.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use ctlpool::{Growth, Policy, Queue, Stats, TaskHandle, ThreadPool, current};

use super::dice::{Dice, traced};
use super::pool_model::{Kind, Model, Script};
use super::stage::{DEADLINE, Event, Events, IS_SUBMITTING, Id, Outcome, Stage, panic_quietly, sorted};

const KEEP_ALIVE: Duration = Duration::from_secs(60);
const MOST_THREADS: usize = 4;
/// Keeps one input quick.
const MOST_TASKS: usize = 4000;

/// One worker behind a queue of any kind and size, with bursts that take a linked queue past the
/// 1,024 slots of its ring.
pub fn queues(mut dice: Dice) {
    const LIMITS: &[usize] = &[1, 2, 3, 5, 8, 33, 511, 513, 1023, 1024, 1025, 1500, usize::MAX];
    const BURSTS: &[usize] = &[1, 1, 1, 1, 1, 1, 2, 2, 3, 3, 5, 9, 20, 70, 510, 1030];
    let mut run = Run::new(&mut dice, LIMITS, (1, 1));
    while !dice.is_spent() && run.model.next_id() < MOST_TASKS {
        match dice.below(128) {
            0..56 => {
                let (burst, policy) = (dice.pick(BURSTS), policy(&mut dice));
                let script = Script { panics: false, ..script(&mut dice) };
                // The first of a burst holds the worker, if it is free, and the rest pile up.
                let is_held = script.is_held || run.model.running.is_empty();
                (0..burst)
                    .for_each(|n| run.submit(Script { is_held: is_held && n == 0, ..script }, &policy, None));
            }
            56..84 => run.release(&mut dice),
            84..116 => {
                let skipped = dice.below(run.model.queued().len() + 1);
                let stride = run.model.queued().skip(skipped).step_by(1 + dice.below(3));
                let ids: Vec<_> = stride.take(dice.pick(BURSTS)).collect();
                ids.into_iter().for_each(|id| run.cancel(id, None));
            }
            116..120 => run.cancel(dice.below(run.model.next_id() + 1), None),
            120..127 => run.set_limit(dice.pick(LIMITS)),
            _ if dice.one_in(3) => run.shut_down(&mut dice),
            _ => {}
        }
    }
    run.finish();
}

/// A small pool that grows, shrinks and is changed, with calls from outside and from its own tasks.
pub fn pool(mut dice: Dice) {
    const LIMITS: &[usize] = &[1, 2, 3, 4, 8, 200, usize::MAX];
    let sizes = sizes(&mut dice);
    let mut run = Run::new(&mut dice, LIMITS, sizes);
    while !dice.is_spent() {
        let from = dice.pick_from(run.model.running.keys().copied()).filter(|_| dice.one_in(3));
        match dice.below(128) {
            0..60 => {
                let mut script = script(&mut dice);
                if from.is_some() {
                    // Then which tasks start shows which ones left the deques.
                    (script.is_held, script.is_perishable) = (true, false);
                }
                run.submit(script, &policy(&mut dice), from);
            }
            60..88 => run.release(&mut dice),
            88..98 => run.cancel(dice.pick_from(run.model.queued()).unwrap_or(0), from),
            98..102 => run.cancel(dice.below(run.model.next_id() + 1), from),
            102..110 => run.resize(self::sizes(&mut dice)),
            110..114 => run.set_limit(dice.pick(LIMITS)),
            114..120 => run.pass_keep_alive(),
            120..122 => run.prestart(),
            122..124 => run.set_core_timeout(dice.one_in(2)),
            124..127 => run.refuse_threads(dice.one_in(3)),
            _ if dice.one_in(3) => run.shut_down(&mut dice),
            _ => {}
        }
    }
    run.finish();
}

fn sizes(dice: &mut Dice) -> (usize, usize) {
    let max = 1 + dice.below(MOST_THREADS);
    (dice.below(max + 1), max)
}

fn script(dice: &mut Dice) -> Script {
    Script {
        priority: dice.pick(&[0, 0, 1, -1, 2, 7, i64::MIN, i64::MAX]),
        is_held: !dice.one_in(3),
        panics: dice.one_in(8),
        has_handle: !dice.one_in(3),
        is_perishable: dice.one_in(8),
    }
}

fn policy(dice: &mut Dice) -> Policy {
    use Policy::{Abort, BlockFor, CallerRuns, Discard, DiscardOldest};
    dice.pick(&[Abort, DiscardOldest, DiscardOldest, Discard, CallerRuns, BlockFor(Duration::ZERO)])
}

struct Run {
    stage: Stage,
    events: Events,
    pool: ThreadPool,
    handles: BTreeMap<Id, Arc<TaskHandle<Id>>>,
    model: Model,
}

impl Run {
    fn new(dice: &mut Dice, limits: &[usize], (core, max): (usize, usize)) -> Self {
        let limit = dice.pick(limits);
        let capacity = limit.min(2000);
        let (kind, queue, limit) = dice.pick(
            &[
                (Kind::Ring { capacity }, Queue::bounded(capacity), capacity),
                (Kind::Linked, Queue::linked(limit), limit),
                (Kind::Priority, Queue::priority(limit), limit),
                (Kind::Handoff, Queue::handoff(), 0),
            ][..if max == 1 { 3 } else { 4 }],
        );
        let (growth, strict_fifo) = (dice.pick(&[Growth::QueueFirst, Growth::ThreadsFirst]), dice.one_in(4));
        let stage = Stage::default();
        let builder = ThreadPool::builder().core_threads(core).max_threads(max).keep_alive(KEEP_ALIVE);
        let builder = traced(builder.queue(queue).growth(growth).strict_fifo(strict_fifo));
        let pool = builder.platform(stage.clone()).thread_factory(stage.factory()).build().unwrap();
        let mut stats = Stats::default();
        (stats.core_threads, stats.max_threads, stats.keep_alive) = (core, max, KEEP_ALIVE);
        stats.queue_limit = (limit < usize::MAX).then_some(limit);
        let model = Model::new(kind, growth, strict_fifo, stats);
        Self { stage, events: Events::default(), pool, handles: BTreeMap::new(), model }
    }

    /// Does to the model what has just been done to the pool, and compares the two.
    fn mirror<R>(&mut self, step: impl FnOnce(&mut Model) -> R) -> R {
        self.stage.settle();
        let model = &mut self.model;
        model.seen = self.events.take();
        let was_ordered = model.is_ordered();
        let expired = model.stats.expired;
        let result = step(model);
        // A submitter drops expired tasks in no particular order.
        let is_ordered = was_ordered && model.stats.expired == expired && model.stats.threads <= 1;
        model.settle();
        let (mut seen, mut expected) = (mem::take(&mut model.seen), mem::take(&mut model.expected));
        if !is_ordered {
            (seen, expected) = (sorted(seen), sorted(expected));
        }
        assert_eq!(seen, expected);
        for event in seen {
            let (Event::Started(id) | Event::Dropped(id)) = event;
            if let Some(handle) = self.handles.get(&id) {
                assert_eq!(handle.is_finished(), model.outcome(id).is_some(), "the handle of task {id}");
            }
        }
        let stats = self.pool.stats();
        // After shutdown a thread may come and go within one step.
        let peaks = model.stats.peak_threads.max(model.stats.threads)..=MOST_THREADS;
        assert!(peaks.contains(&stats.peak_threads), "{stats:?}");
        model.stats.peak_threads = stats.peak_threads;
        assert_eq!((stats, self.pool.state()), (model.gauges(), model.state()));
        result
    }

    fn submit(&mut self, script: Script, policy: &Policy, from: Option<Id>) {
        let id = self.model.next_id();
        traced(("submit", id, script, policy, from));
        let (stage, token) = (self.stage.clone(), self.events.token(id));
        let task = move || {
            token.start();
            if script.is_held && !IS_SUBMITTING.get() {
                stage.hold(id);
            }
            if script.panics && !IS_SUBMITTING.get() {
                panic_quietly();
            }
            id
        };
        let (pool, own_policy) = (self.pool.handle(), policy.clone());
        let submitted = self.stage.call(from, move || {
            let mut options = pool.options().priority(script.priority).policy(own_policy);
            if script.is_perishable {
                options = options.start_deadline(KEEP_ALIVE / 2);
            }
            IS_SUBMITTING.set(true);
            let submitted = match script.has_handle {
                true => options.submit(task).map(Some),
                false => options.execute(move || _ = task()).map(|()| None),
            };
            IS_SUBMITTING.set(false);
            submitted.map_err(|rejected| rejected.reason())
        });
        let result = submitted.map(|handle| self.handles.extend(handle.map(|handle| (id, Arc::new(handle)))));
        assert_eq!(result, self.mirror(|model| model.submit(script, policy, from)));
    }

    fn release(&mut self, dice: &mut Dice) {
        let Some((&id, &is_told)) = dice.pick_from(self.model.running.iter()) else { return };
        traced(("release", id));
        assert_eq!(self.stage.call(Some(id), current::is_cancelled), is_told);
        self.stage.release(id);
        self.mirror(|model| model.release(id));
    }

    fn cancel(&mut self, id: Id, from: Option<Id>) {
        let Some(handle) = self.handles.get(&id).cloned() else { return };
        traced(("cancel", id, from));
        assert_eq!(self.stage.call(from, move || handle.cancel()), self.mirror(|model| model.cancel(id)));
    }

    fn set_limit(&mut self, limit: usize) {
        traced(("set_queue_limit", limit));
        let is_valid = match self.model.kind {
            Kind::Ring { capacity } => limit <= capacity,
            kind => kind != Kind::Handoff,
        };
        assert_eq!(self.pool.set_queue_limit(limit).is_ok(), is_valid);
        if is_valid {
            self.mirror(|model| model.stats.queue_limit = (limit < usize::MAX).then_some(limit));
        }
    }

    fn resize(&mut self, (core, max): (usize, usize)) {
        traced(("resize", core, max));
        self.pool.resize(core, max).unwrap();
        self.mirror(|model| model.resize(core, max));
    }

    fn prestart(&mut self) {
        traced("prestart");
        assert_eq!(self.pool.prestart_core_thread(), self.mirror(Model::prestart));
    }

    fn set_core_timeout(&mut self, allow: bool) {
        traced(("set_core_timeout", allow));
        self.pool.set_core_timeout(allow).unwrap();
        self.mirror(|model| model.stats.core_times_out = allow);
    }

    fn refuse_threads(&mut self, refuses: bool) {
        traced(("refuse_threads", refuses));
        self.stage.refuse_threads(refuses);
        self.model.refuses_threads = refuses;
    }

    /// Time moves only here, so all keep-alives end at the same instant, and none before it.
    fn pass_keep_alive(&mut self) {
        traced("pass_keep_alive");
        let instant = Duration::from_nanos(1);
        self.stage.advance(KEEP_ALIVE - instant);
        self.mirror(|_| ());
        self.stage.advance(instant);
        self.mirror(Model::pass_keep_alive);
    }

    fn shut_down(&mut self, dice: &mut Dice) {
        if dice.one_in(2) {
            traced("shutdown_now");
            drop(self.pool.shutdown_now());
            self.mirror(Model::shutdown_now);
        } else {
            traced("shutdown");
            self.pool.shutdown();
            self.mirror(Model::shutdown);
        }
    }

    fn finish(mut self) {
        let mut first_choice = Dice::new(&[]);
        self.shut_down(&mut first_choice);
        while !self.model.running.is_empty() {
            self.release(&mut first_choice);
        }
        assert!(self.pool.await_termination(DEADLINE));
        for (id, handle) in self.handles {
            let joined = Arc::into_inner(handle).unwrap().join_timeout(Duration::ZERO).unwrap();
            assert_eq!(Some(Outcome::of(&joined)), self.model.outcome(id), "task {id}");
            assert_eq!(joined.unwrap_or(id), id);
        }
    }
}
