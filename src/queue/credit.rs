//! Queue places that a worker keeps for its next tasks.
//!
//! A worker that takes a task from its own deque keeps the place instead of freeing it, so nested
//! work writes no shared cache line. Anybody who finds the queue full may spend a kept place, so
//! the capacity stays exact.

use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, fence_after_rmw};
use crate::task::Task;

/// Earned minus spent. Both counts only rise, and wrap.
pub(super) struct Credit {
    earned: AtomicUsize,
    spent: AtomicUsize,
}

impl Credit {
    pub(super) fn new() -> Self {
        Self { earned: AtomicUsize::new(0), spent: AtomicUsize::new(0) }
    }

    /// Keeps the place of a task that was taken, unless a future keeps it, and passes a full barrier.
    #[inline]
    pub(super) fn earn(&self, task: &Task) {
        self.earned.fetch_add(usize::from(!task.is_future()), AcqRel);
        fence_after_rmw();
    }

    /// Takes one kept place, if there is any, and passes a full barrier if so.
    #[inline]
    pub(super) fn spend(&self) -> bool {
        let spend_one = |spent: usize| (spent != self.earned()).then(|| spent.wrapping_add(1));
        let has_spent = self.spent.fetch_update(AcqRel, Acquire, spend_one).is_ok();
        if has_spent {
            fence_after_rmw();
        }
        has_spent
    }

    #[inline]
    pub(super) fn earned(&self) -> usize {
        self.earned.load(Acquire)
    }

    pub(super) fn spent(&self) -> usize {
        self.spent.load(Relaxed)
    }
}
