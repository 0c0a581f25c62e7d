//! Where a `StaticPool` gets its workers.

use core::time::Duration;

use super::host::contain;
use crate::engine::{Growth, Launch, RowOf, Rows, Sizing, Ticket};
use crate::platform::{Platform, WorkerEntry, WorkerPool};
use crate::sync::{Acquire, AtomicBool, Lock, Release};

/// Up to `MAX` cores or threads at a time work for the pool, by calling
/// [`run_worker`](super::StaticPool::run_worker) or [`run_one`](super::StaticPool::run_one).
#[derive(Debug)]
pub struct Lent<const MAX: usize>;

/// The pool starts up to `MAX` threads through [`Platform::start_thread`], and retires them, by the
/// same rules as a `ThreadPool`. The value holds the settings.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Started<const MAX: usize> {
    pub(super) sizing: Sizing,
    pub(super) growth: Growth,
}

impl<const MAX: usize> Started<MAX> {
    /// `MAX` core threads, and a keep-alive of 60 seconds.
    pub const fn new() -> Self {
        let keep_alive = Duration::from_secs(60);
        Self {
            sizing: Sizing { core: MAX, max: MAX, keep_alive, core_times_out: false },
            growth: Growth::QueueFirst,
        }
    }

    /// Below this many workers, each task starts another.
    pub const fn core_threads(mut self, core: usize) -> Self {
        self.sizing.core = core;
        self
    }

    /// How long a surplus worker stays idle before it retires.
    pub const fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.sizing.keep_alive = keep_alive;
        self
    }

    /// Whether core workers retire too.
    pub const fn allow_core_timeout(mut self, allow: bool) -> Self {
        self.sizing.core_times_out = allow;
        self
    }

    /// When the pool grows past its core threads. One with [`Timers`](super::Timers) never does.
    pub const fn growth(mut self, growth: Growth) -> Self {
        self.growth = growth;
        self
    }
}

impl<const MAX: usize> Default for Started<MAX> {
    fn default() -> Self {
        Self::new()
    }
}

/// [`Lent`] or [`Started`].
pub trait Workers: Staffing {}

impl<W: Staffing> Workers for W {}

/// What a pool needs to know of its [`Workers`]. It is private, which seals that trait.
pub(super) trait Staffing: 'static {
    type Seats: Rows + Sync;
    type Starter: Starter;

    const SEATS: Self::Seats;
    const STARTER: Self::Starter;
    const MOST: usize;
    const STARTS_THREADS: bool;
}

impl<const MAX: usize> Staffing for Lent<MAX> {
    type Seats = RowOf<MAX>;
    type Starter = ();

    const SEATS: RowOf<MAX> = RowOf::new();
    const STARTER: () = ();
    const MOST: usize = MAX;
    const STARTS_THREADS: bool = false;
}

impl<const MAX: usize> Staffing for Started<MAX> {
    type Seats = RowOf<MAX>;
    type Starter = ThreadStarter<MAX>;

    const SEATS: RowOf<MAX> = RowOf::new();
    const STARTER: ThreadStarter<MAX> = ThreadStarter {
        is_bound: AtomicBool::new(false),
        bound: Lock::new(None),
        entries: [const { WorkerEntry::new() }; MAX],
        launches: [const { Launch::new() }; MAX],
    };
    const MOST: usize = MAX;
    const STARTS_THREADS: bool = true;
}

/// Starts a pool's threads. `()` starts none.
pub(super) trait Starter: Sync {
    /// Tells the starter which pool it is part of, which a `const fn` cannot know. `prepare` has
    /// run once before any call returns.
    #[inline]
    fn bind(&'static self, _pool: &'static impl WorkerPool, _prepare: impl FnOnce()) {}

    /// Starts a thread for `ticket`, and returns whether it did.
    fn start(&self, _platform: &impl Platform, _ticket: Ticket) -> bool {
        false
    }

    /// Takes the ticket that awaits the thread of a seat.
    fn take_ticket(&self, _seat: usize) -> Option<Ticket> {
        None
    }
}

impl Starter for () {}

/// Passes each new thread its ticket through its seat, since a platform carries only one pointer.
pub(super) struct ThreadStarter<const MAX: usize> {
    is_bound: AtomicBool,
    /// The pool, and `entries` with the lifetime that `start` cannot get from `&self`.
    bound: Lock<Option<(&'static dyn WorkerPool, &'static [WorkerEntry; MAX])>>,
    entries: [WorkerEntry; MAX],
    launches: [Launch; MAX],
}

impl<const MAX: usize> Starter for ThreadStarter<MAX> {
    #[inline]
    fn bind(&'static self, pool: &'static impl WorkerPool, prepare: impl FnOnce()) {
        if !self.is_bound.load(Acquire) {
            self.bound.lock().get_or_insert_with(|| {
                prepare();
                (pool, &self.entries)
            });
            self.is_bound.store(true, Release);
        }
    }

    fn start(&self, platform: &impl Platform, ticket: Ticket) -> bool {
        let Some((pool, entries)) = *self.bound.lock() else { return false };
        let seat = ticket.seat.index();
        let worker = entries[seat].worker(pool, seat);
        self.launches[seat].start(ticket, || contain(|| platform.start_thread(worker)) == Some(true))
    }

    fn take_ticket(&self, seat: usize) -> Option<Ticket> {
        self.launches[seat].accept()
    }
}
