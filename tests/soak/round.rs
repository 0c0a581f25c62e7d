//! One round: a pool with random settings, clients that use it, and an end at a random moment.

use std::cell::Cell;
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io};

use ctlpool::{
    AfterPanic, ExecutorService, Growth, MissedTicks, Policy, PoolHandle, Queue, RunState, ScheduledHandle,
    ScheduledPool, Stats, Task, ThreadPool, Worker,
};

use crate::admitted::Keys;
use crate::common::{HOUR, fail, race};
use crate::ledger::{Count, Ledger, absorb, misbehave, one_in};

/// More than one row of seats.
const MOST_THREADS: usize = 40;

pub fn pick<T, const N: usize>(choices: [T; N]) -> T {
    fastrand::choice(choices).unwrap()
}

pub fn moment() -> Duration {
    Duration::from_micros(pick([0, 1, 30, 300, 1500]))
}

pub fn keep_alive() -> Duration {
    if one_in(4) { HOUR } else { moment() + Duration::from_nanos(1) }
}

/// A core and a maximum.
pub fn sizes() -> (usize, usize) {
    let max = pick([1, 2, 2, 3, 4, 8, MOST_THREADS]);
    (pick([0, max, fastrand::usize(..=max)]), max)
}

pub fn capacity() -> usize {
    pick([1, 2, 3, 8, 100, 2000])
}

pub fn policy(ledger: &Arc<Ledger>) -> Policy {
    let ledger = ledger.clone();
    let handler = Policy::custom(move |rejected, _| {
        if one_in(2) {
            return Err(rejected);
        }
        ledger.take_back(rejected.into_task());
        misbehave(4);
        Ok(())
    });
    let patient = Policy::BlockFor(moment());
    pick([
        Policy::Abort,
        Policy::CallerRuns,
        Policy::DiscardOldest,
        Policy::Discard,
        Policy::Block,
        Policy::Overflow,
        patient,
        handler,
    ])
}

#[derive(Debug)]
pub enum Pool {
    Plain(PoolHandle, Keys),
    Timed(ScheduledHandle),
}

pub struct Round {
    pub pool: Pool,
    pub ledger: Arc<Ledger>,
    /// Each holds the pool until its wake returns, which may be after the future has ended.
    pub waking_threads: Mutex<Vec<JoinHandle<()>>>,
    /// Without series, the account of a scheduled pool is exact.
    pub has_series: bool,
    owner: Mutex<Option<Box<dyn ExecutorService>>>,
    steps: Count,
    last_step: u64,
    settings: String,
}

impl fmt::Debug for Round {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:?} {:?}", self.settings, self.pool, self.ledger)
    }
}

/// Counts a thread's exit from its thread-local destructor.
struct Exit(Arc<Ledger>);

impl Drop for Exit {
    fn drop(&mut self) {
        self.0.threads_exited.add();
    }
}

thread_local!(static EXIT: Cell<Option<Exit>> = const { Cell::new(None) });

fn factory(ledger: &Arc<Ledger>) -> impl Fn(Worker) -> io::Result<JoinHandle<()>> + use<> {
    let (ledger, odds) = (ledger.clone(), pick([6, 30, u32::MAX]));
    move |worker| {
        let worker = match fastrand::u32(..odds) {
            0 => return Err(io::Error::other("injected")),
            1 => fail("injected"),
            2 => {
                drop(worker);
                None
            }
            3 => {
                worker.run();
                None
            }
            _ => Some(worker),
        };
        let (exit, seed) = (Exit(ledger.clone()), fastrand::u64(..));
        ledger.threads_started.add();
        thread::Builder::new().spawn(move || {
            EXIT.set(Some(exit));
            fastrand::seed(seed);
            worker.filter(|_| !one_in(odds)).into_iter().for_each(Worker::run);
        })
    }
}

/// Gives either kind of builder the settings that both have.
macro_rules! equip {
    ($builder:expr, $ledger:expr) => {{
        let [before, after, terminated] = [(); 3].map(|()| $ledger.clone());
        $builder
            .keep_alive(keep_alive())
            .allow_core_timeout(one_in(2))
            .histograms(one_in(8))
            .thread_factory(factory($ledger))
            .before_task(move |_| {
                before.announce_task();
                misbehave(50);
            })
            .after_task(move |_| {
                after.after_hooks.add();
                misbehave(50);
            })
            .on_panic(|_| misbehave(4))
            .on_terminated(move || {
                terminated.terminations.add();
                assert_eq!(terminated.before_hooks.get(), terminated.after_hooks.get(), "a task still runs");
                assert_eq!(terminated.states_made.get(), terminated.states_dropped.get(), "a state is left");
                misbehave(2);
            })
    }};
}

fn build(ledger: &Arc<Ledger>) -> (String, Pool, Box<dyn ExecutorService>) {
    let (core, max) = sizes();
    if one_in(4) {
        let builder = equip!(ScheduledPool::builder(), ledger)
            .core_threads(core)
            .max_pending(pick([capacity(), usize::MAX]))
            .run_delayed_after_shutdown(one_in(2))
            .missed_ticks(pick([MissedTicks::CatchUp, MissedTicks::Skip, MissedTicks::Delay]))
            .after_panic(pick([AfterPanic::Stop, AfterPanic::Continue]));
        let (settings, pool) = (format!("{builder:?}"), builder.build().unwrap());
        return (settings, Pool::Timed(pool.handle()), Box::new(pool));
    }
    let queues = [Queue::bounded, Queue::bounded, Queue::linked, Queue::priority, |_| Queue::handoff()];
    let growth = pick([Growth::QueueFirst, Growth::QueueFirst, Growth::ThreadsFirst]);
    let builder = equip!(ThreadPool::builder(), ledger)
        .core_threads(core)
        .max_threads(max)
        .queue(pick(queues)(capacity()))
        .growth(growth)
        .strict_fifo(one_in(4));
    let (settings, pool) = (format!("{builder:?} {growth:?}"), builder.build().unwrap());
    // A hand-off pool refuses discard-oldest.
    let _ = pool.set_policy(policy(ledger));
    (settings, Pool::Plain(pool.handle(), Keys::new(&pool)), Box::new(pool))
}

impl Round {
    fn service(&self) -> &dyn ExecutorService {
        match &self.pool {
            Pool::Plain(pool, _) => pool,
            Pool::Timed(pool) => pool,
        }
    }

    pub fn stats(&self) -> Stats {
        match &self.pool {
            Pool::Plain(pool, _) => pool.stats(),
            Pool::Timed(pool) => pool.stats(),
        }
    }

    /// Whoever takes the last step ends the pool, be it a client or a task.
    pub fn count_step(&self) {
        let step = self.steps.add();
        if step == self.last_step || (step > self.last_step && one_in(100)) {
            self.end();
        }
    }

    fn end(&self) {
        let take_back = |tasks: Vec<Task>| tasks.into_iter().for_each(|task| self.ledger.take_back(task));
        match (fastrand::u32(..4), &self.pool) {
            (0, _) => self.service().shutdown(),
            (1, _) => take_back(self.service().shutdown_now()),
            (2, Pool::Plain(pool, _)) => take_back(pool.drain(moment() * pick([1, 10]))),
            _ => self.drop_owner(),
        }
    }

    fn drop_owner(&self) {
        let owner = self.owner.lock().unwrap().take();
        drop(owner);
    }
}

/// Plays the round of `seed`, which it first shows to `watch`. Returns its number of tasks.
pub fn play(seed: u64, watch: impl Fn(Weak<Round>)) -> u64 {
    fastrand::seed(seed);
    let ledger = Arc::default();
    let (settings, pool, owner) = build(&ledger);
    let (clients, steps_each) = (pick([1, 2, 3, 6, 16]), pick([3, 20, 100]));
    let round = Arc::new(Round {
        pool,
        ledger: ledger.clone(),
        waking_threads: Mutex::default(),
        has_series: one_in(2),
        owner: Mutex::new(Some(owner)),
        steps: Count::default(),
        last_step: fastrand::u64(..3 * clients as u64 * steps_each),
        settings,
    });
    watch(Arc::downgrade(&round));

    let dice = fastrand::u64(..);
    race(clients, |client| {
        fastrand::seed(dice ^ client as u64);
        (0..steps_each).for_each(|_| absorb(|| round.step(0)));
    });
    // With the clients gone, nothing makes up for a wake-up that was lost.
    match &round.pool {
        Pool::Plain(pool, _) => pool.wait_idle(),
        Pool::Timed(pool) => pool.wait_idle(),
    }
    round.end();
    assert!(round.service().await_termination(Duration::MAX));
    assert_eq!(round.service().state(), RunState::Terminated);
    let stats = round.stats();
    assert!(stats.peak_threads <= MOST_THREADS, "{stats:?}");
    ledger.audit(stats);

    round.waking_threads.lock().unwrap().drain(..).for_each(|thread| thread.join().unwrap());
    round.drop_owner();
    drop(round);
    // The hooks hold the ledger, and every task holds the pool.
    Arc::into_inner(ledger).expect("the pool has been freed").made.get()
}
