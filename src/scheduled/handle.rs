//! `ScheduledHandle`: scheduling on a pool.

use std::time::{Duration, Instant};

use super::periodic::{self, Cadence};
use super::{AfterPanic, MissedTicks, PeriodicHandle, ScheduleError};
use crate::queue::Rank;
use crate::{BuildError, Histograms, PoolHandle, Rejected, RunState, Stats, Task, TaskHandle, Terminated};

/// A cheap, cloneable way to use a [`ScheduledPool`](crate::ScheduledPool). It does not keep the
/// pool running.
#[doc(alias = "ScheduledExecutorService")]
#[derive(Clone, Debug)]
pub struct ScheduledHandle {
    pub(super) pool: PoolHandle,
    pub(super) timing: Timing,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    /// One moment, on the system's clock and on the platform's.
    pub(super) origin: (Instant, Duration),
    pub(super) missed_ticks: MissedTicks,
    pub(super) after_panic: AfterPanic,
}

/// Repeats methods of [`PoolHandle`].
macro_rules! as_for_pool {
    ($($name:ident($($argument:ident: $type:ty)?) $(-> $result:ty)?;)*) => {$(
        #[doc = concat!("See [`PoolHandle::", stringify!($name), "`].")]
        pub fn $name(&self $(, $argument: $type)?) $(-> $result)? {
            self.pool.$name($($argument)?)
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
        self.pool.submit_timer(delay, closure)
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
        let (system, platform) = self.timing.origin;
        let due = platform.saturating_add(instant - system).max(self.pool.after(Duration::ZERO));
        self.pool.options().rank(Rank::Due(due)).submit(closure)
    }

    /// Runs `body` after `first`, and then at each multiple of `period` after that. Runs never
    /// overlap; [`MissedTicks`] says what follows a late one.
    ///
    /// The series goes on until it is cancelled, panics, or calls
    /// [`current::stop_repeating`](crate::current::stop_repeating).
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
            self.pool.after(first),
            period,
            Cadence::Rate(self.timing.missed_ticks),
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
        periodic::start(self, self.pool.after(first), delay, Cadence::Delay, Box::new(body))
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
        self.pool.options().rank(Rank::Due(self.pool.after(Duration::ZERO))).execute_task(task)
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
        self.pool.shutdown();
    }

    /// Waits until no task is running and no timer is pending, which with a periodic task is never.
    ///
    /// # Panics
    ///
    /// On one of the pool's own threads.
    #[track_caller]
    pub fn wait_idle(&self) {
        self.pool.wait_idle();
    }

    as_for_pool! {
        shutdown_now() -> Vec<Task>;
        shutdown_within(limit: Duration) -> Vec<Task>;
        await_termination(limit: Duration) -> bool;
        terminated() -> Terminated;
        state() -> RunState;
        stats() -> Stats;
        histograms() -> Option<Histograms>;
        prestart_core_threads() -> usize;
    }

    /// Changes the number of threads.
    ///
    /// # Errors
    ///
    /// If it is above 2²⁹ − 1, or the pool is a [`single`](crate::ScheduledPool::single).
    pub fn resize(&self, core: usize) -> Result<(), BuildError> {
        self.pool.resize(core, core.max(1))
    }

    /// Changes [`run_delayed_after_shutdown`](crate::ScheduledBuilder::run_delayed_after_shutdown).
    /// Switching it off after shutdown cancels the timers then.
    #[doc(alias = "setExecuteExistingDelayedTasksAfterShutdownPolicy")]
    pub fn set_run_delayed_after_shutdown(&self, run: bool) {
        self.pool.keep_after_shutdown(|kept| kept.delayed = run);
    }

    /// Changes [`continue_periodic_after_shutdown`](crate::ScheduledBuilder::continue_periodic_after_shutdown).
    /// Switching it off after shutdown cancels the series then.
    #[doc(alias = "setContinueExistingPeriodicTasksAfterShutdownPolicy")]
    pub fn set_continue_periodic_after_shutdown(&self, go_on: bool) {
        self.pool.keep_after_shutdown(|kept| kept.periodic = go_on);
    }
}
