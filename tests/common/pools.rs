//! Pools in known states, and the queues and policies to try each behaviour with.

use std::io;
use std::ops::Deref;
use std::thread::{self, JoinHandle};

use ctlpool::{Builder, Policy, PoolHandle, Queue, Reason, Rejected, ThreadPool, Worker};

use super::{DEADLINE, Gate, HOUR, holds_in_time};

/// A builder whose threads do not time out unless a test says so.
pub fn sized(core: usize, max: usize) -> Builder {
    let builder = ThreadPool::builder().keep_alive(HOUR);
    builder.core_threads(core).max_threads(max)
}

pub fn own_pool() -> PoolHandle {
    PoolHandle::current().expect("on a worker")
}

/// What a working thread factory does.
pub fn spawn(worker: Worker) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().spawn(move || worker.run())
}

#[track_caller]
pub fn terminate(pool: &ThreadPool) {
    pool.shutdown();
    assert!(pool.await_termination(DEADLINE), "{:?}", pool.stats());
}

#[track_caller]
pub fn await_threads(pool: &ThreadPool, threads: usize) {
    let reached = holds_in_time(|| pool.stats().threads == threads);
    assert!(reached, "never {threads} threads: {:?}", pool.stats());
}

/// Why a submission was refused, if it was.
pub fn refusal<T>(submitted: Result<T, Rejected>) -> Option<Reason> {
    submitted.err().map(|rejected| rejected.reason())
}

/// A pool whose workers wait at a gate. Dropping it opens the gate.
pub struct Held {
    pub gate: Gate,
    pool: ThreadPool,
}

impl Held {
    #[track_caller]
    pub fn new(builder: Builder, workers: usize) -> Self {
        let (gate, pool) = (Gate::default(), builder.build().unwrap());
        for held in 1..=workers {
            pool.execute(gate.task()).unwrap();
            gate.await_arrivals(held);
        }
        Self { gate, pool }
    }

    /// One worker, held, in front of `queue`.
    #[track_caller]
    pub fn single(queue: Queue) -> Self {
        Self::new(sized(1, 1).queue(queue), 1)
    }

    /// Submits tasks that will wait at the gate too.
    #[track_caller]
    pub fn add(&self, tasks: usize) {
        for _ in 0..tasks {
            self.execute(self.gate.task()).unwrap();
        }
    }

    /// Lets every accepted task run, and waits for the pool to end.
    #[track_caller]
    pub fn drain(&self) {
        self.gate.open();
        terminate(self);
    }

    /// The numbers of threads and of queued tasks.
    pub fn shape(&self) -> (usize, usize) {
        let stats = self.stats();
        (stats.threads, stats.queued)
    }
}

impl Deref for Held {
    type Target = ThreadPool;

    fn deref(&self) -> &ThreadPool {
        &self.pool
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.gate.open();
    }
}

/// Prints each case as it is tried, so that a failure shows which one it was.
pub fn cases<T: std::fmt::Debug>(all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    all.into_iter().inspect(|case| println!("{case:?}"))
}

pub fn limited_queues(limit: usize) -> impl Iterator<Item = Queue> {
    cases([Queue::bounded, Queue::linked, Queue::priority].map(|queue| queue(limit)))
}

pub fn unlimited_queues() -> impl Iterator<Item = Queue> {
    cases([Queue::unbounded(), Queue::priority_unbounded()])
}

pub fn fifo_queues(room: usize) -> impl Iterator<Item = Queue> {
    cases([Queue::bounded(room), Queue::linked(room), Queue::unbounded()])
}

/// Every queue in which tasks can wait.
pub fn storing_queues(room: usize) -> impl Iterator<Item = Queue> {
    limited_queues(room).chain(unlimited_queues())
}

/// Every queue that can refuse a task, with the number of tasks that it holds.
pub fn refusing_queues(limit: usize) -> impl Iterator<Item = (Queue, usize)> {
    let limited = limited_queues(limit).map(move |queue| (queue, limit));
    limited.chain(cases([(Queue::handoff(), 0)]))
}

pub fn all_queues(room: usize) -> impl Iterator<Item = Queue> {
    storing_queues(room).chain(cases([Queue::handoff()]))
}

/// One worker, held, and no room in the queue: once for each queue that can be full.
pub fn saturated_pools(policy: Policy) -> impl Iterator<Item = Held> {
    refusing_queues(2).map(move |(queue, room)| {
        let pool = Held::new(sized(1, 1).queue(queue).policy(policy.clone()), 1);
        pool.add(room);
        pool
    })
}

pub fn blocking_policies() -> impl Iterator<Item = Policy> {
    cases([Policy::Block, Policy::BlockFor(HOUR)])
}

pub fn built_in_policies() -> impl Iterator<Item = Policy> {
    let immediate = [Policy::Abort, Policy::CallerRuns, Policy::Discard, Policy::DiscardOldest];
    cases(immediate).chain(blocking_policies())
}
