//! Shutting down, and noticing that the work has run out.
//!
//! The edges are those of the diagram in `docs/architecture.md`.

use core::time::Duration;

use super::ctl::Phase;
use super::idle::Wake;
use super::seat::{Stage, each_seat};
use super::{Engine, Host};
use crate::platform::deadline_after;
use crate::queue::Store;
use crate::sync::{AcqRel, Acquire, AtomicUsize, SeqCst, const_fn, fence};
#[cfg(feature = "std")]
use crate::task::Hold;
use crate::task::Task;

/// Numbers the calls of `wait_idle`, so that the first to see the pool idle can answer for all that
/// were waiting then. It may submit a task before the others have looked. The numbers wrap.
pub(super) struct IdleWaits {
    begun: AtomicUsize,
    answered: AtomicUsize,
}

impl IdleWaits {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { begun: AtomicUsize::new(0), answered: AtomicUsize::new(0) }
        }
    }
}

impl<H: Host> Engine<H> {
    /// Refuses new tasks, and lets the accepted ones finish: edge 6, or 2.
    pub(crate) fn shutdown(&self) {
        self.close(Phase::Shutdown);
        self.try_terminate();
    }

    /// Refuses outside tasks, and shuts down once the workers have run out of their own: edge 1.
    #[cfg(feature = "std")]
    pub(crate) fn drain(&self) {
        self.close(Phase::Draining);
        self.try_terminate();
    }

    /// Refuses new tasks, tells the running ones to stop, and gives up the queued ones in order:
    /// edge 3.
    pub(crate) fn stop(&self, mut give_back: impl FnMut(Task)) {
        self.close(Phase::Stop);
        self.host.on_stop();
        // These are taken first, since a key's next task would otherwise be queued behind our back.
        #[cfg(feature = "std")]
        let outside_queue = self.take_held_work();
        #[cfg(not(feature = "std"))]
        let outside_queue = [];
        for mut task in core::iter::from_fn(|| self.next_to_give_back()).chain(outside_queue) {
            if task.unbind() { give_back(task) } else { self.drop_unrun(&mut task) }
        }
        #[cfg(feature = "std")]
        if H::STARTS_THREADS {
            self.wake_waiting_workers();
        }
        self.try_terminate();
    }

    /// Takes the work that holds a place outside the queue of a stopped pool, and frees the places.
    #[cfg(feature = "std")]
    fn take_held_work(&self) -> Vec<Task> {
        if !H::Store::GROWS {
            return Vec::new();
        }
        let mut tasks = self.waiting_rooms.take_all();
        tasks.extend(self.suspended.take_all().into_iter().map(Task::from_stub));
        tasks.iter().for_each(|_| self.store().places().free());
        if !tasks.is_empty() {
            // Another thread that is stopping the pool may be waiting for these places.
            self.announce_change();
        }
        tasks
    }

    /// Whether no place is held, other than by the futures that workers are polling.
    fn holds_only_running_work(&self) -> bool {
        // A future stops counting as polled before it frees its place, so read them in this order.
        let held = self.store().len();
        #[cfg(feature = "std")]
        return held == 0 || held <= self.futures_being_polled();
        #[cfg(not(feature = "std"))]
        return held == 0;
    }

    /// Takes a task out of a stopped pool, or returns `None` once none is left. A task that was handed
    /// off is left to its worker.
    fn next_to_give_back(&self) -> Option<Task> {
        if self.is_all_handed_off() {
            return None;
        } else if self.is_handoff() {
            return self.store().remove().inspect(|_| self.give_free_worker());
        }
        let mut task = None;
        let mut is_settled = || {
            task = task.take().or_else(|| self.store().remove());
            task.is_some() || self.holds_only_running_work()
        };
        if !is_settled() {
            // A place is held by a task on its way in or out. Whoever moves it on tells us.
            self.changes.wait_until(self.host.real_time(), None, is_settled);
        }
        task
    }

    /// Wakes `stop` if it waits for a task that has just been queued or taken. Call after a full barrier.
    #[inline(always)]
    pub(super) fn tell_stopper(&self) {
        if self.ctl.load().has_reached(Phase::Stop) {
            self.announce_change();
        }
    }

    #[cold]
    #[inline(never)]
    fn announce_change(&self) {
        self.changes.notify_all(self.host.real_time());
    }

    fn close(&self, phase: Phase) {
        let _ = self.ctl.advance(phase);
        self.close_gate(phase);
        self.announce_room_to_all();
        self.host.on_close();
    }

    /// Whoever acts on a phase closes the gate for it first: the thread that set it may be slow.
    fn close_gate(&self, phase: Phase) {
        if phase == Phase::Draining {
            self.store().places().close_to_outsiders();
        } else {
            self.store().places().close();
        }
    }

    /// Whether no task is queued and none can come.
    fn is_closed_and_empty(&self) -> bool {
        self.ctl.load().has_reached(Phase::Shutdown) && {
            self.close_gate(Phase::Shutdown);
            self.store().len() == 0
        }
    }

    /// Whether a worker without a task should leave.
    pub(super) fn has_no_more_work(&self) -> bool {
        (self.ctl.load().has_reached(Phase::Stop) && !self.is_handoff()) || self.is_closed_and_empty()
    }

    /// Takes whichever steps towards termination are due (edges 2, 4 and 5), and tells those who wait.
    #[cold]
    pub(super) fn try_terminate(&self) {
        if cfg!(feature = "std") && self.ctl.load().phase() == Phase::Draining {
            self.close_gate(Phase::Draining);
            if self.is_idle() {
                self.close(Phase::Shutdown);
            }
        }
        if self.has_no_more_work() {
            self.wake(Wake::Everyone);
        }
        if self.is_closed_and_empty() && !self.is_termination_delayed() && self.ctl.begin_tidying() {
            self.host.on_tidying();
            let _ = self.ctl.advance(Phase::Terminated);
            self.host.on_terminated();
        }
        self.announce_change();
    }

    /// Keeps the pool from terminating until `allow_termination`. Only a worker may call it.
    #[cfg(feature = "std")]
    pub(crate) fn delay_termination(&self) {
        self.termination_delays.fetch_add(1, AcqRel);
    }

    #[cfg(feature = "std")]
    pub(crate) fn allow_termination(&self) {
        self.termination_delays.fetch_sub(1, AcqRel);
        // Its partner is the barrier of whoever removes the last worker, or shuts the pool down.
        fence(SeqCst);
        self.check_for_idleness();
    }

    fn is_termination_delayed(&self) -> bool {
        // A worker may still add a delay, so the workers are read first.
        #[cfg(feature = "std")]
        return H::STARTS_THREADS
            && (self.ctl.load().workers() > 0 || self.termination_delays.load(Acquire) > 0);
        #[cfg(not(feature = "std"))]
        false
    }

    /// Whether there was an instant when no task was queued, running or waiting for a thread.
    fn is_idle(&self) -> bool {
        self.has_had_at_most(0, || self.store().len() == 0)
    }

    /// Whether there was an instant when the queue `is_empty` and at most `busy` workers had a task.
    fn has_had_at_most(&self, busy: usize, is_empty: impl Fn() -> bool) -> bool {
        // A task is marked running before its place is freed, and queues others while it runs. So
        // if no seat changes around an empty queue, nothing was missed on its way between them.
        let progress = || {
            let mut allowed = busy;
            each_seat(self.host.rows()).try_fold(0usize, |sum, seat| {
                let (stage, steps) = seat.progress.read();
                allowed = allowed.checked_sub(usize::from(stage != Stage::Free))?;
                Some(sum.wrapping_add(steps))
            })
        };
        fence(SeqCst);
        loop {
            let Some(before) = progress() else { return false };
            let is_empty = is_empty() && self.live_workers() == self.ctl.load().workers();
            if progress() == Some(before) {
                return is_empty;
            }
        }
    }

    pub(crate) fn wait_idle(&self) {
        self.wait_idle_until(None);
    }

    /// Returns false if the deadline, on the host's `real_time`, came first.
    pub(crate) fn wait_idle_until(&self, deadline: Option<Duration>) -> bool {
        let IdleWaits { begun, answered } = &self.idle_waits;
        let covers = |last: usize, call: usize| last.wrapping_sub(call).cast_signed() >= 0;
        let this_call = begun.fetch_add(1, AcqRel).wrapping_add(1);
        self.changes.wait_until(self.host.real_time(), deadline, || {
            // Read first: a call that begins later may follow a submission that the look misses.
            let last = begun.load(Acquire);
            let answer = |so_far| (!covers(so_far, last)).then_some(last);
            if self.is_idle() && answered.fetch_update(AcqRel, Acquire, answer).is_ok() {
                fence(SeqCst);
                self.announce_change();
            }
            covers(answered.load(Acquire), this_call)
        })
    }

    /// For a worker of a draining pool: waits until the others have nothing left that they could do.
    #[cfg(feature = "std")]
    pub(crate) fn wait_for_other_workers(&self, deadline: Option<Duration>) {
        let holds_only_what_waits_for_us = || {
            self.store().len() <= self.futures_being_polled() + self.waiting_rooms.count_behind_this_thread()
        };
        let is_over = || self.has_one_worker() || self.has_had_at_most(1, holds_only_what_waits_for_us);
        self.while_draining(|| _ = self.changes.wait_until(self.host.real_time(), deadline, is_over));
    }

    /// On behalf of a future of a draining pool: waits until that future is all that is left.
    #[cfg(feature = "std")]
    pub(crate) fn wait_for_all_but_one_future(&self, deadline: Option<Duration>, future: &Hold) {
        let holds_only_that = || self.store().len() <= 1 + self.waiting_rooms.count_behind(future);
        self.changes.wait_until(self.host.real_time(), deadline, || {
            future.is_finished() || self.has_had_at_most(0, holds_only_that)
        });
    }

    pub(crate) fn await_termination(&self, limit: Duration) -> bool {
        let is_terminated = || self.ctl.load().has_reached(Phase::Terminated);
        self.changes.wait_until(
            self.host.real_time(),
            deadline_after(self.host.real_time(), limit),
            is_terminated,
        )
    }
}
