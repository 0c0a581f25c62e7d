//! Polling before sleeping, for as long as that has lately paid.

use core::time::Duration;

use super::Platform;
use crate::sync::{AtomicU32, Relaxed, const_fn, pause};

/// A budget of polling rounds. A short sleep shows that polling would have paid and refills it; a
/// long one cuts it, so a trickle of work soon costs no polling at all.
pub(crate) struct Spin {
    rounds: AtomicU32,
}

impl Spin {
    /// Loom would only explore the same poll again.
    const FULL: u32 = if cfg!(ctlpool_loom) { 0 } else { 16 };
    const POLLS_PER_ROUND: u32 = 24;
    const SHORT_SLEEP: Duration = Duration::from_micros(100);

    const_fn! {
        pub(crate) fn new() -> Self {
            Self { rounds: AtomicU32::new(0) }
        }
    }

    /// Polls until `poll` gives a value or the budget is spent.
    #[inline]
    pub(crate) fn poll<T>(
        &self,
        platform: &(impl Platform + ?Sized),
        mut poll: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        for _ in 0..self.rounds.load(Relaxed) {
            for _ in 0..Self::POLLS_PER_ROUND {
                pause(1);
                if let Some(found) = poll() {
                    return Some(found);
                }
            }
            // The thread that we wait for may need this very processor.
            platform.yield_now();
        }
        None
    }

    /// As `poll`, for when polling is itself a cost to the threads that we wait for.
    #[cfg(feature = "std")]
    pub(crate) fn yield_until<T>(
        &self,
        platform: &(impl Platform + ?Sized),
        mut poll: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        (0..self.rounds.load(Relaxed)).find_map(|_| {
            platform.yield_now();
            pause(Self::POLLS_PER_ROUND);
            poll()
        })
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
