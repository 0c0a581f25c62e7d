//! Workers that the pool does not start: a caller lends its own thread, for good or for one task.
//!
//! A lent worker is counted in the control word like any other, so the pool cannot terminate under
//! it. Such a pool's queue takes tasks with or without a worker, which leaves nothing for the
//! roster's lock to guard: a seat is taken with one compare-and-swap.

use super::ctl::Phase;
use super::roster::Ticket;
use super::seat::{Rows, SeatId};
use super::{Engine, Host, Local};
use crate::sync::{AcqRel, Acquire, Relaxed};

/// What one call of [`run_one`](crate::StaticPool::run_one) or
/// [`run_worker`](crate::StaticPool::run_worker) did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It ran a task.
    Ran,
    /// No task was ready.
    Idle,
    /// The pool has as many workers as it can seat.
    NoSeat,
    /// The pool is shut down and has no task left to start.
    Finished,
}

impl<H: Host> Engine<H> {
    /// Works on this thread until the pool is finished, unless there is no seat.
    pub(crate) fn lend(&self, local: &Local<H>) -> Step {
        self.take_seat().map_or_else(
            |step| step,
            |seat| {
                self.run_worker(Ticket::lent(seat), local);
                Step::Finished
            },
        )
    }

    /// Runs at most one task on this thread, and never waits.
    pub(crate) fn run_one(&self, local: &Local<H>) -> Step {
        let seat = match self.take_seat() {
            Ok(id) => self.seat(id),
            Err(step) => return step,
        };
        let step = if self.run_ready_task(seat, local) {
            Step::Ran
        } else if self.has_no_more_work() {
            Step::Finished
        } else {
            Step::Idle
        };
        self.remove_worker(seat);
        self.after_leaving();
        step
    }

    fn take_seat(&self) -> Result<SeatId, Step> {
        const { assert!(!H::STARTS_THREADS) };
        let Some(row) = self.host.rows().row(0) else { return Err(Step::NoSeat) };
        if !self.ctl.add_worker(row.seats.len(), |ctl| !ctl.has_reached(Phase::Stop)) {
            return Err(if self.ctl.load().has_reached(Phase::Stop) { Step::Finished } else { Step::NoSeat });
        }
        // A worker that leaves frees its seat before it is uncounted, so there is a free seat for
        // each worker that was counted. This sets the lowest clear bit, and acquires from `vacate`.
        let take_lowest = |taken: u32| Some(taken | taken.wrapping_add(1));
        let (Ok(taken) | Err(taken)) = row.taken.fetch_update(Acquire, Relaxed, take_lowest);
        let seat = SeatId(taken.trailing_ones() as usize);
        self.counters.note_seat(seat);
        self.counters.note_threads(self.live_workers.fetch_add(1, AcqRel) + 1);
        Ok(seat)
    }
}
