//! How many workers are free, for the pools that would rather start a thread than queue a task.

use crate::sync::{AcqRel, Acquire, AtomicUsize, CachePadded, const_fn, fence_after_rmw};

/// The number of workers without a task, minus the number of queued tasks. It works as a semaphore
/// that may go negative: a worker gives a permit when it becomes free, and a submitter takes one for
/// each task that it queues.
///
/// A worker has to take a permit itself before it may retire. So a submitter that gets one knows
/// that some worker will stay and look at the queue.
///
/// The number is the difference of two counts that only rise, and wrap. They are apart so that a
/// submitter that only borrows stays off the workers' cache line.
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

    fn permits_after(&self, taken: usize) -> isize {
        self.given.load(Acquire).wrapping_sub(taken).cast_signed()
    }

    /// How many permits are left. Below zero, that many queued tasks have no free worker.
    pub(super) fn permits(&self) -> isize {
        self.permits_after(self.taken.load(Acquire))
    }

    /// Takes a permit, if there is one.
    #[must_use]
    pub(super) fn try_take(&self) -> bool {
        self.try_take_leaving(0)
    }

    /// Takes a permit, if that leaves `reserved` of them.
    #[must_use]
    pub(super) fn try_take_leaving(&self, reserved: usize) -> bool {
        let has_one = |taken: usize| self.permits_after(taken) > reserved.cast_signed();
        self.taken
            .fetch_update(AcqRel, Acquire, |taken| has_one(taken).then(|| taken.wrapping_add(1)))
            .is_ok()
    }

    /// Takes a permit even if there is none. It acquires from every earlier taker, and passes a
    /// full barrier, whose partner is in `reconfigure`.
    pub(super) fn borrow(&self) {
        self.taken.fetch_add(1, AcqRel);
        fence_after_rmw();
    }

    /// Adds a permit, and passes a full barrier.
    pub(super) fn give(&self) {
        self.given.fetch_add(1, AcqRel);
        fence_after_rmw();
    }
}
