//! Ctlpool's cells.

use std::time::Duration;

use ctlpool::{Policy, PoolHandle, Queue, ScheduledPool, ThreadPool};
use harness::Side::Ours;
use harness::pool::{Execute, Offload, Schedule, Scope, Submit, Task};
use harness::workload::Leaf;
use harness::{Shape, Suite, row, workload};

pub fn enter(suite: &mut Suite) {
    suite.pool(Ours, "bounded", bounded).general_rows().await_rows().scope_rows();
    suite.pool(Ours, "fixed", fixed).unbounded_rows().await_rows().scope_rows();
    suite.pool(Ours, "cached", |_| Plain(ThreadPool::cached())).cached_rows();
    suite.pool(Ours, "priority", priority).row(&row::PRIORITY, workload::one_producer);
    suite.pool(Ours, "scheduled", |shape| Timers(ScheduledPool::new(shape.workers).unwrap())).timer_rows();
}

fn bounded(shape: &Shape) -> Plain {
    Plain(blocking(shape, Queue::bounded(shape.capacity)))
}

fn fixed(shape: &Shape) -> Plain {
    Plain(ThreadPool::fixed(shape.workers).unwrap())
}

fn priority(shape: &Shape) -> Prioritised {
    Prioritised(blocking(shape, Queue::priority_unbounded()))
}

fn blocking(shape: &Shape, queue: Queue) -> ThreadPool {
    let builder = ThreadPool::builder().threads(shape.workers);
    builder.queue(queue).policy(Policy::Block).build().unwrap()
}

/// Submits without options.
struct Plain(ThreadPool);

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
    async fn offload(&self, task: impl Task<u32>) -> u32 {
        let handle = self.0.submit(task).unwrap();
        handle.await.unwrap()
    }
}

impl Scope for Plain {
    fn flat(&self, tasks: u32, leaf: Leaf<'_>) {
        self.0.scope(|scope| (0..tasks).for_each(|_| scope.spawn(move || leaf.run())));
    }

    fn nested(&self, levels: u32, leaf: Leaf<'_>) {
        nest(&self.0, levels, leaf);
    }
}

fn nest(pool: &PoolHandle, levels: u32, leaf: Leaf<'_>) {
    leaf.run();
    if levels > 1 {
        pool.scope(|scope| (0..2).for_each(|_| scope.spawn(move || nest(pool, levels - 1, leaf))));
    }
}

struct Timers(ScheduledPool);

impl Schedule for Timers {
    fn schedule(&self, delay: Duration, task: impl Task) -> impl FnOnce() {
        let timer = self.0.schedule(delay, task).unwrap();
        move || assert!(timer.cancel())
    }
}

/// Gives each task a priority.
struct Prioritised(ThreadPool);

impl Execute for Prioritised {
    fn execute(&self, task: impl Task) {
        let options = self.0.options().priority(workload::next_priority());
        options.execute(task).unwrap();
    }
}
