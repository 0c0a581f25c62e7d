//! Running one step of a future, and ending a future that is not to go on.
//!
//! A future's place goes with its step. Whoever ends the future has the step, and frees the place.
//!
//! Stopping a pool takes every future that is queued or suspended. It does not wait for those that are
//! being polled, which each seat counts. A worker changes that count, passes a full barrier and then
//! looks whether the pool has stopped. So either the stopper waits for the future, or the worker ends it.

use super::ctl::Phase;
use super::seat::each_seat;
use super::steps::Trigger;
use super::{Ending, Engine, Host, Local, SeatId};
use crate::queue::Rank;
use crate::sync::{Acquire, Relaxed, Release};
use crate::task::{Hold, PanicHook, Polled, Polling, Receipt, Stub, Suspension, Task, contain};

/// The worker that has taken a step.
pub(crate) struct Poller<'a, H: Host> {
    pub(crate) seat: SeatId,
    pub(crate) local: &'a Local<H>,
    /// How the next step is queued if the future has woken itself.
    pub(crate) after_yield: Trigger,
    pub(crate) on_panic: Option<&'a PanicHook>,
}

impl<H: Host> Engine<H> {
    /// Runs a step. `poll` is the host's way of polling the future once. One that has woken itself is
    /// polled again on the spot for as long as it `may_go_on`.
    #[inline]
    pub(crate) fn run_step(
        &self,
        step: Stub,
        poller: Poller<'_, H>,
        mut poll: impl FnMut(Polling) -> Polled,
        mut may_go_on: impl FnMut() -> bool,
    ) -> (Ending, Option<Receipt>) {
        let seat = self.seat(poller.seat);
        let outer_polls = seat.polls.load(Relaxed);
        seat.polls.store(outer_polls + 1, Release);
        let future = contain(poller.on_panic, || step.begin_poll()).flatten();
        self.tell_stopper();
        let future = match future {
            Some(future) if future.is_new() || !self.must_end(&future) => future,
            unwanted => {
                seat.polls.store(outer_polls, Release);
                return self.end_early(unwanted, poller.on_panic);
            }
        };
        let mut polled = poll(future);
        while let Polled::Pending(future) = &polled
            && future.is_woken()
            && may_go_on()
        {
            future.begin_next_poll();
            match polled {
                Polled::Pending(future) if !self.must_end(&future) => polled = poll(future),
                // `suspend` finds the same reason to end it.
                _ => break,
            }
        }
        seat.polls.store(outer_polls, Release);
        match polled {
            Polled::Pending(future) => self.suspend(future, &poller),
            Polled::Ready(receipt) => {
                self.release_place();
                let ending = match &receipt {
                    receipt if receipt.is_panic() => Ending::Panicked,
                    receipt if receipt.is_expiry() => Ending::Expired,
                    _ => Ending::Returned,
                };
                (ending, Some(receipt))
            }
        }
    }

    #[inline]
    fn must_end(&self, future: &Polling) -> bool {
        future.is_abandoned() || future.is_cancelled() || self.ctl.load().has_reached(Phase::Stop)
    }

    #[inline]
    fn suspend(&self, mut future: Polling, poller: &Poller<'_, H>) -> (Ending, Option<Receipt>) {
        // Whoever cancels or stops from here on wakes the future, so the check need not be repeated
        // for one that is suspended.
        future.list_in(&self.suspended);
        if self.must_end(&future) {
            return self.end_early(Some(future), poller.on_panic);
        }
        match future.suspend() {
            Suspension::Suspended => {}
            Suspension::Woken(future) if !self.must_end(&future) => {
                self.queue_poll(future.into_step(), Some(poller.local), poller.after_yield);
            }
            Suspension::Woken(future) | Suspension::Abandoned(future) => {
                return self.end_early(Some(future), poller.on_panic);
            }
        }
        (Ending::Suspended, None)
    }

    /// Drops a future that a worker has taken. There is none if it was cancelled before it started.
    #[cold]
    fn end_early(&self, future: Option<Polling>, on_panic: Option<&PanicHook>) -> (Ending, Option<Receipt>) {
        self.release_place();
        let receipt = future.map(|future| {
            if future.is_abandoned() {
                self.counters.discarded.increment()
            } else {
                self.count_cancelled()
            }
            future.abort(on_panic)
        });
        (Ending::Skipped, receipt)
    }

    /// Queues the step of a future that has been woken.
    #[inline]
    pub(crate) fn queue_poll(&self, step: Stub, local: Option<&Local<H>>, trigger: Trigger) {
        let rank = Rank::Priority(step.future_priority());
        let mut task = Task::from_stub(step);
        if self.host.is_forked() {
            // The future belongs to the parent process.
            std::mem::forget(task);
        } else if self.queue_step(&mut task, &rank, local, trigger).is_err() {
            self.discard(&mut task);
        }
    }

    /// Ends a future that has been told to stop, if it is suspended or `withdraw` gets it out of the
    /// queue. Otherwise a worker has it, and will end it. Returns whether this call did.
    pub(crate) fn end_future(&self, future: &Hold, withdraw: impl FnOnce() -> Option<Task>) -> bool {
        let mut task = if let Some(step) = future.wake_future() {
            Task::from_stub(step)
        } else if let Some(task) = withdraw() {
            self.give_free_worker();
            task
        } else {
            return false;
        };
        self.release_place();
        self.discard(&mut task);
        true
    }

    /// How many futures are being polled.
    pub(super) fn futures_being_polled(&self) -> usize {
        each_seat(self.host.rows()).map(|seat| seat.polls.load(Acquire)).sum()
    }
}
