//! Tasks that must run in order for each of many keys.

use std::thread;
use std::time::{Duration, Instant};

use super::arrivals::{pacer, poisson};
use super::stopwatch::Records;
use super::{SEED, WARM_UP, repeat_until, time_per_task};
use crate::pool::ExecuteKeyed;
use crate::{Shape, quantile, tally};

const KEYS: u32 = 4096;

/// The 99th percentile of the time from a task's arrival to its start. Tasks of 2 µs arrive at
/// random, and one in fifty also blocks. On average, that keeps one worker blocked.
pub fn keyed_wait(pool: &impl ExecuteKeyed, shape: &Shape) -> f64 {
    const RATE: u32 = 10_000;
    const BLOCKED: Duration = Duration::from_millis(5);
    let (work, wait_until) = (shape.speed.work(2), pacer());
    let mut random = fastrand::Rng::with_seed(SEED + 1);
    let mut run_for = |time| {
        let offsets = poisson(RATE, time);
        let (waits, before) = (Records::new(offsets.len()), tally::total());
        let start = Instant::now();
        for (task, &offset) in offsets.iter().enumerate() {
            let (stopwatch, blocks) = (waits.stopwatch(task, start + offset), random.u32(..50) == 0);
            wait_until(start + offset);
            pool.execute(random.u32(..KEYS), move || {
                stopwatch.stop();
                if blocks {
                    thread::sleep(BLOCKED);
                }
                work.run();
            });
        }
        tally::wait_for(before + offsets.len() as u64);
        quantile(&mut waits.read(), 0.99)
    };
    run_for(WARM_UP);
    run_for(shape.time)
}

/// One producer of tasks of 0.1 µs, each with a random key.
pub fn keyed_flood(pool: &impl ExecuteKeyed, shape: &Shape) -> f64 {
    let work = shape.speed.work_in_nanos(100);
    let mut random = fastrand::Rng::with_seed(SEED);
    time_per_task(shape, &mut |deadline| {
        repeat_until(deadline, || pool.execute(random.u32(..KEYS), move || work.run()))
    })
}
