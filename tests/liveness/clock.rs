//! Measures how long each task is passed over, in virtual time, and holds that to the promise.
//!
//! Each worker has a clock, which advances by the declared cost of each task that the worker starts.
//! A task really takes at least its cost, so a clock never runs ahead of the real time by which the
//! pool takes turns. A task's wait is read from the clock of the worker that runs it, and a worker that
//! the system has paused starts nothing. So a slow machine can only make a wait look shorter.
//!
//! Two kinds of task advance no clock. A nested task counts as part of the one that runs it, and a task
//! from outside comes through the shared queue, whose turn may last as long as a pause did.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{hint, thread};

use ctlpool::PoolHandle;

use crate::program::Micros;

/// How long a worker may stay with its deque while the shared queue has tasks.
const DEQUE_SLICE: Micros = 200;
/// How long the oldest task of a deque may wait for its turn, for each task in that deque.
const TURN_PER_TASK: Micros = 2_000;
const LONGEST_TURN: Micros = 500_000;
/// The granularity of the pool's clock.
const TICK: Micros = 4_000;
/// The promises say "about". A wait fails at this many times its promise.
const TOLERANCE: u64 = 2;

/// Twice the most workers, since a deep join may continue on another thread. Later threads go unmeasured.
const CLOCKS: usize = 16;

thread_local! {
    /// The index of this thread's clock. No thread serves two programs.
    static CLOCK: Cell<Option<usize>> = const { Cell::new(None) };
    static IS_IN_TASK: Cell<bool> = const { Cell::new(false) };
}

/// Which promise a task has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    SharedQueue,
    /// It may be in a deque, as any task of a worker or of a scope may.
    Deque,
    /// It has the highest priority on a priority queue.
    Urgent,
}

#[derive(Default)]
pub struct Clocks {
    clocks: [AtomicU64; CLOCKS],
    clocks_in_use: AtomicUsize,
    longest_task: AtomicU64,
    issued: AtomicUsize,
    waiting: AtomicU64,
    most_waiting: AtomicU64,
}

/// Travels with a task, which counts as waiting until this is used or dropped.
pub struct Ticket {
    clocks: Arc<Clocks>,
    is_from_worker: bool,
    stamp: Arc<OnceLock<Stamp>>,
}

/// Stays with the submitter, to start the measurement once the pool has the task.
pub struct Receipt {
    clocks: Arc<Clocks>,
    stamp: Arc<OnceLock<Stamp>>,
}

struct Stamp {
    route: Route,
    /// No more tasks than this are ahead, the task itself included.
    position: u64,
    submitter: Option<usize>,
    times: [Micros; CLOCKS],
}

pub fn is_on_worker() -> bool {
    PoolHandle::current().is_some()
}

/// Takes at least `cost` of real time.
pub fn spend(cost: Micros) {
    let time = Duration::from_micros(cost);
    if cost >= 100 {
        thread::sleep(time);
    } else if cost > 0 {
        // A sleep this short would take several times as long.
        let start = Instant::now();
        while start.elapsed() < time {
            hint::spin_loop();
        }
    }
}

impl Clocks {
    pub fn issue(self: &Arc<Self>) -> (Ticket, Receipt) {
        self.issued.fetch_add(1, SeqCst);
        self.most_waiting.fetch_max(self.waiting.fetch_add(1, SeqCst) + 1, SeqCst);
        let stamp = Arc::<OnceLock<Stamp>>::default();
        let ticket = Ticket { clocks: self.clone(), is_from_worker: is_on_worker(), stamp: stamp.clone() };
        (ticket, Receipt { clocks: self.clone(), stamp })
    }

    /// How many tasks the program has made so far.
    pub fn issued(&self) -> usize {
        self.issued.load(SeqCst)
    }

    fn own_clock(&self) -> Option<usize> {
        let index = CLOCK.get().unwrap_or_else(|| self.clocks_in_use.fetch_add(1, SeqCst));
        CLOCK.set(Some(index));
        (index < CLOCKS).then_some(index)
    }

    fn promise(&self, stamp: &Stamp) -> Micros {
        let (task, crowd) = (self.longest_task.load(SeqCst), self.most_waiting.load(SeqCst));
        match stamp.route {
            Route::Urgent => task,
            // Each round has a slice, the task that overruns it, and a task from the queue.
            Route::SharedQueue => stamp.position * (DEQUE_SLICE + 2 * task) + TICK,
            Route::Deque => {
                let turn = LONGEST_TURN.min(crowd * TURN_PER_TASK) + TICK + 2 * task;
                // Every other turn may go to another deque, and tasks of workers may fill the shared queue.
                2 * (stamp.position + 1) * turn + crowd * task
            }
        }
    }

    fn check(&self, stamp: &Stamp, runner: usize) {
        let since = |clock: usize| self.clocks[clock].load(SeqCst) - stamp.times[clock];
        // While a deque's owner is paused, so are its turns.
        let waited = since(runner).min(stamp.submitter.map_or(Micros::MAX, since));
        let promise = self.promise(stamp);
        assert!(
            waited <= TOLERANCE * promise,
            "starvation: a task ({:?}, one of {} waiting) was passed over for {waited} µs of other work, \
             and the promise is {promise} µs",
            stamp.route,
            stamp.position,
        );
    }
}

impl Receipt {
    /// Call it after the submission has returned, so that a pause of the submitter is no part of the wait.
    pub fn stamp(self, route: Route) {
        let position = self.clocks.waiting.load(SeqCst);
        let times = self.clocks.clocks.each_ref().map(|clock| clock.load(SeqCst));
        let submitter = is_on_worker().then(|| self.clocks.own_clock());
        // Without its submitter's clock, a worker's task cannot be judged.
        if submitter != Some(None) {
            _ = self.stamp.set(Stamp { route, position, submitter: submitter.flatten(), times });
        }
    }
}

impl Ticket {
    /// Checks the task's wait, spends its cost, and runs the rest of it.
    pub fn run<T>(self, cost: Micros, rest: impl FnOnce() -> T) -> T {
        let is_nested = IS_IN_TASK.replace(true);
        if !is_nested
            && is_on_worker()
            && let Some(runner) = self.clocks.own_clock()
        {
            if let Some(stamp) = self.stamp.get() {
                self.clocks.check(stamp, runner);
            }
            if self.is_from_worker {
                self.clocks.longest_task.fetch_max(cost, SeqCst);
                self.clocks.clocks[runner].fetch_add(cost, SeqCst);
            }
        }
        drop(self);
        spend(cost);
        let value = rest();
        IS_IN_TASK.set(is_nested);
        value
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.clocks.waiting.fetch_sub(1, SeqCst);
    }
}
