//! Starting threads through a factory that may do anything with the worker it is given.

use std::sync::Arc;
use std::thread::{self, JoinHandle, ThreadId};
use std::{fmt, io};

use super::context;
use super::host::Shared;
use super::threads::ThreadNumber;
use crate::engine::Ticket;
use crate::sync::Lock;

/// Starts the threads of a pool. Any `Fn(Worker) -> io::Result<JoinHandle<()>>` is one.
///
/// A factory that returns an error, panics, drops the worker or runs it in place has failed to
/// start it. The pool carries on with the workers that it has, and asks again when it next needs one.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use ctlpool::{ThreadPool, Worker};
///
/// let pool = ThreadPool::builder()
///     .thread_factory(|worker: Worker| {
///         std::thread::Builder::new().name(worker.name().to_owned()).spawn(move || {
///             // Pin the thread or set its priority here.
///             worker.run();
///         })
///     })
///     .build()?;
/// # Ok(()) }
/// ```
pub trait ThreadFactory: Send + Sync + 'static {
    /// Starts a thread that calls [`Worker::run`].
    ///
    /// # Errors
    ///
    /// If the thread cannot be started.
    #[doc(alias = "newThread")]
    fn spawn(&self, worker: Worker) -> io::Result<JoinHandle<()>>;
}

impl<F> ThreadFactory for F
where
    F: Fn(Worker) -> io::Result<JoinHandle<()>> + Send + Sync + 'static,
{
    fn spawn(&self, worker: Worker) -> io::Result<JoinHandle<()>> {
        self(worker)
    }
}

/// How a pool's threads are made.
#[derive(Default)]
pub(super) struct Launcher {
    pub(super) name: Option<String>,
    pub(super) stack_size: Option<usize>,
    pub(super) factory: Option<Box<dyn ThreadFactory>>,
}

impl Launcher {
    fn spawn(&self, worker: Worker) -> io::Result<JoinHandle<()>> {
        if let Some(factory) = &self.factory {
            return factory.spawn(worker);
        }
        let builder = thread::Builder::new().name(worker.name.clone());
        self.stack_size.into_iter().fold(builder, thread::Builder::stack_size).spawn(|| worker.run())
    }
}

/// What the factory's caller and the worker know of each other.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Launch {
    /// The factory has not returned yet on this thread.
    InFactory(ThreadId),
    /// The pool counts on a thread that has yet to run the worker.
    Promised,
    Running,
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    First,
    /// A thread was started for this seat before, and dropped its worker.
    Second,
}

/// The work of one thread of a pool, as a [`ThreadFactory`] gets it.
#[must_use = "a worker does nothing until a new thread runs it"]
pub struct Worker {
    pool: Arc<Shared>,
    ticket: Ticket,
    number: ThreadNumber,
    name: String,
    attempt: Attempt,
    launch: Arc<Lock<Launch>>,
}

impl Worker {
    /// The name that the pool suggests for the thread.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The stack size that the pool's builder was given, if any.
    pub fn stack_size(&self) -> Option<usize> {
        self.pool.host.launcher.stack_size
    }

    /// Runs the pool's tasks on this thread until the worker retires.
    pub fn run(self) {
        {
            let mut launch = self.launch.lock();
            if *launch == Launch::Failed || *launch == Launch::InFactory(thread::current().id()) {
                return;
            }
            *launch = Launch::Running;
        }
        context::work(Arc::clone(&self.pool), self.ticket);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let before = {
            let mut launch = self.launch.lock();
            let before = *launch;
            if before != Launch::Running {
                *launch = Launch::Failed;
            }
            before
        };
        if before == Launch::Promised {
            context::as_part_of(self.pool.host.id, || {
                if self.attempt == Attempt::Second
                    || !launch(Arc::clone(&self.pool), self.ticket, Attempt::Second)
                {
                    self.pool.abandon(self.ticket);
                }
            });
        }
        self.pool.host.threads.leave(self.number);
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Worker").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Returns whether a thread has been started for `ticket`.
pub(super) fn start(pool: Arc<Shared>, ticket: Ticket) -> bool {
    launch(pool, ticket, Attempt::First)
}

fn launch(pool: Arc<Shared>, ticket: Ticket, attempt: Attempt) -> bool {
    let host = &pool.host;
    let number = host.threads.begin_start();
    let name = match &host.launcher.name {
        Some(name) => format!("{name}-{}", number.0),
        None => format!("pool-{}-thread-{}", host.id.0, number.0),
    };
    let launch = Arc::new(Lock::new(Launch::InFactory(thread::current().id())));
    let worker =
        Worker { pool: Arc::clone(&pool), ticket, number, name, attempt, launch: Arc::clone(&launch) };
    let thread =
        context::in_factory_of(host.id, || host.hooks.contain(|| host.launcher.spawn(worker).ok())).flatten();
    let has_started = {
        let mut launch = launch.lock();
        if matches!(*launch, Launch::InFactory(_)) {
            *launch = if thread.is_some() { Launch::Promised } else { Launch::Failed };
        }
        *launch != Launch::Failed
    };
    host.threads.end_start(number, thread);
    has_started
}
