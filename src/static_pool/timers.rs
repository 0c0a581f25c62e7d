//! Delayed and periodic tasks of a `StaticPool`.

use core::ops::ControlFlow;
use core::time::Duration;

use super::submit::in_slot;
use super::{StaticPolicy, StaticPool, Timers, Workers};
use crate::engine::{Fallback, RunState, Submission};
use crate::error::{Reason, Rejected};
use crate::platform::Platform;
use crate::queue::{Rank, Store, Tenure};
use crate::series::{Cadence, MissedTicks, Schedule};
use crate::task::Task;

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
    schedule: Schedule,
    body: F,
    /// Returns the [`Cadence`]. A closure that captures nothing takes none of the slot's bytes.
    cadence: C,
}

impl<P: Platform, const N: usize, W: Workers, R: StaticPolicy, F, C> Series<Booking<P, N, W, R>, F, C>
where
    F: FnMut() -> ControlFlow<()> + Send + 'static,
    C: Fn() -> Cadence + Send + 'static,
{
    fn into_task(mut self) -> Task {
        in_slot(move || {
            let start = self.booking.0.platform().now();
            if (self.body)().is_continue() {
                self.repeat(start);
            }
        })
    }

    /// Queues the run after the one that began at `start`. Only a pool that has shut down refuses it.
    fn repeat(mut self, start: Duration) {
        let pool = self.booking.0;
        let rank = Rank::Due(self.schedule.advance((self.cadence)(), start, pool.platform().now()));
        let submission = Submission::new(&rank, Some(&Tenure::Booked));
        let task = &mut self.into_task();
        if pool.engine.admit(task, submission).is_err() {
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
        self.queue_timer(in_slot(task), Rank::Due(self.after(delay)), Tenure::Once)
    }

    /// Runs `body` after `first`, and then every `period` until it breaks or panics or the pool
    /// shuts down. Late runs are caught up, one at a time, and other due tasks get their turn in between.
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
        self.begin_series(first, period, body, || Cadence::FixedRate(MissedTicks::CatchUp))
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
        self.begin_series(first, delay, body, || Cadence::FixedDelay)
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
        cadence: impl Fn() -> Cadence + Send + 'static,
    ) -> Result<(), Rejected> {
        let Some(schedule) = Schedule::new(self.after(first), period) else {
            panic!("a periodic task's period must be above 0");
        };
        if !self.engine.host.store.book() {
            let reason = if self.state() == RunState::Running { Reason::Full } else { Reason::Shutdown };
            let submission = Submission::new(&Rank::DEFAULT, None);
            return self.engine.reject(reason, &mut in_slot(move || _ = body()), submission, Fallback::Abort);
        }
        let series = Series { booking: Booking(self), schedule, body, cadence };
        self.queue_timer(series.into_task(), Rank::Due(schedule.due()), Tenure::Booked)
    }

    fn queue_timer(&'static self, mut task: Task, rank: Rank, tenure: Tenure) -> Result<(), Rejected> {
        self.bound_engine().admit_or(&mut task, Submission::new(&rank, Some(&tenure)), Fallback::Abort)
    }
}
