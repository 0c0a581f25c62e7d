//! Counting what happens, and reading the counts.

use core::time::Duration;

use super::seat::{Row, Seat, SeatId, Stage, each_row};
use super::{Ending, Engine, Host};
use crate::queue::{Store, UNLIMITED};
use crate::sync::{AtomicUsize, CachePadded, Counter, Relaxed, const_fn};

/// A pool's gauges, counters and limits.
///
/// The fields are read one after another, so they add up only while nothing moves. Without 64-bit
/// atomics each count wraps at 2³².
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Workers.
    #[doc(alias = "getPoolSize")]
    pub threads: usize,
    /// The most workers there have been at once.
    #[doc(alias = "getLargestPoolSize")]
    pub peak_threads: usize,
    /// Workers that have a task.
    #[doc(alias = "getActiveCount")]
    pub active: usize,
    /// Tasks that hold a queue place: those that wait for a worker or their key, and futures until they end.
    pub queued: usize,
    /// Tasks that ended on a worker, panics included.
    #[doc(alias = "getCompletedTaskCount")]
    pub completed: u64,
    /// Those of `completed` that panicked.
    pub panicked: u64,
    /// Submissions that went to a policy, whatever it did.
    pub rejected: u64,
    /// Tasks that the pool dropped without running them, and futures that nothing could wake.
    pub discarded: u64,
    /// Those of `discarded` that had waited past their start deadline.
    pub expired: u64,
    /// Tasks that the caller-runs policy ran.
    pub ran_inline: u64,
    /// Tasks that were cancelled before they started, and futures that were cancelled between polls.
    pub cancelled: u64,
    /// Tasks that were still running at their time limit, and were told to stop. Each is counted at that
    /// moment, and as `completed` too when it ends.
    pub timed_out: u64,
    /// Below this many workers, each task starts another.
    pub core_threads: usize,
    /// The most workers that the pool may have.
    pub max_threads: usize,
    /// How long a surplus worker stays idle before it retires.
    pub keep_alive: Duration,
    /// Whether core workers retire too.
    pub core_times_out: bool,
    /// The most tasks that may wait, or `None` for no limit.
    pub queue_limit: Option<usize>,
}

/// The counts that belong to no worker.
pub(super) struct PoolCounters(CachePadded<Counts>);

/// Some count two things at once, to save an atomic addition. `stats` adds them up.
pub(super) struct Counts {
    pub(super) rejected: Counter,
    pub(super) discarded: Counter,
    /// Rejected and discarded.
    pub(super) shed: Counter,
    /// Rejected, and run by the caller.
    pub(super) ran_inline: Counter,
    /// Discarded at the start deadline.
    expired: Counter,
    cancelled: Counter,
    peak_threads: AtomicUsize,
    /// The seats beyond this many have never had a worker.
    seats_used: AtomicUsize,
}

impl core::ops::Deref for PoolCounters {
    type Target = Counts;

    fn deref(&self) -> &Counts {
        &self.0
    }
}

impl PoolCounters {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(CachePadded::new(Counts {
                rejected: Counter::new(),
                discarded: Counter::new(),
                shed: Counter::new(),
                ran_inline: Counter::new(),
                expired: Counter::new(),
                cancelled: Counter::new(),
                peak_threads: AtomicUsize::new(0),
                seats_used: AtomicUsize::new(0),
            }))
        }
    }

    pub(super) fn note_seat(&self, seat: SeatId) {
        self.seats_used.fetch_max(seat.index() + 1, Relaxed);
    }

    pub(super) fn note_threads(&self, threads: usize) {
        self.peak_threads.fetch_max(threads, Relaxed);
    }
}

impl<H: Host> Engine<H> {
    #[inline]
    pub(super) fn count(&self, seat: &Seat, ending: Ending) {
        match ending {
            Ending::Returned => seat.completed.increment_alone(),
            Ending::Panicked | Ending::Crashed => {
                seat.completed.increment_alone();
                seat.panicked.increment_alone();
            }
            Ending::Expired => self.counters.expired.increment(),
            Ending::Skipped | Ending::Suspended => {}
        }
    }

    #[cfg(feature = "std")]
    pub(crate) fn count_rejected(&self) {
        self.counters.rejected.increment();
    }

    pub(crate) fn count_cancelled(&self) {
        self.counters.cancelled.increment();
    }

    #[cfg(feature = "std")]
    pub(crate) fn count_expired(&self) {
        self.counters.expired.increment();
    }

    /// The seats whose worker has a task, each with its progress number.
    #[cfg(feature = "std")]
    pub(crate) fn busy_seats(&self) -> impl Iterator<Item = (SeatId, usize)> {
        super::seat::each_seat(self.host.rows()).enumerate().filter_map(|(index, seat)| {
            let (stage, progress) = seat.progress.read();
            (stage == Stage::Running).then_some((SeatId(index), progress))
        })
    }

    /// A wrapping number that rises with each task that the worker at `seat` takes in its loop.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn progress_of(&self, seat: SeatId) -> usize {
        self.seat(seat).progress.read().1
    }

    /// A reading that moves as the workers that are awake end tasks. Freed places are no sign of that:
    /// cancelling and evicting free them too.
    pub(super) fn completed_by_workers(&self) -> usize {
        each_row(self.host.rows())
            .flat_map(Row::awake_seats)
            .fold(0, |sum, seat| sum.wrapping_add(seat.completed.get() as usize))
    }

    #[inline]
    pub(super) fn queued(&self) -> usize {
        if self.is_handoff() { 0 } else { self.store().len() }
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        if self.is_handoff() { 0 } else { self.store().places().limit() }
    }

    #[inline]
    pub(crate) fn stats(&self) -> Stats {
        let sizing = self.limits.get();
        let limit = self.capacity();
        let (shed, ran_inline, expired) =
            (self.counters.shed.get(), self.counters.ran_inline.get(), self.counters.expired.get());
        let threads = self.live_workers();
        let mut stats = Stats {
            threads,
            peak_threads: self.counters.peak_threads.load(Relaxed).max(threads),
            queued: self.queued(),
            rejected: self.counters.rejected.get() + shed + ran_inline,
            discarded: self.counters.discarded.get() + shed + expired,
            expired,
            ran_inline,
            cancelled: self.counters.cancelled.get(),
            core_threads: sizing.core,
            max_threads: sizing.max,
            keep_alive: sizing.keep_alive,
            core_times_out: sizing.core_times_out,
            queue_limit: (limit < UNLIMITED).then_some(limit),
            ..Stats::default()
        };
        let mut unread = self.counters.seats_used.load(Relaxed);
        for row in each_row(self.host.rows()) {
            for seat in row.seats.iter().take(unread) {
                stats.active += usize::from(seat.progress.read().0 == Stage::Running);
                stats.completed += seat.completed.get();
                stats.panicked += seat.panicked.get();
            }
            let Some(beyond) = unread.checked_sub(row.seats.len()) else { break };
            unread = beyond;
        }
        stats.active = stats.active.min(threads);
        stats
    }
}
