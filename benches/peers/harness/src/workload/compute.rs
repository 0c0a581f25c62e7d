//! Tasks that compute for a given time.

use std::fmt;
use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::Instant;

use super::nanos;
use crate::tally;

/// The steps of computation that this machine does in a microsecond.
#[derive(Clone, Copy)]
pub(crate) struct Speed(pub NonZeroU32);

/// A fixed number of steps. A spin on the clock would count time off the core as work done.
#[derive(Clone, Copy)]
pub(super) struct Work(u32);

impl Speed {
    /// Takes the fastest of many short trials, since an interruption can only slow one down.
    pub fn measure() -> Self {
        const STEPS: u32 = 50_000;
        let trial = |_| {
            let start = Instant::now();
            compute(STEPS);
            nanos(start.elapsed())
        };
        let fastest = (0..40).map(trial).fold(f64::MAX, f64::min);
        let steps = (1000.0 * f64::from(STEPS) / fastest) as u32;
        Self(NonZeroU32::new(steps).unwrap_or(NonZeroU32::MIN))
    }

    pub(super) fn work(self, micros: u32) -> Work {
        Work(self.0.get().saturating_mul(micros))
    }

    pub(super) fn work_in_nanos(self, nanos: u32) -> Work {
        Work(self.0.get().saturating_mul(nanos) / 1000)
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Work {
    /// The body of a task.
    pub fn run(self) {
        compute(self.0);
        tally::count();
    }
}

/// Each step needs the result of the last, so the processor cannot overlap them.
#[inline(never)]
fn compute(steps: u32) {
    let step = |x: u64, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    black_box((0..black_box(steps)).fold(black_box(1), step));
}
