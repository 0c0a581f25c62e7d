//! What clients do with a pool, and tasks in their turn.

use std::hint::black_box;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use ctlpool::{
    Completions, InvokeError, JoinError, PoolHandle, Rejected, RunState, ScheduleError, ScheduledHandle,
    Scope, TaskHandle, current,
};

use crate::common::HOUR;
use crate::ledger::{Count, Fate, Fuse, Token, absorb, misbehave, one_in};
use crate::round::{Pool, Round, capacity, keep_alive, moment, policy, sizes};

/// How many generations of tasks take steps of their own.
pub const DEEPEST: u32 = 3;

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
        misbehave(16);
    }
}

fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    let waker = Waker::from(Arc::new(Unparker(thread::current())));
    Pin::new(future).poll(&mut Context::from_waker(&waker))
}

pub fn block_on<F: Future + Unpin>(mut future: F) -> F::Output {
    loop {
        match poll_once(&mut future) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

fn check_outcome(outcome: Result<Fuse, JoinError>, fate: &Fate) {
    let has_run = outcome.as_ref().map_or_else(JoinError::is_panic, |_| true);
    assert_eq!(has_run, fate.has_run.load(Relaxed), "the handle says {:?}", outcome.as_ref().err());
    // A stopped pool's worker does not wait for a task that was handed back, whoever still holds it.
    let is_handed_back = outcome.as_ref().is_err_and(JoinError::is_cancelled)
        && PoolHandle::current().is_some_and(|pool| pool.state() >= RunState::Stop);
    let is_dropped = fate.is_dropped.load(Relaxed);
    assert!(is_dropped || is_handed_back, "the handle resolved before the captures were dropped");
}

/// Does one of the things that can be done with a handle.
pub fn follow(mut handle: TaskHandle<Fuse>, fate: &Fate, depth: u32) {
    match fastrand::u32(..7) {
        0 => {}
        1 => drop(poll_once(&mut handle)),
        2 => drop(handle.join_timeout(moment()).map(|outcome| check_outcome(outcome, fate))),
        // Only `join` is sure to end on a worker.
        3 if depth == 0 => check_outcome(block_on(handle), fate),
        4 | 5 if handle.cancel() => {
            assert!(fate.is_dropped.load(Relaxed), "`cancel` left the captures");
            assert!(handle.join().is_err_and(|error| error.is_cancelled()) && !fate.has_run.load(Relaxed));
        }
        _ => check_outcome(handle.join(), fate),
    }
}

impl Round {
    /// Takes one random step, from a client at depth 0 or else from a task.
    pub fn step(self: &Arc<Self>, depth: u32) {
        self.count_step();
        match &self.pool {
            Pool::Plain(pool, keys) if one_in(3) => self.admitted_step(pool, keys, depth),
            Pool::Plain(pool, _) => self.plain_step(pool, depth),
            Pool::Timed(pool) => self.timed_step(pool, depth),
        }
    }

    pub fn work(self: &Arc<Self>, depth: u32) {
        match fastrand::u32(..24) {
            0 => drop(current::sleep(moment())),
            1 => thread::yield_now(),
            2..6 if depth < DEEPEST => (0..fastrand::u32(1..4)).for_each(|_| absorb(|| self.step(depth))),
            _ => {}
        }
    }

    /// A task for a step at `depth` to submit.
    pub fn task(self: &Arc<Self>, depth: u32) -> (impl FnOnce() -> Fuse + Send + use<>, Arc<Fate>) {
        let (round, token) = (self.clone(), Token::new(&self.ledger));
        let fate = token.fate.clone();
        let task = move || {
            let is_on_worker = round.ledger.begin_body();
            (!is_on_worker).then(|| round.ledger.inline.add());
            token.redeem();
            round.work(depth + 1);
            round.ledger.end_body(is_on_worker);
            Fuse
        };
        (task, fate)
    }

    pub fn chore(self: &Arc<Self>, depth: u32) -> impl FnOnce() + Send + use<> {
        let (task, _) = self.task(depth);
        move || std::mem::forget(task())
    }

    pub fn accepted<T>(&self, submitted: Result<T, Rejected>) -> Option<T> {
        submitted.map_err(|rejected| self.ledger.take_back(rejected.into_task())).ok()
    }

    fn submit(
        self: &Arc<Self>,
        depth: u32,
        submit: impl FnOnce(Box<dyn FnOnce() -> Fuse + Send>) -> Result<TaskHandle<Fuse>, Rejected>,
    ) -> Option<(TaskHandle<Fuse>, Arc<Fate>)> {
        let (task, fate) = self.task(depth);
        Some((self.accepted(submit(Box::new(task)))?, fate))
    }

    fn plain_step(self: &Arc<Self>, pool: &PoolHandle, depth: u32) {
        let options = match fastrand::u32(..8) {
            0 => pool.options().policy(policy(&self.ledger)),
            1 => pool.options().start_deadline(moment()),
            2 => pool.options().label("soak"),
            _ => pool.options().priority(fastrand::i64(-2..3)),
        };
        let batch = 0..if one_in(16) { 80 } else { fastrand::u32(1..5) };
        // A large batch has no descendants, or rounds would grow without bound.
        let batch_depth = if batch.len() > 4 { DEEPEST } else { depth };
        match fastrand::u32(..19) {
            0..3 => batch.for_each(|_| _ = self.accepted(pool.execute(self.chore(batch_depth)))),
            3 => {
                let (chore, ballast) = (self.chore(depth), [7u128; 5]);
                self.accepted(options.execute(move || {
                    assert_eq!(black_box(ballast), [7; 5]);
                    chore();
                }));
            }
            4..9 => {
                let submit = |_| self.submit(batch_depth, |task| options.submit(task));
                let mut handles: Vec<_> = batch.filter_map(submit).collect();
                fastrand::shuffle(&mut handles);
                handles.into_iter().for_each(|(handle, fate)| absorb(|| follow(handle, &fate, depth)));
            }
            9 | 10 => self.scope(pool, batch.len(), batch_depth),
            11 => {
                let submitted = self.submit(depth, |task| block_on(options.submit_async(task)));
                submitted.into_iter().for_each(|(handle, fate)| follow(handle, &fate, depth));
            }
            12 => {
                let mut admission = options.execute_async(self.chore(depth));
                match poll_once(&mut admission) {
                    Poll::Ready(admitted) => drop(self.accepted(admitted)),
                    Poll::Pending => self.ledger.take_back(admission.into_task().unwrap()),
                }
            }
            13 => self.invoke(pool, depth),
            14 => reconfigure(self, pool),
            16.. => self.parallel_step(pool, depth),
            _ if depth == 0 && one_in(4) => pool.wait_idle(),
            _ => thread::sleep(moment()),
        }
    }

    fn invoke(self: &Arc<Self>, pool: &PoolHandle, depth: u32) {
        let tasks = (0..3).map(|_| self.task(depth).0);
        match fastrand::u32(..3) {
            0 => drop(self.accepted(pool.invoke_all(tasks))),
            1 => {
                let attempts = tasks.map(|task| move || if one_in(2) { Ok(task()) } else { Err(task()) });
                if let Err(InvokeError::Rejected(rejected)) = pool.invoke_any(attempts) {
                    self.ledger.take_back(rejected.into_task());
                }
            }
            _ => {
                let set: Completions<_> = tasks.filter_map(|task| self.accepted(pool.submit(task))).collect();
                assert_eq!(set.len(), set.count());
            }
        }
    }

    fn scope(self: &Arc<Self>, pool: &PoolHandle, tasks: usize, depth: u32) {
        let (spawned, finished) = (Count::default(), Count::default());
        absorb(|| {
            pool.scope(|scope| {
                (0..tasks).for_each(|_| self.spawn(scope, [&spawned, &finished], depth));
                misbehave(16);
            });
        });
        assert_eq!(spawned.get(), finished.get(), "a scope ended before its tasks");
    }

    fn spawn<'scope>(
        self: &'scope Arc<Self>,
        scope: &'scope Scope<'scope, '_>,
        counts: [&'scope Count; 2],
        depth: u32,
    ) {
        let ([spawned, finished], token) = (counts, Token::new(&self.ledger));
        spawned.add();
        scope.spawn(move || {
            self.ledger.begin_body();
            token.redeem();
            if one_in(4) {
                self.spawn(scope, counts, depth + 1);
            }
            self.work(depth + 1);
            finished.add();
            misbehave(24);
        });
    }

    fn timed_step(self: &Arc<Self>, pool: &ScheduledHandle, depth: u32) {
        match fastrand::u32(..12) {
            0..3 => drop(self.accepted(pool.execute(self.chore(depth)))),
            3..8 => {
                let (delay, start) = (moment(), Instant::now());
                let submitted = self.submit(depth, |task| {
                    pool.schedule(delay, move || {
                        assert!(
                            start.elapsed() >= delay,
                            "a timer fired early: {:?}",
                            crate::common::own_pool()
                        );
                        task()
                    })
                });
                submitted.into_iter().for_each(|(handle, fate)| follow(handle, &fate, depth));
            }
            8 => drop(self.submit(depth, |task| pool.schedule(HOUR, task)).map(|(far, _)| far.cancel())),
            9 if self.has_series => self.series(pool),
            10 => pool.resize(sizes().0).unwrap(),
            _ => thread::sleep(moment()),
        }
    }

    fn series(self: &Arc<Self>, pool: &ScheduledHandle) {
        let (round, mut runs_left) = (self.clone(), fastrand::u32(1..6));
        let body = move || {
            let is_on_worker = round.ledger.begin_body();
            runs_left = runs_left.checked_sub(1).expect("a series ran after it had stopped");
            if runs_left == 0 {
                current::stop_repeating();
            }
            round.ledger.end_body(is_on_worker);
        };
        self.ledger.series.add();
        let schedule = if one_in(2) {
            ScheduledHandle::schedule_at_fixed_rate
        } else {
            ScheduledHandle::schedule_with_fixed_delay
        };
        match schedule(pool, moment(), moment() + Duration::from_nanos(1), body) {
            Ok(series) => {
                thread::sleep(moment());
                let is_cancelled = one_in(2) && series.cancel();
                let outcome = series.join();
                assert!(!is_cancelled || outcome.is_err_and(|error| error.is_cancelled()));
            }
            Err(error) => assert!(matches!(error, ScheduleError::Rejected(_))),
        }
    }
}

fn reconfigure(round: &Round, pool: &PoolHandle) {
    let (core, max) = sizes();
    match fastrand::u32(..7) {
        0 | 1 => pool.resize(core, max).unwrap(),
        2 => pool.set_keep_alive(keep_alive()).unwrap(),
        3 => pool.set_core_timeout(one_in(2)).unwrap(),
        4 => drop(pool.prestart_core_thread()),
        // Some queues refuse these two.
        5 => drop(pool.set_queue_limit(capacity())),
        _ => drop(pool.set_policy(policy(&round.ledger))),
    }
}
