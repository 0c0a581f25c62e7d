//! Tasks without results, as fast as the pool takes them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use super::{Payload, repeat_until, time_per_task, tree, tree_size};
use crate::pool::{Execute, Grow};
use crate::{Shape, tally};

const LEAVES: u32 = 1 << 17;

pub fn one_producer(pool: &impl Execute, shape: &Shape) -> f64 {
    sized!(shape, 0, flood(pool, shape, 1))
}

pub fn many_producers(pool: &impl Execute, shape: &Shape) -> f64 {
    sized!(shape, 0, flood(pool, shape, shape.producers))
}

fn flood<const WORDS: usize>(pool: &impl Execute, shape: &Shape, producers: usize) -> f64 {
    let payload = Payload::<WORDS>::new();
    on_threads(shape, producers, &|deadline| {
        repeat_until(deadline, || pool.execute(move || payload.consume()))
    })
}

/// One producer of tasks that each compute for a microsecond.
pub fn work(pool: &impl Execute, shape: &Shape) -> f64 {
    let work = shape.speed.work(1);
    on_threads(shape, 1, &|deadline| repeat_until(deadline, || pool.execute(move || work.run())))
}

/// The most threads that a pool has while one producer gives it a million empty tasks.
pub fn peak_threads(pool: &impl Grow, _: &Shape) -> f64 {
    const TASKS: u64 = 1_000_000;
    // A thread's first count in the tally takes a lock, and tasks that block would add threads.
    static RUN: AtomicU64 = AtomicU64::new(0);
    let task = || {
        if RUN.fetch_add(1, Ordering::Relaxed) + 1 == TASKS {
            tally::count();
        }
    };
    (0..TASKS).for_each(|_| pool.execute(task));
    tally::wait_for(1);
    pool.peak_threads() as f64
}

/// Time per task, where every lap runs on that many threads at once.
fn on_threads(shape: &Shape, threads: usize, lap: &(dyn Fn(Instant) -> u64 + Sync)) -> f64 {
    time_per_task(shape, &mut |deadline| {
        thread::scope(|scope| {
            let others: Vec<_> = (1..threads).map(|_| scope.spawn(|| lap(deadline))).collect();
            lap(deadline) + others.into_iter().map(|t| t.join().unwrap()).sum::<u64>()
        })
    })
}

/// Tasks that each submit two more. The pool's queue must be unbounded.
pub fn nested(pool: &'static impl Execute, shape: &Shape) -> f64 {
    time_per_task(shape, &mut |_| {
        // The pool's address and the number of leaves take three words.
        sized!(shape, 3, empty_tree(pool));
        tree_size(LEAVES)
    })
}

fn empty_tree<const WORDS: usize>(pool: &'static impl Execute) {
    let payload = Payload::<WORDS>::new();
    tree(pool, LEAVES, move |_| payload.consume());
}
