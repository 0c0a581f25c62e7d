//! The other pools, each in its best ordinary set-up. Where that depends on the row, there are two.

mod channel;
mod executors;
mod parallel;
mod qubit;
mod shards;

use std::time::Duration;

use scheduled_thread_pool::ScheduledThreadPool;
use tokio::runtime::{self, Runtime};

use self::channel::Channel;
use crate::Side::Rust;
use crate::pool::{Execute, Leaf, Offload, Schedule, Scope, Submit, Task, halves};
use crate::{Shape, Suite, row, workload};

/// A suite that holds every peer's cells.
pub fn peers() -> Suite {
    let mut suite = Suite::default();
    suite.pool(Rust, "channel", Channel::unbounded).general_rows().unbounded_rows().await_rows();
    suite.pool(Rust, "channel-bounded", Channel::bounded).general_rows().row(&row::REJECT, workload::reject);
    suite.pool(Rust, "rayon", rayon).general_rows().unbounded_rows().sleep_rows().scope_rows();
    suite.pool(Rust, "rayon-in-place", |shape| InPlace(rayon(shape))).scope_rows();
    suite
        .pool(Rust, "threadpool", |shape| threadpool::ThreadPool::new(shape.workers))
        .general_rows()
        .unbounded_rows();
    suite.pool(Rust, "tokio", |shape| tokio(shape.workers)).general_rows().unbounded_rows().await_rows();
    // Tokio's default limit.
    suite.pool(Rust, "tokio-512", |_| tokio(512)).row(&row::CACHED_ROUND_TRIP, workload::round_trip);
    suite.pool(Rust, "rusty_pool", rusty_pool).empty_rows();
    suite.pool(Rust, "qubit", qubit::unbounded).empty_rows();
    suite.pool(Rust, "qubit", qubit::bounded).row(&row::REJECT, workload::reject);
    suite.pool(Rust, "scheduled-thread-pool", |shape| ScheduledThreadPool::new(shape.workers)).timer_rows();
    suite.pool(Rust, "shards", shards::unbounded).keyed_rows();
    suite.pool(Rust, "shards-bounded", shards::bounded).keyed_rows();
    suite.pool(Rust, "tokio", executors::tokio).future_rows();
    suite.pool(Rust, "async-executor", executors::async_executor).future_rows();
    suite.pool(Rust, "rayon", rayon).join_rows().map_rows();
    suite.pool(Rust, "pariter", parallel::pariter).tiny_map_rows().map_rows();
    suite.java_pool("jdk-cached", &[&row::PEAK_THREADS]);
    suite.java_pool(
        "forkjoin",
        &[&row::ONE_PRODUCER, &row::MANY_PRODUCERS, &row::NESTED, &row::ROUND_TRIP, &row::BATCH],
    );
    suite
}

/// A pool whose tasks send their results back.
trait Replies: Execute {}

impl<P: Replies> Submit for P {
    /// The channel that is cheapest to make.
    fn submit(&self, task: impl Task<u32>) -> impl FnOnce() -> u32 {
        let (reply, result) = oneshot::channel();
        self.execute(move || _ = reply.send(task()));
        move || result.recv().unwrap()
    }

    /// A channel that spins before it sleeps.
    fn call(&self, task: impl Task<u32>) -> u32 {
        let (reply, result) = crossbeam_channel::bounded(1);
        self.execute(move || reply.send(task()).unwrap());
        result.recv().unwrap()
    }
}

impl<P: Replies> Offload for P {
    fn offload(&self, task: impl Task<u32>) -> impl Future<Output = u32> + Send {
        let (reply, result) = tokio::sync::oneshot::channel();
        self.execute(move || reply.send(task()).unwrap());
        async { result.await.unwrap() }
    }
}

fn rayon(shape: &Shape) -> rayon::ThreadPool {
    let builder = rayon::ThreadPoolBuilder::new();
    builder.num_threads(shape.workers).build().unwrap()
}

impl Execute for rayon::ThreadPool {
    fn execute(&self, task: impl Task) {
        self.spawn(task);
    }
}

impl Replies for rayon::ThreadPool {}

impl Scope for rayon::ThreadPool {
    fn flat(&self, tasks: u32, leaf: impl Leaf) {
        self.scope(|scope| spawn_leaves(scope, tasks, leaf));
    }

    fn nested(&self, leaves: u32, leaf: impl Leaf) {
        self.scope(|scope| spawn_halves(scope, leaves, leaf));
    }
}

/// Rayon with the outermost scope's body on the calling thread.
struct InPlace(rayon::ThreadPool);

impl Scope for InPlace {
    fn flat(&self, tasks: u32, leaf: impl Leaf) {
        self.0.in_place_scope(|scope| spawn_leaves(scope, tasks, leaf));
    }

    fn nested(&self, leaves: u32, leaf: impl Leaf) {
        self.0.in_place_scope(|scope| spawn_halves(scope, leaves, leaf));
    }
}

fn spawn_leaves<'a>(scope: &rayon::Scope<'a>, tasks: u32, leaf: impl Leaf + 'a) {
    (0..tasks).for_each(|_| scope.spawn(move |_| leaf()));
}

fn spawn_halves<'a>(scope: &rayon::Scope<'a>, leaves: u32, leaf: impl Leaf + 'a) {
    for half in halves(leaves) {
        scope.spawn(move |_| match half {
            1 => leaf(),
            _ => rayon::scope(|scope| spawn_halves(scope, half, leaf)),
        });
    }
}

fn rusty_pool(shape: &Shape) -> rusty_pool::ThreadPool {
    let builder = rusty_pool::Builder::new().core_size(shape.workers);
    builder.max_size(shape.workers).build()
}

impl Execute for rusty_pool::ThreadPool {
    fn execute(&self, task: impl Task) {
        self.execute(task);
    }
}

/// Faster than its own handles.
impl Replies for rusty_pool::ThreadPool {}

impl Execute for threadpool::ThreadPool {
    fn execute(&self, task: impl Task) {
        self.execute(task);
    }
}

impl Replies for threadpool::ThreadPool {}

/// A runtime of which only the blocking pool is used.
fn tokio(threads: usize) -> Runtime {
    let mut builder = runtime::Builder::new_current_thread();
    builder.max_blocking_threads(threads).build().unwrap()
}

impl Execute for Runtime {
    fn execute(&self, task: impl Task) {
        self.spawn_blocking(task);
    }
}

impl Submit for Runtime {
    fn submit(&self, task: impl Task<u32>) -> impl FnOnce() -> u32 {
        let handle = self.spawn_blocking(task);
        move || self.handle().block_on(handle).unwrap()
    }
}

impl Offload for Runtime {
    fn offload(&self, task: impl Task<u32>) -> impl Future<Output = u32> + Send {
        let handle = self.spawn_blocking(task);
        async { handle.await.unwrap() }
    }
}

impl Schedule for ScheduledThreadPool {
    fn schedule(&self, delay: Duration, task: impl Task) -> impl FnOnce() {
        let handle = self.execute_after(delay, task);
        move || handle.cancel()
    }
}
