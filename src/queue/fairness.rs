//! Where a worker takes its next task from, so that none is passed over for long.
//!
//! A worker prefers the newest task of its own deque. That is the one in its cache, and it makes a
//! recursion go depth first, which keeps the deque short. Two rules limit the preference:
//!
//! 1. While the shared queue has tasks, the worker alternates between it and the deques in time
//!    slices, and gives it as long as it gave them.
//! 2. It takes an oldest task whenever the descendants of the last one are done, or have had their
//!    time. That is by turns one of its own, and one of a worker that is neglecting its deque.
//!
//! This file only decides. It is given the time and the lengths, and touches no queue.

use std::cell::Cell;
use std::time::Duration;

use crate::tuning::{DEEPEST_RECURSION, MOST_PATIENCE, NEGLECT, PATIENCE_PER_TASK, TIME_SLICE};

/// Whose turn it is under the first rule. The times are on the precise clock.
#[derive(Clone, Copy)]
enum Slice {
    /// The shared queue was empty at the last look, so nothing is being timed.
    Uncontested,
    Deques {
        since: Duration,
    },
    Shared {
        until: Duration,
    },
}

/// Which task of the deques is next under the second rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pick {
    OwnNewest,
    OwnOldest,
    /// The oldest of a neglected deque. If there is none, call `found_no_neglect` and ask again.
    NeglectedOldest,
}

/// What the worker knows of other workers' deques.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Neglect {
    /// It has looked since the coarse clock last moved, and found none neglected.
    None,
    /// One may be neglected, and has the next turn.
    Next,
    /// One has just had a turn, so the worker's own oldest task goes first.
    AfterOwn,
}

/// One worker's place in both rules.
pub(super) struct Fairness {
    /// The coarse time of this take.
    now: Cell<Duration>,
    /// The coarse time of the take before, if that was of the worker's own deque.
    own_task_began: Cell<Option<Duration>>,
    slice: Cell<Slice>,
    neglect: Cell<Neglect>,
    /// The deque's length once the last oldest task has left one successor at most. Anything above
    /// that is the recursion that it began.
    floor: Cell<usize>,
    /// When that recursion has had its time, on the coarse clock.
    patience_ends: Cell<Option<Duration>>,
    /// The longest that the recursion has made the deque, and how often it has set that record.
    peak: Cell<usize>,
    depth: Cell<u32>,
}

impl Fairness {
    pub(super) fn new() -> Self {
        Self {
            now: Cell::default(),
            own_task_began: Cell::new(None),
            slice: Cell::new(Slice::Uncontested),
            neglect: Cell::new(Neglect::None),
            floor: Cell::new(1),
            patience_ends: Cell::new(None),
            peak: Cell::new(1),
            depth: Cell::new(0),
        }
    }

    /// Begins a take at this time on the coarse clock. Returns whether that clock has moved.
    #[inline]
    pub(super) fn begin_take(&self, now: Duration) -> bool {
        let has_ticked = self.now.replace(now) != now;
        if has_ticked && self.neglect.get() == Neglect::None {
            self.neglect.set(Neglect::Next);
        }
        has_ticked
    }

    /// For a worker that finds the shared queue empty, or no deque in use.
    #[inline]
    pub(super) fn end_contest(&self) {
        self.slice.set(Slice::Uncontested);
    }

    /// For a worker that finds a task in the shared queue: whether to take it.
    pub(super) fn is_shared_turn(&self, deque_len: usize, precise_now: impl FnOnce() -> Duration) -> bool {
        let own_task_began = self.own_task_began.take();
        let has_rival = deque_len > 0 || self.neglect.get() != Neglect::None;
        let slice = self.slice.get();
        if !has_rival && !matches!(slice, Slice::Deques { .. }) {
            return true;
        }
        let now = precise_now();
        let next = match slice {
            Slice::Uncontested => {
                // The last task was not timed, but the coarse clock shows whether it was long.
                let last_task = own_task_began.map_or(Duration::ZERO, |began| self.now.get() - began);
                Slice::Shared { until: now + last_task.max(TIME_SLICE) }
            }
            Slice::Deques { since } if !has_rival || now - since >= TIME_SLICE => {
                Slice::Shared { until: now + (now - since) }
            }
            Slice::Shared { until } if now >= until => Slice::Deques { since: now },
            unfinished => unfinished,
        };
        self.slice.set(next);
        matches!(next, Slice::Shared { .. })
    }

    #[inline]
    pub(super) fn pick(&self, deque_len: usize) -> Pick {
        self.own_task_began.set((deque_len > 0).then(|| self.now.get()));
        if deque_len > self.floor.get() && self.recursion_may_go_on(deque_len) {
            return Pick::OwnNewest;
        }
        match self.neglect.get() {
            Neglect::None => {}
            Neglect::AfterOwn if deque_len > 0 => self.neglect.set(Neglect::Next),
            Neglect::Next | Neglect::AfterOwn => return Pick::NeglectedOldest,
        }
        self.set_floor(deque_len.max(1));
        // Popping is cheaper than stealing, and a lone task is both the oldest and the newest.
        if deque_len > 1 { Pick::OwnOldest } else { Pick::OwnNewest }
    }

    pub(super) fn took_neglected(&self, deque_len: usize) {
        self.neglect.set(Neglect::AfterOwn);
        self.set_floor(deque_len + 1);
    }

    pub(super) fn found_no_neglect(&self) {
        self.neglect.set(Neglect::None);
    }

    #[inline]
    fn set_floor(&self, floor: usize) {
        self.floor.set(floor);
        self.peak.set(floor);
        self.depth.set(0);
        self.patience_ends.set(None);
    }

    #[inline]
    fn recursion_may_go_on(&self, deque_len: usize) -> bool {
        if deque_len > self.peak.get() {
            self.peak.set(deque_len);
            self.depth.set(self.depth.get() + 1);
        }
        let end = self.patience_ends.get().unwrap_or_else(|| self.begin_patience());
        self.now.get() < end && self.depth.get() <= DEEPEST_RECURSION
    }

    fn begin_patience(&self) -> Duration {
        let tasks = self.floor.get().try_into().unwrap_or(u32::MAX);
        let end = self.now.get() + (NEGLECT + PATIENCE_PER_TASK * tasks).min(MOST_PATIENCE);
        self.patience_ends.set(Some(end));
        end
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
