//! `ScheduledBuilder`: the settings of a scheduled pool.

use std::any::Any;
use std::time::Duration;

use super::handle::ClockOrigin;
use super::{AfterPanic, MissedTicks, ScheduledHandle, ScheduledPool};
use crate::pool::Timers;
use crate::{BuildError, Builder, Platform, Queue, TaskInfo, ThreadFactory};

/// The settings of a [`ScheduledPool`].
#[derive(Debug)]
#[must_use = "a builder does nothing until it is built"]
pub struct ScheduledBuilder {
    pool: Builder,
    run_delayed_after_shutdown: bool,
    continue_periodic_after_shutdown: bool,
    missed_ticks: MissedTicks,
    after_panic: AfterPanic,
}

impl Default for ScheduledBuilder {
    fn default() -> Self {
        Self {
            pool: Builder::default().keep_alive(Duration::from_millis(10)).queue(Queue::timers(usize::MAX)),
            run_delayed_after_shutdown: true,
            continue_periodic_after_shutdown: false,
            missed_ticks: MissedTicks::default(),
            after_panic: AfterPanic::default(),
        }
    }
}

/// Repeats methods of [`Builder`].
macro_rules! as_for_builder {
    ($($name:ident($argument:ident: $type:ty);)*) => {$(
        #[doc = concat!("See [`Builder::", stringify!($name), "`].")]
        pub fn $name(self, $argument: $type) -> Self {
            Self { pool: self.pool.$name($argument), ..self }
        }
    )*};
}

impl ScheduledBuilder {
    as_for_builder! {
        core_threads(count: usize);
        allow_core_timeout(allow: bool);
        name(name: impl Into<String>);
        stack_size(bytes: usize);
        thread_factory(factory: impl ThreadFactory);
        platform(platform: impl Platform);
        histograms(record: bool);
        time_limit(limit: Duration);
        run_on_join(run: bool);
        spin(spin: bool);
        before_task(hook: impl Fn(&TaskInfo<'_>) + Send + Sync + 'static);
        after_task(hook: impl Fn(&TaskInfo<'_>) + Send + Sync + 'static);
        on_panic(hook: impl Fn(&(dyn Any + Send)) + Send + Sync + 'static);
        on_terminated(hook: impl Fn() + Send + Sync + 'static);
    }

    /// See [`Builder::context`]. A series captures once, when it is scheduled, and keeps the value until
    /// it ends. Each of its runs enters that value.
    pub fn context<C: Send + Sync + 'static, Guard>(
        self,
        capture: impl Fn() -> C + Send + Sync + 'static,
        enter: impl Fn(&C) -> Guard + Send + Sync + 'static,
    ) -> Self {
        Self { pool: self.pool.context(capture, enter), ..self }
    }

    /// The same as [`core_threads`](Self::core_threads): a scheduled pool has no others.
    pub fn threads(self, count: usize) -> Self {
        self.core_threads(count)
    }

    /// How long a thread that may retire stays idle first. The default is 10 ms. The last idle
    /// thread stays while a timer is pending.
    pub fn keep_alive(self, keep_alive: Duration) -> Self {
        Self { pool: self.pool.keep_alive(keep_alive), ..self }
    }

    /// Rejects a new timer, as [`Full`](crate::Reason::Full), while `limit` are pending. The next run
    /// of a periodic task is never rejected for that. By default there is no limit.
    pub fn max_pending(self, limit: usize) -> Self {
        Self { pool: self.pool.queue(Queue::timers(limit)), ..self }
    }

    /// Whether timers that are not yet due still fire after `shutdown`, as they do by default, or
    /// are cancelled.
    pub fn run_delayed_after_shutdown(self, run: bool) -> Self {
        Self { run_delayed_after_shutdown: run, ..self }
    }

    /// Whether periodic tasks go on after `shutdown`. By default they are cancelled.
    pub fn continue_periodic_after_shutdown(self, go_on: bool) -> Self {
        Self { continue_periodic_after_shutdown: go_on, ..self }
    }

    /// What a fixed-rate task does about the runs that it was too late for.
    pub fn missed_ticks(self, missed_ticks: MissedTicks) -> Self {
        Self { missed_ticks, ..self }
    }

    /// Whether a periodic task goes on after a run that panicked.
    pub fn after_panic(self, after_panic: AfterPanic) -> Self {
        Self { after_panic, ..self }
    }

    pub(super) fn single(self) -> Self {
        Self { pool: self.pool.single(), ..self }
    }

    /// Makes the pool. It starts threads as tasks come.
    ///
    /// # Errors
    ///
    /// If a setting is out of range or at odds with another.
    pub fn build(self) -> Result<ScheduledPool, BuildError> {
        self.build_on(Builder::build)
    }

    /// Makes the pool, with the settings that `config` has in place of this builder's. Its
    /// `queue_limit` is [`max_pending`](Self::max_pending).
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), and for a key that a scheduled pool lacks: `max_threads`, `queue`,
    /// `policy`, `growth`, `strict_fifo` or `start_deadline`.
    #[cfg(feature = "serde")]
    pub fn build_with(self, config: &crate::Config) -> Result<ScheduledPool, BuildError> {
        self.build_on(|pool| pool.build_with(&super::config::for_timers(config)?))
    }

    fn build_on(
        self,
        build: impl FnOnce(Builder) -> Result<crate::ThreadPool, BuildError>,
    ) -> Result<ScheduledPool, BuildError> {
        let owner = build(self.pool)?;
        let timers = Timers::new(owner.handle());
        let origin = ClockOrigin::now(&timers);
        let handle = ScheduledHandle {
            timers,
            origin,
            missed_ticks: self.missed_ticks,
            after_panic: self.after_panic,
        };
        handle.set_run_delayed_after_shutdown(self.run_delayed_after_shutdown);
        handle.set_continue_periodic_after_shutdown(self.continue_periodic_after_shutdown);
        Ok(ScheduledPool { owner, handle })
    }
}
