//! Delayed and periodic tasks of a `StaticPool`.

use core::ops::ControlFlow;
use core::time::Duration;

use super::submit::in_slot;
use super::{StaticPolicy, StaticPool, Timers, Workers};
use crate::engine::{Fallback, RunState, Submission};
use crate::error::{Reason, Rejected};
use crate::platform::Platform;
use crate::queue::{Rank, Store, Tenure};
use crate::task::Task;

/// A time in 8 bytes instead of 16, which leaves a periodic closure more of its slot.
#[derive(Clone, Copy)]
struct Nanos(u64);

impl From<Duration> for Nanos {
    /// Saturates after 584 years.
    fn from(time: Duration) -> Self {
        Self(time.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

/// Room in the queue that a series keeps even while it runs, so that it cannot be crowded out.
struct Booking<P: Platform, const N: usize, W: Workers, R: StaticPolicy>(
    &'static StaticPool<P, Timers<N>, W, R>,
);

impl<P: Platform, const N: usize, W: Workers, R: StaticPolicy> Drop for Booking<P, N, W, R> {
    fn drop(&mut self) {
        self.0.engine.host.store.unbook();
    }
}

/// A periodic task. Each run queues the next, so runs never overlap.
struct Series<B, F, C> {
    booking: B,
    due: Nanos,
    period: Nanos,
    body: F,
    /// Chooses what the period is counted from, given when the last run was due and the time now.
    count_from: C,
}

impl<P: Platform, const N: usize, W: Workers, R: StaticPolicy, F, C> Series<Booking<P, N, W, R>, F, C>
where
    F: FnMut() -> ControlFlow<()> + Send + 'static,
    C: Fn(Nanos, Nanos) -> Nanos + Send + 'static,
{
    fn into_task(mut self) -> Task {
        in_slot(move || {
            if (self.body)().is_continue() {
                self.repeat();
            }
        })
    }

    fn repeat(mut self) {
        let pool = self.booking.0;
        let start = (self.count_from)(self.due, pool.platform().now().into());
        self.due = Nanos(start.0.saturating_add(self.period.0));
        let submission = Submission { rank: &self.rank(), local: Some(&Tenure::Booked) };
        let task = &mut self.into_task();
        if pool.engine.admit(task, submission).is_err() {
            pool.engine.discard(task);
        }
    }

    fn rank(&self) -> Rank {
        Rank::Due(Duration::from_nanos(self.due.0))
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
        self.queue_timer(in_slot(task), Rank::Due(self.after(delay)), Tenure::Once)
    }

    /// Runs `body` after `first`, and then every `period` until it breaks or panics or the pool
    /// shuts down. Late runs are caught up, one at a time.
    ///
    /// The series takes 24 of its slot's 48 bytes, which leaves 24 for `body`.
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
        self.begin_series(first, period, body, |due, _| due)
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
        self.begin_series(first, delay, body, |_, now| now)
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
        first: Duration,
        period: Duration,
        mut body: impl FnMut() -> ControlFlow<()> + Send + 'static,
        count_from: impl Fn(Nanos, Nanos) -> Nanos + Send + 'static,
    ) -> Result<(), Rejected> {
        assert!(!period.is_zero(), "a periodic task's period must be above 0");
        if !self.engine.host.store.book() {
            let reason = if self.state() == RunState::Running { Reason::Full } else { Reason::Shutdown };
            let submission = Submission { rank: &Rank::DEFAULT, local: None };
            return self.engine.reject(reason, &mut in_slot(move || _ = body()), submission, Fallback::Abort);
        }
        let due = self.after(first).into();
        let series = Series { booking: Booking(self), due, period: period.into(), body, count_from };
        let rank = series.rank();
        self.queue_timer(series.into_task(), rank, Tenure::Booked)
    }

    fn queue_timer(&'static self, mut task: Task, rank: Rank, tenure: Tenure) -> Result<(), Rejected> {
        self.bound_engine().admit_or(
            &mut task,
            Submission { rank: &rank, local: Some(&tenure) },
            Fallback::Abort,
        )
    }
}
