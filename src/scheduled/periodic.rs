//! Periodic tasks. Each run is a one-shot timer that owns the body and hands it to the next, so
//! runs cannot overlap, and the outcome of the last run is that of the series.

use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use std::{fmt, io};

use super::ScheduledHandle;
use crate::platform::{StdPlatform, deadline_after};
use crate::pool::{PeriodicTimer, PoolId, Timers, watch_for_stop};
use crate::queue::Serial;
use crate::series::{Cadence, Schedule};
use crate::sync::Lock;
use crate::task::{self, block_on};
use crate::{JoinError, Rejected, RunState, TaskHandle};

/// What a periodic task does after a run that panicked. Either way the panic reaches
/// [`on_panic`](crate::ScheduledBuilder::on_panic).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AfterPanic {
    /// End the series, and give the panic to its handle, as the JDK does.
    #[default]
    Stop,
    /// Go on with the next run.
    Continue,
}

/// Why a periodic task was not scheduled.
#[derive(Debug)]
#[non_exhaustive]
pub enum ScheduleError {
    /// The period or delay between runs was zero.
    ZeroPeriod,
    /// The pool refused the task.
    Rejected(Rejected),
}

impl fmt::Display for ScheduleError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ZeroPeriod => {
                formatter.write_str("the period (or delay) between runs is zero, but must be above zero")
            }
            Self::Rejected(rejected) => rejected.fmt(formatter),
        }
    }
}

impl From<Rejected> for ScheduleError {
    fn from(rejected: Rejected) -> Self {
        Self::Rejected(rejected)
    }
}

impl Error for ScheduleError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::ZeroPeriod => None,
            Self::Rejected(rejected) => rejected.source(),
        }
    }
}

impl From<ScheduleError> for io::Error {
    fn from(error: ScheduleError) -> Self {
        match error {
            ScheduleError::ZeroPeriod => Self::new(io::ErrorKind::InvalidInput, error),
            ScheduleError::Rejected(rejected) => rejected.into(),
        }
    }
}

/// What the runs of a series and its handle share.
#[derive(Default)]
struct Series {
    /// The run that is pending or under way. It is cancelled outside the lock, hence the `Arc`.
    run: Option<Arc<TaskHandle<()>>>,
    is_cancelled: bool,
    /// The body has been dropped, so `run` is the last.
    has_ended: bool,
    /// Whoever awaits the end of the series.
    waker: Option<Waker>,
}

impl Series {
    /// Takes the run's handle, to wait on it. Only `PeriodicHandle::cancel` clones the `Arc`, and it
    /// cannot be called during a wait, which has the `PeriodicHandle` to itself.
    fn take_run(&mut self) -> Option<TaskHandle<()>> {
        self.run.take().and_then(Arc::into_inner)
    }
}

/// Ends its series when it is dropped.
struct EndGuard(Arc<Lock<Series>>);

impl Drop for EndGuard {
    fn drop(&mut self) {
        let waker = {
            let mut series = self.0.lock();
            series.has_ended = true;
            series.waker.take()
        };
        waker.into_iter().for_each(Waker::wake);
    }
}

/// The body and its schedule, which pass from each run to the next.
struct Run {
    body: Box<dyn FnMut() + Send>,
    pool: PoolId,
    schedule: Schedule,
    cadence: Cadence,
    after_panic: AfterPanic,
    serial: Serial,
    context: task::Context,
    /// Declared after `body`, so that the series ends only once the body has been dropped.
    series: EndGuard,
}

/// Queues the first run of a series.
pub(super) fn start(
    handle: &ScheduledHandle,
    due: Duration,
    period: Duration,
    cadence: Cadence,
    body: Box<dyn FnMut() + Send>,
) -> Result<PeriodicHandle, ScheduleError> {
    let schedule = Schedule::new(due, period).ok_or(ScheduleError::ZeroPeriod)?;
    let timers = &handle.timers;
    let series = Arc::new(Lock::new(Series::default()));
    let run = Run {
        body,
        pool: timers.id(),
        schedule,
        cadence,
        after_panic: handle.after_panic,
        serial: timers.next_serial(),
        context: timers.capture_for_series(),
        series: EndGuard(Arc::clone(&series)),
    };
    let timer = Box::new(run).into_timer(timers, due, &mut series.lock());
    timers.admit_first_run(timer).map_err(ScheduleError::Rejected)?;
    Ok(PeriodicHandle { series, last_run: None })
}

impl Run {
    /// Makes this the current run of its series.
    fn into_timer(self: Box<Self>, timers: &Timers, rank: Duration, series: &mut Series) -> PeriodicTimer {
        let (due, serial, context) = (self.schedule.due(), self.serial, self.context.clone());
        let (task, run) = timers.new_task(|| self.run());
        series.run = Some(Arc::new(run));
        PeriodicTimer { task, due, rank, serial, context }
    }

    /// Queues the run after the one that began at `start`, or gives the body back if the series has
    /// been cancelled.
    fn repeat(mut self: Box<Self>, timers: &Timers, start: Duration) -> Option<Box<Self>> {
        let rank = self.schedule.advance(self.cadence, start, timers.now());
        let shared = Arc::clone(&self.series.0);
        let mut series = shared.lock();
        if series.is_cancelled {
            return Some(self);
        }
        let timer = self.into_timer(timers, rank, &mut series);
        drop(series);
        timers.queue_next_run(timer);
        None
    }

    fn run(mut self: Box<Self>) {
        // A run that `shutdown_now` gave back cannot go on with the series.
        let Some(timers) = Timers::current(self.pool).filter(|timers| timers.pool().state() < RunState::Stop)
        else {
            self.series.0.lock().is_cancelled = true;
            return;
        };
        let start = timers.now();
        let (outcome, stops) = watch_for_stop(|| catch_unwind(AssertUnwindSafe(&mut self.body)));
        let panic = outcome.err().map(|payload| timers.report_panic(payload));
        let goes_on = !stops && (panic.is_none() || self.after_panic == AfterPanic::Continue);
        if let Some(last) = if goes_on { self.repeat(&timers, start) } else { Some(self) } {
            timers.drop_contained(last);
        }
        // The pool counts the run as one that panicked, and its handle gets the payload.
        if let Some(panic) = panic {
            resume_unwind(Box::new(panic));
        }
    }
}

/// A periodic task, to be cancelled, joined or awaited. Dropping the handle lets the series go on.
///
/// The result is `Ok` if the body [ended the series itself](crate::current::stop_repeating).
#[doc(alias = "ScheduledFuture")]
pub struct PeriodicHandle {
    series: Arc<Lock<Series>>,
    last_run: Option<TaskHandle<()>>,
}

impl PeriodicHandle {
    /// Ends the series, and returns false if it had ended or been cancelled already.
    ///
    /// Between runs, this frees the timer and drops the body. A run that is under way is told
    /// through [`current`](crate::current), and is the last.
    pub fn cancel(&self) -> bool {
        let run = {
            let mut series = self.series.lock();
            if series.has_ended || std::mem::replace(&mut series.is_cancelled, true) {
                return false;
            }
            series.run.clone()
        };
        run.inspect(|run| _ = run.cancel()).is_some()
    }

    /// Whether the series has ended, and its body has been dropped.
    pub fn is_finished(&self) -> bool {
        self.series.lock().has_ended
    }

    /// Waits for the series to end.
    ///
    /// A worker of the same pool makes the runs that nobody else has taken, as it does in
    /// [`TaskHandle::join`].
    ///
    /// # Errors
    ///
    /// If it was cancelled, panicked, or was dropped after `shutdown_now`.
    pub fn join(mut self) -> Result<(), JoinError> {
        let mut outcome = Ok(());
        // A run puts its successor in `series` before it ends, so finding none means that it was the last.
        while let Some(run) = self.last_run.take().or_else(|| self.series.lock().take_run()) {
            outcome = run.join();
        }
        self.conclude(outcome)
    }

    /// Waits at most `limit` for the series to end.
    ///
    /// # Errors
    ///
    /// Returns the handle if the time runs out.
    pub fn join_timeout(mut self, limit: Duration) -> Result<Result<(), JoinError>, Self> {
        let poll = |waker: &Waker| Pin::new(&mut self).poll(&mut Context::from_waker(waker));
        block_on(deadline_after(&StdPlatform, limit), poll).ok_or(self)
    }

    /// Moves the handle of the last run here, once the series has ended.
    fn poll_last_run(&mut self, waker: &Waker) -> Poll<&mut TaskHandle<()>> {
        if self.last_run.is_none() {
            // A waker is user code, so it is cloned and dropped outside the lock.
            let mut waker = Some(waker.clone());
            let mut series = self.series.lock();
            if series.has_ended {
                self.last_run = series.take_run();
            } else {
                std::mem::swap(&mut series.waker, &mut waker);
            }
        }
        self.last_run.as_mut().map_or(Poll::Pending, Poll::Ready)
    }

    /// A cancelled series reports that, whatever its last run did. If that run panicked, `on_panic`
    /// has been told, so the panic is not lost.
    fn conclude(&self, last_run: Result<(), JoinError>) -> Result<(), JoinError> {
        if self.series.lock().is_cancelled { Err(JoinError::CANCELLED) } else { last_run }
    }
}

impl Future for PeriodicHandle {
    type Output = Result<(), JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let last_run = ready!(self.poll_last_run(context.waker()));
        Pin::new(last_run).poll(context).map(|outcome| self.conclude(outcome))
    }
}

impl fmt::Debug for PeriodicHandle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("PeriodicHandle").field("finished", &self.is_finished()).finish()
    }
}
