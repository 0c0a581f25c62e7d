//! The queues that a `StaticPool` can have.

#![expect(clippy::declare_interior_mutable_const, reason = "a trait has no other const constructor")]

use crate::platform::Platform;
use crate::queue::{FixedRing, FixedSorted, Rank, Store};
use crate::task::Task;

/// A lock-free ring for `CAPACITY` tasks, which start in order of submission.
#[derive(Debug)]
pub struct Fifo<const CAPACITY: usize>;

/// Room for `CAPACITY` tasks behind a lock. Higher priorities start first, and ties in order.
#[derive(Debug)]
pub struct Priority<const CAPACITY: usize>;

/// Room for `CAPACITY` delayed or periodic tasks behind a lock. They start in order of due time.
#[derive(Debug)]
pub struct Timers<const CAPACITY: usize>;

/// [`Fifo`], [`Priority`] or [`Timers`].
pub trait StaticQueue: Storage {}

impl<Q: Storage> StaticQueue for Q {}

pub(super) trait Storage: 'static {
    type Store: Store<Local: Default> + Sync;

    const EMPTY: Self::Store;
    const LIMIT: usize;
    const HAS_TIMERS: bool = false;

    /// The rank of a task that was submitted without one.
    #[inline]
    fn plain_rank(_clock: &impl Platform) -> Rank {
        Rank::DEFAULT
    }

    /// Takes out a queued task that must not outlive a shutdown.
    fn remove_periodic(_store: &Self::Store) -> Option<Task> {
        None
    }
}

impl<const CAPACITY: usize> Storage for Fifo<CAPACITY> {
    type Store = FixedRing<CAPACITY>;

    const EMPTY: Self::Store = FixedRing::new();
    const LIMIT: usize = CAPACITY;
}

impl<const CAPACITY: usize> Storage for Priority<CAPACITY> {
    type Store = FixedSorted<CAPACITY>;

    const EMPTY: Self::Store = FixedSorted::new();
    const LIMIT: usize = CAPACITY;
}

impl<const CAPACITY: usize> Storage for Timers<CAPACITY> {
    type Store = FixedSorted<CAPACITY>;

    const EMPTY: Self::Store = FixedSorted::new();
    const LIMIT: usize = CAPACITY;
    const HAS_TIMERS: bool = true;

    fn plain_rank(clock: &impl Platform) -> Rank {
        Rank::Due(clock.now())
    }

    fn remove_periodic(store: &Self::Store) -> Option<Task> {
        store.remove_booked()
    }
}
