//! Waiting for room in the queue, and getting a turn at it.
//!
//! A freed place goes to whoever asks first, and a waiter that has to be woken is slower than a
//! submitter that is running. So a waiter that wakes to find the place gone *books* the next one,
//! and submitters without a booking must leave that free.

use core::time::Duration;

use super::{Engine, Host, Submission};
use crate::error::Reason;
use crate::platform::{Platform, SPINNER, deadline_after, has_passed, real_time};
use crate::queue::{Origin, Standing, Store};
use crate::task::Task;
use crate::tuning::{LONG_BACKLOG, REFILL_PAUSE};

/// How far a submitter has got with waiting for room. It must end with `Engine::end_wait_for_room`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum RoomWait {
    #[default]
    New,
    HasSlept,
    Booked,
}

impl RoomWait {
    /// Notes that the next attempt comes after a sleep.
    pub(crate) fn before_sleep(&mut self) {
        if *self == Self::New {
            *self = Self::HasSlept;
        }
    }
}

impl<H: Host> Engine<H> {
    /// Whether room can come while this thread waits for it.
    pub(crate) fn may_wait_for_room(&self, submission: Submission<'_, H>) -> bool {
        submission.origin() == Origin::Outside && !self.host.is_waiting_for_this_thread()
    }

    /// One attempt of a submitter that waits for room.
    pub(crate) fn admit_waiter(
        &self,
        task: &mut Task,
        submission: Submission<'_, H>,
        wait: &mut RoomWait,
    ) -> Result<(), Reason> {
        if *wait != RoomWait::Booked {
            // A thread that cannot wait needs a final answer now.
            let standing =
                if self.may_wait_for_room(submission) { Standing::Waiting } else { Standing::Ordinary };
            match self.admit(task, Submission { standing, ..submission }) {
                Err(Reason::Full) if *wait == RoomWait::HasSlept => self.store().places().book(),
                outcome => return outcome,
            }
            *wait = RoomWait::Booked;
        }
        self.admit_in_full(None, task, Submission { standing: Standing::Booked, ..submission })
    }

    /// Gives up a booking, whether it was used or not. That may make room for another waiter.
    pub(crate) fn end_wait_for_room(&self, wait: &mut RoomWait) {
        if core::mem::take(wait) == RoomWait::Booked {
            self.store().places().unbook();
            if self.has_room() {
                self.announce_room();
            }
        }
    }

    fn has_room(&self) -> bool {
        self.store().len() < self.store().places().limit()
    }

    /// The blocking policies: waits at most `limit` to admit a task that found the pool full.
    pub(super) fn block(
        &self,
        task: &mut Task,
        submission: Submission<'_, H>,
        limit: Duration,
    ) -> Result<(), Reason> {
        self.counters.rejected.increment();
        if !self.may_wait_for_room(submission) {
            return Err(Reason::WouldDeadlock);
        }
        let deadline = deadline_after(self.platform(), limit);
        self.wait_briefly_for_room(task, submission, deadline)
            .or_else(|| self.sleep_for_room(task, submission, deadline))
            .unwrap_or(Err(Reason::TimedOut))
    }

    /// Spins until there is room, may pause, and then tries once. With `None` the task is not in yet.
    fn wait_briefly_for_room(
        &self,
        task: &mut Task,
        submission: Submission<'_, H>,
        deadline: Option<Duration>,
    ) -> Option<Result<(), Reason>> {
        if self.host.most_spinners() == 0 || has_passed(self.platform(), deadline) {
            return None;
        }
        let (start, freed_since_start) = (real_time::precise(), self.store().places().count_frees());
        SPINNER.with(|spinner| {
            // Each look takes the workers' cache line, so put off the first as if behind half a queue.
            spinner.extend_streak((self.capacity() / 2).try_into().unwrap_or(u32::MAX));
            spinner.spin(|| self.has_room().then_some(()))
        })?;
        // Taking each place as it comes free would keep this thread spinning, on a core that the workers
        // could use. A long queue keeps them busy during a pause.
        let count = |places: usize| places.try_into().unwrap_or(u32::MAX);
        let time_per_place = (real_time::precise() - start) / count(freed_since_start().max(1));
        let backlog = time_per_place.saturating_mul(count(self.store().len()));
        let has_time = |deadline: Duration| deadline.saturating_sub(self.platform().now()) >= LONG_BACKLOG;
        if backlog >= LONG_BACKLOG && deadline.is_none_or(has_time) {
            std::thread::sleep(REFILL_PAUSE);
        }
        decided(self.admit_in_full(None, task, submission))
    }

    fn sleep_for_room(
        &self,
        task: &mut Task,
        submission: Submission<'_, H>,
        deadline: Option<Duration>,
    ) -> Option<Result<(), Reason>> {
        let (mut wait, mut outcome) = (RoomWait::New, None);
        loop {
            // Nobody announces that a queued task has expired, so wake for that too.
            let expiry = H::next_expiry(self);
            self.room.wait_until(self.platform(), deadline.into_iter().chain(expiry).min(), || {
                outcome = outcome.or_else(|| decided(self.admit_waiter(task, submission, &mut wait)));
                wait.before_sleep();
                outcome.is_some() || H::next_expiry(self) != expiry
            });
            if outcome.is_some() || has_passed(self.platform(), deadline) {
                break;
            }
            // An attempt that failed for lack of memory has not dropped the expired tasks.
            H::drop_expired(self);
        }
        self.end_wait_for_room(&mut wait);
        if self.has_room() {
            // One task that is taken can open up many slots, and wakes only one of us.
            self.room.notify_one(self.platform());
        }
        outcome
    }
}

/// The outcome of an attempt, unless the submitter has to go on waiting.
fn decided(outcome: Result<(), Reason>) -> Option<Result<(), Reason>> {
    (outcome != Err(Reason::Full)).then_some(outcome)
}
