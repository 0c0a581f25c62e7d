//! Waiting for room in the queue, and getting a turn at it.
//!
//! A freed place goes to whoever asks first, and a waiter that has to be woken is slower than a
//! submitter that is running. So a waiter that wakes to find the place gone *books* the next one,
//! and submitters without a booking must leave that free.

use core::time::Duration;

use super::{Engine, Host, Submission};
use crate::error::Reason;
use crate::platform::{SPINNER, deadline_after, has_passed, real_time};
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
    /// One attempt of a submitter that waits for room.
    pub(crate) fn admit_waiter(
        &self,
        task: &mut Task,
        submission: Submission<'_, H>,
        wait: &mut RoomWait,
    ) -> Result<(), Reason> {
        if *wait != RoomWait::Booked {
            // A worker never waits for room, so for it no answer may be put off.
            let standing = if submission.local.is_some() { Standing::Ordinary } else { Standing::Waiting };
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
        if submission.origin() == Origin::Worker || self.host.is_starting_thread() {
            return Err(Reason::WouldDeadlock);
        }
        let deadline = deadline_after(self.platform(), limit);
        self.spin_for_room(task, submission, limit)
            .or_else(|| self.sleep_for_room(task, submission, deadline))
            .unwrap_or(Err(Reason::TimedOut))
    }

    /// The brief wait that comes before the one that is woken. With `None` the task is not in yet.
    fn spin_for_room(
        &self,
        task: &mut Task,
        submission: Submission<'_, H>,
        limit: Duration,
    ) -> Option<Result<(), Reason>> {
        if self.host.most_spinners() == 0 || limit.is_zero() {
            return None;
        }
        let (start, frees) = (real_time::precise(), self.store().places().count_frees());
        SPINNER.with(|spinner| {
            // Each look takes the workers' cache line, so let a good part of the queue empty first.
            spinner.extend_streak((self.capacity() / 2).try_into().unwrap_or(u32::MAX));
            spinner.spin(|| self.has_room().then_some(()))
        })?;
        // Behind a long queue this task could not start soon anyway. Taking each place as it comes free
        // would keep this thread spinning, on a core that the workers could use.
        let time_a_task = (real_time::precise() - start) / frees().max(1).try_into().unwrap_or(u32::MAX);
        let backlog = time_a_task.saturating_mul(self.store().len().try_into().unwrap_or(u32::MAX));
        if backlog >= LONG_BACKLOG && limit >= LONG_BACKLOG {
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
            // An attempt that failed for lack of memory has not done this.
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
