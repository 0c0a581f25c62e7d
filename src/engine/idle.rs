//! Sleeping and waking workers, so that no wake-up is lost and few are made.
//!
//! A worker without a task *searches* for a while and then *sleeps*.
//!
//! 1. A submitter queues its task, passes a full barrier, and reads the state here.
//! 2. A worker that stops searching writes the state here, passes a full barrier, and looks for
//!    tasks: before it sleeps, and also when it has found one, to wake a worker for the next.
//!
//! So either the submitter sees that nobody searches and wakes a sleeper, or a worker sees the
//! task. A worker that is woken but not yet running counts as searching.
//!
//! The sleeper in the lowest seat is woken first, so that a surplus worker is left to time out.

use core::time::Duration;

use crossbeam_utils::CachePadded;

use super::seat::{Rows, SeatRef, each_row};
use crate::platform::{Platform, WaitWord};
use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, Release, const_fn, fence_after_rmw};

/// Whom a wake-up may rely on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    /// A worker that searches or is waking will do.
    Ordinary,
    /// Work is piling up, so those may have stalled. Wake another.
    Forced,
    Everyone,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sleep {
    Awake,
    Asleep,
    /// A waker has chosen this worker, and may not have told the platform yet.
    Chosen,
    Told,
}

/// A `Sleep`, above which a count tells one sleep from the next.
pub(super) struct WakeWord(WaitWord);

impl WakeWord {
    const STATES: u32 = 4;

    const_fn! {
        pub(super) fn new() -> Self {
            Self(WaitWord::new())
        }
    }

    /// For the seat's own worker. Overwriting a waker's choice is fine: we look for tasks next.
    fn enter(&self, state: Sleep) -> u32 {
        let word = (self.0.0.load(Relaxed) | (Self::STATES - 1)).wrapping_add(1) | state as u32;
        self.0.0.swap(word, AcqRel);
        word
    }

    /// Wakes the worker if it sleeps, and returns what it was doing.
    fn wake(&self, platform: &(impl Platform + ?Sized), urgency: Urgency) -> Sleep {
        let mut word = self.0.load();
        let in_state = |word: u32, state: Sleep| word & !(Self::STATES - 1) | state as u32;
        let was = loop {
            let state =
                [Sleep::Awake, Sleep::Asleep, Sleep::Chosen, Sleep::Told][(word % Self::STATES) as usize];
            match state {
                Sleep::Asleep => {
                    match self.0.0.compare_exchange(word, in_state(word, Sleep::Chosen), AcqRel, Acquire) {
                        Ok(_) => break state,
                        Err(now) => word = now,
                    }
                }
                // Its waker may have stalled, so repeat the call.
                Sleep::Chosen if urgency != Urgency::Ordinary => break state,
                _ => return state,
            }
        };
        platform.wake_one(&self.0);
        let _ = self.0.0.compare_exchange(
            in_state(word, Sleep::Chosen),
            in_state(word, Sleep::Told),
            Relaxed,
            Relaxed,
        );
        was
    }
}

/// A worker's announcement that it is about to sleep.
#[must_use]
pub(super) struct Drowsy(u32);

impl Drowsy {
    pub(super) fn sleep(
        &self,
        seat: SeatRef<'_>,
        platform: &(impl Platform + ?Sized),
        deadline: Option<Duration>,
    ) {
        platform.wait(&seat.wake.0, self.0, deadline);
    }
}

pub(super) struct Idle {
    /// Rarely written under load, so a submitter that reads zero here misses no cache line.
    sleeping: CachePadded<AtomicUsize>,
    searching: CachePadded<AtomicUsize>,
    /// Searchers that are leaving the processor to others for a while. A stale reading only costs
    /// a wake-up or a nap's delay.
    napping: AtomicUsize,
    /// How many tasks had been completed when a submitter last found a backlog.
    progress_seen: CachePadded<AtomicUsize>,
}

impl Idle {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                sleeping: CachePadded::new(AtomicUsize::new(0)),
                searching: CachePadded::new(AtomicUsize::new(0)),
                napping: AtomicUsize::new(0),
                progress_seen: CachePadded::new(AtomicUsize::new(0)),
            }
        }
    }

    /// It includes those that are woken but not yet running.
    #[inline]
    pub(super) fn sleepers(&self) -> usize {
        self.sleeping.load(Acquire)
    }

    #[inline]
    pub(super) fn has_sleepers(&self) -> bool {
        self.sleepers() != 0
    }

    /// One that naps would come back for a task, but too late to be relied on.
    #[inline]
    fn has_alert_searcher(&self) -> bool {
        self.searching.load(Acquire) > self.napping.load(Relaxed)
    }

    /// For a searcher: naps, if another one stays awake.
    pub(super) fn make_way(&self, platform: &(impl Platform + ?Sized)) {
        let one_more = |napping| (napping + 1 < self.searching.load(Relaxed)).then_some(napping + 1);
        if self.napping.fetch_update(Relaxed, Relaxed, one_more).is_ok() {
            platform.nap();
            self.napping.fetch_sub(1, Relaxed);
        }
    }

    /// Whether `progress` is what it was at the last call.
    pub(super) fn is_stuck_at(&self, progress: usize) -> bool {
        self.progress_seen.load(Relaxed) == progress || self.progress_seen.swap(progress, Relaxed) == progress
    }

    /// Passes a full barrier.
    #[inline]
    pub(super) fn begin_search(&self) {
        self.searching.fetch_add(1, AcqRel);
        fence_after_rmw();
    }

    /// Passes a full barrier. The caller then wakes a worker if one is needed.
    #[inline]
    pub(super) fn end_search(&self) {
        self.searching.fetch_sub(1, AcqRel);
        fence_after_rmw();
    }

    /// Turns a searcher into a sleeper and passes a full barrier. The caller then looks for tasks.
    pub(super) fn begin_sleep(&self, seat: SeatRef<'_>) -> Drowsy {
        let word = seat.wake.enter(Sleep::Asleep);
        seat.row.asleep.fetch_or(seat.bit(), Release);
        self.sleeping.fetch_add(1, Release);
        self.end_search();
        Drowsy(word)
    }

    /// Turns a sleeper into a searcher, whether it was woken or timed out.
    pub(super) fn end_sleep(&self, seat: SeatRef<'_>, _: Drowsy) {
        self.begin_search();
        seat.wake.enter(Sleep::Awake);
        seat.row.asleep.fetch_and(!seat.bit(), Release);
        self.sleeping.fetch_sub(1, Release);
        fence_after_rmw();
    }

    /// Call after a full barrier.
    #[inline]
    pub(super) fn wake(&self, rows: &impl Rows, platform: &(impl Platform + ?Sized), urgency: Urgency) {
        // A searcher becomes a sleeper before it stops being a searcher. Without a sleeper here,
        // the barrier of one that is on its way is still to come.
        if self.has_sleepers() && (urgency != Urgency::Ordinary || !self.has_alert_searcher()) {
            Self::wake_sleeper(rows, platform, urgency);
        }
    }

    #[inline(never)]
    fn wake_sleeper(rows: &impl Rows, platform: &(impl Platform + ?Sized), urgency: Urgency) {
        for row in each_row(rows) {
            let mut asleep = row.asleep.load(Acquire);
            while let Some(seat) = row.seats.get(asleep.trailing_zeros() as usize) {
                match (urgency, seat.wake.wake(platform, urgency)) {
                    (Urgency::Ordinary, _) | (Urgency::Forced, Sleep::Asleep) => return,
                    _ => asleep &= asleep - 1,
                }
            }
        }
    }
}

#[cfg(all(test, ctlpool_loom))]
mod models;
