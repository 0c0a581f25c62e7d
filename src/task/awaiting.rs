//! Awaiting a tiny task without its worker having to wake the runtime, which costs far more.
//!
//! Each thread learns for itself what pays: polling for a microsecond or two, and before that,
//! giving way to the runtime's other futures, so that their round trips overlap.

use std::cell::Cell;
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::platform::{Platform, StdPlatform};
use crate::sync::{pause, prefetch};

const POLLS: u32 = 64;
/// Awaits that come closer together than this are for tiny tasks.
const TINY_PERIOD: Duration = Duration::from_micros(10);
const MOST_SKIPPED: u32 = 1024;
/// An await earns a point if it needs no waker, or overlaps another. With this many, they give way.
const POINTS_TO_GIVE_WAY: i32 = 64;
const MOST_POINTS: i32 = 256;
/// A deeper debt would spare large batches of long tasks a second poll, but would make a worker
/// that is preempted once cost thousands of wakes.
const FEWEST_POINTS: i32 = -128;
/// What it costs to have given way in vain, and so how seldom that happens.
const PENALTY: i32 = 48;
const REMEMBERED: usize = 128;
const PREFETCH_AHEAD: usize = 4;

/// How far a handle has got with being awaited. The number is that of its await on the thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    New,
    GaveWay(u32),
    /// Only its waker is left to try.
    Waiting(u32),
}

struct Lessons {
    awaits: Cell<u32>,
    points: Cell<i32>,
    /// Where polling fails it is tried ever more rarely: the chances left to skip, and how many
    /// follow the next failure.
    skips: Cell<(u32, u32)>,
    /// The count of awaits, and the time, when giving way last failed.
    last_miss: Cell<(u32, Duration)>,
    /// The cells of the awaits that gave way, by number. They come back in that order.
    cells: [Cell<*const ()>; REMEMBERED],
}

thread_local!(static LESSONS: Lessons = const { Lessons::new() });

impl Stage {
    /// Comes before a waker is registered. If this is pending, it has woken `waker`.
    pub(super) fn advance(
        &mut self,
        waker: &Waker,
        cell: *const (),
        is_finished: impl Fn() -> bool,
    ) -> Poll<()> {
        // Loom's threads share the real thread's locals.
        if cfg!(ctlpool_loom) || (*self == Self::New && is_finished()) {
            return Poll::Ready(());
        }
        *self = LESSONS.with(|lessons| lessons.step(*self, cell, is_finished));
        if let Self::GaveWay(_) = self {
            waker.wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}

impl Lessons {
    const fn new() -> Self {
        let cells = [const { Cell::new(std::ptr::null()) }; REMEMBERED];
        Self {
            awaits: Cell::new(0),
            points: Cell::new(0),
            skips: Cell::new((0, 0)),
            last_miss: Cell::new((0, Duration::ZERO)),
            cells,
        }
    }

    fn step(&self, stage: Stage, cell: *const (), is_finished: impl Fn() -> bool) -> Stage {
        let latest = self.awaits.get();
        match stage {
            Stage::New => {
                let number = latest.wrapping_add(1);
                self.awaits.set(number);
                if self.points.get() >= POINTS_TO_GIVE_WAY {
                    self.cells[number as usize % REMEMBERED].set(cell);
                    return Stage::GaveWay(number);
                } else if self.poll_unless_skipped(is_finished) {
                    self.earn();
                }
                Stage::Waiting(number)
            }
            Stage::GaveWay(number) => {
                prefetch(self.cells[(number as usize % REMEMBERED + PREFETCH_AHEAD) % REMEMBERED].get());
                let has_finished = if self.points.get() > 0 {
                    poll_briefly(&is_finished) || self.yield_for(is_finished)
                } else {
                    is_finished()
                };
                if has_finished && number != latest {
                    self.earn();
                } else {
                    self.points.set(FEWEST_POINTS.max(self.points.get() - PENALTY));
                }
                Stage::Waiting(number)
            }
            Stage::Waiting(number) => {
                if number != latest && is_finished() {
                    self.earn();
                }
                stage
            }
        }
    }

    /// Lets a worker that shares this processor run the tasks, if they are tiny. Otherwise each
    /// result would wake this thread, and that would interrupt the worker.
    fn yield_for(&self, is_finished: impl Fn() -> bool) -> bool {
        self.has_kept_pace(StdPlatform.now()) && {
            StdPlatform.yield_now();
            is_finished()
        }
    }

    /// Whether the awaits since the last call came so fast that their tasks must have been tiny.
    fn has_kept_pace(&self, now: Duration) -> bool {
        let (awaits, then) = self.last_miss.replace((self.awaits.get(), now));
        now.saturating_sub(then) < TINY_PERIOD * self.awaits.get().wrapping_sub(awaits)
    }

    fn earn(&self) {
        self.points.set(MOST_POINTS.min(self.points.get() + 1));
    }

    fn poll_unless_skipped(&self, is_finished: impl Fn() -> bool) -> bool {
        let (left, next) = self.skips.get();
        let has_finished = left == 0 && poll_briefly(is_finished);
        self.skips.set(match left {
            0 if has_finished => (0, next / 2),
            0 => (next, MOST_SKIPPED.min(next * 2 + 1)),
            _ => (left - 1, next),
        });
        has_finished
    }
}

fn poll_briefly(is_finished: impl Fn() -> bool) -> bool {
    (0..POLLS).any(|_| {
        is_finished() || {
            pause(1);
            false
        }
    })
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
