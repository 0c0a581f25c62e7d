//! Drives futures and keyed tasks on a `ThreadPool` and on their model, and compares the two after
//! every step.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::Duration;

use ctlpool::{Keyed, Policy, Queue, Stats, TaskHandle, ThreadPool, current};

use super::dice::{Dice, traced};
use super::stage::{DEADLINE, Events, IS_SUBMITTING, Id, Outcome, Stage, panic_quietly, sorted};
use super::steps_model::{Limits, Model, Pause, Phase, Script};

const START_DEADLINE: Duration = Duration::from_secs(1);

/// Closures and futures, with and without a key, on any queue and with every policy that does not block.
pub fn steps(mut dice: Dice) {
    let mut run = Run::new(&mut dice);
    while !dice.is_spent() {
        let from = dice.pick_from(run.model.running().into_iter()).filter(|_| dice.one_in(3));
        match dice.below(128) {
            0..46 => run.submit(&mut dice, from),
            46..90 => {
                dice.pick_from(run.model.running().into_iter()).into_iter().for_each(|id| run.release(id))
            }
            90..110 => run.use_waker(&mut dice, from),
            110..119 => run.cancel(dice.pick_from(run.model.live().into_iter()).unwrap_or(0), from),
            119..121 => run.cancel(dice.below(run.model.next_id() + 1), from),
            121..126 => run.pass_deadlines(),
            _ if dice.one_in(3) => {
                run.close(dice.pick(&[Phase::Draining, Phase::Draining, Phase::Shutdown, Phase::Stop]))
            }
            _ => {}
        }
    }
    run.finish();
}

fn script(dice: &mut Dice) -> Script {
    const PAUSES: &[Pause] =
        &[Pause::LeavesWaker, Pause::WakesItself, Pause::LeavesWaker, Pause::DoesNothing];
    Script {
        key: dice.pick(&[None, Some(0), Some(0), Some(1), Some(2)]),
        pauses: dice.one_in(2).then(|| (0..dice.below(4)).map(|_| dice.pick(PAUSES)).collect()),
        priority: dice.pick(&[0, 0, 1, -1]),
        panics: dice.one_in(8),
        has_handle: !dice.one_in(4),
        has_deadline: dice.one_in(6),
    }
}

struct Run {
    stage: Stage,
    events: Events,
    pool: ThreadPool,
    keyed: Keyed<u8>,
    policies: Vec<Policy>,
    handles: BTreeMap<Id, Arc<TaskHandle<Id>>>,
    /// They stay here after their futures have ended, and are still used.
    wakers: Arc<Mutex<BTreeMap<Id, Waker>>>,
    model: Model,
}

impl Run {
    fn new(dice: &mut Dice) -> Self {
        use Policy::{Abort, BlockFor, CallerRuns, Discard, DiscardOldest, Overflow};
        let limit = dice.pick(&[1, 2, 3, 5, 8, 200]);
        let mut policies = vec![Abort, Abort, Discard, CallerRuns, Overflow, BlockFor(Duration::ZERO)];
        // On a priority queue the victim may be the newcomer, which `pool_model.rs` checks.
        let (queue, limit, evicts_oldest) = dice.pick(&[
            (Queue::bounded(limit), Some(limit), true),
            (Queue::linked(limit), Some(limit), true),
            (Queue::priority(limit), Some(limit), false),
            (Queue::handoff(), None, false),
        ]);
        policies.extend(evicts_oldest.then_some(DiscardOldest));
        let limits = traced(Limits {
            threads: 1 + dice.below(3),
            queue: limit,
            running_per_key: dice.pick(&[1, 1, 2]),
            waiting_per_key: dice.pick(&[1, 2, 1000]),
        });
        let stage = Stage::default();
        let builder = ThreadPool::builder().threads(limits.threads).queue(queue);
        let builder = traced(builder.strict_fifo(dice.one_in(4)));
        let pool = builder.platform(stage.clone()).thread_factory(stage.factory()).build().unwrap();
        pool.prestart_core_threads();
        stage.settle();
        let keyed = pool.keyed().max_running(limits.running_per_key).unwrap();
        Self {
            keyed: keyed.max_waiting(limits.waiting_per_key).unwrap(),
            stage,
            events: Events::default(),
            pool,
            policies,
            handles: BTreeMap::new(),
            wakers: Arc::default(),
            model: Model::new(limits),
        }
    }

    /// Does to the model what has just been done to the pool, and compares the two.
    fn mirror<R>(&mut self, step: impl FnOnce(&mut Model) -> R) -> R {
        self.stage.settle();
        let model = &mut self.model;
        model.seen = self.events.take();
        let result = step(model);
        model.settle();
        assert_eq!(sorted(mem::take(&mut model.seen)), sorted(mem::take(&mut model.expected)));
        for (id, handle) in &self.handles {
            assert_eq!(handle.is_finished(), model.outcomes.contains_key(id), "the handle of task {id}");
        }
        let counters = |stats: Stats| {
            let Stats { completed, panicked, rejected, ran_inline, cancelled, discarded, expired, .. } =
                stats;
            [completed, panicked, rejected, ran_inline, cancelled, discarded, expired]
        };
        let stats = self.pool.stats();
        assert_eq!(counters(stats), counters(model.stats), "{stats:?}");
        // A hand-off never shows a backlog.
        let queued = model.limits.queue.map_or(0, |_| model.places());
        assert_eq!((stats.active, stats.queued), (model.running().len(), queued), "{stats:?}");
        assert_eq!(self.pool.state(), model.state());
        result
    }

    fn submit(&mut self, dice: &mut Dice, from: Option<Id>) {
        let (id, script) = (self.model.next_id(), script(dice));
        let policy = match dice.pick(&self.policies) {
            // It would wait for room.
            Policy::CallerRuns if from.is_none() && !self.model.has_free_turn(script.key) => Policy::Abort,
            policy => policy,
        };
        traced(("submit", id, &script, &policy, from));
        let mut poll = self.body(id, &script);
        let (pool, keyed) = (self.pool.handle(), self.keyed.clone());
        let (own_script, own_policy) = (script.clone(), policy.clone());
        let submitted = self.stage.call(from, move || {
            let (script, policy) = (own_script, own_policy);
            // The options of a pool and of a keyed view differ only in taking a key.
            macro_rules! submit_to {
                ($options:expr $(, $key:expr)?) => {{
                    let mut options = $options.priority(script.priority).policy(policy);
                    if script.has_deadline {
                        options = options.start_deadline(START_DEADLINE);
                    }
                    if script.pauses.is_some() {
                        let future = poll_fn(move |context| poll(context.waker()));
                        options.spawn_future($($key,)? future).map(Some)
                    } else if script.has_handle {
                        options.submit($($key,)? move || (poll(Waker::noop()), id).1).map(Some)
                    } else {
                        options.execute($($key,)? move || _ = poll(Waker::noop())).map(|()| None)
                    }
                }};
            }
            IS_SUBMITTING.set(true);
            let submitted = match script.key {
                Some(key) => submit_to!(keyed.options(), key),
                None => submit_to!(pool.options()),
            };
            IS_SUBMITTING.set(false);
            submitted.map(|handle| handle.filter(|_| script.has_handle)).map_err(|rejected| rejected.reason())
        });
        let result = submitted.map(|handle| self.handles.extend(handle.map(|handle| (id, Arc::new(handle)))));
        assert_eq!(result, self.mirror(|model| model.submit(script, &policy, from.is_some())));
    }

    /// What a task does each time it is run or polled.
    fn body(&self, id: Id, script: &Script) -> impl FnMut(&Waker) -> Poll<Id> + Send + use<> {
        let (stage, token, wakers) = (self.stage.clone(), self.events.token(id), self.wakers.clone());
        let (mut pauses, panics) = (script.pauses.clone().into_iter().flatten(), script.panics);
        move |waker| {
            token.start();
            if IS_SUBMITTING.get() {
                return Poll::Ready(id);
            }
            stage.hold(id);
            match pauses.next() {
                Some(Pause::WakesItself) => waker.wake_by_ref(),
                Some(Pause::LeavesWaker) => _ = wakers.lock().unwrap().insert(id, waker.clone()),
                Some(Pause::DoesNothing) => {}
                None if panics => panic_quietly(),
                None => return Poll::Ready(id),
            }
            Poll::Pending
        }
    }

    fn release(&mut self, id: Id) {
        traced(("release", id));
        assert_eq!(self.stage.call(Some(id), current::is_cancelled), self.model.is_told_to_stop(id));
        self.stage.release(id);
        self.mirror(|model| model.release(id));
    }

    /// Wakes a future, drops its only waker, or does both.
    fn use_waker(&mut self, dice: &mut Dice, from: Option<Id>) {
        let Some(id) = dice.pick_from(self.wakers.lock().unwrap().keys().copied()) else { return };
        let (wakes, drops) = dice.pick(&[(true, true), (true, true), (true, false), (false, true)]);
        traced(("waker", id, wakes, drops, from));
        let wakers = self.wakers.clone();
        self.stage.call(from, move || {
            let mut wakers = wakers.lock().unwrap();
            match drops {
                true => wakers.remove(&id).filter(|_| wakes).into_iter().for_each(Waker::wake),
                false => wakers[&id].wake_by_ref(),
            }
        });
        self.mirror(|model| {
            wakes.then(|| model.wake(id));
            drops.then(|| model.drop_waker(id));
        });
    }

    fn cancel(&mut self, id: Id, from: Option<Id>) {
        let Some(handle) = self.handles.get(&id).cloned() else { return };
        traced(("cancel", id, from));
        assert_eq!(self.stage.call(from, move || handle.cancel()), self.mirror(|model| model.cancel(id)));
    }

    fn pass_deadlines(&mut self) {
        traced("pass_deadlines");
        self.stage.advance(2 * START_DEADLINE);
        self.mirror(Model::pass_deadlines);
    }

    fn close(&mut self, phase: Phase) {
        match traced(phase) {
            Phase::Running => {}
            // Dropped, this leaves the pool draining with no limit.
            Phase::Draining => drop(self.pool.drain_async(Duration::MAX)),
            Phase::Shutdown => self.pool.shutdown(),
            Phase::Stop => drop(self.pool.shutdown_now()),
        }
        self.mirror(|model| model.close(phase));
    }

    fn finish(mut self) {
        self.close(Phase::Draining);
        while !self.model.live().is_empty() {
            match self.model.running().first() {
                Some(&id) => self.release(id),
                None => self.use_waker(&mut Dice::new(&[]), None),
            }
        }
        assert!(self.pool.await_termination(DEADLINE));
        for (id, handle) in self.handles {
            let joined = Arc::into_inner(handle).unwrap().join_timeout(Duration::ZERO).unwrap();
            assert_eq!(Outcome::of(&joined), self.model.outcomes[&id], "task {id}");
            assert_eq!(joined.unwrap_or(id), id);
        }
    }
}
