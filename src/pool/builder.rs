//! `Builder`: the settings of a pool.

#[cfg(feature = "serde")]
mod config;

use std::any::Any;
use std::fmt;
use std::num::NonZero;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::boards::Boards;
use super::factory::{Launcher, ThreadSettings};
use super::histogram::Recorders;
use super::hooks::Hooks;
use super::host::{GrowingRows, Hosted, Order, Shared, Sizes};
use super::identity::PoolId;
use super::note_stock::NoteStock;
use super::policy::PolicySlot;
use super::watchdog::Watchdog;
use super::{Policy, PoolHandle, Queue, TaskInfo, ThreadFactory, ThreadPool};
use crate::engine::{Dispatch, Growth, Sizing};
use crate::error::{BuildError, Invalid};
use crate::platform::{Platform, StdPlatform};
use crate::queue::Kept;
use crate::sync::Lock;
use crate::task::{CarrierPlan, Carriers, Waitlist};
use crate::tuning::MOST_SPINNERS;

/// The settings of a [`ThreadPool`].
///
/// ```
/// # fn main() -> Result<(), ctlpool::BuildError> {
/// use ctlpool::{Policy, Queue, ThreadPool};
///
/// let pool = ThreadPool::builder()
///     .core_threads(2)
///     .max_threads(8)
///     .queue(Queue::bounded(100))
///     .policy(Policy::CallerRuns)
///     .build()?;
/// # Ok(()) }
/// ```
#[must_use = "a builder does nothing until it is built"]
pub struct Builder {
    core_threads: Option<usize>,
    max_threads: Option<usize>,
    keep_alive: Duration,
    core_times_out: bool,
    queue: Queue,
    policy: Policy,
    growth: Growth,
    order: Order,
    sizes: Sizes,
    runs_on_join: Option<bool>,
    spins: bool,
    start_deadline: Option<Duration>,
    time_limit: Option<Duration>,
    carriers: Vec<CarrierPlan>,
    platform: Arc<dyn Platform>,
    launcher: ThreadSettings,
    hooks: Hooks,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            core_threads: None,
            max_threads: None,
            keep_alive: Duration::from_secs(60),
            core_times_out: false,
            queue: Queue::default(),
            policy: Policy::default(),
            growth: Growth::default(),
            order: Order::Relaxed,
            sizes: Sizes::Adjustable,
            runs_on_join: None,
            spins: !cfg!(ctlpool_no_spin),
            start_deadline: None,
            time_limit: None,
            carriers: Vec::new(),
            platform: Arc::new(StdPlatform),
            launcher: ThreadSettings::default(),
            hooks: Hooks::default(),
        }
    }
}

impl Builder {
    /// Below this many threads, each task starts another, and idle ones stay. The default is the
    /// machine's parallelism, or `max_threads` if that is lower.
    #[doc(alias = "corePoolSize")]
    pub fn core_threads(self, count: usize) -> Self {
        Self { core_threads: Some(count), ..self }
    }

    /// The most threads, from 1 to 2²⁹ − 1. The default is `core_threads`, but at least 1.
    ///
    /// Threads beyond the core start only when the queue is full, unless [`growth`](Self::growth)
    /// says otherwise. With an unbounded queue this setting therefore has no effect.
    #[doc(alias = "maximumPoolSize")]
    pub fn max_threads(self, count: usize) -> Self {
        Self { max_threads: Some(count), ..self }
    }

    /// Sets both `core_threads` and `max_threads`.
    pub fn threads(self, count: usize) -> Self {
        self.core_threads(count).max_threads(count)
    }

    /// How long a thread beyond the core stays idle before it retires. The default is 60 seconds.
    #[doc(alias = "keepAliveTime")]
    pub fn keep_alive(self, keep_alive: Duration) -> Self {
        Self { keep_alive, ..self }
    }

    /// Lets core threads retire too. It needs a keep-alive above zero.
    #[doc(alias = "allowCoreThreadTimeOut")]
    pub fn allow_core_timeout(self, allow: bool) -> Self {
        Self { core_times_out: allow, ..self }
    }

    /// Where tasks wait. The default is `Queue::bounded(1024)`.
    pub fn queue(self, queue: Queue) -> Self {
        Self { queue, ..self }
    }

    /// What becomes of a task that the pool cannot take. The default is [`Policy::Abort`].
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Whether a task would rather queue or start a thread. The default is to queue.
    pub fn growth(self, growth: Growth) -> Self {
        Self { growth, ..self }
    }

    /// Sends the tasks that workers submit through the FIFO queue too. By default they go to the
    /// worker's own deque, which is faster but has no place in the order.
    pub fn strict_fifo(self, strict: bool) -> Self {
        Self { order: if strict { Order::Strict } else { Order::Relaxed }, ..self }
    }

    /// Whether a worker that [joins](crate::TaskHandle::join) a task that is still queued runs it on
    /// the spot. If not, it does so only as the last resort, when all the workers are waiting.
    ///
    /// It is on by default, except with a [`before_task`](Self::before_task) or
    /// [`after_task`](Self::after_task) hook: those often set and clear per-thread state, which a
    /// nested task would see and then wipe.
    pub fn run_on_join(self, run: bool) -> Self {
        Self { runs_on_join: Some(run), ..self }
    }

    /// Whether a thread that waits for a task, a result or room may spin for some microseconds before
    /// it sleeps. By default it does, for as long as that saves more processor time than it costs.
    /// Turn it off where processor time is rationed, as by a quota or a battery.
    pub fn spin(self, spin: bool) -> Self {
        Self { spins: spin, ..self }
    }

    /// Drops, unrun, each task that has waited longer than `limit` when a worker gets to it. It is
    /// counted as expired, and its handle says so.
    pub fn start_deadline(self, limit: Duration) -> Self {
        Self { start_deadline: Some(limit), ..self }
    }

    /// Tells each task to stop once it has run for `limit`, as [`cancel`](crate::TaskHandle::cancel)
    /// does: through [`current`](crate::current), in the task and in its scopes. Time in the queue does
    /// not count. Each run of a series has the limit to itself.
    ///
    /// Such a task is counted in [`Stats::timed_out`](crate::Stats::timed_out), and the after-hook sees
    /// [`TaskInfo::is_timed_out`]. It still decides for itself when and what to return.
    ///
    /// A future's time runs from its first poll, whether it is suspended or not. At the limit it is
    /// dropped, and its handle has an error that [`is_timed_out`](crate::JoinError::is_timed_out).
    ///
    /// The first task with a limit starts one extra thread, which sleeps between limits and ends with
    /// the pool.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// Carries thread-local state from each submitter to its task. `capture` runs at the submission.
    /// `enter` runs before the task and its hooks, on whichever thread that is, and its guard is
    /// dropped after them. Tasks can nest, so the guard should restore what was there before.
    ///
    /// A scope, a `join` or a `map` captures once for all its tasks. A future enters its context for each
    /// poll. A task that a pool has given back keeps its context, wherever it is then run or submitted.
    ///
    /// A panic in either function or in the guard goes to [`on_panic`](Self::on_panic), and the task
    /// still runs. Each call of this method adds a context, which costs an allocation for each task.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// use std::cell::Cell;
    ///
    /// thread_local!(static REQUEST: Cell<u64> = const { Cell::new(0) });
    ///
    /// struct Restore(u64);
    ///
    /// impl Drop for Restore {
    ///     fn drop(&mut self) {
    ///         REQUEST.set(self.0);
    ///     }
    /// }
    ///
    /// let pool = ctlpool::ThreadPool::builder()
    ///     .context(|| REQUEST.get(), |&request| Restore(REQUEST.replace(request)))
    ///     .build()?;
    /// REQUEST.set(7);
    /// assert_eq!(pool.submit(|| REQUEST.get())?.join()?, 7);
    /// # Ok(()) }
    /// ```
    #[doc(alias = "TaskDecorator")]
    pub fn context<C: Send + Sync + 'static, Guard>(
        mut self,
        capture: impl Fn() -> C + Send + Sync + 'static,
        enter: impl Fn(&C) -> Guard + Send + Sync + 'static,
    ) -> Self {
        self.carriers.push(CarrierPlan::new(move || Some(capture()), enter));
        self
    }

    /// Records how long tasks wait and run, for [`PoolHandle::histograms`]. This costs three
    /// readings of the clock for each task, and 8 KiB for each worker.
    pub fn histograms(mut self, record: bool) -> Self {
        self.hooks.recorders = record.then(|| Box::new(Recorders::new()));
        self
    }

    /// Takes the time of timers, keep-alives, deadlines, time limits and blocking policies from
    /// `platform`, such as a [`ManualClock`](crate::ManualClock). The limits of joining and of awaiting
    /// termination stay in real time.
    pub fn platform(self, platform: impl Platform) -> Self {
        Self { platform: Arc::new(platform), ..self }
    }

    /// One thread, for good.
    pub(crate) fn single(self) -> Self {
        Self { sizes: Sizes::Single, ..self.threads(1) }
    }

    /// Names the threads `name-1`, `name-2` and so on, instead of `pool-N-thread-M`. Linux shows
    /// only the first 15 bytes, so a name should be short if the number is to be seen there.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.launcher.name = Some(name.into());
        self
    }

    /// The size of each thread's stack in bytes. The default is that of [`std::thread`]. A size below
    /// 64 KiB is raised to that, since the pool itself needs a part of the stack.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.launcher.stack_size = Some(bytes);
        self
    }

    /// Starts the threads through `factory`.
    pub fn thread_factory(mut self, factory: impl ThreadFactory) -> Self {
        self.launcher.factory = Some(Box::new(factory));
        self
    }

    /// Runs on the worker before each task. If it panics, the task still runs.
    #[doc(alias = "beforeExecute")]
    pub fn before_task(mut self, hook: impl Fn(&TaskInfo<'_>) + Send + Sync + 'static) -> Self {
        self.hooks.before_task = Some(Box::new(hook));
        self
    }

    /// Runs on the worker after each task, before the task is counted and its handle resolves.
    #[doc(alias = "afterExecute")]
    pub fn after_task(mut self, hook: impl Fn(&TaskInfo<'_>) + Send + Sync + 'static) -> Self {
        self.hooks.after_task = Some(Box::new(hook));
        self
    }

    /// Gets each panic that no handle will report: that of an `execute` task, a task whose handle
    /// was dropped, a hook, the factory or a destructor. It is also told, with a `String`, of each
    /// thread that drops its [`Worker`](crate::Worker) without running it.
    #[doc(alias = "UncaughtExceptionHandler")]
    pub fn on_panic(mut self, hook: impl Fn(&(dyn Any + Send)) + Send + Sync + 'static) -> Self {
        self.hooks.on_panic = Some(Arc::new(hook));
        self
    }

    /// Runs once, on whichever thread finishes the shutdown, before the pool counts as terminated.
    #[doc(alias = "terminated")]
    pub fn on_terminated(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.on_terminated = Some(Box::new(hook));
        self
    }

    /// Makes the pool. It starts threads as tasks come.
    ///
    /// # Errors
    ///
    /// If a setting is out of range or at odds with another, or the queue cannot be allocated.
    pub fn build(self) -> Result<ThreadPool, BuildError> {
        let parallelism = std::thread::available_parallelism().map_or(1, NonZero::get);
        let core = self.core_threads.unwrap_or(parallelism.min(self.max_threads.unwrap_or(usize::MAX)));
        let max = self.max_threads.unwrap_or(core.max(1));
        let sizing =
            Sizing { core, max, keep_alive: self.keep_alive, core_times_out: self.core_times_out }.check()?;
        if self.launcher.name.as_ref().is_some_and(|name| name.contains('\0')) {
            return Err(BuildError(Invalid::Conflict("the thread name must not contain a NUL character")));
        }
        self.policy.check_for(self.queue)?;
        let dispatch = if self.queue.is_handoff() { Dispatch::Handoff } else { self.growth.dispatch() };
        let store = self.queue.allocate(&self.platform)?;
        let notes_every_task = self.start_deadline.or(self.time_limit).is_some()
            || self.hooks.recorders.is_some()
            || !self.carriers.is_empty();
        let runs_on_join = self.runs_on_join();
        #[cfg(feature = "serde")]
        let built_with = self.fixed_settings();
        let shared = Arc::new_cyclic(|this: &Weak<Shared>| {
            let id = PoolId::next();
            let host = Hosted {
                id,
                this: this.clone(),
                platform: self.platform,
                store,
                rows: GrowingRows::new(),
                #[cfg(feature = "serde")]
                built_with,
                queue: self.queue,
                order: if self.queue.is_fifo() { self.order } else { Order::Strict },
                sizes: self.sizes,
                policy: PolicySlot::new(self.policy),
                notes_every_task,
                note_stock: NoteStock::new(self.queue),
                carriers: Carriers::new(self.carriers, self.hooks.on_panic.as_ref()),
                watchdog: Watchdog::new(self.time_limit),
                boards: Boards::new(),
                room_waiters: Waitlist::new(self.hooks.on_panic.clone()),
                termination_waiters: Waitlist::new(self.hooks.on_panic.clone()),
                launcher: Launcher::new(self.launcher, id.0, self.hooks.on_panic.clone()),
                hooks: self.hooks,
                runs_on_join,
                // A spinner waits for a thread that needs a processor of its own.
                most_spinners: if self.spins && parallelism > 1 { MOST_SPINNERS.min(parallelism) } else { 0 },
                start_deadline: self.start_deadline,
                kept_after_shutdown: Lock::new(Kept::ALL),
            };
            host.choose_deques(max);
            host.prepare_for_notes();
            Shared::new(host, sizing, dispatch)
        });
        Ok(ThreadPool::owning(PoolHandle { shared }))
    }

    fn runs_on_join(&self) -> bool {
        let has_task_hook = self.hooks.before_task.is_some() || self.hooks.after_task.is_some();
        self.runs_on_join.unwrap_or(!has_task_hook)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Builder")
            .field("core_threads", &self.core_threads)
            .field("max_threads", &self.max_threads)
            .field("keep_alive", &self.keep_alive)
            .field("queue", &self.queue)
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
