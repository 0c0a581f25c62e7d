//! Tasks without results, as fast as the pool takes them.

use std::cell::Cell;
use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use super::{Payload, repeat_until, scatter, time_per_task, tree_size};
use crate::Shape;
use crate::pool::Execute;

const LEVELS: u32 = 18;

/// A fixed amount, so that every process does the same: about a microsecond at 3 GHz.
const WORK_STEPS: u32 = 600;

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

/// One producer that the workers can keep up with, since it computes before each submit.
pub fn paced_producer(pool: &impl Execute, shape: &Shape) -> f64 {
    let payload = Payload::<7>::new();
    on_threads(shape, 1, &|deadline| {
        repeat_until(deadline, || {
            compute_for(WORK_STEPS / 10);
            pool.execute(move || payload.consume());
        })
    })
}

/// One producer of tasks that each compute for about a microsecond.
pub fn work(pool: &impl Execute, shape: &Shape) -> f64 {
    sized!(shape, 0, flood_with_work(pool, shape))
}

fn flood_with_work<const WORDS: usize>(pool: &impl Execute, shape: &Shape) -> f64 {
    let payload = Payload::<WORDS>::new();
    let task = move || {
        compute();
        payload.consume();
    };
    on_threads(shape, 1, &|deadline| repeat_until(deadline, || pool.execute(task)))
}

/// What the cores can do: the bodies of [`work`], in a loop on as many threads as a pool has.
pub fn work_without_pool(_: &(), shape: &Shape) -> f64 {
    on_threads(shape, shape.workers, &|deadline| {
        repeat_until(deadline, || {
            compute();
            Payload::<0>::new().consume();
        })
    })
}

pub(super) fn compute() {
    compute_for(WORK_STEPS);
}

#[inline(never)]
fn compute_for(steps: u32) {
    let step = |x: u64, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    black_box((0..steps).fold(black_box(1), step));
}

/// One producer of tasks that block. A lap is a fixed number, since a flood would take minutes to drain.
pub fn sleepers(pool: &impl Execute, shape: &Shape) -> f64 {
    const TASKS: u64 = 4096;
    let payload = Payload::<7>::new();
    let task = move || {
        thread::sleep(Duration::from_micros(100));
        payload.consume();
    };
    time_per_task(shape, &mut |_| {
        (0..TASKS).for_each(|_| pool.execute(task));
        TASKS
    })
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
        // The pool's address and the level take three words.
        sized!(shape, 3, branch(pool, LEVELS));
        tree_size(LEVELS)
    })
}

fn branch<const WORDS: usize>(pool: &'static impl Execute, levels: u32) {
    let payload = Payload::<WORDS>::new();
    pool.execute(move || {
        if levels > 1 {
            branch::<WORDS>(pool, levels - 1);
            branch::<WORDS>(pool, levels - 1);
        }
        payload.consume();
    });
}

/// One of 16 priorities, in the same scattered order as the JDK's cell uses.
#[inline]
pub fn next_priority() -> i64 {
    thread_local!(static STATE: Cell<u32> = const { Cell::new(0) });
    let mut state = STATE.get();
    let priority = scatter(&mut state) % 16;
    STATE.set(state);
    priority.into()
}
