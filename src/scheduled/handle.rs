//! `ScheduledHandle`: scheduling on a pool.

use std::time::{Duration, Instant};

use super::periodic;
use super::{AfterPanic, MissedTicks, PeriodicHandle, ScheduleError};
use crate::pool::Timers;
use crate::series::Cadence;
use crate::{
    BuildError, Drain, Histograms, Rejected, RunState, RunningTask, Stats, Task, TaskHandle, Terminated,
};

/// A cheap, cloneable way to use a [`ScheduledPool`](crate::ScheduledPool). It does not keep the
/// pool running.
#[doc(alias = "ScheduledExecutorService")]
#[derive(Clone, Debug)]
pub struct ScheduledHandle {
    pub(super) timers: Timers,
    pub(super) origin: ClockOrigin,
    pub(super) missed_ticks: MissedTicks,
    pub(super) after_panic: AfterPanic,
}

/// One moment on both the system's clock and the pool's, by which times are converted between them.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClockOrigin {
    system: Instant,
    pool: Duration,
}

impl ClockOrigin {
    /// The pool's clock is read second, so that a converted time is never early.
    pub(super) fn now(timers: &Timers) -> Self {
        Self { system: Instant::now(), pool: timers.now() }
    }

    fn on_pool_clock(self, instant: Instant) -> Duration {
        self.pool.saturating_add(instant - self.system)
    }
}

/// Repeats methods of [`PoolHandle`](crate::PoolHandle).
macro_rules! as_for_pool {
    ($($name:ident($($argument:ident: $type:ty)?) $(-> $result:ty)?;)*) => {$(
        #[doc = concat!("See [`PoolHandle::", stringify!($name), "`](crate::PoolHandle::", stringify!($name), ").")]
        pub fn $name(&self $(, $argument: $type)?) $(-> $result)? {
            self.timers.pool().$name($($argument)?)
        }
    )*};
}

impl ScheduledHandle {
    /// Runs `closure` once `delay` has passed, and never before.
    ///
    /// Cancelling the handle frees the timer and its captures at once.
    ///
    /// # Errors
    ///
    /// If the pool is shut down, has its limit of timers pending, or cannot start a thread.
    #[inline]
    pub fn schedule<F, T>(&self, delay: Duration, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.submit_at(self.after(delay), closure)
    }

    /// Runs `closure` at `instant`, or as soon as it can if that has passed.
    ///
    /// On a [platform](crate::ScheduledBuilder::platform) other than the system's, the two clocks
    /// are taken to have agreed when the pool was built.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    pub fn schedule_at<F, T>(&self, instant: Instant, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.submit_at(self.origin.on_pool_clock(instant).max(self.timers.now()), closure)
    }

    /// Runs `body` after `first`, and then at each multiple of `period` after that. Runs never
    /// overlap; [`MissedTicks`] says what follows a late one.
    ///
    /// The series goes on until it is cancelled, panics, or calls
    /// [`current::stop_repeating`](crate::current::stop_repeating). Unlike a one-shot timer, it does
    /// not carry the caller's `tracing` span.
    ///
    /// # Errors
    ///
    /// If `period` is zero, or as for [`schedule`](Self::schedule).
    #[doc(alias = "scheduleAtFixedRate")]
    pub fn schedule_at_fixed_rate(
        &self,
        first: Duration,
        period: Duration,
        body: impl FnMut() + Send + 'static,
    ) -> Result<PeriodicHandle, ScheduleError> {
        periodic::start(
            self,
            self.after(first),
            period,
            Cadence::FixedRate(self.missed_ticks),
            Box::new(body),
        )
    }

    /// Runs `body` after `first`, and then `delay` after the end of each run. The series ends as a
    /// [fixed-rate](Self::schedule_at_fixed_rate) one does.
    ///
    /// # Errors
    ///
    /// If `delay` is zero, or as for [`schedule`](Self::schedule).
    #[doc(alias = "scheduleWithFixedDelay")]
    pub fn schedule_with_fixed_delay(
        &self,
        first: Duration,
        delay: Duration,
        body: impl FnMut() + Send + 'static,
    ) -> Result<PeriodicHandle, ScheduleError> {
        periodic::start(self, self.after(first), delay, Cadence::FixedDelay, Box::new(body))
    }

    /// Runs `closure` with no delay, after the timers that are due already.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    pub fn execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.execute_task(Task::new(closure))
    }

    /// As [`execute`](Self::execute), for a task.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    pub fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.timers.admit_now(task)
    }

    /// [`schedule`](Self::schedule) with no delay.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    pub fn submit<F, T>(&self, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.schedule(Duration::ZERO, closure)
    }

    /// Refuses new tasks. By default, pending timers still fire and periodic tasks are cancelled.
    pub fn shutdown(&self) {
        self.timers.pool().shutdown();
    }

    /// Waits until no task is running and no timer is pending, which with a periodic task is never.
    ///
    /// # Panics
    ///
    /// On one of the pool's own threads.
    #[track_caller]
    pub fn wait_idle(&self) {
        self.timers.pool().wait_idle();
    }

    /// As [`wait_idle`](Self::wait_idle), for at most `limit`. Returns whether the pool was idle in that time.
    ///
    /// # Panics
    ///
    /// On one of the pool's own threads.
    #[track_caller]
    pub fn wait_idle_timeout(&self, limit: Duration) -> bool {
        self.timers.pool().wait_idle_timeout(limit)
    }

    /// Cancels the periodic tasks and the timers that are not yet due, as dropping the pool does, and
    /// goes on as [`PoolHandle::drain`](crate::PoolHandle::drain). To let pending timers fire, use
    /// [`shutdown_within`](Self::shutdown_within).
    pub fn drain(&self, limit: Duration) -> Vec<Task> {
        self.timers.pool().drain(limit)
    }

    as_for_pool! {
        drain_async(limit: Duration) -> Drain;
        shutdown_now() -> Vec<Task>;
        shutdown_within(limit: Duration) -> Vec<Task>;
        await_termination(limit: Duration) -> bool;
        terminated() -> Terminated;
        state() -> RunState;
        stats() -> Stats;
        histograms() -> Option<Histograms>;
        running() -> Vec<RunningTask>;
        prestart_core_thread() -> bool;
        prestart_core_threads() -> usize;
    }

    /// Changes the number of threads.
    ///
    /// # Errors
    ///
    /// If it is above 2²⁹ − 1, or the pool is a [`single`](crate::ScheduledPool::single).
    pub fn resize(&self, core: usize) -> Result<(), BuildError> {
        self.timers.pool().resize(core, core.max(1))
    }

    /// Changes the [`keep_alive`](crate::ScheduledBuilder::keep_alive).
    ///
    /// # Errors
    ///
    /// If it is zero while core threads may time out.
    #[doc(alias = "setKeepAliveTime")]
    pub fn set_keep_alive(&self, keep_alive: Duration) -> Result<(), BuildError> {
        self.timers.pool().set_keep_alive(keep_alive)
    }

    /// Changes whether core threads retire after a keep-alive.
    ///
    /// # Errors
    ///
    /// If that is allowed while the keep-alive is zero.
    #[doc(alias = "allowCoreThreadTimeOut")]
    pub fn set_core_timeout(&self, allow: bool) -> Result<(), BuildError> {
        self.timers.pool().set_core_timeout(allow)
    }

    /// Changes [`max_pending`](crate::ScheduledBuilder::max_pending). Timers beyond a lower limit stay pending.
    ///
    /// # Errors
    ///
    /// If it is 0.
    #[doc(alias = "set_queue_limit")]
    pub fn set_max_pending(&self, limit: usize) -> Result<(), BuildError> {
        self.timers.pool().set_queue_limit(limit)
    }

    /// Changes [`run_delayed_after_shutdown`](crate::ScheduledBuilder::run_delayed_after_shutdown).
    /// Switching it off after shutdown cancels the timers then.
    #[doc(alias = "setExecuteExistingDelayedTasksAfterShutdownPolicy")]
    pub fn set_run_delayed_after_shutdown(&self, run: bool) {
        self.timers.keep_after_shutdown(|kept| kept.delayed = run);
    }

    /// Changes [`continue_periodic_after_shutdown`](crate::ScheduledBuilder::continue_periodic_after_shutdown).
    /// Switching it off after shutdown cancels the series then.
    #[doc(alias = "setContinueExistingPeriodicTasksAfterShutdownPolicy")]
    pub fn set_continue_periodic_after_shutdown(&self, go_on: bool) {
        self.timers.keep_after_shutdown(|kept| kept.periodic = go_on);
    }

    #[cfg(feature = "prometheus")]
    pub(crate) fn pool(&self) -> &crate::PoolHandle {
        self.timers.pool()
    }

    /// The time on the pool's clock once `delay` has passed.
    #[inline]
    fn after(&self, delay: Duration) -> Duration {
        self.timers.now().saturating_add(delay)
    }

    #[inline]
    fn submit_at<F, T>(&self, due: Duration, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (mut task, handle) = self.timers.new_task(closure);
        self.timers.admit_once(&mut task, due).map(|()| handle)
    }
}
