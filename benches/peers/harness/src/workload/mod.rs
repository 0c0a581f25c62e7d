//! The workloads. Each returns the figures of its row and of the row's followers. Times are in nanoseconds.
//!
//! Only the loops around a pool's calls are generic, because those are compiled again whenever
//! the pool changes.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::pool::{Execute, halves};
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

mod arrivals;
mod compute;
mod futures;
mod keyed;
mod mixed;
mod neighbours;
mod parallel;
mod reject;
mod results;
mod scopes;
mod sleeping;
mod stopwatch;
mod throughput;
mod timers;

pub use arrivals::arrivals;
pub(crate) use compute::Speed;
pub use futures::{wakes, yielding_futures};
pub use keyed::{keyed_flood, keyed_wait};
pub use mixed::{blocking_after_flood, requests_among_trees};
pub use neighbours::{join_beside_busy_threads, slow_polls};
pub use parallel::{fibonacci, joined_sleeps, joined_work, mapped, mapped_over_ideal};
pub use reject::reject;
pub use results::{await_many, await_one, batch, eight_then_join, round_trip};
pub use scopes::{flat_scope, nested_scopes};
pub use sleeping::{sleeping_flood, sleeping_scopes, sleeping_tree};
pub use throughput::{many_producers, nested, one_producer, peak_threads, work};
pub use timers::{schedule_then_cancel, ticking};

/// The same for every pool and every run.
const SEED: u64 = 1;

/// Long enough for a pool that adapts to its load to have done so.
const WARM_UP: Duration = Duration::from_millis(30);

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

/// Calls `sample` over and over for the cell's time, after a warm-up, and returns the results.
fn samples(shape: &Shape, sample: &mut dyn FnMut() -> f64) -> Vec<f64> {
    let mut run_for = |time| {
        let end = Instant::now() + time;
        let mut samples = vec![sample()];
        while Instant::now() < end {
            samples.push(sample());
        }
        samples
    };
    run_for(WARM_UP);
    run_for(shape.time)
}

/// The nodes of a binary tree with that many leaves.
fn tree_size(leaves: u32) -> u64 {
    2 * u64::from(leaves) - 1
}

/// Submits a task that submits one for each half of the leaves, and so on. Each calls `body` with
/// the number of leaves that it stands for.
fn tree(pool: &'static impl Execute, leaves: u32, body: impl Fn(u32) + Copy + Send + 'static) {
    pool.execute(move || {
        if leaves > 1 {
            halves(leaves).into_iter().for_each(|half| tree(pool, half, body));
        }
        body(leaves);
    });
}

fn nanos(time: Duration) -> f64 {
    time.as_nanos() as f64
}
