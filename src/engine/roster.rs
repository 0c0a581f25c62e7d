//! Starting and retiring workers.
//!
//! A worker is *counted* in the control word from before its thread is asked for, and *enlisted*
//! once the thread is known to have started. The queue is open only while a worker is enlisted,
//! and the last one leaves only from an empty queue, so no accepted task lacks a worker.

use super::ctl::{Phase, Snapshot};
#[cfg(feature = "std")]
use super::idle::Urgency;
use super::seat::{Rows, SEATS_PER_ROW, SeatId, SeatRef, Stage, each_row};
use super::{Engine, Host};
use crate::platform::Platform;
use crate::queue::{Effort, Store};
use crate::sync::{AcqRel, Acquire, Relaxed, Release, SeqCst, fence};
use crate::task::Task;

/// The right to be the worker of one seat.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(crate) seat: SeatId,
    /// The seat's number of tenants before this one.
    tenant: usize,
    has_first_task: bool,
}

impl Ticket {
    /// For a worker that has seated itself.
    pub(super) fn lent(seat: SeatId) -> Self {
        Self { seat, tenant: 0, has_first_task: false }
    }
}

/// How far a new worker may take the pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UpTo {
    One,
    Core,
    Max,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NotAdded {
    /// The pool is large enough, or shut down.
    AtLimit,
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
    pub(super) fn enlisted(&self) -> usize {
        self.enlisted.load(Acquire)
    }

    pub(super) fn seat(&self, id: SeatId) -> SeatRef<'_> {
        SeatRef::find(self.host.rows(), id).expect("seats are never removed")
    }

    /// Starts a worker, which takes `first` unless that is empty. After a failure the task is still there.
    pub(super) fn add_worker(
        &self,
        up_to: UpTo,
        allowed: impl Fn(Snapshot) -> bool,
        first: &mut Task,
    ) -> Result<(), NotAdded> {
        let ticket = self.reserve_seat(up_to, allowed, first)?;
        if self.host.start_thread(ticket) {
            self.enlist(ticket);
            return Ok(());
        }
        let seat = self.seat(ticket.seat);
        *first = seat.first_task.lock().take().unwrap_or(Task::empty());
        seat.progress.enter(Stage::Free);
        self.vacate(seat, &self.roster.lock());
        self.note_lull();
        Err(NotAdded::Failed)
    }

    pub(super) fn reserve_seat(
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
        Ok(Ticket { seat: seat.id, tenant: seat.tenants.load(Relaxed), has_first_task })
    }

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

    /// Notes that the ticket's thread has started. Its starter and the thread both call this.
    pub(super) fn enlist(&self, ticket: Ticket) {
        let seat = self.seat(ticket.seat);
        {
            let _roster = self.roster.lock();
            if seat.tenants.load(Relaxed) != ticket.tenant {
                return;
            }
            seat.tenants.store(ticket.tenant.wrapping_add(1), Relaxed);
            self.store().places().end_dormancy();
            if self.counts_free_workers() && !ticket.has_first_task {
                self.free_workers.give();
            }
            self.tally.note_seat(ticket.seat);
            self.tally.note_threads(self.enlisted.fetch_add(1, AcqRel) + 1);
        }
        fence(SeqCst);
        if !ticket.has_first_task {
            self.announce_room();
        }
        self.note_lull();
    }

    /// Gives up a seat that is not enlisted, under the roster's lock.
    fn vacate<Guard>(&self, seat: SeatRef<'_>, _roster: &Guard) {
        // Releases the seat to `take_seat`, which holds no lock.
        seat.row.taken.fetch_and(!seat.bit(), Release);
        self.ctl.remove_worker();
    }

    /// Takes a worker that has no task off the roster, if the pool can spare it.
    pub(super) fn try_retire(&self, seat: SeatRef<'_>, surplus: Surplus) -> bool {
        let roster = self.roster.lock();
        let keep = match surplus {
            Surplus::AboveMax => self.limits.max(),
            Surplus::TimedOut => self.limits.floor(),
        };
        if self.enlisted() <= keep {
            return false;
        }
        self.retirements.fetch_add(1, AcqRel);
        let retires = self.give_up_claims(surplus);
        if retires {
            self.enlisted.fetch_sub(1, AcqRel);
            self.vacate(seat, &roster);
        }
        self.retirements.fetch_add(1, Release);
        drop(roster);
        if !retires && self.counts_free_workers() {
            // A submitter counts on this worker, and may need the processor to queue its task.
            self.platform().yield_now();
        }
        retires
    }

    /// Returns false if a submitter is counting on this worker.
    fn give_up_claims(&self, surplus: Surplus) -> bool {
        if self.counts_free_workers() && !self.free_workers.try_take() {
            if self.is_handoff() || surplus == Surplus::TimedOut {
                return false;
            }
            self.free_workers.borrow();
        }
        let may_leave = self.enlisted() > 1 || self.store().places().try_make_dormant();
        if !may_leave && self.counts_free_workers() {
            self.free_workers.give();
        }
        may_leave
    }

    /// Takes a worker off the roster, whatever is queued.
    pub(super) fn dismiss(&self, seat: SeatRef<'_>) {
        let roster = H::STARTS_THREADS.then(|| self.roster.lock());
        if self.enlisted.fetch_sub(1, AcqRel) == 1 && H::STARTS_THREADS {
            self.store().places().make_dormant();
        }
        self.vacate(seat, &roster);
    }

    /// Passes on whatever a worker that has left was being relied on for.
    pub(super) fn after_leaving(&self) {
        fence(SeqCst);
        self.wake_if_needed();
        if H::STARTS_THREADS && self.store().has_ready(Effort::Thorough) {
            self.replace_departed();
        }
        self.wake_if_overdue();
        self.announce_room();
        self.note_lull();
    }

    /// A core worker timed out just as a task was queued for it, and the others may all be blocked.
    #[cold]
    pub(super) fn replace_departed(&self) {
        self.prestart();
    }

    /// Starts a core worker that waits for tasks. Returns whether it did.
    pub(crate) fn prestart(&self) -> bool {
        self.add_idle_worker(UpTo::Core)
    }

    /// Starts a worker for the queue, if that has tasks and the pool is below its maximum. Returns
    /// whether it did. The thread factory runs in this call, so the caller must hold no lock.
    #[cfg(feature = "std")]
    #[cfg_attr(not(test), allow(dead_code))]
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
        self.add_worker(up_to, is_wanted, &mut Task::empty()).is_ok()
    }
}

#[cfg(feature = "std")]
impl<H: Host> Engine<H> {
    /// Changes the limits, all at once or not at all.
    pub(crate) fn reconfigure(
        &self,
        change: impl FnOnce(&mut super::Sizing),
        then: impl FnOnce(super::Sizing),
    ) -> Result<(), crate::BuildError> {
        let added_core = {
            let _roster = self.roster.lock();
            let old = self.limits.get();
            let mut new = old;
            change(&mut new);
            self.limits.set(new.check()?);
            then(new);
            new.core.saturating_sub(old.core)
        };
        fence(SeqCst);
        self.wake(Urgency::Everyone);
        for _ in 0..added_core.min(self.queued()) {
            if !self.prestart() {
                break;
            }
        }
        self.after_limit_change();
        Ok(())
    }

    pub(crate) fn after_limit_change(&self) {
        fence(SeqCst);
        self.announce_room_to_all();
        // Lowering the queue's limit frees kept places, each of which counts as a task for a moment.
        self.after_place_freed();
    }

    /// Writes off a thread that started but will never run its worker, and what that strands.
    pub(crate) fn abandon(&self, ticket: Ticket) {
        self.enlist(ticket);
        let seat = self.seat(ticket.seat);
        let first = seat.first_task.lock().take();
        let submission = super::Submission { rank: &crate::queue::Rank::DEFAULT, local: None };
        let stranded = match first {
            // A scope's worker would not find its task in the shared queue, but gets one that is dropped.
            Some(mut task) if !self.is_handoff() && !task.is_scoped() => {
                self.enqueue(&mut task, submission).err().map(|_| task)
            }
            first => first,
        };
        match stranded {
            Some(mut task) => self.discard(&mut task),
            // Either there is one more queued task, or one spare worker fewer.
            None => self.free_workers.borrow(),
        }
        seat.progress.enter(Stage::Free);
        self.dismiss(seat);
        self.discard_while_deserted();
        self.after_leaving();
    }

    fn discard_while_deserted(&self) {
        while self.store().len() > 0 {
            let roster = self.roster.lock();
            if self.enlisted() > 0 {
                return;
            }
            match self.store().remove_and_unlock(roster) {
                Some(mut task) => {
                    self.give_free_worker();
                    self.discard(&mut task);
                }
                None => self.platform().yield_now(),
            }
        }
    }
}
