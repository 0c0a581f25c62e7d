//! The worker loop.

use core::time::Duration;

use super::ctl::Phase;
use super::roster::{Surplus, Ticket};
use super::seat::{Seat, SeatRef, Stage};
use super::{Engine, Host, Local};
#[cfg(feature = "std")]
use crate::platform::Spinner;
use crate::platform::{deadline_after, has_passed, without_timer_slack};
use crate::queue::{Effort, Store, Took};
use crate::sync::{SeqCst, fence};
use crate::task::Task;

/// How a task that a worker took has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "std"), expect(dead_code, reason = "these need handles or unwinding"))]
pub(crate) enum Ending {
    Returned,
    /// It panicked, and its handle has the panic.
    Panicked,
    /// It panicked with no handle to take the panic, so its thread is to be replaced.
    Crashed,
    /// It was cancelled as the worker took it.
    Skipped,
    /// It had waited past its deadline, and was dropped.
    Expired,
    /// It is a future, and has more steps to come.
    Suspended,
}

/// A worker's own state.
struct Worker<'a, H: Host> {
    seat: SeatRef<'a>,
    local: &'a Local<H>,
    #[cfg(feature = "std")]
    spinner: Spinner,
}

impl<'a, H: Host> Worker<'a, H> {
    fn new(seat: SeatRef<'a>, local: &'a Local<H>) -> Self {
        Self {
            seat,
            local,
            #[cfg(feature = "std")]
            spinner: Spinner::new(),
        }
    }
}

/// A surplus worker's stretch of idleness.
#[derive(Clone, Copy)]
enum KeepAlive {
    NotStarted,
    Until(Duration),
    /// It has run out, but the queue needs this worker.
    Overdue,
}

/// The end of a search for work.
#[derive(PartialEq, Eq)]
enum Found {
    Task,
    /// The worker is off the roster.
    Retired,
}

impl<H: Host> Engine<H> {
    /// Runs tasks until the worker retires or hands its seat to a fresh thread.
    pub(crate) fn run_worker(&self, ticket: Ticket, local: &Local<H>) {
        let worker = Worker::new(self.seat(ticket.seat), local);
        let mut task = Task::empty();
        if H::STARTS_THREADS {
            self.mark_live(ticket);
            task = worker.seat.first_task.lock().take().unwrap_or(task);
        }
        while !task.is_empty() || self.next_task(&worker, &mut task) == Found::Task {
            if self.run_task(&worker.seat, &mut task) == Ending::Crashed && self.replace_thread(ticket, local)
            {
                return;
            }
        }
        self.after_leaving();
        self.start_worker_for_timers();
    }

    /// Runs a task if one is ready now, for a worker that does not wait. Returns whether it did.
    pub(super) fn run_ready_task(&self, seat: SeatRef<'_>, local: &Local<H>) -> bool {
        let worker = Worker::new(seat, local);
        let mut task = Task::empty();
        if self.take(&worker, Effort::Thorough, &mut task) != Took::Task {
            return false;
        }
        if H::HAS_TIMERS {
            // The next timer may have been relying on whoever was woken for this one.
            self.wake_if_needed();
        }
        self.run_task(&seat, &mut task);
        true
    }

    /// The task is counted and the worker made free before the handle resolves or the worker stops
    /// counting as active. So a caller who sees either, and submits again at once, finds it free.
    #[cfg_attr(feature = "std", inline(always))]
    fn run_task(&self, seat: &Seat, task: &mut Task) -> Ending {
        if H::HAS_ONLY_TIMERS {
            self.start_worker_for_timers();
        }
        let (ending, receipt) = self.host.run(task);
        self.count(seat, ending);
        self.give_free_worker();
        seat.progress.enter(Stage::Resolving);
        self.host.resolve(receipt);
        seat.progress.enter(Stage::Free);
        ending
    }

    /// Returns true if a fresh thread has taken the seat. Otherwise this one carries on, or is about to leave.
    #[cold]
    fn replace_thread(&self, ticket: Ticket, local: &Local<H>) -> bool {
        self.release_kept_places(local);
        fence(SeqCst);
        self.check_for_idleness();
        let is_surplus = self.live_workers() > self.limits.max();
        H::STARTS_THREADS && !is_surplus && !self.has_no_more_work() && self.host.start_thread(ticket)
    }

    /// Moves the worker's next task `into` an empty one, however long that takes.
    #[cfg_attr(feature = "std", inline(always))]
    fn next_task(&self, worker: &Worker<'_, H>, into: &mut Task) -> Found {
        if self.may_take() && self.take(worker, Effort::Quick, into) == Took::Task {
            #[cfg(feature = "std")]
            worker.spinner.extend_streak(1);
            return Found::Task;
        }
        self.await_task(worker, into)
    }

    /// The idle path. The worker counts as searching throughout, except while it sleeps.
    #[inline(never)]
    fn await_task(&self, worker: &Worker<'_, H>, into: &mut Task) -> Found {
        self.release_kept_places(worker.local);
        let other_searchers = self.idle.begin_search();
        self.check_for_idleness();
        let found = match self.spin(worker, other_searchers, into) {
            Took::Task => Found::Task,
            Took::Nothing => self.look_and_sleep(worker, into),
        };
        self.idle.end_search();
        if found == Found::Task {
            // Submitters have woken nobody while we searched. This task may block, so wake others for
            // what is left.
            self.wake_if_needed();
        }
        found
    }

    #[inline]
    fn may_take(&self) -> bool {
        let ctl = self.ctl.load();
        !ctl.has_reached(Phase::Stop) && (!H::STARTS_THREADS || ctl.workers() <= self.limits.max())
    }

    #[cfg_attr(feature = "std", inline(always))]
    fn take(&self, worker: &Worker<'_, H>, effort: Effort, into: &mut Task) -> Took {
        let on_taken = || worker.seat.progress.enter(Stage::Running);
        let took = self.store().take(into, worker.local, effort, self.platform(), on_taken);
        if took == Took::Task {
            self.announce_room();
            if self.ctl.load().has_reached(Phase::Shutdown) {
                // If this was the last task, idle workers need not stay until it ends.
                self.try_terminate();
            }
        }
        took
    }

    #[inline]
    fn release_kept_places(&self, local: &Local<H>) {
        if self.store().rest(local) {
            self.announce_room();
        }
    }

    /// Looks for a task again and again for a few microseconds, if that has lately paid.
    #[cfg(feature = "std")]
    fn spin(&self, worker: &Worker<'_, H>, other_searchers: usize, into: &mut Task) -> Took {
        let is_over = || !self.may_take() || self.ctl.load().has_reached(Phase::Shutdown);
        if other_searchers >= self.host.most_spinners() || is_over() {
            return Took::Nothing;
        }
        let look = || {
            if is_over() {
                return Some(Took::Nothing);
            }
            Some(self.take(worker, Effort::Quick, into)).filter(|&took| took == Took::Task)
        };
        worker.spinner.spin(look).unwrap_or(Took::Nothing)
    }

    /// On bare metal a sleep costs next to nothing.
    #[cfg(not(feature = "std"))]
    fn spin(&self, _: &Worker<'_, H>, _: usize, _: &mut Task) -> Took {
        Took::Nothing
    }

    /// Sleeps until there is a task, or a reason to leave the pool.
    fn look_and_sleep(&self, worker: &Worker<'_, H>, into: &mut Task) -> Found {
        let mut keep_alive = KeepAlive::NotStarted;
        loop {
            if H::STARTS_THREADS
                && self.live_workers() > self.limits.max()
                && self.try_retire(worker.seat, Surplus::AboveMax)
            {
                return Found::Retired;
            }
            // A task that was handed off belongs to a worker already, even once the pool stops.
            if (!self.ctl.load().has_reached(Phase::Stop) || self.is_handoff())
                && self.take(worker, Effort::Thorough, into) == Took::Task
            {
                return Found::Task;
            }
            if self.has_no_more_work() {
                self.remove_worker(worker.seat);
                return Found::Retired;
            }
            let has_run_out = match keep_alive {
                KeepAlive::NotStarted => false,
                KeepAlive::Until(end) => has_passed(self.platform(), Some(end)),
                KeepAlive::Overdue => true,
            };
            if H::STARTS_THREADS && has_run_out {
                if self.try_retire(worker.seat, Surplus::TimedOut) {
                    return Found::Retired;
                }
                let is_needed_by_queue = self.live_workers() > self.limits.floor();
                keep_alive = if is_needed_by_queue { KeepAlive::Overdue } else { KeepAlive::NotStarted };
            }
            keep_alive = self.sleep(worker, keep_alive);
        }
    }

    /// Starts the clock when the worker becomes surplus, and ends it sooner if the keep-alive was shortened.
    fn renew(&self, keep_alive: KeepAlive) -> KeepAlive {
        if !self.may_time_out() {
            return KeepAlive::NotStarted;
        }
        let Some(afresh) = deadline_after(self.platform(), self.limits.keep_alive()) else {
            return KeepAlive::NotStarted;
        };
        KeepAlive::Until(match keep_alive {
            KeepAlive::NotStarted => afresh,
            KeepAlive::Until(end) => end.min(afresh),
            KeepAlive::Overdue => Duration::ZERO,
        })
    }

    fn may_time_out(&self) -> bool {
        H::STARTS_THREADS && self.ctl.load().workers() > self.limits.floor()
    }

    /// Sleeps, unless the last look shows a reason not to.
    fn sleep(&self, worker: &Worker<'_, H>, keep_alive: KeepAlive) -> KeepAlive {
        let seat = worker.seat;
        self.host.on_sleep();
        let sleep_token = self.idle.begin_sleep(seat);
        let keep_alive = match keep_alive {
            KeepAlive::Overdue if self.expects_task() => KeepAlive::Overdue,
            _ => self.renew(keep_alive),
        };
        let is_above_max = H::STARTS_THREADS
            && self.live_workers() > self.limits.max()
            && (!self.is_handoff() || !self.expects_task());
        if !self.store().has_ready(Effort::Thorough) && !self.has_no_more_work() && !is_above_max {
            // Wake the blocked submitters, in case the worker that should have done so has stalled.
            self.room.notify_all(self.platform());
            let due = H::HAS_TIMERS
                .then(|| self.store().next_due())
                .flatten()
                .filter(|&due| self.alarm.set(seat.id, due));
            let end = if let KeepAlive::Until(end) = keep_alive { Some(end) } else { None };
            let deadline = earlier(due, end);
            let sleep = || sleep_token.sleep(seat, self.platform(), deadline);
            if due.is_some() {
                without_timer_slack(sleep);
                self.alarm.clear(seat.id);
            } else {
                sleep();
            }
        }
        self.idle.end_sleep(seat, sleep_token);
        keep_alive
    }
}

/// Of two deadlines, where `None` is never.
#[inline(always)]
fn earlier(first: Option<Duration>, second: Option<Duration>) -> Option<Duration> {
    second.map_or(first, |second| Some(first.map_or(second, |first| first.min(second))))
}
