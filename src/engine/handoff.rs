//! Keeping a hand-off pool from growing only because its workers have not had a processor yet.
//!
//! Handing a task to a sleeping worker takes nanoseconds, and the worker takes microseconds to wake,
//! or a whole time slice if the processors are busy. Until then it is not free. A fast submitter would
//! use up any number of workers that way, and start ever more threads that have nothing to do.
//!
//! So a submitter that finds no free worker first lets the sleepers pick up what they were handed.
//! It never waits for a task: if those tasks block, it starts a thread as soon as they are picked up.

use super::{Engine, Host};
use crate::queue::{Effort, Store};
use crate::sync::{SeqCst, fence};

impl<H: Host> Engine<H> {
    /// Takes a permit from `free_workers` if one comes before the handed-off tasks are all picked up.
    #[cold]
    pub(super) fn await_free_worker(&self) -> bool {
        let mut has_permit = false;
        self.pickups.wait_until(self.platform(), None, || {
            has_permit = self.free_workers.try_take();
            has_permit || !self.should_await_pickup()
        });
        // Each announcement wakes one submitter, and what ended this wait may end the next one's too.
        fence(SeqCst);
        self.pickups.notify_one(self.platform());
        has_permit
    }

    /// Only a sleeper is sure to come for a task without running the user's code first. A worker
    /// that counts as free may still be in a destructor or a waker, and may be this very thread.
    pub(super) fn should_await_pickup(&self) -> bool {
        let may_grow = self.is_handoff() && self.ctl.load().workers() < self.limits.max();
        may_grow && self.idle.has_sleepers() && self.store().has_ready(Effort::Thorough)
    }

    /// Whether this is a hand-off in which each queued task has a worker coming for it, and so is left
    /// where it is. Steps and overflow can form a backlog even here, and that is treated as any queue's.
    pub(crate) fn is_all_handed_off(&self) -> bool {
        self.is_handoff() && self.free_workers.permits() >= 0
    }

    /// A worker has taken a task, become free or left. Call after a full barrier.
    #[inline]
    pub(super) fn announce_pickup(&self) {
        if self.is_handoff() {
            self.pickups.notify_one(self.platform());
        }
    }
}
