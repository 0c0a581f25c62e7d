//! Sleeping and waking workers, so that no wake-up is lost and few are made.
//!
//! A worker is *running* a task, *searching* for one, or *asleep*. Searching means awake without a
//! task. A worker counts as asleep from just before its last look.
//!
//! 1. A submitter queues its task, passes a full barrier, and reads the counts here. If a worker is
//!    asleep and none is searching, it wakes one.
//! 2. A worker that stops searching writes the counts here, passes a full barrier, and looks for
//!    tasks. If it was about to sleep and sees one, it stays awake. If it has found a task and sees
//!    more, it wakes sleepers for those.
//!
//! One of the two barriers comes first. So either the submitter sees that nobody searches, or the
//! searcher sees the task.
//!
//! A sleeper that has been woken, but is not running yet, is *on its way*. A waker that comes upon
//! one counts it as woken, since it is about to search. That is unless it is *late*: the system may have
//! put it behind a busy thread for a whole time slice, while another worker could start at once.
//!
//! The worker that fell asleep last is woken first. Its caches are warm, and it is the likeliest to
//! have a processor to itself. After it come the lowest seats, so surplus workers are left to time out.

use core::time::Duration;

use super::Host;
use super::seat::{Seat, SeatId, SeatRef, each_row};
use crate::platform::{Platform, WaitWord};
use crate::sync::{AcqRel, Acquire, AtomicUsize, CachePadded, Relaxed, Release, const_fn, fence_after_rmw};

/// How many workers to wake.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wake {
    /// None if a worker is searching. Otherwise as many as it takes for this many to be on their way.
    UnlessSearching(usize),
    /// One more, whoever searches or is on its way. Work is piling up, so those may have stalled.
    Forced,
    Everyone,
}

impl Wake {
    pub(super) const ONE: Self = Self::UnlessSearching(1);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sleep {
    Awake,
    Asleep,
    /// A waker has chosen this worker, and may not have told the platform yet.
    Chosen,
    /// The platform has been told to wake it.
    Told,
}

/// The word that a worker sleeps on. Its low bits are a `Sleep`. The rest counts the worker's sleeps,
/// so that a slow waker cannot mistake a later sleep for the one that it ended.
pub(super) struct WakeWord {
    word: WaitWord,
    /// When the worker was last chosen, in wrapping microseconds, or `LATE`. It is only a hint, so loom
    /// need not see it.
    #[cfg(feature = "std")]
    chosen_at: core::sync::atomic::AtomicU32,
}

impl WakeWord {
    const STATES: u32 = 4;
    /// Marks a worker that has been found late, so that later submitters need not read the clock.
    #[cfg(feature = "std")]
    const LATE: u32 = u32::MAX;

    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                word: WaitWord::new(),
                #[cfg(feature = "std")]
                chosen_at: core::sync::atomic::AtomicU32::new(0),
            }
        }
    }

    /// For the seat's own worker. Overwriting a waker's choice is fine: we look for tasks next.
    fn enter(&self, state: Sleep) -> u32 {
        let word = (self.word.0.load(Relaxed) | (Self::STATES - 1)).wrapping_add(1) | state as u32;
        self.word.0.swap(word, AcqRel);
        word
    }

    /// Wakes the worker if it sleeps, and returns what it was doing.
    fn wake(&self, host: &impl Host, wake: Wake) -> Sleep {
        let mut word = self.word.load();
        let in_state = |word: u32, state: Sleep| word & !(Self::STATES - 1) | state as u32;
        let was = loop {
            let state =
                [Sleep::Awake, Sleep::Asleep, Sleep::Chosen, Sleep::Told][(word % Self::STATES) as usize];
            match state {
                Sleep::Asleep => {
                    match self.word.0.compare_exchange(word, in_state(word, Sleep::Chosen), AcqRel, Acquire) {
                        Ok(_) => break state,
                        Err(now) => word = now,
                    }
                }
                // Its waker may have stalled, so repeat the call.
                Sleep::Chosen if !matches!(wake, Wake::UnlessSearching(_)) => break state,
                _ => return state,
            }
        };
        #[cfg(feature = "std")]
        if let Some(now) = host.wake_clock() {
            self.chosen_at.store(now.as_micros() as u32, Relaxed);
        }
        host.platform().wake_one(&self.word);
        let _ = self.word.0.compare_exchange(
            in_state(word, Sleep::Chosen),
            in_state(word, Sleep::Told),
            Relaxed,
            Relaxed,
        );
        was
    }

    /// Whether a worker that `was` on its way should be running by now.
    #[cfg(feature = "std")]
    fn is_late(&self, was: Sleep, host: &impl Host) -> bool {
        // Only after `Told` is the time that of this wake-up.
        if was != Sleep::Told {
            return false;
        }
        let chosen_at = self.chosen_at.load(Relaxed);
        chosen_at == Self::LATE
            || host.wake_clock().is_some_and(|now| {
                let waited = (now.as_micros() as u32).wrapping_sub(chosen_at).cast_signed();
                waited > crate::tuning::LATE_WAKE.as_micros() as i32
                    && self.chosen_at.compare_exchange(chosen_at, Self::LATE, Relaxed, Relaxed).is_ok()
            })
    }
}

/// Shows that a worker has announced a sleep. It holds the value that a waker will change.
#[must_use]
pub(super) struct SleepToken(u32);

impl SleepToken {
    pub(super) fn sleep(
        &self,
        seat: SeatRef<'_>,
        platform: &(impl Platform + ?Sized),
        deadline: Option<Duration>,
    ) {
        platform.wait(&seat.wake.word, self.0, deadline);
    }
}

struct Sleepers {
    count: AtomicUsize,
    /// The seat of the last worker to fall asleep. It is only a hint, so loom need not see it.
    latest: core::sync::atomic::AtomicUsize,
}

pub(super) struct Idle {
    /// Rarely written under load, so a submitter that reads a count of zero misses no cache line.
    sleepers: CachePadded<Sleepers>,
    searching: CachePadded<AtomicUsize>,
    /// How many tasks had been completed when a submitter last found a backlog.
    progress_seen: CachePadded<AtomicUsize>,
}

impl Idle {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                sleepers: CachePadded::new(Sleepers {
                    count: AtomicUsize::new(0),
                    latest: core::sync::atomic::AtomicUsize::new(0),
                }),
                searching: CachePadded::new(AtomicUsize::new(0)),
                progress_seen: CachePadded::new(AtomicUsize::new(0)),
            }
        }
    }

    /// Sleepers include those that are woken but not yet running, and waiting workers that watch the queue.
    #[inline]
    pub(super) fn has_sleepers(&self) -> bool {
        self.sleepers.count.load(Acquire) != 0
    }

    /// Counts the waiting workers as one sleeper, so that submitters call for them.
    /// It passes a full barrier.
    #[cfg(feature = "std")]
    pub(super) fn add_waiter(&self) {
        self.sleepers.count.fetch_add(1, Release);
        fence_after_rmw();
    }

    #[cfg(feature = "std")]
    pub(super) fn remove_waiter(&self) {
        self.sleepers.count.fetch_sub(1, Release);
    }

    /// Records `progress`, and returns whether it is what it was at the last call.
    pub(super) fn has_stalled_since_last_check(&self, progress: usize) -> bool {
        self.progress_seen.load(Relaxed) == progress || self.progress_seen.swap(progress, Relaxed) == progress
    }

    /// Passes a full barrier, and returns how many other workers are searching.
    #[inline]
    pub(super) fn begin_search(&self) -> usize {
        let others = self.searching.fetch_add(1, AcqRel);
        fence_after_rmw();
        others
    }

    /// Passes a full barrier. The caller then wakes a worker if one is needed.
    #[inline]
    pub(super) fn end_search(&self) {
        self.searching.fetch_sub(1, AcqRel);
        fence_after_rmw();
    }

    /// Turns a searcher into a sleeper and passes a full barrier. The caller then looks for tasks.
    pub(super) fn begin_sleep(&self, seat: SeatRef<'_>) -> SleepToken {
        let word = seat.wake.enter(Sleep::Asleep);
        seat.row.asleep.fetch_or(seat.bit(), Release);
        self.sleepers.latest.store(seat.id.index(), Relaxed);
        self.sleepers.count.fetch_add(1, Release);
        self.end_search();
        SleepToken(word)
    }

    /// Turns a sleeper into a searcher, whether it was woken or timed out.
    pub(super) fn end_sleep(&self, seat: SeatRef<'_>, _: SleepToken) {
        self.begin_search();
        seat.wake.enter(Sleep::Awake);
        seat.row.asleep.fetch_and(!seat.bit(), Release);
        self.sleepers.count.fetch_sub(1, Release);
        fence_after_rmw();
    }

    /// Call after a full barrier.
    #[inline]
    pub(super) fn wake(&self, host: &impl Host, wake: Wake) {
        // A worker counts as asleep before it stops counting as searching. So if we see no sleeper,
        // any worker that is on its way to sleep has its barrier and its last look still to come.
        if self.has_sleepers()
            && (!matches!(wake, Wake::UnlessSearching(_)) || self.searching.load(Acquire) == 0)
        {
            self.wake_sleepers(host, wake);
        }
    }

    #[inline(never)]
    fn wake_sleepers(&self, host: &impl Host, wake: Wake) {
        let (rows, mut on_their_way) = (host.rows(), 0);
        // If several are late, there is no free processor, and waking more would not help.
        #[cfg(feature = "std")]
        let mut has_passed_over_one = false;
        let mut is_enough_after = |seat: &Seat| match (wake, seat.wake.wake(host, wake)) {
            #[cfg(feature = "std")]
            (Wake::UnlessSearching(_), was) if !has_passed_over_one && seat.wake.is_late(was, host) => {
                has_passed_over_one = true;
                false
            }
            (Wake::UnlessSearching(enough), _) => {
                on_their_way += 1;
                on_their_way >= enough
            }
            (Wake::Forced, was) => was == Sleep::Asleep,
            (Wake::Everyone, _) => false,
        };
        // On bare metal this preference is not worth its code size.
        let latest = cfg!(feature = "std")
            .then(|| SeatRef::find(rows, SeatId(self.sleepers.latest.load(Relaxed))))
            .flatten()
            .filter(|seat| seat.row.asleep.load(Acquire) & seat.bit() != 0);
        if latest.is_some_and(|seat| is_enough_after(&seat)) {
            return;
        }
        for row in each_row(rows) {
            let visited = latest.filter(|seat| core::ptr::addr_eq(seat.row, row)).map_or(0, SeatRef::bit);
            if row.seats_in(row.asleep.load(Acquire) & !visited).any(&mut is_enough_after) {
                return;
            }
        }
    }
}
