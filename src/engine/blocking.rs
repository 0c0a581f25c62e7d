//! The blocking policies: waiting for room at the least cost to the workers.

use core::time::Duration;

use super::{Engine, Host, Submission};
use crate::error::Reason;
use crate::platform::{Platform, Round, Spin, deadline_after, has_passed};
use crate::queue::{Origin, Places, Store};
use crate::sync::{AtomicU32, AtomicUsize, Relaxed, const_fn};
use crate::task::Task;

/// What blocked submitters have learned of how room appears. Racing updates only spoil a guess.
pub(super) struct Outflow {
    spin: Spin,
    /// The freed count, and the wrapping microsecond, at which the last measurement ended.
    freed: AtomicUsize,
    micros: AtomicU32,
    /// The time between freed places.
    period_nanos: AtomicU32,
}

impl Outflow {
    /// A queue that takes longer to empty will not run dry during a nap.
    const LASTS_A_NAP_NANOS: u64 = 250_000;
    /// If places come further apart, a wake-up for each is cheap enough.
    const LONGEST_NAP_PERIOD_NANOS: u32 = 40_000;
    /// Long enough for a worker on another core to make room. Yielding sooner would hand the work
    /// to one on this core, at two context switches for each queueful.
    const ROUND_PAUSES: u32 = 128;

    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                spin: Spin::new(),
                freed: AtomicUsize::new(0),
                micros: AtomicU32::new(0),
                period_nanos: AtomicU32::new(u32::MAX),
            }
        }
    }

    /// Whether to come back for many places in a while, rather than be woken for each.
    fn is_worth_a_nap(
        &self,
        places: Places<'_>,
        capacity: usize,
        platform: &(impl Platform + ?Sized),
    ) -> bool {
        const SAMPLE: usize = 64;
        let freed = places.freed_since(self.freed.load(Relaxed));
        if freed >= SAMPLE {
            let now = platform.now().as_micros() as u32;
            let nanos = u64::from(now.wrapping_sub(self.micros.swap(now, Relaxed))) * 1000;
            self.freed.store(places.freed_ever(), Relaxed);
            self.period_nanos.store((nanos / freed as u64).try_into().unwrap_or(u32::MAX), Relaxed);
        }
        let period = self.period_nanos.load(Relaxed);
        period < Self::LONGEST_NAP_PERIOD_NANOS
            && u64::from(period).saturating_mul(capacity as u64) > Self::LASTS_A_NAP_NANOS
    }
}

impl<H: Host> Engine<H> {
    /// Waits at most `limit` to admit a task that found the pool full.
    pub(super) fn block(
        &self,
        task: &mut Task,
        submission: Submission<'_, H>,
        limit: Duration,
    ) -> Result<(), Reason> {
        self.tally.rejected.increment();
        if submission.origin() == Origin::Worker || self.host.is_starting_thread() {
            return Err(Reason::WouldDeadlock);
        }
        let (platform, places) = (self.platform(), self.store().places());
        let deadline = deadline_after(platform, limit);
        let mut outcome = Err(Reason::Full);
        let mut is_decided = || {
            if outcome == Err(Reason::Full) {
                outcome = self.admit_in_full(None, task, submission);
            }
            outcome != Err(Reason::Full)
        };
        let has_room = || self.store().len() < places.limit();
        let mut poll = || (has_passed(platform, deadline) || (has_room() && is_decided())).then_some(());
        let polled = if deadline.is_none() && self.outflow.is_worth_a_nap(places, self.capacity(), platform) {
            platform.nap();
            poll()
        } else {
            // Each look takes the workers' cache line, so let a good part of the queue empty first.
            let length = Outflow::ROUND_PAUSES;
            let between_looks = (self.capacity() / 2).min(length as usize) as u32;
            self.outflow.spin.poll_every(platform, Round { between_looks, length }, poll, || ())
        };
        if polled.is_none() {
            self.outflow.spin.time(platform, || self.sleep_for_room(deadline, is_decided));
            if has_room() {
                // One task that is taken can open up many slots, and wakes only one of us.
                self.room.notify_one(platform);
            }
        }
        outcome.map_err(|reason| if reason == Reason::Full { Reason::TimedOut } else { reason })
    }

    /// Sleeps until `is_decided` or the deadline. Nobody announces that a task has expired, so it
    /// also wakes by itself for that.
    fn sleep_for_room(&self, deadline: Option<Duration>, mut is_decided: impl FnMut() -> bool) {
        loop {
            let expiry = H::next_expiry(self);
            let until = deadline.into_iter().chain(expiry).min();
            let mut is_done = false;
            self.room.wait_until(self.platform(), until, || {
                is_done = is_decided();
                is_done || H::next_expiry(self) != expiry
            });
            if is_done || has_passed(self.platform(), deadline) {
                return;
            }
            // An attempt that failed for lack of memory has not done this.
            H::drop_expired(self);
        }
    }
}
