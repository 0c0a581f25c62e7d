//! How many workers are free, for the pools that ask that before they queue.

use crossbeam_utils::CachePadded;

use crate::sync::{AcqRel, Acquire, AtomicIsize, const_fn, fence_after_rmw};

/// Workers without a task, minus queued tasks.
///
/// A submitter that takes one has a worker that will look at the queue, because a worker has to
/// take one itself before it may retire.
pub(super) struct Spare(CachePadded<AtomicIsize>);

impl Spare {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(CachePadded::new(AtomicIsize::new(0)))
        }
    }

    #[must_use]
    pub(super) fn try_take(&self) -> bool {
        self.0.fetch_update(AcqRel, Acquire, |spare| (spare > 0).then(|| spare - 1)).is_ok()
    }

    /// Takes one even if there is none.
    pub(super) fn borrow(&self) {
        self.0.fetch_sub(1, AcqRel);
    }

    /// Passes a full barrier.
    pub(super) fn give(&self) {
        self.0.fetch_add(1, AcqRel);
        fence_after_rmw();
    }
}
