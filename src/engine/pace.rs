//! Keeping a worker from slowing the submitters and the other workers, when tasks are tiny.
//!
//! Moving a cache line between cores takes longer than a tiny task. A worker that follows a
//! submitter slot by slot, or takes turns with another worker, pays that for every task.

use core::cell::Cell;
use core::time::Duration;

use super::trail::Trail;
use crate::platform::{Platform, Spin};
use crate::queue::{Effort, Places};
use crate::sync::pause;

pub(super) struct Pace {
    /// Tasks taken since the worker last ran dry.
    streak: Cell<u32>,
    /// For this many more takes, a lost race is put down to chance.
    trusting: Cell<u32>,
    trail: Trail,
}

impl Pace {
    /// Bare metal would pay in flash for a cure to what only large processors suffer from.
    pub(super) const IS_ON: bool = cfg!(feature = "std");
    /// A submitter that waits for each result never gives a worker a longer streak.
    const LONGEST_CHANCE_STREAK: u32 = 2;
    /// In pauses, each of which is about as long as a submission.
    const TRAILING_LAG: u32 = 256;
    const LONGEST_LAG: u32 = 768;
    const PROBE_PAUSES: u32 = 48;
    const TRUSTED_TAKES: u32 = 64;
    /// One worker that takes a task this often is faster alone.
    const SOLO_PERIOD: Duration = Duration::from_nanos(150);

    pub(super) fn new() -> Self {
        Self { streak: Cell::new(0), trusting: Cell::new(0), trail: Trail::new() }
    }

    /// Counts a take, and says how hard to try.
    #[inline]
    pub(super) fn next_effort(&self) -> Effort {
        let streak = self.streak.get().wrapping_add(1);
        self.streak.set(streak);
        if Self::IS_ON && streak > self.trusting.get() { Effort::Glance } else { Effort::Quick }
    }

    /// Ends a streak, and says for how many pauses to let the submitter get ahead, so that slots
    /// can be fetched before their turn.
    pub(super) fn lag(&self, spin: &Spin, platform: &(impl Platform + ?Sized)) -> u32 {
        let streak = self.streak.replace(0);
        self.trusting.set(self.trusting.get().saturating_sub(streak));
        if !Self::IS_ON || spin.is_crowded() {
            return 0;
        }
        let shortest =
            if self.trail.should_pause(streak, || platform.now()) { Self::TRAILING_LAG } else { 0 };
        let earned = if streak > Self::LONGEST_CHANCE_STREAK { streak } else { 0 };
        earned.clamp(shortest, Self::LONGEST_LAG)
    }

    /// After a lost race, stays out of the way for as long as the others get through tasks at a
    /// rate that this worker would only lower. The caller counts as searching.
    pub(super) fn stand_by(
        &self,
        places: Places<'_>,
        completed: impl Fn() -> usize,
        step_aside: impl Fn(),
        platform: &(impl Platform + ?Sized),
    ) {
        let is_outpaced_during = |wait: &dyn Fn()| {
            let (start, freed, done) = (platform.now(), places.freed_ever(), completed());
            wait();
            // Evicted tasks were not worked on, and those of a deque are not contended for.
            let taken = places.freed_since(freed).min(completed().saturating_sub(done));
            taken > 1 && platform.now().saturating_sub(start) < Self::SOLO_PERIOD.saturating_mul(taken as u32)
        };
        self.streak.set(0);
        if Self::IS_ON && is_outpaced_during(&|| pause(Self::PROBE_PAUSES)) {
            while is_outpaced_during(&step_aside) {}
            self.trusting.set(0);
        } else {
            self.trusting.set(Self::TRUSTED_TAKES);
        }
    }
}
