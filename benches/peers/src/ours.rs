//! Ctlpool's cells.

use std::time::Duration;

use ctlpool::{Policy, PoolHandle, Queue, ScheduledPool, ThreadPool};
use harness::Side::Ours;
use harness::pool::{Execute, Grow, Leaf, Offer, Offload, Overflow, Schedule, Scope, Submit, Task, halves};
use harness::{Shape, Suite, row, workload};

pub fn enter(suite: &mut Suite) {
    suite.pool(Ours, "fixed", fixed).general_rows().unbounded_rows().sleep_rows().await_rows().scope_rows();
    suite.pool(Ours, "bounded", bounded).general_rows().row(&row::REJECT, workload::reject);
    suite
        .pool(Ours, "cached", |_| Plain(ThreadPool::cached()))
        .row(&row::PEAK_THREADS, workload::peak_threads)
        .row(&row::CACHED_ROUND_TRIP, workload::round_trip);
    suite.pool(Ours, "scheduled", |shape| Timers(ScheduledPool::new(shape.workers).unwrap())).timer_rows();
}

pub fn fixed(shape: &Shape) -> Plain {
    Plain(ThreadPool::fixed(shape.workers).unwrap())
}

pub fn bounded(shape: &Shape) -> Plain {
    let policy = match shape.overflow {
        Overflow::Block => Policy::Block,
        Overflow::Abort => Policy::Abort,
    };
    let builder = ThreadPool::builder().threads(shape.workers).queue(Queue::bounded(shape.capacity));
    Plain(builder.policy(policy).build().unwrap())
}

/// Submits without options.
pub struct Plain(pub ThreadPool);

impl Execute for Plain {
    fn execute(&self, task: impl Task) {
        self.0.execute(task).unwrap();
    }
}

impl Submit for Plain {
    fn submit(&self, task: impl Task<u32>) -> impl FnOnce() -> u32 {
        let handle = self.0.submit(task).unwrap();
        move || handle.join().unwrap()
    }
}

impl Offload for Plain {
    fn offload(&self, task: impl Task<u32>) -> impl Future<Output = u32> + Send {
        let handle = self.0.submit(task).unwrap();
        async { handle.await.unwrap() }
    }
}

impl Offer for Plain {
    fn offer(&self, task: impl Task) -> bool {
        self.0.execute(task).is_ok()
    }
}

impl Grow for Plain {
    fn peak_threads(&self) -> usize {
        self.0.stats().peak_threads
    }
}

impl Scope for Plain {
    fn flat(&self, tasks: u32, leaf: impl Leaf) {
        self.0.scope(|scope| (0..tasks).for_each(|_| scope.spawn(leaf)));
    }

    fn nested(&self, leaves: u32, leaf: impl Leaf) {
        nest(&self.0, leaves, leaf);
    }
}

fn nest(pool: &PoolHandle, leaves: u32, leaf: impl Leaf) {
    if leaves == 1 {
        return leaf();
    }
    pool.scope(move |scope| {
        for half in halves(leaves) {
            scope.spawn(move || nest(pool, half, leaf));
        }
    });
}

struct Timers(ScheduledPool);

impl Schedule for Timers {
    fn schedule(&self, delay: Duration, task: impl Task) -> impl FnOnce() {
        let timer = self.0.schedule(delay, task).unwrap();
        move || assert!(timer.cancel())
    }
}
