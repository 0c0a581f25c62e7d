//! Periodic tasks. Each run is a one-shot timer that owns the body and hands it to the next, so
//! runs cannot overlap, and the outcome of the last run is that of the series.

use std::error::Error;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use super::ScheduledHandle;
use crate::platform::{StdPlatform, deadline_after};
use crate::pool::{PoolId, watch_for_stop};
use crate::queue::{Rank, Serial};
use crate::sync::Lock;
use crate::task::{Reported, block_on};
use crate::{JoinError, PoolHandle, Rejected, RunState, Task, TaskHandle};

/// What a fixed-rate task does when a run ends after the next one was due.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MissedTicks {
    /// Make every missed run, back to back, as the JDK does.
    #[default]
    CatchUp,
    /// Leave out the missed runs, and go on at the next multiple of the period.
    Skip,
    /// Leave out the missed runs, and count the periods afresh from the end of this one.
    Delay,
}

/// What a periodic task does after a run that panicked. Either way the panic reaches
/// [`on_panic`](crate::ScheduledBuilder::on_panic).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

impl Error for ScheduleError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::ZeroPeriod => None,
            Self::Rejected(rejected) => rejected.source(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Cadence {
    Rate(MissedTicks),
    Delay,
}

impl Cadence {
    /// When the run after one that was `due` and ended `now` is due.
    fn next(self, due: Duration, now: Duration, period: Duration) -> Duration {
        let on_time = due.saturating_add(period);
        match self {
            Self::Rate(missed) if missed == MissedTicks::CatchUp || now < on_time => on_time,
            Self::Rate(MissedTicks::Skip) => {
                let into_period = (now - due).as_nanos() % period.as_nanos();
                now.saturating_add(period - Duration::from_nanos(into_period.try_into().unwrap_or(0)))
            }
            _ => now.saturating_add(period),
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
    waker: Option<Waker>,
}

impl Series {
    /// Only `cancel` shares the run, and it cannot overlap with a wait on the same handle.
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
    due: Duration,
    period: Duration,
    cadence: Cadence,
    after_panic: AfterPanic,
    serial: Serial,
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
    if period.is_zero() {
        return Err(ScheduleError::ZeroPeriod);
    }
    let pool = &handle.pool;
    let series = Arc::new(Lock::new(Series::default()));
    let run = Run {
        body,
        pool: pool.shared.host.id,
        due,
        period,
        cadence,
        after_panic: handle.timing.after_panic,
        serial: pool.shared.host.store.timers().expect("a scheduled pool has timers").next_serial(),
        series: EndGuard(Arc::clone(&series)),
    };
    let (task, rank) = Box::new(run).into_task(pool, &mut series.lock());
    pool.options().rank(rank).execute_task(task).map_err(ScheduleError::Rejected)?;
    Ok(PeriodicHandle { series, last_run: None })
}

impl Run {
    /// Makes this the current run of its series.
    fn into_task(self: Box<Self>, pool: &PoolHandle, series: &mut Series) -> (Task, Rank) {
        let rank = Rank::Periodic(self.due, self.serial);
        let (task, run) = TaskHandle::new(&pool.shared, || self.run());
        series.run = Some(Arc::new(run));
        (task, rank)
    }

    /// Queues the next run, or gives this one back if the series has been cancelled.
    fn repeat(mut self: Box<Self>, pool: &PoolHandle) -> Option<Box<Self>> {
        self.due = self.cadence.next(self.due, pool.shared.host.platform.now(), self.period);
        let shared = Arc::clone(&self.series.0);
        let mut series = shared.lock();
        if series.is_cancelled {
            return Some(self);
        }
        let (task, rank) = self.into_task(pool, &mut series);
        drop(series);
        pool.rearm(task, rank);
        None
    }

    fn run(mut self: Box<Self>) {
        // A run that `shutdown_now` gave back cannot go on with the series.
        let Some(pool) = PoolHandle::current()
            .filter(|pool| pool.shared.host.id == self.pool && pool.state() < RunState::Stop)
        else {
            self.series.0.lock().is_cancelled = true;
            return;
        };
        let (outcome, stops) = watch_for_stop(|| catch_unwind(AssertUnwindSafe(&mut self.body)));
        let panic =
            outcome.err().map(|payload| Reported::to(pool.shared.host.hooks.on_panic.as_ref(), payload));
        let goes_on = !stops && (panic.is_none() || self.after_panic == AfterPanic::Continue);
        if let Some(last) = if goes_on { self.repeat(&pool) } else { Some(self) } {
            pool.drop_contained(last);
        }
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
        // A run that has a successor names it before it ends.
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

    /// Cancelling outranks whatever the last run did. The hook has seen its panic.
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
