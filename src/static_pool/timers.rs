//! Delayed and periodic tasks of a `StaticPool`.

use core::ops::ControlFlow;
use core::time::Duration;

use super::submit::in_slot;
use super::{StaticPolicy, StaticPool, Timers, Workers};
use crate::engine::{Fallback, Host, RunState, Submission};
use crate::error::{Reason, Rejected};
use crate::platform::Platform;
use crate::queue::{Cancelled, Rank, Store, Tenure, Terms, TimerId};
use crate::series::{Cadence, MissedTicks, Schedule};
use crate::task::Task;

/// A series' id, if it has one. A series without one keeps all of its slot's spare bytes for its body.
trait MaybeId: Copy + Send + 'static {
    fn get(self) -> Option<TimerId>;
}

impl MaybeId for () {
    fn get(self) -> Option<TimerId> {
        None
    }
}

impl MaybeId for TimerId {
    fn get(self) -> Option<TimerId> {
        Some(self)
    }
}

/// Room in the queue that a series keeps even while it runs, so that it cannot be crowded out.
struct Booking<P: Platform, const N: usize, W: Workers, R: StaticPolicy, I: MaybeId> {
    pool: &'static StaticPool<P, Timers<N>, W, R>,
    id: I,
}

impl<P: Platform, const N: usize, W: Workers, R: StaticPolicy, I: MaybeId> Drop for Booking<P, N, W, R, I> {
    fn drop(&mut self) {
        self.pool.engine.host.store.unbook(self.id.get());
    }
}

/// A periodic task. Each run queues the next, so runs never overlap.
struct Series<B, F, C> {
    booking: B,
    schedule: Schedule,
    body: F,
    /// Returns the [`Cadence`]. A closure that captures nothing takes none of the slot's bytes.
    cadence: C,
}

impl<P: Platform, const N: usize, W: Workers, R: StaticPolicy, I, F, C> Series<Booking<P, N, W, R, I>, F, C>
where
    I: MaybeId,
    F: FnMut() -> ControlFlow<()> + Send + 'static,
    C: Fn() -> Cadence + Send + 'static,
{
    fn terms(&self) -> Terms {
        Terms { tenure: Tenure::Booked, id: self.booking.id.get() }
    }

    fn into_task(mut self) -> Task {
        in_slot(move || {
            let start = self.booking.pool.platform().now();
            if (self.body)().is_continue() {
                self.repeat(start);
            }
        })
    }

    /// Queues the run after the one that began at `start`. That is refused only if the pool has shut
    /// down, or the series was cancelled and has been counted as such.
    fn repeat(mut self, start: Duration) {
        let (pool, terms) = (self.booking.pool, self.terms());
        let rank = Rank::Due(self.schedule.advance((self.cadence)(), start, pool.platform().now()));
        let task = &mut self.into_task();
        if pool.engine.admit(task, Submission::new(&rank, Some(&terms))).is_err()
            && !pool.engine.host.store.is_cancelled(terms)
        {
            pool.engine.discard(task);
        }
    }
}

impl<P: Platform, const N: usize, W: Workers, R: StaticPolicy> StaticPool<P, Timers<N>, W, R> {
    /// Runs `task` once, no sooner than `delay` from now. This takes a lock.
    ///
    /// # Errors
    ///
    /// The pool is full, shut down or cannot start a thread. No policy is asked, since it could
    /// run the task early.
    pub fn schedule(
        &'static self,
        delay: Duration,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<(), Rejected> {
        self.schedule_at(self.after(delay), task)
    }

    /// As [`schedule`](Self::schedule), for a time on the platform's clock.
    ///
    /// # Errors
    ///
    /// As for `schedule`.
    pub fn schedule_at(
        &'static self,
        due: Duration,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<(), Rejected> {
        self.queue_timer(in_slot(task), due, Terms::default())
    }

    /// Runs `body` after `first`, and then every `period` until it breaks or panics or the pool
    /// shuts down. Late runs are caught up, one at a time, and other due tasks get their turn in between.
    ///
    /// The series takes 24 of its slot's [bytes](Task::INLINE_BYTES), which by default leaves 24 for `body`.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    ///
    /// # Panics
    ///
    /// If `period` is 0.
    #[doc(alias = "scheduleAtFixedRate")]
    pub fn schedule_at_fixed_rate(
        &'static self,
        first: Duration,
        period: Duration,
        body: impl FnMut() -> ControlFlow<()> + Send + 'static,
    ) -> Result<(), Rejected> {
        self.begin_series((), first, period, body, || Cadence::FixedRate(MissedTicks::CatchUp))
    }

    /// As [`schedule_at_fixed_rate`](Self::schedule_at_fixed_rate), but `delay` is counted from the
    /// end of each run.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    ///
    /// # Panics
    ///
    /// If `delay` is 0.
    #[doc(alias = "scheduleWithFixedDelay")]
    pub fn schedule_with_fixed_delay(
        &'static self,
        first: Duration,
        delay: Duration,
        body: impl FnMut() -> ControlFlow<()> + Send + 'static,
    ) -> Result<(), Rejected> {
        self.begin_series((), first, delay, body, || Cadence::FixedDelay)
    }

    /// As [`schedule`](Self::schedule), for a timer that can be [cancelled](Self::cancel) and
    /// [moved](Self::reschedule).
    ///
    /// ```
    /// use ctlpool::static_pool::Timers;
    /// use ctlpool::{StaticPool, StdPlatform};
    /// use std::time::Duration;
    ///
    /// static POOL: StaticPool<StdPlatform, Timers<1>> = StaticPool::new(StdPlatform);
    ///
    /// let watchdog = POOL.start_timer(Duration::from_secs(1), || println!("the link is down"))?;
    /// assert!(POOL.reschedule(watchdog, Duration::from_secs(1)));
    /// assert!(POOL.cancel(watchdog));
    /// assert_eq!(POOL.queued(), 0);
    /// # Ok::<(), ctlpool::Rejected>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for `schedule`.
    pub fn start_timer(
        &'static self,
        delay: Duration,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<TimerId, Rejected> {
        let id = self.engine.host.store.new_id();
        let terms = Terms { tenure: Tenure::Once, id: Some(id) };
        self.queue_timer(in_slot(task), self.after(delay), terms).map(|()| id)
    }

    /// As [`schedule_at_fixed_rate`](Self::schedule_at_fixed_rate), for a series that can be
    /// [cancelled](Self::cancel). Its id leaves 8 bytes fewer for `body`.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    ///
    /// # Panics
    ///
    /// If `period` is 0.
    pub fn start_at_fixed_rate(
        &'static self,
        first: Duration,
        period: Duration,
        body: impl FnMut() -> ControlFlow<()> + Send + 'static,
    ) -> Result<TimerId, Rejected> {
        let id = self.engine.host.store.new_id();
        self.begin_series(id, first, period, body, || Cadence::FixedRate(MissedTicks::CatchUp)).map(|()| id)
    }

    /// As [`schedule_with_fixed_delay`](Self::schedule_with_fixed_delay), for a series that can be
    /// [cancelled](Self::cancel). Its id leaves 8 bytes fewer for `body`.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    ///
    /// # Panics
    ///
    /// If `delay` is 0.
    pub fn start_with_fixed_delay(
        &'static self,
        first: Duration,
        delay: Duration,
        body: impl FnMut() -> ControlFlow<()> + Send + 'static,
    ) -> Result<TimerId, Rejected> {
        let id = self.engine.host.store.new_id();
        self.begin_series(id, first, delay, body, || Cadence::FixedDelay).map(|()| id)
    }

    /// Drops a timer and frees its place. A series that is running ends after that run. This takes a lock.
    ///
    /// Returns false if it is too late: a worker has taken the single run, or the timer has ended.
    pub fn cancel(&self, timer: TimerId) -> bool {
        let Some(cancelled) = self.engine.host.store.cancel(timer) else { return false };
        self.engine.count_cancelled();
        if let Cancelled::Queued(mut task) = cancelled {
            self.engine.host.discard(&mut task);
            self.engine.after_removal();
        }
        true
    }

    /// Makes a timer due `delay` from now, sooner or later than it was. It keeps its place, so this
    /// works in a full pool, and after `shutdown`. This takes a lock.
    ///
    /// Of a series it moves the next run. At a fixed rate, the runs after that keep their times.
    ///
    /// Returns false, and moves nothing, if the timer is running or has ended.
    #[must_use = "the timer may have fired already"]
    pub fn reschedule(&self, timer: TimerId, delay: Duration) -> bool {
        let queued = self.engine.host.store.reschedule(timer, self.after(delay));
        queued.map(|queued| self.engine.wake_for(queued)).is_some()
    }

    /// When a timer is due on the platform's clock, unless it is running or has ended. This takes a lock.
    pub fn due(&self, timer: TimerId) -> Option<Duration> {
        self.engine.host.store.due_of(timer)
    }

    /// When the earliest task is due on the platform's clock: how long a main loop may sleep.
    pub fn next_due(&self) -> Option<Duration> {
        self.engine.host.store.next_due()
    }

    fn after(&self, delay: Duration) -> Duration {
        self.platform().now().saturating_add(delay)
    }

    fn begin_series(
        &'static self,
        id: impl MaybeId,
        first: Duration,
        period: Duration,
        mut body: impl FnMut() -> ControlFlow<()> + Send + 'static,
        cadence: impl Fn() -> Cadence + Send + 'static,
    ) -> Result<(), Rejected> {
        let Some(schedule) = Schedule::new(self.after(first), period) else {
            panic!("a periodic task's period must be above 0");
        };
        if !self.engine.host.store.book(id.get()) {
            let reason = if self.state() == RunState::Running { Reason::Full } else { Reason::Shutdown };
            let submission = Submission::new(&Rank::DEFAULT, None);
            return self.engine.reject(reason, &mut in_slot(move || _ = body()), submission, Fallback::Abort);
        }
        let series = Series { booking: Booking { pool: self, id }, schedule, body, cadence };
        let terms = series.terms();
        self.queue_timer(series.into_task(), schedule.due(), terms)
    }

    fn queue_timer(&'static self, mut task: Task, due: Duration, terms: Terms) -> Result<(), Rejected> {
        let rank = Rank::Due(due);
        self.bound_engine().admit_or(&mut task, Submission::new(&rank, Some(&terms)), Fallback::Abort)
    }
}
