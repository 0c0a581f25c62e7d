//! Starting threads through a factory that may do anything with the worker it is given.

use std::cell::Cell;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io, mem, ptr};

use super::affinity::Affinity;
use super::fork::Generation;
use super::threads::{ThreadNumber, Threads};
use crate::engine::{Launch, Ticket};
use crate::sync::Lock;
use crate::task::{PanicHook, contain, report_panic};
use crate::tuning::LEAST_STACK_BYTES;

/// Starts the threads of a pool. Any `Fn(Worker) -> io::Result<JoinHandle<()>>` is one.
///
/// A factory that returns an error, panics, drops the worker or runs it in place has failed to
/// start it. The pool carries on with the workers that it has, and asks again when it next needs one.
/// If it has none, the task comes back with [`Reason::NoThread`](crate::Reason::NoThread), and the
/// factory's error is the rejection's `source`.
///
/// A thread may also drop its worker after the factory has returned, say because it could not
/// connect. The pool then asks for one more thread in its place, and does without if that fails too.
/// If no worker is left, the queued tasks are discarded, which resolves their handles. Each dropped
/// worker is reported to [`on_panic`](crate::Builder::on_panic), with a `String` as the payload.
///
/// The factory runs on whichever thread needs the worker, usually a submitter's. A new thread inherits
/// that one's CPU affinity, priority and signal mask. Without a factory the pool resets the affinity,
/// on Linux, to that of the thread that built the pool.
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

/// What the builder was told about threads.
#[derive(Default)]
pub(super) struct ThreadSettings {
    pub(super) name: Option<String>,
    pub(super) stack_size: Option<usize>,
    pub(super) factory: Option<Box<dyn ThreadFactory>>,
}

/// The pool that a thread is started for.
pub(super) trait Pool: Send + Sync {
    fn launcher(&self) -> &Launcher;

    /// Works on this thread until the worker retires.
    fn work(self: Arc<Self>, ticket: Ticket);

    /// Does without a worker that the pool was counting on.
    fn abandon_worker(&self, ticket: Ticket);
}

/// Starts the threads of one pool.
pub(super) struct Launcher {
    /// A thread's name is this, a hyphen and its number.
    name_prefix: String,
    stack_size: Option<usize>,
    factory: Box<dyn ThreadFactory>,
    on_panic: Option<PanicHook>,
    /// Only for rejections to show. It never keeps the pool from trying again.
    last_error: Lock<Option<Arc<io::Error>>>,
    threads: Arc<Threads>,
    /// The process that the threads are in.
    process: Generation,
}

thread_local! {
    /// The launcher that has called the user's code which this thread is in. It is only compared.
    static STARTING_FOR: Cell<*const Launcher> = const { Cell::new(ptr::null()) };
}

impl Launcher {
    /// The size that the builder was given, if any, raised to the minimum.
    pub(super) fn stack_size(&self) -> Option<usize> {
        self.stack_size
    }

    /// Call on the thread that builds the pool.
    pub(super) fn new(settings: ThreadSettings, pool_number: usize, on_panic: Option<PanicHook>) -> Self {
        Self {
            name_prefix: settings.name.unwrap_or_else(|| format!("pool-{pool_number}-thread")),
            stack_size: settings.stack_size.map(|bytes| bytes.max(LEAST_STACK_BYTES)),
            factory: settings.factory.unwrap_or_else(|| Box::new(DefaultFactory(Affinity::current()))),
            on_panic,
            last_error: Lock::new(None),
            threads: Arc::new(Threads::new()),
            process: Generation::current(),
        }
    }

    /// Whether this process was forked from the one that built the pool.
    #[inline(always)]
    pub(super) fn is_forked(&self) -> bool {
        self.process.is_past()
    }

    /// Waits until every thread has exited, or returns false at `deadline`.
    pub(super) fn join_all(&self, deadline: Option<Duration>) -> bool {
        self.is_forked() || self.threads.join_all(deadline)
    }

    /// Starts a thread that is no worker, and so does not go through the factory. It must end when the
    /// pool does, because it is joined with the workers. Returns whether it has started.
    pub(super) fn start_helper(&self, name: &str, run: impl FnOnce() + Send + 'static) -> bool {
        let number = self.threads.begin_helper_start();
        let thread = thread::Builder::new().name(name.to_owned()).spawn(run).ok();
        let has_started = thread.is_some();
        self.threads.end_start(number, thread);
        has_started
    }

    /// Whether this thread is in the middle of a start, which the pool may be waiting for.
    pub(super) fn is_starting_thread(&self) -> bool {
        ptr::eq(STARTING_FOR.get(), self)
    }

    /// Whether this is one of the pool's threads, on its way out.
    pub(super) fn is_exiting_thread(&self) -> bool {
        !self.is_forked() && self.threads.has_this_thread_left()
    }

    /// Why the latest start that failed did so.
    pub(super) fn last_error(&self) -> Option<Arc<io::Error>> {
        // A submission from inside the factory is refused without any start having failed.
        if self.is_starting_thread() { None } else { self.last_error.lock().clone() }
    }

    fn while_starting<R>(&self, run: impl FnOnce() -> R) -> R {
        let _restore = scopeguard::guard(STARTING_FOR.replace(self), |outer| STARTING_FOR.set(outer));
        run()
    }

    fn call_factory(&self, worker: Worker) -> io::Result<JoinHandle<()>> {
        contain(self.on_panic.as_ref(), || self.factory.spawn(worker))
            .unwrap_or_else(|| Err(io::Error::other("the thread factory panicked")))
    }

    fn thread_name(&self, number: ThreadNumber) -> String {
        format!("{}-{}", self.name_prefix, number.0)
    }

    /// Tells `on_panic`, since there may be no submitter to tell, and returns the same as an error.
    fn report_unrun(&self, number: ThreadNumber) -> io::Error {
        let message = format!("the worker {} was never run on a new thread", self.thread_name(number));
        report_panic(self.on_panic.as_ref(), Box::new(message.clone()));
        io::Error::other(message)
    }

    fn record_error(&self, error: io::Error) {
        let earlier = self.last_error.lock().replace(Arc::new(error));
        // An error may wrap a value of the user's, with a destructor.
        contain(self.on_panic.as_ref(), || drop(earlier));
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        if self.is_forked() {
            // Dropping a handle detaches its thread, and this process may have reused that one's memory.
            mem::forget(Arc::clone(&self.threads));
        }
    }
}

/// Starts threads that may use the CPUs that the builder's thread could, whoever submits.
struct DefaultFactory(Affinity);

impl ThreadFactory for DefaultFactory {
    fn spawn(&self, worker: Worker) -> io::Result<JoinHandle<()>> {
        let mut builder = thread::Builder::new().name(worker.name().to_owned());
        if let Some(bytes) = worker.stack_size() {
            builder = builder.stack_size(bytes);
        }
        let affinity = self.0;
        builder.spawn(move || {
            affinity.apply();
            worker.run();
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    First,
    /// A thread was started for this ticket before, and dropped its worker.
    Second,
}

/// The work of one thread of a pool, as a [`ThreadFactory`] gets it.
#[must_use = "a worker does nothing until a new thread runs it"]
pub struct Worker {
    pool: Arc<dyn Pool>,
    launch: Arc<Launch>,
    number: ThreadNumber,
    name: String,
    attempt: Attempt,
}

impl Worker {
    /// The name that the pool suggests for the thread.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The stack size that the pool's builder was given, if any, raised to 64 KiB if it was less.
    pub fn stack_size(&self) -> Option<usize> {
        self.pool.launcher().stack_size
    }

    /// Runs the pool's tasks on this thread until the worker retires.
    pub fn run(self) {
        // Working inside the factory would keep the submitter that called it from ever returning.
        let is_in_place = self.pool.launcher().is_starting_thread();
        if !is_in_place && let Some(ticket) = self.launch.accept() {
            Arc::clone(&self.pool).work(ticket);
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let launcher = self.pool.launcher();
        if launcher.is_forked() {
            return;
        }
        if let Some(ticket) = self.launch.decline() {
            launcher.while_starting(|| {
                launcher.report_unrun(self.number);
                if self.attempt == Attempt::Second || !try_start(&self.pool, ticket, Attempt::Second) {
                    self.pool.abandon_worker(ticket);
                }
            });
        }
        launcher.threads.leave(self.number);
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Worker").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Returns whether a thread has been started for `ticket`.
pub(super) fn start(pool: Arc<dyn Pool>, ticket: Ticket) -> bool {
    pool.launcher().while_starting(|| try_start(&pool, ticket, Attempt::First))
}

fn try_start(pool: &Arc<dyn Pool>, ticket: Ticket, attempt: Attempt) -> bool {
    let launcher = pool.launcher();
    let (launch, number) = (Arc::new(Launch::new()), launcher.threads.begin_start());
    let worker = Worker {
        pool: Arc::clone(pool),
        launch: Arc::clone(&launch),
        number,
        name: launcher.thread_name(number),
        attempt,
    };
    let mut thread = None;
    let has_started = launch.start(ticket, || {
        thread = launcher.call_factory(worker).map_err(|error| launcher.record_error(error)).ok();
        thread.is_some()
    });
    if thread.is_some() && !has_started {
        launcher.record_error(launcher.report_unrun(number));
    }
    launcher.threads.end_start(number, thread);
    has_started
}
