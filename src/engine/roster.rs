//! Starting and retiring workers.
//!
//! The *roster* is the set of a pool's workers, and each has a *seat*: its slot in the pool's table
//! of per-worker state. A worker joins in two steps. It is *counted* in the control word before its
//! thread is asked for, so that racing submitters cannot overshoot a limit. It is *live* once
//! the thread is known to have started.
//!
//! The queue takes tasks only while a worker is live, and the last worker retires only from an
//! empty queue. So no accepted task lacks a worker, unless a thread starts and then never runs its
//! worker. `abandon` deals with that.

use super::ctl::{Phase, Snapshot};
#[cfg(feature = "std")]
use super::idle::Wake;
use super::seat::{Rows, SEATS_PER_ROW, SeatId, SeatRef, Stage, each_row};
use super::{Engine, Host};
use crate::queue::{Effort, Store};
use crate::sync::{AcqRel, Acquire, Relaxed, Release, SeqCst, fence};
use crate::task::Task;

/// The right to be the worker of one seat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) seat: SeatId,
    /// How many workers were live in this seat before. Once the seat's own count has moved on,
    /// this worker has been marked as live.
    generation: usize,
    has_first_task: bool,
}

impl Ticket {
    /// For a caller that lends its own thread, and has taken `seat` already.
    pub(super) fn lent(seat: SeatId) -> Self {
        Self { seat, generation: 0, has_first_task: false }
    }
}

/// The number of workers that the pool must be below for another to start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UpTo {
    One,
    Core,
    Max,
}

/// Why no new worker took a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NotAdded {
    /// The pool is large enough, or shut down.
    AtLimit,
    /// The thread could not be started.
    Failed,
    /// A worker was started, but will find the task in the queue.
    ForQueue,
}

/// Why a worker asks to retire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Surplus {
    AboveMax,
    TimedOut,
}

impl<H: Host> Engine<H> {
    pub(super) fn live_workers(&self) -> usize {
        self.live_workers.load(Acquire)
    }

    pub(super) fn seat(&self, id: SeatId) -> SeatRef<'_> {
        SeatRef::find(self.host.rows(), id).expect("seats are never removed")
    }

    /// Starts a worker, which runs `first` unless that is empty. After a failure the task is still
    /// in `first`.
    pub(super) fn add_worker(
        &self,
        up_to: UpTo,
        allowed: impl Fn(Snapshot) -> bool,
        first: &mut Task,
    ) -> Result<(), NotAdded> {
        let ticket = self.reserve_seat(up_to, allowed, first)?;
        if self.host.start_thread(ticket) {
            self.mark_live(ticket);
            return Ok(());
        }
        let seat = self.seat(ticket.seat);
        *first = seat.first_task.lock().take().unwrap_or(Task::empty());
        seat.progress.enter(Stage::Free);
        self.vacate(seat, &self.roster.lock());
        // A submitter may have left its task to this worker, which it saw counted.
        self.discard_stranded();
        self.check_for_idleness();
        #[cfg(feature = "std")]
        self.wake_waiting_workers();
        Err(NotAdded::Failed)
    }

    /// Counts a new worker, and leaves `first` in its seat.
    fn reserve_seat(
        &self,
        up_to: UpTo,
        allowed: impl Fn(Snapshot) -> bool,
        first: &mut Task,
    ) -> Result<Ticket, NotAdded> {
        let limit = match up_to {
            UpTo::One => 1,
            UpTo::Core => self.limits.core(),
            UpTo::Max => self.limits.max(),
        };
        if !self.ctl.add_worker(limit, allowed) {
            return Err(NotAdded::AtLimit);
        }
        let _roster = self.roster.lock();
        let seat = self.free_seat();
        seat.row.taken.fetch_or(seat.bit(), Relaxed);
        let has_first_task = !first.is_empty();
        if has_first_task {
            seat.progress.enter(Stage::Running);
            *seat.first_task.lock() = Some(first.take());
        }
        Ok(Ticket { seat: seat.id, generation: seat.generation.load(Relaxed), has_first_task })
    }

    /// The lowest seat that has no worker. Call under the roster's lock.
    fn free_seat(&self) -> SeatRef<'_> {
        let rows = self.host.rows();
        let mut id = 0;
        for row in each_row(rows) {
            let taken = row.taken.load(Relaxed).trailing_ones() as usize;
            id += taken;
            if taken < SEATS_PER_ROW {
                return self.seat(SeatId(id));
            }
        }
        rows.grow();
        self.seat(SeatId(id))
    }

    /// Notes that the ticket's thread has started. Its starter and the thread both call this, and
    /// the later call does nothing.
    pub(super) fn mark_live(&self, ticket: Ticket) {
        let seat = self.seat(ticket.seat);
        {
            let _roster = self.roster.lock();
            if seat.generation.load(Relaxed) != ticket.generation {
                return;
            }
            seat.generation.store(ticket.generation.wrapping_add(1), Relaxed);
            self.store().places().end_dormancy();
            if self.counts_free_workers() && !ticket.has_first_task {
                self.free_workers.give();
            }
            self.counters.note_seat(ticket.seat);
            self.counters.note_threads(self.live_workers.fetch_add(1, AcqRel) + 1);
        }
        fence(SeqCst);
        if !ticket.has_first_task {
            self.announce_room();
        }
        self.check_for_idleness();
    }

    /// Gives up a seat whose worker is not live, under the roster's lock.
    fn vacate<Guard>(&self, seat: SeatRef<'_>, _roster: &Guard) {
        // Releases the seat to `take_seat`, which holds no lock.
        seat.row.taken.fetch_and(!seat.bit(), Release);
        self.ctl.remove_worker();
    }

    /// Takes a worker that has no task off the roster, if the pool can do without it.
    pub(super) fn try_retire(&self, seat: SeatRef<'_>, surplus: Surplus) -> bool {
        let roster = self.roster.lock();
        let keep = match surplus {
            Surplus::AboveMax => self.limits.max(),
            Surplus::TimedOut => self.limits.floor(),
        };
        if self.live_workers() <= keep || (surplus == Surplus::TimedOut && self.is_needed_for_timers()) {
            return false;
        }
        // While this count is odd, a submitter that finds the pool at its maximum tries again.
        self.retirements.fetch_add(1, AcqRel);
        let retires = self.withdraw_from_submitters(surplus);
        if retires {
            self.live_workers.fetch_sub(1, AcqRel);
            self.vacate(seat, &roster);
        }
        self.retirements.fetch_add(1, Release);
        retires
    }

    /// Whether a task is queued, or a submitter has claimed a free worker and is about to queue one.
    ///
    /// A worker that was not allowed to retire sleeps while this holds. That task will wake it.
    pub(super) fn expects_task(&self) -> bool {
        self.store().len() > 0 || (self.counts_free_workers() && self.free_workers.permits() <= 0)
    }

    /// Makes sure that no submitter counts on this worker from now on. Returns false, with nothing
    /// changed, if one already does.
    fn withdraw_from_submitters(&self, surplus: Surplus) -> bool {
        if self.counts_free_workers() && !self.free_workers.try_take() {
            if self.is_handoff() || surplus == Surplus::TimedOut {
                return false;
            }
            self.free_workers.borrow();
        }
        let may_leave = self.live_workers() > 1 || self.store().places().try_make_dormant();
        if !may_leave && self.counts_free_workers() {
            self.free_workers.give();
        }
        may_leave
    }

    /// Takes a worker off the roster, whatever is queued.
    pub(super) fn remove_worker(&self, seat: SeatRef<'_>) {
        let roster = H::STARTS_THREADS.then(|| self.roster.lock());
        if self.live_workers.fetch_sub(1, AcqRel) == 1 && H::STARTS_THREADS {
            self.store().places().make_dormant();
        }
        self.vacate(seat, &roster);
    }

    /// Passes on whatever a worker that has left was being relied on for.
    pub(super) fn after_leaving(&self) {
        fence(SeqCst);
        self.announce_departure();
        if H::STARTS_THREADS && self.store().has_ready(Effort::Thorough) {
            // It may have timed out just as a task was queued, and the others may all be blocked.
            self.prestart();
        }
    }

    /// Wakes whoever may have been waiting on a worker that has left. Call after a full barrier.
    fn announce_departure(&self) {
        #[cfg(feature = "std")]
        if H::STARTS_THREADS {
            self.wake_waiting_workers();
        }
        self.wake_if_needed();
        self.wake_if_overdue();
        self.announce_room();
        self.check_for_idleness();
    }

    /// Whether a submitter that has just queued a task must call `replace_departed`.
    #[cfg_attr(feature = "std", inline(always))]
    pub(super) fn is_short_of_workers(&self) -> bool {
        H::STARTS_THREADS && self.ctl.load().workers() < self.limits.core().max(1)
    }

    /// For a submitter whose task entered the queue just as a worker left.
    #[cold]
    pub(super) fn replace_departed(&self) {
        if !self.prestart() {
            self.discard_stranded();
        }
    }

    /// Discards the queued tasks if no worker is live, so that their handles resolve.
    ///
    /// It does not wait for a submitter that got through the gate and has yet to queue its task.
    /// That one passes a full barrier and then looks whether the pool has a worker. A worker passes
    /// one when it is uncounted, and then comes here. So one of the two finds the task.
    fn discard_stranded(&self) {
        // Only `abandon` leaves tasks without a worker, and it needs `std`.
        #[cfg(feature = "std")]
        if self.live_workers() == 0 {
            // Discarding a keyed task queues its key's next, which comes here. The outer loop finds it.
            thread_local!(static DISCARDING: core::cell::Cell<usize> = const { core::cell::Cell::new(0) });
            let this = core::ptr::from_ref(self).addr();
            let outer = scopeguard::guard(DISCARDING.replace(this), |outer| DISCARDING.set(outer));
            // Loom's threads share the real thread's locals.
            if *outer != this || cfg!(ctlpool_loom) {
                self.discard_while_stranded();
            }
        }
    }

    #[cfg(feature = "std")]
    fn discard_while_stranded(&self) {
        while self.live_workers() == 0 && self.has_task_to_discard() {
            // The lock keeps a new worker from opening the queue to tasks that are not stranded.
            let roster = self.roster.lock();
            if self.live_workers() == 0
                && let Some(mut task) = self.store().remove_and_unlock(roster)
            {
                self.discard(&mut task);
                self.after_removal();
            }
        }
    }

    /// Starts a core worker that waits for tasks. Returns whether it did.
    pub(crate) fn prestart(&self) -> bool {
        self.add_idle_worker(UpTo::Core)
    }

    /// Starts a worker for the queue, if that has tasks and the pool is below its maximum. Returns
    /// whether it did. The thread factory runs in this call, so the caller must hold no lock.
    #[cfg(feature = "std")]
    pub(crate) fn add_worker_up_to_max(&self) -> bool {
        self.store().len() > 0 && self.add_idle_worker(UpTo::Max)
    }

    /// Starts a worker that has no first task, unless the pool has no more use for one.
    fn add_idle_worker(&self, up_to: UpTo) -> bool {
        let is_wanted = |ctl: Snapshot| match ctl.phase() {
            Phase::Running | Phase::Draining => true,
            Phase::Shutdown => self.store().len() > 0,
            _ => false,
        };
        !self.host.is_forked() && self.add_worker(up_to, is_wanted, &mut Task::empty()).is_ok()
    }
}

#[cfg(feature = "std")]
impl<H: Host> Engine<H> {
    /// Changes the limits, all at once or not at all. `then` sees the new ones under the same lock.
    pub(crate) fn reconfigure(
        &self,
        change: impl FnOnce(&mut super::Sizing),
        then: impl FnOnce(super::Sizing),
    ) -> Result<(), crate::BuildError> {
        if self.host.is_forked() {
            // There is no worker to tell, and the lock may be held by a thread that is not here.
            let mut unused = self.limits.get();
            change(&mut unused);
            return unused.check().map(drop);
        }
        let (old, new) = {
            let _roster = self.roster.lock();
            let old = self.limits.get();
            let mut new = old;
            change(&mut new);
            self.limits.set(new.check()?);
            then(new);
            // A submitter that found the pool at its old maximum either sees this and tries again,
            // or has borrowed a permit that we see after the barrier.
            self.retirements.fetch_add(2, Release);
            (old, new)
        };
        fence(SeqCst);
        // Where threads come first, these tasks were queued only because the pool could not grow.
        let grows_for_backlog = self.counts_free_workers() && new.max > old.max;
        let backlog = if grows_for_backlog { self.free_workers.permits().min(0).unsigned_abs() } else { 0 };
        self.wake(Wake::Everyone);
        let started = self.add_idle_workers(UpTo::Core, new.core.saturating_sub(old.core).min(self.queued()));
        self.add_idle_workers(UpTo::Max, backlog.saturating_sub(started));
        self.after_limit_change();
        Ok(())
    }

    /// Runs `change`, which must run no user code, wholly before or after any `reconfigure`.
    #[cfg(not(ctlpool_loom))]
    pub(crate) fn between_reconfigurations<R>(&self, change: impl FnOnce() -> R) -> R {
        // After a fork, the lock may be held by a thread that is not here.
        let _roster = (!self.host.is_forked()).then(|| self.roster.lock());
        change()
    }

    /// Starts `count` workers, but stops at the limit or at the first failure. Returns how many.
    fn add_idle_workers(&self, up_to: UpTo, count: usize) -> usize {
        (0..count).take_while(|_| self.add_idle_worker(up_to)).count()
    }

    /// Lets waiting submitters try again under the new limits.
    pub(crate) fn after_limit_change(&self) {
        if self.host.is_forked() {
            return;
        }
        fence(SeqCst);
        self.announce_room_to_all();
        // Lowering the queue's limit frees kept places, each of which counts as a task for a moment.
        self.after_place_freed();
    }

    /// Removes a worker whose thread started but will never run it. Its first task goes to the
    /// queue if it can, and the last worker to be removed this way discards the queue.
    ///
    /// No replacement is started, since that might fail in the same way without end. The next
    /// submission asks for a thread as usual.
    pub(crate) fn abandon(&self, ticket: Ticket) {
        self.mark_live(ticket);
        let seat = self.seat(ticket.seat);
        let first = seat.first_task.lock().take();
        let submission = super::Submission::new(&crate::queue::Rank::DEFAULT, None);
        let stranded = match first {
            // A scope's worker would not find its task in the shared queue, but gets one that is dropped.
            Some(mut task) if !self.is_handoff() && !task.is_scoped() => {
                self.enqueue(&mut task, submission).err().map(|_| task)
            }
            // A task that was handed to this worker has no other to wait for.
            None if self.is_handoff() && self.free_workers.permits() <= 0 => self.store().remove(),
            first => first,
        };
        match stranded {
            Some(mut task) => self.discard(&mut task),
            // Either there is one more queued task, or one free worker fewer.
            None => self.free_workers.borrow(),
        }
        seat.progress.enter(Stage::Free);
        self.remove_worker(seat);
        self.discard_stranded();
        self.announce_departure();
    }

    /// Adds a worker as if its thread had started and had yet to run it.
    #[cfg(all(test, ctlpool_loom))]
    pub(crate) fn start_without_thread(&self) -> Ticket {
        let ticket = self.reserve_seat(UpTo::One, |_| true, &mut Task::empty()).ok().expect("no worker yet");
        self.mark_live(ticket);
        ticket
    }

    /// Whether a task could be taken out of the queue now, other than those that `stop` will return.
    fn has_task_to_discard(&self) -> bool {
        let is_being_emptied = self.ctl.load().has_reached(Phase::Stop) && !self.is_handoff();
        !is_being_emptied && (self.store().has_ready(Effort::Thorough) || self.store().next_due().is_some())
    }
}
