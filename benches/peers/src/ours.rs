//! Ctlpool's cells.

use ctlpool::{Policy, Queue, ThreadPool};
use harness::Side::Ours;
use harness::pool::{Execute, Offload, Submit, Task};
use harness::{Shape, Suite, row, workload};

pub fn enter(suite: &mut Suite) {
    suite.pool(Ours, "bounded", bounded).general_rows().await_rows();
    suite.pool(Ours, "fixed", fixed).unbounded_rows().await_rows();
    suite.pool(Ours, "cached", |_| Plain(ThreadPool::cached())).cached_rows();
    suite.pool(Ours, "priority", priority).row(&row::PRIORITY, workload::one_producer);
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

/// Gives each task a priority.
struct Prioritised(ThreadPool);

impl Execute for Prioritised {
    fn execute(&self, task: impl Task) {
        let options = self.0.options().priority(workload::next_priority());
        options.execute(task).unwrap();
    }
}
