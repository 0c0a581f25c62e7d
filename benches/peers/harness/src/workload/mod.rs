//! The workloads. Each returns the figures of its row and of the row's followers, in nanoseconds.
//!
//! Only the loops around a pool's calls are generic, because those are compiled again whenever
//! the pool changes.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::{Shape, tally};

/// Calls a function with the number of 32-bit words that bring a closure to the size asked for,
/// given the words that it captures anyway.
macro_rules! sized {
    ($shape:expr, $taken:literal, $function:ident($($argument:expr),*)) => {{
        use $crate::options::Bytes;
        match $shape.bytes {
            Bytes::Empty => $function::<0>($($argument),*),
            Bytes::Small => $function::<{ Bytes::Small as usize / 4 - $taken }>($($argument),*),
            Bytes::Medium => $function::<{ Bytes::Medium as usize / 4 - $taken }>($($argument),*),
            Bytes::Large => $function::<{ Bytes::Large as usize / 4 - $taken }>($($argument),*),
        }
    }};
}

mod held;
mod latency;
mod lifecycle;
mod light;
mod results;
mod scopes;
mod throughput;
mod timers;

pub use held::{cancel, count_and_drop, reject, stats};
pub use latency::{burst, tails};
pub use lifecycle::create;
pub use light::{idle_cpu, trickle};
pub use results::{await_many, await_one, await_room, batch, forget, round_trip};
pub use scopes::{Leaf, flat_scope, nested_scopes};
pub use throughput::{
    many_producers, nested, next_priority, one_producer, paced_producer, sleepers, work, work_without_pool,
};
pub use timers::{schedule_and_cancel, ticking};

/// Operations between two looks at the clock.
const CHUNK: u64 = 64;

/// The pool drains this often, which bounds the backlog of an unbounded queue.
const LAP: Duration = Duration::from_millis(50);

/// What a closure carries.
#[derive(Clone, Copy)]
struct Payload<const WORDS: usize>([u32; WORDS]);

impl<const WORDS: usize> Payload<WORDS> {
    #[inline]
    fn new() -> Self {
        Self([1; WORDS])
    }

    /// The body of an empty task.
    #[inline]
    fn consume(self) {
        black_box(&self.0);
        tally::count();
    }
}

/// Repeats `step` until the deadline, and returns how often.
#[inline]
fn repeat_until(deadline: Instant, mut step: impl FnMut()) -> u64 {
    let mut steps = 0;
    while steps == 0 || Instant::now() < deadline {
        (0..CHUNK).for_each(|_| step());
        steps += CHUNK;
    }
    steps
}

/// Time per operation, after a warm-up. A lap works until about the deadline that it is given,
/// and returns its number of operations: at least one, even if the deadline has passed.
fn time_per_operation(shape: &Shape, lap: &mut dyn FnMut(Instant) -> u64) -> f64 {
    let mut run_for = |time| {
        let start = Instant::now();
        let end = start + time;
        let mut operations = 0;
        while operations == 0 || Instant::now() < end {
            let in_lap = lap(end.min(Instant::now() + LAP));
            assert!(in_lap > 0, "a lap did nothing");
            operations += in_lap;
        }
        nanos(start.elapsed()) / operations as f64
    };
    run_for(LAP.min(shape.time / 4));
    run_for(shape.time)
}

/// Like [`time_per_operation`] for laps that submit tasks: each lasts until they have all run.
fn time_per_task(shape: &Shape, lap: &mut dyn FnMut(Instant) -> u64) -> f64 {
    let mut submitted = tally::total();
    time_per_operation(shape, &mut |deadline| {
        let tasks = lap(deadline);
        submitted += tasks;
        tally::wait_for(submitted);
        tasks
    })
}

/// The nodes of a full binary tree.
fn tree_size(levels: u32) -> u64 {
    (1 << levels) - 1
}

/// Steps a generator that is cheap and repeatable, and returns 16 scattered bits.
#[inline]
fn scatter(state: &mut u32) -> u32 {
    *state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
    *state >> 16
}

fn nanos(time: Duration) -> f64 {
    time.as_nanos() as f64
}
