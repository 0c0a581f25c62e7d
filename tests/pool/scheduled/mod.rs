//! `ScheduledPool`, mostly on a clock that the tests move.

mod cancel;
mod delays;
mod idle;
mod overrun;
mod panics;
mod periodic;
mod races;
mod settings;
mod shutdown;
// Only Linux has timer slack.
#[cfg(all(target_os = "linux", not(miri)))]
mod slack;
#[cfg(feature = "tracing")]
mod spans;
mod workers;

use std::ops::Deref;
use std::time::Duration;

use ctlpool::{
    JoinError, ManualClock, PeriodicHandle, Platform, ScheduledBuilder, ScheduledHandle, ScheduledPool,
    current,
};

use crate::common::*;

const NOW: Duration = Duration::ZERO;
const NANOSECOND: Duration = Duration::from_nanos(1);
const SECOND: Duration = Duration::from_secs(1);

fn threads(count: usize) -> ScheduledBuilder {
    ScheduledPool::builder().core_threads(count)
}

/// A pool on a manual clock.
struct Timed {
    clock: ManualClock,
    pool: ScheduledPool,
}

impl Timed {
    fn new(builder: ScheduledBuilder) -> Self {
        let clock = ManualClock::new();
        Self { pool: builder.platform(clock.clone()).build().unwrap(), clock }
    }

    /// Moves the clock, and waits until `completed` runs have ended in all. A periodic run that has
    /// ended has queued the next.
    #[track_caller]
    fn advance(&self, by: Duration, completed: u64) {
        self.clock.advance(by);
        holds_in_time(|| self.stats().completed >= completed);
        assert_eq!(self.stats().completed, completed, "runs by {:?}", self.clock.now());
    }

    /// Checks that no further run is made while the clock stands.
    #[track_caller]
    fn assert_rests_at(&self, completed: u64) {
        stays(|| self.stats().completed == completed);
    }

    /// Starts a series and holds its first run at `gate`. Each run then logs whether it was told to stop.
    #[track_caller]
    fn hold_a_run(&self, gate: &Gate, told: &Log<bool>) -> PeriodicHandle {
        let (mut pass, log) = (passing(gate), told.clone());
        let series = every_second(self, move || {
            pass();
            log.push(current::is_cancelled());
        });
        self.clock.advance(HOUR);
        gate.await_arrivals(1);
        series
    }

    /// A body that logs the time at which each run starts, in milliseconds, and whose first runs
    /// take `lengths`.
    fn timed_body(&self, starts: &Log<u128>, lengths: &[u64]) -> impl FnMut() + Send + use<> {
        let (clock, starts, mut lengths) =
            (self.clock.clone(), starts.clone(), Vec::from(lengths).into_iter());
        move || {
            starts.push(clock.now().as_millis());
            clock.advance(millis(lengths.next().unwrap_or(0)));
        }
    }
}

impl Deref for Timed {
    type Target = ScheduledPool;

    fn deref(&self) -> &ScheduledPool {
        &self.pool
    }
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Starts a series whose first run is a second away too.
fn every_second(pool: &ScheduledHandle, body: impl FnMut() + Send + 'static) -> PeriodicHandle {
    pool.schedule_at_fixed_rate(SECOND, SECOND, body).unwrap()
}

/// A body that does nothing but own a token of `probe`.
fn owning(probe: &Probe) -> impl FnMut() + Send + use<> {
    let token = probe.token();
    move || _ = &token
}

fn passing(gate: &Gate) -> impl FnMut() + Send + use<> {
    let gate = gate.clone();
    move || gate.pass()
}

/// Has one worker wait at the gate that is returned.
#[track_caller]
fn hold_worker(pool: &ScheduledHandle) -> Gate {
    let gate = Gate::default();
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    gate
}

#[track_caller]
fn ending(series: PeriodicHandle) -> Result<(), JoinError> {
    series.join_timeout(DEADLINE).expect("the series never ended")
}

#[track_caller]
fn assert_cancelled<T: std::fmt::Debug>(outcome: Result<T, JoinError>) {
    assert!(outcome.as_ref().is_err_and(JoinError::is_cancelled), "{outcome:?}");
}

#[track_caller]
fn assert_terminates(pool: &ScheduledHandle) {
    assert!(pool.await_termination(DEADLINE), "{pool:?}");
}
