//! Knowing when the next queued task expires, without a lock and without looking at the tasks.

use std::time::Duration;

use crate::sync::{AcqRel, Acquire, SeqCst, const_fn, fence};
use crate::task::Task;

#[cfg(ctlpool_loom)]
pub(super) use loom::sync::atomic::AtomicU64 as AtomicNanos;
#[cfg(all(target_has_atomic = "64", not(ctlpool_loom)))]
pub(super) use std::sync::atomic::AtomicU64 as AtomicNanos;

/// Nanoseconds on the platform's clock.
pub(crate) type Nanos = u64;

/// The last instant stands for all that are too late to count.
pub(crate) const NEVER: Nanos = Nanos::MAX;

#[inline]
pub(crate) fn nanos(time: Duration) -> Nanos {
    time.as_secs().saturating_mul(1_000_000_000).saturating_add(time.subsec_nanos().into())
}

/// The start deadline of `task`, or `NEVER`. The task has expired once the clock is past it.
#[inline]
pub(crate) fn deadline_of(task: &Task) -> Nanos {
    task.deadline().map_or(NEVER, nanos)
}

/// A lower bound on the deadlines of a set of tasks that any thread may change.
///
/// Adding a task lowers it. Removing one leaves it alone, so that workers pay nothing for it.
/// Whoever finds that the bound has passed removes the expired tasks, and then refreshes it.
pub(crate) struct Earliest(AtomicNanos);

/// What an update did to an [`Earliest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    /// A thread that sleeps until the old bound would wake too late.
    Lowered,
    NotLowered,
}

impl Earliest {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(AtomicNanos::new(NEVER))
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> Nanos {
        self.0.load(Acquire)
    }

    /// Allows for a task that has been added. Call after a full barrier; it passes another if it
    /// lowers the bound.
    pub(crate) fn include(&self, deadline: Nanos) -> Bound {
        if deadline < self.get() && deadline < self.0.fetch_min(deadline, AcqRel) {
            fence(SeqCst);
            Bound::Lowered
        } else {
            Bound::NotLowered
        }
    }

    /// Raises the bound to the earliest deadline that `look` finds in the set.
    ///
    /// A task that is added after the first look may have relied on the old bound. If the barrier
    /// before its `include` came before ours, the second look finds it. Otherwise that `include`
    /// sees the new bound, and lowers it.
    pub(crate) fn refresh(&self, look: impl Fn() -> Nanos) -> Bound {
        self.0.swap(look(), AcqRel);
        fence(SeqCst);
        self.include(look())
    }
}

/// Stands in for `AtomicU64` on the processors that have none.
#[cfg(not(any(target_has_atomic = "64", ctlpool_loom)))]
pub(super) struct AtomicNanos(crossbeam_utils::atomic::AtomicCell<Nanos>);

#[cfg(not(any(target_has_atomic = "64", ctlpool_loom)))]
impl AtomicNanos {
    pub(super) const fn new(value: Nanos) -> Self {
        Self(crossbeam_utils::atomic::AtomicCell::new(value))
    }

    pub(super) fn load(&self, _: std::sync::atomic::Ordering) -> Nanos {
        self.0.load()
    }

    pub(super) fn store(&self, value: Nanos, _: std::sync::atomic::Ordering) {
        self.0.store(value);
    }

    fn swap(&self, value: Nanos, _: std::sync::atomic::Ordering) -> Nanos {
        self.0.swap(value)
    }

    fn fetch_min(&self, value: Nanos, _: std::sync::atomic::Ordering) -> Nanos {
        self.0.fetch_min(value)
    }
}
