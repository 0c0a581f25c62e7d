//! Ctlpool's cells.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use ctlpool::static_pool::{Fifo, Lent};
use ctlpool::{
    Builder, Growth, Policy, PoolHandle, Queue, ScheduledPool, StaticPool, Stats, StdPlatform, ThreadPool,
};
use harness::Side::{Ours, Variant};
use harness::pool::{
    Admit, Cancel, Close, Execute, Gauges, Observe, Offer, Offload, Overflow, Schedule, Scope, Submit, Task,
};
use harness::workload::{Leaf, one_producer};
use harness::{Shape, Suite, row, workload};

pub fn enter(suite: &mut Suite) {
    suite.pool(Ours, "bounded", bounded).general_rows().rejection_rows();
    suite.pool(Ours, "fixed", fixed).unbounded_rows();
    for (name, build) in [("bounded", bounded as fn(&Shape) -> Plain), ("fixed", fixed)] {
        suite
            .pool(Ours, name, build)
            .await_rows()
            .scope_rows()
            .cancel_row()
            .stats_row()
            .closing_row(&row::CREATE);
    }
    suite.pool(Ours, "bounded", |shape| Detaching(bounded(shape))).closing_row(&row::DETACH);
    suite.pool(Ours, "fixed", |shape| Detaching(fixed(shape))).closing_row(&row::DETACH);
    suite.pool(Ours, "bounded", |shape| Patient(bounded(shape).0)).back_pressure_rows();
    suite.pool(Ours, "handoff", |shape| behind(Queue::handoff(), shape)).row(&row::HANDOFF, one_producer);
    suite.pool(Ours, "cached", |_| Plain(ThreadPool::cached())).cached_rows();
    suite.pool(Ours, "priority", |shape| Prioritised(priority(shape).0)).row(&row::PRIORITY, one_producer);
    suite.pool(Ours, "scheduled", |shape| Timers(ScheduledPool::new(shape.workers).unwrap())).timer_rows();

    let one = &row::ONE_PRODUCER;
    suite.pool(Variant, "dyn", |shape| Erased(black_box(Box::new(bounded(shape).0)))).row(one, one_producer);
    suite.pool(Variant, "static", Static::new).row(one, one_producer);
    suite
        .pool(Variant, "linked", |shape| behind(Queue::linked(shape.capacity), shape))
        .row(one, one_producer);
    suite.pool(Variant, "threads-first", threads_first).row(one, one_producer);
    suite.pool(Variant, "priority", priority).cancel_row();
}

fn bounded(shape: &Shape) -> Plain {
    behind(Queue::bounded(shape.capacity), shape)
}

fn fixed(shape: &Shape) -> Plain {
    Plain(ThreadPool::fixed(shape.workers).unwrap())
}

fn priority(shape: &Shape) -> Plain {
    behind(Queue::priority_unbounded(), shape)
}

fn threads_first(shape: &Shape) -> Plain {
    let builder = builder(Queue::bounded(shape.capacity), shape).core_threads(1);
    Plain(builder.growth(Growth::ThreadsFirst).build().unwrap())
}

fn behind(queue: Queue, shape: &Shape) -> Plain {
    Plain(builder(queue, shape).build().unwrap())
}

fn builder(queue: Queue, shape: &Shape) -> Builder {
    let policy = match shape.overflow {
        Overflow::Block => Policy::Block,
        Overflow::Abort => Policy::Abort,
        Overflow::CallerRuns => Policy::CallerRuns,
        Overflow::Discard => Policy::Discard,
        Overflow::DiscardOldest => Policy::DiscardOldest,
        Overflow::Handler => Policy::custom(|rejected, _| {
            workload::count_and_drop(rejected);
            Ok(())
        }),
    };
    ThreadPool::builder().threads(shape.workers).queue(queue).policy(policy)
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

impl Offer for Plain {
    fn offer(&self, task: impl Task) -> bool {
        self.0.execute(task).is_ok()
    }
}

impl Cancel for Plain {
    fn submit_and_cancel(&self, task: impl Task<u32>) {
        assert!(self.0.submit(task).unwrap().cancel());
    }
}

impl Observe for Plain {
    fn gauges(&self) -> Gauges {
        let Stats { threads, active, queued, completed, .. } = self.0.stats();
        Gauges { threads, active, queued, completed }
    }
}

impl Close for Plain {
    fn close(self) {
        drop(self.0);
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

/// Closes as the pools do that leave their threads to exit.
struct Detaching(Plain);

impl Execute for Detaching {
    fn execute(&self, task: impl Task) {
        self.0.execute(task);
    }
}

impl Close for Detaching {
    fn close(self) {
        self.0.0.wait_idle();
        self.0.0.detach();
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

/// Awaits room in the queue.
struct Patient(ThreadPool);

impl Admit for Patient {
    async fn admit(&self, task: impl Task) {
        self.0.execute_async(task).await.unwrap();
    }
}

impl Offload for Patient {
    async fn offload(&self, task: impl Task<u32>) -> u32 {
        let handle = self.0.submit_async(task).await.unwrap();
        handle.await.unwrap()
    }
}

/// The trait is not imported, or its `execute` would be chosen over `ThreadPool`'s own.
struct Erased(Box<dyn ctlpool::Executor>);

impl Execute for Erased {
    fn execute(&self, task: impl Task) {
        ctlpool::Executor::execute(&self.0, task).unwrap();
    }
}

/// Has 1,024 places and seats for 32 workers, whatever the shape.
static STATIC: StaticPool<StdPlatform, Fifo<1024>, Lent<32>> = StaticPool::new(StdPlatform);

struct Static;

impl Static {
    fn new(shape: &Shape) -> Self {
        (0..shape.workers).for_each(|_| drop(thread::spawn(|| STATIC.run_worker())));
        Self
    }
}

impl Execute for Static {
    /// It has no policy that waits, so this tries again.
    fn execute(&self, task: impl Task) {
        let mut outcome = STATIC.execute_task(ctlpool::Task::new(task));
        while let Err(rejected) = outcome {
            thread::yield_now();
            outcome = STATIC.execute_task(rejected.into_task());
        }
    }
}
