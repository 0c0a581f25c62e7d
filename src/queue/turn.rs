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
        let turn = || Turn { settled_len: Cell::new(usize::MAX), put_off: Cell::new(0) };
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

    /// Notes that the deque is empty, so whatever was taken out of turn is done.
    pub(super) fn settle(&self) {
        self.turns.iter().for_each(|turn| turn.settled_len.set(usize::MAX));
    }
}

/// The turn of one source.
///
/// An older task taken out of turn is often the root of a large tree. Starting another before that
/// is done would go through recursive work breadth first and flood the queue, so while the deque
/// stays longer than it was, the turn is put off: a bounded number of times.
pub(super) struct Turn {
    /// The deque's length with the last task that was taken out of turn, or one successor of it.
    settled_len: Cell<usize>,
    put_off: Cell<u32>,
}

impl Turn {
    const MOST_PUT_OFF: u32 = 1024;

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
}
