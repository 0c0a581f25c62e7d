//! The other pools, each in its best ordinary set-up. Where that depends on the row, there are two.

mod channel;
mod qubit;
mod semaphore;

use std::thread::{self, JoinHandle};
use std::time::Duration;

use scheduled_thread_pool::ScheduledThreadPool;
use tokio::runtime::{self, Runtime};

use self::channel::Channel;
use self::semaphore::Gated;
use crate::Side::{Limit, Rust};
use crate::pool::{Cancel, Close, Execute, Offload, Schedule, Scope, Submit, Task};
use crate::workload::{self, Leaf};
use crate::{Shape, Suite, row};

/// A suite that holds every peer's cells.
pub fn peers() -> Suite {
    let mut suite = Suite::default();
    suite.pool(Rust, "channel", Channel::bounded).general_rows().rejection_rows().closing_row(&row::CREATE);
    suite.pool(Rust, "channel-unbounded", Channel::unbounded).unbounded_rows().await_rows();
    suite.pool(Rust, "channel-0", Channel::rendezvous).row(&row::HANDOFF, workload::one_producer);
    suite
        .pool(Rust, "channel-semaphore", |shape| Gated::new(Channel::unbounded(shape), shape))
        .back_pressure_rows();
    suite.pool(Rust, "rayon", rayon).unbounded_rows().scope_rows();
    suite.pool(Rust, "rayon", Joinable::new).closing_row(&row::CREATE);
    suite.pool(Rust, "rayon-in-place", |shape| InPlace(rayon(shape))).scope_rows();
    suite.pool(Rust, "rusty_pool", rusty_pool).unbounded_rows().closing_row(&row::DETACH);
    suite
        .pool(Rust, "threadpool", |shape| threadpool::ThreadPool::new(shape.workers))
        .unbounded_rows()
        .closing_row(&row::DETACH);
    suite
        .pool(Rust, "qubit", qubit::unbounded)
        .unbounded_rows()
        .cancel_row()
        .stats_row()
        .closing_row(&row::CREATE);
    suite.pool(Rust, "qubit", qubit::bounded).row(&row::ABORT, workload::reject);
    suite
        .pool(Rust, "tokio", |shape| tokio(shape.workers))
        .unbounded_rows()
        .cached_rows()
        .await_rows()
        .cancel_row()
        .closing_row(&row::CREATE);
    // Tokio's default limit.
    suite.pool(Rust, "tokio-512", |_| tokio(512)).cached_rows().await_rows();
    suite.pool(Rust, "tokio-semaphore", |shape| Gated::new(tokio(shape.workers), shape)).back_pressure_rows();
    suite.pool(Rust, "scheduled-thread-pool", |shape| ScheduledThreadPool::new(shape.workers)).timer_rows();
    suite.pool(Limit, "no-pool", |_| ()).row(&row::WORK, workload::work_without_pool);

    for pool in ["jdk-pool", "forkjoin"] {
        suite.java_pool(
            pool,
            &[&row::ONE_PRODUCER, &row::MANY_PRODUCERS, &row::NESTED, &row::ROUND_TRIP, &row::BATCH],
        );
        suite.java_pool(pool, &[&row::PACED, &row::FORGET, &row::BURST, &row::TAILS]);
    }
    // ForkJoin does not reliably start a worker for each task that blocks.
    suite.java_pool("jdk-pool", &[&row::SLEEPERS, &row::CANCEL, &row::STATS, &row::CREATE]);
    suite.java_pool("jdk-bounded", row::REJECTIONS);
    suite.java_pool("jdk-handoff", &[&row::HANDOFF]);
    suite.java_pool("jdk-priority", &[&row::PRIORITY]);
    suite.java_pool("jdk-scheduled", &[&row::TIMER_CANCEL, &row::TIMER_LATENESS]);
    suite
}

fn join_all(threads: Vec<JoinHandle<()>>) {
    threads.into_iter().for_each(|thread| thread.join().unwrap());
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
    fn flat(&self, tasks: u32, leaf: Leaf<'_>) {
        self.scope(|scope| spawn_leaves(scope, tasks, leaf));
    }

    fn nested(&self, levels: u32, leaf: Leaf<'_>) {
        self.scope(|scope| spawn_level(scope, levels, leaf));
    }
}

/// Rayon with the handles of its threads.
struct Joinable(rayon::ThreadPool, Vec<JoinHandle<()>>);

impl Joinable {
    fn new(shape: &Shape) -> Self {
        let mut threads = Vec::new();
        let builder = rayon::ThreadPoolBuilder::new().num_threads(shape.workers).spawn_handler(|worker| {
            threads.push(thread::spawn(|| worker.run()));
            Ok(())
        });
        Self(builder.build().unwrap(), threads)
    }
}

impl Execute for Joinable {
    fn execute(&self, task: impl Task) {
        self.0.spawn(task);
    }
}

impl Close for Joinable {
    fn close(self) {
        drop(self.0);
        join_all(self.1);
    }
}

/// Rayon with the outermost scope's body on the calling thread.
struct InPlace(rayon::ThreadPool);

impl Scope for InPlace {
    fn flat(&self, tasks: u32, leaf: Leaf<'_>) {
        self.0.in_place_scope(|scope| spawn_leaves(scope, tasks, leaf));
    }

    fn nested(&self, levels: u32, leaf: Leaf<'_>) {
        self.0.in_place_scope(|scope| spawn_level(scope, levels, leaf));
    }
}

fn spawn_leaves<'a>(scope: &rayon::Scope<'a>, tasks: u32, leaf: Leaf<'a>) {
    (0..tasks).for_each(|_| scope.spawn(move |_| leaf.run()));
}

fn spawn_level<'a>(scope: &rayon::Scope<'a>, levels: u32, leaf: Leaf<'a>) {
    leaf.run();
    for _ in 0..2 {
        scope.spawn(move |_| match levels - 1 {
            1 => leaf.run(),
            below => rayon::scope(|scope| spawn_level(scope, below, leaf)),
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

/// It does not join its threads.
impl Close for rusty_pool::ThreadPool {
    fn close(self) {
        self.shutdown_join();
    }
}

impl Execute for threadpool::ThreadPool {
    fn execute(&self, task: impl Task) {
        self.execute(task);
    }
}

impl Replies for threadpool::ThreadPool {}

/// It does not join its threads.
impl Close for threadpool::ThreadPool {
    fn close(self) {
        self.join();
    }
}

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
    async fn offload(&self, task: impl Task<u32>) -> u32 {
        self.spawn_blocking(task).await.unwrap()
    }
}

impl Cancel for Runtime {
    fn submit_and_cancel(&self, task: impl Task<u32>) {
        self.spawn_blocking(task).abort();
    }
}

impl Close for Runtime {
    fn close(self) {
        drop(self);
    }
}

impl Schedule for ScheduledThreadPool {
    fn schedule(&self, delay: Duration, task: impl Task) -> impl FnOnce() {
        let handle = self.execute_after(delay, task);
        move || handle.cancel()
    }
}
