//! Polling before sleeping, for as long as that has lately paid.

use core::time::Duration;

use super::Platform;
use crate::sync::{AtomicU32, Relaxed, const_fn, pause};

/// How a round of polling goes, in pauses. A yield ends it.
#[derive(Clone, Copy)]
pub(crate) struct Round {
    pub(crate) between_looks: u32,
    pub(crate) length: u32,
}

impl Round {
    pub(crate) const EAGER: Self = Self { between_looks: 1, length: 24 };
}

/// A budget of polling rounds. A short sleep shows that polling would have paid and refills it; a
/// long one cuts it, so a trickle of work soon costs no polling at all.
pub(crate) struct Spin {
    rounds: AtomicU32,
    /// For how many microseconds other threads have run in our yields, since one let none run.
    shared_micros: AtomicU32,
    /// How many more waits go to sleep where they would yield.
    sleeps_owed: AtomicU32,
}

impl Spin {
    /// Loom would only explore the same poll again.
    const FULL: u32 = if cfg!(ctlpool_loom) { 0 } else { 16 };
    const SHORT_SLEEP: Duration = Duration::from_micros(100);
    /// A yield that takes longer has let another thread run.
    const LONE_YIELD_MICROS: u32 = 2;
    /// Sharing a processor for this long costs one sleep. A single yield as long as this was to a
    /// thread that does not wait for us, and costs several.
    const LONG_SHARE_MICROS: u32 = 500;
    const SLEEPS_AFTER_LONG_YIELD: u32 = 16;

    const_fn! {
        pub(crate) fn new() -> Self {
            Self { rounds: AtomicU32::new(0), shared_micros: AtomicU32::new(0), sleeps_owed: AtomicU32::new(0) }
        }
    }

    /// Polls until `poll` gives a value or the budget is spent.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn poll<T>(
        &self,
        platform: &(impl Platform + ?Sized),
        poll: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        self.poll_every(platform, Round::EAGER, poll, || ())
    }

    /// As `poll`, in rounds of another kind. It calls `in_the_way` when a yield has let another
    /// thread run, and that was not the one we wait for.
    #[inline]
    pub(crate) fn poll_every<T>(
        &self,
        platform: &(impl Platform + ?Sized),
        round: Round,
        mut poll: impl FnMut() -> Option<T>,
        in_the_way: impl Fn(),
    ) -> Option<T> {
        let pauses = round.between_looks.max(1);
        for _ in 0..self.rounds.load(Relaxed) {
            for _ in 0..round.length.div_ceil(pauses) {
                pause(pauses);
                if let Some(found) = poll() {
                    return Some(found);
                }
            }
            self.try_yield(platform)?;
            if let Some(found) = poll() {
                return Some(found);
            } else if cfg!(feature = "std") && self.is_crowded() {
                in_the_way();
            }
        }
        None
    }

    /// Lets the thread that we wait for have this processor, or returns `None` to sleep instead.
    ///
    /// Threads that only ever yield to each other stay on one processor while another is idle, and
    /// a yield to a busy thread costs its whole time slice. A sleeper that is woken suffers neither.
    fn try_yield(&self, platform: &(impl Platform + ?Sized)) -> Option<()> {
        if let Some(owed) = self.sleeps_owed.load(Relaxed).checked_sub(1) {
            self.sleeps_owed.store(owed, Relaxed);
            return None;
        }
        if cfg!(not(feature = "std")) {
            // Timing the yield takes a 64-bit division, which is a lot of flash.
            platform.yield_now();
            return Some(());
        }
        let start = platform.now();
        platform.yield_now();
        let away =
            platform.now().saturating_sub(start).as_micros().min(Self::LONG_SHARE_MICROS.into()) as u32;
        let shared =
            if away <= Self::LONE_YIELD_MICROS { 0 } else { self.shared_micros.load(Relaxed) + away };
        self.shared_micros.store(shared % Self::LONG_SHARE_MICROS, Relaxed);
        if shared >= Self::LONG_SHARE_MICROS {
            self.sleeps_owed.store(
                if away == Self::LONG_SHARE_MICROS { Self::SLEEPS_AFTER_LONG_YIELD } else { 1 },
                Relaxed,
            );
        }
        Some(())
    }

    /// Whether the last yield let another thread run. If that is the one we wait for, pausing is in vain.
    #[inline]
    pub(crate) fn is_crowded(&self) -> bool {
        self.shared_micros.load(Relaxed) > 0
    }

    pub(crate) fn has_budget(&self) -> bool {
        self.rounds.load(Relaxed) > 0
    }

    pub(crate) fn give_up(&self) {
        self.rounds.store(0, Relaxed);
    }

    /// Runs `sleep`, and learns from how long it took.
    pub(crate) fn time<T>(&self, platform: &(impl Platform + ?Sized), sleep: impl FnOnce() -> T) -> T {
        let start = platform.now();
        let result = sleep();
        let was_short = platform.now().saturating_sub(start) < Self::SHORT_SLEEP;
        self.rounds.store(if was_short { Self::FULL } else { self.rounds.load(Relaxed) / 2 }, Relaxed);
        result
    }
}

/// Each thread learns for itself whether polling for a task's end pays.
#[cfg(feature = "std")]
pub(crate) fn with_thread_spin(wait: impl FnOnce(&Spin)) {
    #[cfg(not(ctlpool_loom))]
    thread_local!(static SPIN: Spin = const { Spin::new() });
    #[cfg(not(ctlpool_loom))]
    SPIN.with(wait);
    #[cfg(ctlpool_loom)]
    wait(&Spin::new());
}

#[cfg(all(test, feature = "std", not(ctlpool_loom)))]
mod tests;
