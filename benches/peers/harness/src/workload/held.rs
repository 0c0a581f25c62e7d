//! What a pool does while every worker is busy, so that nothing leaves its queue.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use crossbeam_channel::Sender;

use super::results::answering;
use super::{Payload, repeat_until, time_per_operation};
use crate::pool::{Cancel, Execute, Gauges, Observe, Offer, Overflow};
use crate::{Shape, tally};

/// Keeps every worker in a task until the result is dropped.
#[must_use]
fn hold(pool: &impl Execute, shape: &Shape) -> Vec<Sender<()>> {
    let hold_one = |_| {
        let (gate, wait) = crossbeam_channel::bounded(0);
        pool.execute(move || wait.iter().for_each(drop));
        // The channel has no buffer, so this returns once the task is running.
        gate.send(()).unwrap();
        gate
    };
    (0..shape.workers).map(hold_one).collect()
}

/// What every pool's own rejection handler does.
#[inline]
pub fn count_and_drop<T>(_refused: T) {
    tally::count();
}

/// Offers tasks to a full pool, and checks that each met the fate that the shape's policy names.
pub fn reject(pool: &impl Offer, shape: &Shape) -> f64 {
    static FILLERS_RUN: AtomicU64 = AtomicU64::new(0);
    let places = shape.capacity as u64;
    let gates = hold(pool, shape);
    for _ in 0..places {
        pool.execute(|| {
            FILLERS_RUN.fetch_add(1, Ordering::Relaxed);
            tally::count();
        });
    }
    let mut offered = 0;
    let time = time_per_operation(shape, &mut |deadline| {
        let tasks = sized!(shape, 0, offer_until(pool, shape, deadline));
        offered += tasks;
        tasks
    });
    let (counted, evicted) = match shape.overflow {
        Overflow::CallerRuns | Overflow::Handler => (offered, 0),
        Overflow::DiscardOldest => (0, offered.min(places)),
        _ => (0, 0),
    };
    assert_eq!(tally::total(), counted, "tasks run or handled by the submitter");
    drop(gates);
    tally::wait_for(counted + places);
    assert_eq!(FILLERS_RUN.load(Ordering::Relaxed), places - evicted, "tasks that kept their places");
    time
}

fn offer_until<const WORDS: usize>(pool: &impl Offer, shape: &Shape, deadline: Instant) -> u64 {
    let payload = Payload::<WORDS>::new();
    let is_silent = shape.overflow != Overflow::Abort;
    repeat_until(deadline, || assert_eq!(pool.offer(move || payload.consume()), is_silent))
}

/// Cancelled tasks between two drains, which bounds the memory of a pool that only marks them.
const CANCELS: u64 = 16_384;

/// Submits a task and cancels it. The time includes the workers' clearing of what that leaves queued.
pub fn cancel(pool: &impl Cancel, shape: &Shape) -> f64 {
    let mut gates = hold(pool, shape);
    let time = time_per_operation(shape, &mut |_| {
        sized!(shape, 0, cancel_many(pool));
        gates.clear();
        // These queue behind whatever is left.
        gates = hold(pool, shape);
        CANCELS
    });
    assert_eq!(tally::total(), 0, "cancelled tasks that ran");
    time
}

fn cancel_many<const WORDS: usize>(pool: &impl Cancel) {
    (0..CANCELS).for_each(|_| pool.submit_and_cancel(answering::<WORDS>()));
}

/// Reads the gauges of a pool that has tasks finished, running and queued.
pub fn stats(pool: &impl Observe, shape: &Shape) -> f64 {
    const COMPLETED: u64 = 100;
    (0..COMPLETED).for_each(|_| pool.execute(tally::count));
    tally::wait_for(COMPLETED);
    let _gates = hold(pool, shape);
    let queued = shape.capacity.min(10);
    (0..queued).for_each(|_| pool.execute(tally::count));
    let expected = Gauges { threads: shape.workers, active: shape.workers, queued, completed: COMPLETED };
    time_per_operation(shape, &mut |deadline| {
        repeat_until(deadline, || assert_eq!(black_box(pool).gauges(), expected))
    })
}
