//! How many workers are free, for the pools that ask that before they queue.

use crossbeam_utils::CachePadded;

use crate::sync::{AcqRel, Acquire, AtomicUsize, const_fn, fence_after_rmw};

/// Workers without a task, minus queued tasks: given minus taken. Both counts only rise, and wrap.
/// They are apart so that a submitter that only borrows stays off the workers' cache line.
///
/// A submitter that takes one has a worker that will look at the queue, because a worker has to
/// take one itself before it may retire.
pub(super) struct FreeWorkers {
    given: CachePadded<AtomicUsize>,
    taken: CachePadded<AtomicUsize>,
}

impl FreeWorkers {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                given: CachePadded::new(AtomicUsize::new(0)),
                taken: CachePadded::new(AtomicUsize::new(0)),
            }
        }
    }

    #[must_use]
    pub(super) fn try_take(&self) -> bool {
        let has_one = |taken: usize| self.given.load(Acquire).wrapping_sub(taken).cast_signed() > 0;
        self.taken
            .fetch_update(AcqRel, Acquire, |taken| has_one(taken).then(|| taken.wrapping_add(1)))
            .is_ok()
    }

    /// Takes one even if there is none. It acquires from every earlier taker.
    pub(super) fn borrow(&self) {
        self.taken.fetch_add(1, AcqRel);
    }

    /// Passes a full barrier.
    pub(super) fn give(&self) {
        self.given.fetch_add(1, AcqRel);
        fence_after_rmw();
    }
}
