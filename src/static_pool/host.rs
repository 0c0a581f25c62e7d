//! What a `StaticPool` supplies to the engine.

use super::queue::Storage;
use super::workers::{Staffing, Starter};
use crate::engine::{Ending, Engine, Host, MOST_INLINE_DEPTH, SEATS_PER_ROW, Ticket};
use crate::platform::{Platform, WorkerPool};
use crate::queue::UNLIMITED;
use crate::sync::{AtomicU32, Relaxed};
use crate::task::Task;

/// A host whose queue and seats are all inside it.
pub(super) struct Fixed<P, Q: Storage, W: Staffing> {
    pub(super) platform: P,
    pub(super) store: Q::Store,
    pub(super) starter: W::Starter,
    seats: W::Seats,
    /// Caller-runs tasks under way. Without thread-locals, nesting is bounded for all callers at once.
    inline_runs: AtomicU32,
}

impl<P, Q: Storage, W: Staffing> Fixed<P, Q, W> {
    pub(super) const fn new(platform: P) -> Self {
        const {
            assert!(Q::LIMIT >= 1 && Q::LIMIT < UNLIMITED, "a queue's capacity must be at least 1");
            assert!(W::MOST >= 1 && W::MOST <= SEATS_PER_ROW, "a StaticPool has from 1 to 32 workers");
        }
        Self {
            platform,
            store: Q::EMPTY,
            starter: W::STARTER,
            seats: W::SEATS,
            inline_runs: AtomicU32::new(0),
        }
    }
}

/// Runs the user's code, and returns `None` if it panics where panics can be caught.
#[inline]
pub(super) fn contain<T>(run: impl FnOnce() -> T) -> Option<T> {
    #[cfg(feature = "std")]
    return crate::task::contain(None, run);
    #[cfg(not(feature = "std"))]
    Some(run())
}

impl<P: Platform, Q: Storage, W: Staffing> Host for Fixed<P, Q, W> {
    type Platform = P;
    type Store = Q::Store;
    type Rows = W::Seats;
    type Receipt = ();

    const STARTS_THREADS: bool = W::STARTS_THREADS;
    const HAS_TIMERS: bool = Q::HAS_TIMERS;
    const HAS_ONLY_TIMERS: bool = Q::HAS_TIMERS;

    #[inline]
    fn platform(&self) -> &P {
        &self.platform
    }

    #[inline]
    fn store(&self) -> &Q::Store {
        &self.store
    }

    #[inline]
    fn rows(&self) -> &W::Seats {
        &self.seats
    }

    #[cfg(feature = "std")]
    fn most_spinners(&self) -> usize {
        (!cfg!(ctlpool_no_spin)).into()
    }

    fn start_thread(&self, ticket: Ticket) -> bool {
        self.starter.start(&self.platform, ticket)
    }

    /// The thread may be one that a caller has lent, so it carries on after a panic instead of being replaced.
    #[inline]
    fn run(&self, task: &mut Task) -> (Ending, ()) {
        (contain(|| task.run_in_place()).map_or(Ending::Panicked, |()| Ending::Returned), ())
    }

    fn run_inline(&self, run: impl FnOnce()) -> bool {
        let runs = self.inline_runs.fetch_add(1, Relaxed);
        let _uncount = scopeguard::guard((), |()| _ = self.inline_runs.fetch_sub(1, Relaxed));
        (runs < MOST_INLINE_DEPTH).then(run).is_some()
    }

    fn discard(&self, task: &mut Task) {
        contain(|| task.clear());
    }
}

impl<P: Platform, Q: Storage, W: Staffing> WorkerPool for Engine<Fixed<P, Q, W>> {
    fn run_seat(&'static self, seat: usize) {
        if let Some(ticket) = self.host.starter.take_ticket(seat) {
            self.run_worker(ticket, &Default::default());
        }
    }
}
