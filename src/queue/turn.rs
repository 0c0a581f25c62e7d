//! When a worker looks past its own newest task, so that no task starves.

use std::cell::Cell;

/// Comes round every so many tasks.
///
/// An older task taken out of turn is often the root of a large tree. Starting another before that
/// is done would go through recursive work breadth first and flood the queue, so while the deque
/// stays longer than it was, the turn is put off: a bounded number of times.
pub(super) struct Turn {
    countdown: Cell<u32>,
    /// The deque's length with the last task that was taken out of turn, or one successor of it.
    settled_len: Cell<usize>,
    put_off: Cell<u32>,
}

impl Turn {
    /// A prime, so that it does not keep step with a pattern of tasks.
    const INTERVAL: u32 = 61;
    const MOST_PUT_OFF: u32 = 1024;

    pub(super) fn new() -> Self {
        Self {
            countdown: Cell::new(Self::INTERVAL),
            settled_len: Cell::new(usize::MAX),
            put_off: Cell::new(0),
        }
    }

    /// Counts one task, and returns whether the turn has come.
    #[inline]
    pub(super) fn tick(&self) -> bool {
        let left = self.countdown.get() - 1;
        self.countdown.set(if left == 0 { Self::INTERVAL } else { left });
        left == 0
    }

    /// Uses the turn on `take`, unless it is put off.
    pub(super) fn take<T>(
        &self,
        deque_len: impl Fn() -> usize,
        take: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        if deque_len() > self.settled_len.get() && self.put_off.get() < Self::MOST_PUT_OFF {
            self.put_off.set(self.put_off.get() + 1);
            return None;
        }
        self.put_off.set(0);
        let taken = take();
        self.settled_len.set(if taken.is_some() { deque_len() + 1 } else { usize::MAX });
        taken
    }

    /// Notes that the deque is empty, so whatever was taken out of turn is done.
    #[inline]
    pub(super) fn settle(&self) {
        self.settled_len.set(usize::MAX);
    }
}
