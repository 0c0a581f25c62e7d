//! The interface between a pool whose queue holds timers and the `ScheduledPool` built on it.
//!
//! [`Timers`] is all that `crate::scheduled` knows of a pool beyond its public methods. It queues
//! tasks by time. What a series is, when it repeats and when it ends are decided over there.
//!
//! Only the cancelling of timers at shutdown is the pool's own business, because any
//! [`PoolHandle`] can shut it down, such as the one that a task gets from `PoolHandle::current`.

use std::any::Any;
use std::time::Duration;

use super::notes::Marks;
use super::{PoolHandle, PoolId, context};
use crate::engine::Trigger;
use crate::queue::{Kept, Rank, Serial};
use crate::task::{Claim, Context, Notes, Reported};
use crate::{Rejected, RunState, Task, TaskHandle};

/// A handle to a pool that was built with `Queue::timers`. All times are on that pool's clock.
#[derive(Clone, Debug)]
pub(crate) struct Timers(PoolHandle);

/// One run of a series, ready to be queued.
pub(crate) struct PeriodicTimer {
    /// It comes from [`Timers::new_task`].
    pub(crate) task: Task,
    /// The run's wait is measured from this time.
    pub(crate) due: Duration,
    /// The queue orders the run by this time, and holds it until then.
    pub(crate) rank: Duration,
    /// It orders timers of the same rank, and is the same for all runs of a series.
    pub(crate) serial: Serial,
    /// It comes from [`Timers::capture_for_series`].
    pub(crate) context: Context,
}

impl Timers {
    pub(crate) fn new(pool: PoolHandle) -> Self {
        debug_assert!(pool.shared.host.store.timers().is_some());
        Self(pool)
    }

    /// The timers of the pool `id`, if this thread is one of its workers. A queued task names its
    /// pool this way, since a handle in it would keep the pool's memory alive.
    pub(crate) fn current(id: PoolId) -> Option<Self> {
        PoolHandle::current().filter(|pool| pool.shared.host.id == id).map(Self)
    }

    pub(crate) fn id(&self) -> PoolId {
        self.0.shared.host.id
    }

    #[inline]
    pub(crate) fn pool(&self) -> &PoolHandle {
        &self.0
    }

    #[inline]
    pub(crate) fn now(&self) -> Duration {
        self.0.shared.host.platform.now()
    }

    /// Makes a task of this pool and the handle to its result, without queuing it.
    ///
    /// The closure may run for long, so the task first sees that a worker is free for other timers.
    #[inline]
    pub(crate) fn new_task<F, T>(&self, closure: F) -> (Task, TaskHandle<T>)
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        TaskHandle::new(&self.0.shared, move || {
            context::with_worker(|worker| worker.map(|worker| worker.pool.start_worker_for_timers()));
            closure()
        })
    }

    /// Admits a task from [`new_task`](Self::new_task), to run once at `due` in the caller's context.
    pub(crate) fn admit_once(&self, task: &mut Task, due: Duration) -> Result<(), Rejected> {
        let rank = &Rank::Due(due);
        self.0.annotate(task, rank, const { &Marks::NONE });
        self.0.dispatch(task, rank, None)
    }

    /// Admits a task of any origin, due now. Below the core size it brings a thread of its own, so
    /// it takes no free worker away from the timers.
    pub(crate) fn admit_now(&self, task: Task) -> Result<(), Rejected> {
        self.0.options().rank(Rank::Due(self.now())).execute_task(task)
    }

    /// The next number in the order of submission, for a new series.
    pub(crate) fn next_serial(&self) -> Serial {
        self.0.shared.host.store.timers().expect("the pool's queue holds timers").next_serial()
    }

    /// Admits the first run of a series.
    pub(crate) fn admit_first_run(&self, timer: PeriodicTimer) -> Result<(), Rejected> {
        let (mut task, rank) = self.prepare(timer);
        self.0.dispatch(&mut task, &rank, None)
    }

    /// Queues a later run, whatever the limit, from the worker that made the one before. If series
    /// no longer go on because the pool has shut down, the run is cancelled instead.
    ///
    /// Like any new timer, it starts a thread while the pool is below its core size.
    pub(crate) fn queue_next_run(&self, timer: PeriodicTimer) {
        let (mut task, rank) = self.prepare(timer);
        let pool = &self.0;
        pool.shared.hold_place_for_next_step();
        if pool.shared.queue_step(&mut task, &rank, None, Trigger::Event).is_err() {
            pool.drop_contained(pool.claim_to_cancel(task));
        }
    }

    /// The context that every run of a new series is to enter. It has no tracing span: a series
    /// outlives whatever started it, and would keep that span open for ever.
    pub(crate) fn capture_for_series(&self) -> Context {
        self.0.shared.host.carriers.capture_for_series()
    }

    fn prepare(&self, timer: PeriodicTimer) -> (Task, Rank) {
        let PeriodicTimer { mut task, due, rank, serial, context } = timer;
        if self.0.shared.host.notes_every_task {
            self.0.shared.host.wrap(&mut task, Notes { since: due, context, ..Notes::default() });
        }
        (task, Rank::Periodic(rank, serial))
    }

    /// Shows a panic to `on_panic` now. Resumed in its new wrapping, it is not shown again.
    pub(crate) fn report_panic(&self, payload: Box<dyn Any + Send>) -> Reported {
        Reported::to(self.0.shared.host.hooks.on_panic.as_ref(), payload)
    }

    /// Drops a value of the user's. A panic in its destructor goes to `on_panic` and no further.
    pub(crate) fn drop_contained<T>(&self, value: T) {
        self.0.drop_contained(value);
    }

    /// Changes which timers outlive `shutdown`. If that has been called, the others are cancelled now.
    pub(crate) fn keep_after_shutdown(&self, change: impl FnOnce(&mut Kept)) {
        self.0.keep_after_shutdown(change);
    }
}

impl PoolHandle {
    /// See [`Timers::keep_after_shutdown`].
    pub(super) fn keep_after_shutdown(&self, change: impl FnOnce(&mut Kept)) {
        if self.shared.host.launcher.is_forked() {
            return;
        }
        let mut kept = self.shared.host.kept_after_shutdown.lock();
        change(&mut kept);
        let (now_kept, state) = (*kept, self.state());
        drop(kept);
        if state != RunState::Running {
            self.cancel_timers(now_kept);
        }
    }

    /// Cancels the timers that are not `kept`, and refuses such ones from now on.
    pub(super) fn cancel_timers(&self, kept: Kept) {
        if self.shared.host.store.timers().is_none() {
            // Nothing leaves the queue, so the engine must not be told that something has.
            return;
        }
        // The closures are dropped last, once the pool no longer counts them as queued: a
        // destructor may stop the pool, or wait for it.
        let swept = self.shared.host.store.sweep(kept);
        let claims: Vec<_> = swept.into_iter().filter_map(|task| self.claim_to_cancel(task)).collect();
        self.shared.after_removal();
        claims.into_iter().for_each(|claim| self.drop_contained(claim));
    }

    /// A panic in the destructor goes to `on_panic` and no further.
    pub(super) fn drop_contained<T>(&self, value: T) {
        self.shared.host.hooks.contain(|| drop(value));
    }

    /// Counts the task as cancelled, unless its handle has cancelled it first. Dropping the claim
    /// drops the closure and resolves the handle.
    fn claim_to_cancel(&self, task: Task) -> Option<Claim> {
        let claim = self.shared.host.hooks.contain(|| task.split_notes().1.take_stub()?.claim())??;
        self.shared.count_cancelled();
        Some(claim.cancelled())
    }
}
