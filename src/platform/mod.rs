//! How the engine reaches waiting and time.

#[cfg(all(feature = "std", not(ctlpool_loom)))]
mod hosted;
#[cfg(feature = "std")]
mod manual;
#[cfg(ctlpool_loom)]
mod model;
#[cfg(feature = "std")]
pub(crate) mod real_time;
mod signal;
#[cfg(feature = "std")]
mod spin;
mod timer_slack;
mod worker;

use core::time::Duration;

use crate::sync::{Acquire, AtomicU32, const_fn};

#[cfg(all(feature = "std", not(ctlpool_loom)))]
pub use hosted::StdPlatform;
#[cfg(feature = "std")]
pub use manual::ManualClock;
#[cfg(ctlpool_loom)]
pub use model::StdPlatform;
#[cfg(feature = "std")]
pub(crate) use spin::{SPINNER, Spinner};
pub use worker::StaticWorker;
pub(crate) use {
    signal::Signal,
    timer_slack::without_timer_slack,
    worker::{WorkerEntry, WorkerPool},
};

/// Sleeping, waking and a clock: what a pool needs from the system under it.
///
/// The model is a futex. Spurious returns from [`wait`](Self::wait) are harmless, so a platform
/// may wake more threads than it was asked to.
pub trait Platform: Send + Sync + 'static {
    /// The time since a fixed moment. It never goes back.
    fn now(&self) -> Duration;

    /// Sleeps while `word` holds `expected`, until it is woken or [`now`](Self::now) reaches
    /// `deadline`.
    ///
    /// A wake that follows a change of the word must not be missed.
    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>);

    /// Wakes every thread that waits on `word`.
    fn wake_all(&self, word: &WaitWord);

    /// Wakes at least one thread that waits on `word`, if there is any.
    fn wake_one(&self, word: &WaitWord) {
        self.wake_all(word);
    }

    /// Sleeps for about a tenth of a millisecond of real time. Discard-oldest does this if the
    /// only task that it could drop is still on its way into the queue.
    fn nap(&self) {
        self.yield_now();
    }

    /// Lets another thread use this processor.
    fn yield_now(&self) {
        core::hint::spin_loop();
    }

    /// Starts a thread that calls [`worker.run()`](StaticWorker::run), and returns whether it did.
    ///
    /// Only a [`StaticPool`](crate::StaticPool) with [`Started`](crate::static_pool::Started) workers
    /// asks. It counts on a thread that was reported as started, so one that never runs its worker
    /// strands tasks. This method must not itself run the worker, or submit to that pool.
    fn start_thread(&self, _worker: StaticWorker) -> bool {
        false
    }
}

/// A word that threads sleep on. Its address identifies it.
#[derive(Debug)]
pub struct WaitWord(pub(crate) AtomicU32);

impl WaitWord {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(AtomicU32::new(0))
        }
    }

    /// The current value.
    pub fn load(&self) -> u32 {
        self.0.load(Acquire)
    }
}

/// The moment `limit` from now, or `None` for never.
pub(crate) fn deadline_after(platform: &(impl Platform + ?Sized), limit: Duration) -> Option<Duration> {
    // Longer waits overflow system clocks, and nobody outlives them.
    const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);
    (limit < FOR_EVER).then(|| platform.now().saturating_add(limit))
}

pub(crate) fn has_passed(platform: &(impl Platform + ?Sized), deadline: Option<Duration>) -> bool {
    deadline.is_some_and(|deadline| platform.now() >= deadline)
}
