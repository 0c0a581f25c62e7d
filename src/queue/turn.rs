//! When a worker looks past its own newest task, so that no task starves.

use std::cell::Cell;

/// Where a turn looks.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Shared,
    Deques,
}

/// Gives each source a turn every so many tasks.
pub(super) struct Turns {
    countdown: Cell<u32>,
    last: Cell<Source>,
    turns: [Turn; 2],
}

impl Turns {
    /// A prime, so that it does not keep step with a pattern of tasks.
    const INTERVAL: u32 = 31;

    pub(super) fn new() -> Self {
        let turn = || Turn {
            settled_len: Cell::new(usize::MAX),
            put_off: Cell::new(0),
            patience: Cell::new(Turn::FIRST_PATIENCE),
        };
        Self {
            countdown: Cell::new(Self::INTERVAL),
            last: Cell::new(Source::Deques),
            turns: [turn(), turn()],
        }
    }

    /// Counts one task, and returns whether it is time for the `next` turn.
    #[inline]
    pub(super) fn tick(&self) -> bool {
        self.countdown.set(self.countdown.get() - 1);
        self.countdown.get() == 0
    }

    pub(super) fn next(&self) -> (Source, &Turn) {
        let source = match self.last.get() {
            Source::Shared => Source::Deques,
            Source::Deques => Source::Shared,
        };
        self.last.set(source);
        self.countdown.set(Self::INTERVAL);
        (source, &self.turns[source as usize])
    }

    /// Notes that the deque is full, where its length no longer shows a tree growing.
    #[cold]
    pub(super) fn overflow(&self) {
        const SHORT_AGAIN: usize = 16;
        self.turns.iter().for_each(|turn| turn.settled_len.set(SHORT_AGAIN));
    }

    /// Notes that the deque is empty, so whatever was taken out of turn is done.
    pub(super) fn settle(&self) {
        for turn in &self.turns {
            turn.settled_len.set(usize::MAX);
            turn.patience.set(Turn::FIRST_PATIENCE);
        }
    }
}

/// The turn of one source.
///
/// An older task taken out of turn is often the root of a large tree. Starting another before that
/// is done would go through recursive work breadth first and flood the queue, so while the deque
/// stays longer than it was, the turn is put off. Patience runs out, so that nothing starves, but
/// grows each time until the deque is empty, so that a tree of any size is interrupted only a few times.
pub(super) struct Turn {
    /// The deque's length with the last task that was taken out of turn, or one successor of it.
    settled_len: Cell<usize>,
    put_off: Cell<u32>,
    /// How often it may be put off.
    patience: Cell<u32>,
}

impl Turn {
    const FIRST_PATIENCE: u32 = 1024;

    /// Uses the turn on `take`, unless it is put off.
    pub(super) fn take<T>(
        &self,
        deque_len: impl Fn() -> usize,
        take: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        if deque_len() > self.settled_len.get() {
            if self.put_off.get() < self.patience.get() {
                self.put_off.set(self.put_off.get() + 1);
                return None;
            }
            self.patience.set(self.patience.get().saturating_mul(4));
        }
        self.put_off.set(0);
        let taken = take();
        self.settled_len.set(if taken.is_some() { deque_len() + 1 } else { usize::MAX });
        taken
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
