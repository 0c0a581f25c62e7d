//! The other pools, each in its best ordinary set-up. Where that depends on the row, there are two.

use std::convert::Infallible;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use qubit_executor::ExecutorService;
use qubit_thread_pool::FixedThreadPool;
use scheduled_thread_pool::ScheduledThreadPool;
use tokio::runtime::{self, Runtime};

use crate::Side::{Limit, Rust};
use crate::pool::{Execute, Offload, Schedule, Scope, Submit, Task};
use crate::workload::{self, Leaf};
use crate::{Shape, Suite, row};

/// A suite that holds every peer's cells.
pub fn peers() -> Suite {
    let mut suite = Suite::default();
    suite.pool(Rust, "channel", Channel::bounded).general_rows();
    suite.pool(Rust, "channel-unbounded", Channel::unbounded).unbounded_rows();
    suite.pool(Rust, "rayon", rayon).unbounded_rows().scope_rows();
    suite.pool(Rust, "rayon-in-place", |shape| InPlace(rayon(shape))).scope_rows();
    suite.pool(Rust, "rusty_pool", rusty_pool).unbounded_rows();
    suite.pool(Rust, "threadpool", |shape| threadpool::ThreadPool::new(shape.workers)).unbounded_rows();
    suite.pool(Rust, "qubit", |shape| FixedThreadPool::new(shape.workers).unwrap()).unbounded_rows();
    suite.pool(Rust, "tokio", |shape| tokio(shape.workers)).unbounded_rows().cached_rows().await_rows();
    // Tokio's default limit.
    suite.pool(Rust, "tokio-512", |_| tokio(512)).cached_rows().await_rows();
    suite.pool(Rust, "scheduled-thread-pool", |shape| ScheduledThreadPool::new(shape.workers)).timer_rows();
    suite.pool(Limit, "no-pool", |_| ()).row(&row::WORK, workload::work_without_pool);

    let general = [&row::ONE_PRODUCER, &row::MANY_PRODUCERS, &row::NESTED, &row::ROUND_TRIP, &row::BATCH];
    suite.java_pool("jdk-pool", &general);
    suite.java_pool("forkjoin", &general);
    suite.java_pool("jdk-priority", &[&row::PRIORITY]);
    suite.java_pool("jdk-scheduled", &[&row::TIMER_CANCEL, &row::TIMER_LATENESS, &row::TIMER_CPU]);
    suite
}

/// A pool whose tasks send their results back.
trait Replies: Execute {}

impl<P: Replies> Submit for P {
    /// The channel that is cheapest to make.
    fn submit(&self, task: impl Task<u32>) -> impl FnOnce() -> u32 {
        let (reply, result) = oneshot::channel();
        self.execute(move || reply.send(task()).unwrap());
        move || result.recv().unwrap()
    }

    /// A channel that spins before it sleeps.
    fn call(&self, task: impl Task<u32>) -> u32 {
        let (reply, result) = crossbeam_channel::bounded(1);
        self.execute(move || reply.send(task()).unwrap());
        result.recv().unwrap()
    }
}

type Boxed = Box<dyn FnOnce() + Send>;

/// Threads that loop on a channel of boxed closures.
struct Channel(Sender<Boxed>);

impl Channel {
    fn bounded(shape: &Shape) -> Self {
        Self::start(shape, crossbeam_channel::bounded(shape.capacity))
    }

    fn unbounded(shape: &Shape) -> Self {
        Self::start(shape, crossbeam_channel::unbounded())
    }

    fn start(shape: &Shape, (sender, tasks): (Sender<Boxed>, Receiver<Boxed>)) -> Self {
        for tasks in vec![tasks; shape.workers] {
            thread::spawn(move || tasks.iter().for_each(|task| task()));
        }
        Self(sender)
    }
}

impl Execute for Channel {
    fn execute(&self, task: impl Task) {
        self.0.send(Box::new(task)).unwrap();
    }
}

impl Replies for Channel {}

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

impl Execute for threadpool::ThreadPool {
    fn execute(&self, task: impl Task) {
        self.execute(task);
    }
}

impl Replies for threadpool::ThreadPool {}

/// Qubit takes only fallible closures that can be called again.
fn repeatable<T: 'static>(task: impl Task<T>) -> impl FnMut() -> Result<T, Infallible> + Send + 'static {
    let mut task = Some(task);
    move || Ok(task.take().expect("a task runs once")())
}

impl Execute for FixedThreadPool {
    fn execute(&self, task: impl Task) {
        ExecutorService::submit(self, repeatable(task)).unwrap();
    }
}

impl Submit for FixedThreadPool {
    fn submit(&self, task: impl Task<u32>) -> impl FnOnce() -> u32 {
        let handle = self.submit_callable(repeatable(task)).unwrap();
        move || handle.get().unwrap()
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

impl Schedule for ScheduledThreadPool {
    fn schedule(&self, delay: Duration, task: impl Task) -> impl FnOnce() {
        let handle = self.execute_after(delay, task);
        move || handle.cancel()
    }
}
