//! When the runs of a periodic task are due, and where a late run stands among other due tasks.
//!
//! This is arithmetic only. `ScheduledPool` and `StaticPool` each keep a [`Schedule`] with the
//! task's body, and advance it after every run.

#![forbid(unsafe_code)]

use core::time::Duration;

/// What a fixed-rate task does when a run ends after the next one was due.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(not(feature = "std"), expect(dead_code, reason = "a `StaticPool` always catches up"))]
pub enum MissedTicks {
    /// Make every missed run, as the JDK does. Other due tasks get their turn in between.
    #[default]
    CatchUp,
    /// Leave out the missed runs, and go on at the next multiple of the period.
    Skip,
    /// Leave out the missed runs, and count the periods afresh from the end of this one.
    Delay,
}

/// What the period of a series is counted from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cadence {
    /// From the time at which the last run was due.
    FixedRate(MissedTicks),
    /// From the end of the last run.
    FixedDelay,
}

/// A time in 8 bytes instead of a `Duration`'s 16. It saturates after 584 years.
type Nanos = u64;

fn nanos(time: Duration) -> Nanos {
    time.as_nanos().try_into().unwrap_or(Nanos::MAX)
}

/// The times of one series, on its pool's clock.
///
/// It leaves the [`Cadence`] to its owner, because in a `StaticPool` every byte of it is one fewer
/// for the closure.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    due: Nanos,
    /// Never zero.
    period: Nanos,
}

impl Schedule {
    /// Returns `None` if `period` is zero.
    pub(crate) fn new(first_due: Duration, period: Duration) -> Option<Self> {
        (!period.is_zero()).then(|| Self { due: nanos(first_due), period: nanos(period) })
    }

    /// When the current run is due.
    pub(crate) fn due(&self) -> Duration {
        Duration::from_nanos(self.due)
    }

    /// Moves on from a run that lasted from `start` to `end`, and returns the next run's rank: the
    /// time by which the queue is to order it.
    ///
    /// That is its due time, unless the series is far behind. Ranked by a due time that falls ever
    /// further into the past, it would go ahead of ever more tasks. So the rank lies no further
    /// before `end` than the series [can soon make up](Self::recoverable_lag). A rank that is
    /// raised is never after `end`, so it delays the run only in favour of other due tasks.
    #[inline]
    pub(crate) fn advance(&mut self, cadence: Cadence, start: Duration, end: Duration) -> Duration {
        let (start, end) = (nanos(start), nanos(end));
        self.due = self.next_due(cadence, end);
        let earliest_rank = end.saturating_sub(self.recoverable_lag(end.saturating_sub(start)));
        Duration::from_nanos(self.due.max(earliest_rank))
    }

    #[inline]
    fn next_due(&self, cadence: Cadence, end: Nanos) -> Nanos {
        let on_time = self.due.saturating_add(self.period);
        match cadence {
            Cadence::FixedRate(MissedTicks::CatchUp) => on_time,
            Cadence::FixedRate(_) if end < on_time => on_time,
            Cadence::FixedRate(MissedTicks::Skip) => {
                end.saturating_add(self.period - (end - self.due) % self.period)
            }
            Cadence::FixedRate(MissedTicks::Delay) | Cadence::FixedDelay => end.saturating_add(self.period),
        }
    }

    /// How much lateness the series makes up in one period of back-to-back runs of this length.
    ///
    /// It is none for a series that overruns its period, which therefore goes behind every task
    /// that is due. It is a great deal for short runs, so a heartbeat that a long task has held up
    /// makes its missed runs before the next long task.
    fn recoverable_lag(&self, run_length: Nanos) -> Nanos {
        let gain_per_run = self.period.saturating_sub(run_length);
        self.period.checked_div(run_length).map_or(Nanos::MAX, |runs| runs.saturating_mul(gain_per_run))
    }
}
