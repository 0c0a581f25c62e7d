//! How long tasks take to get through a pool that is not saturated.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::light::{INTERVAL, Stopwatch, WARM_UP, records};
use super::throughput::compute;
use crate::pool::Execute;
use crate::{Shape, quantile, tally};

const BURST: usize = 100;

/// Long enough for a burst to end, and the workers to fall asleep.
const PAUSE: Duration = Duration::from_millis(2);

/// The tasks that a producer submits each interval on the rows of the tails.
const VOLLEY: usize = 10;

fn read(records: &[AtomicU64]) -> impl Iterator<Item = u64> {
    records.iter().map(|record| record.load(Ordering::Relaxed))
}

/// The median time from a burst's first submit to the end of its last task.
pub fn burst(pool: &impl Execute, shape: &Shape) -> f64 {
    bursts(shape, &|stopwatch| pool.execute(move || stopwatch.stop()))
}

fn bursts(shape: &Shape, submit: &dyn Fn(Stopwatch)) -> f64 {
    let records = records(BURST);
    let one_burst = |_| {
        let expected = tally::total() + BURST as u64;
        let start = Instant::now();
        records.iter().for_each(|record| submit(Stopwatch::new(start, record)));
        thread::sleep(PAUSE);
        tally::wait_for(expected);
        read(records).fold(0, u64::max)
    };
    let run_for = |time: Duration| {
        let mut times: Vec<_> = (0..time.div_duration_f64(PAUSE) as u32).map(one_burst).collect();
        quantile(&mut times, 0.5)
    };
    run_for(WARM_UP);
    run_for(shape.time)
}

/// The 99th and 99.9th percentiles of the time in a submit, then of the time from its call to the
/// task's start. Each producer submits a volley of 1 µs tasks, and sleeps for an interval.
pub fn tails(pool: &impl Execute, shape: &Shape) -> [f64; 4] {
    let submit = |stopwatch: Stopwatch| {
        pool.execute(move || {
            stopwatch.stop();
            compute();
        });
    };
    volleys(shape.producers, WARM_UP, &submit);
    // Twice as long as other cells, so that some dozens of tasks lie beyond the last percentile.
    volleys(shape.producers, 2 * shape.time, &submit)
}

fn volleys(producers: usize, time: Duration, submit: &(dyn Fn(Stopwatch) + Sync)) -> [f64; 4] {
    let share = VOLLEY * time.div_duration_f64(INTERVAL) as usize;
    let (submits, waits) = (records(producers * share), records(producers * share));
    let expected = tally::total() + waits.len() as u64;
    let produce = |submits: &[AtomicU64], waits: &'static [AtomicU64]| {
        for (index, (took, wait)) in submits.iter().zip(waits).enumerate() {
            if index % VOLLEY == 0 {
                thread::sleep(INTERVAL);
            }
            let start = Instant::now();
            submit(Stopwatch::new(start, wait));
            took.store(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        }
    };
    thread::scope(|scope| {
        for (submits, waits) in submits.chunks(share).zip(waits.chunks(share)) {
            scope.spawn(move || produce(submits, waits));
        }
    });
    tally::wait_for(expected);
    let tail = |records, share| quantile(&mut Vec::from_iter(read(records)), share);
    [tail(submits, 0.99), tail(submits, 0.999), tail(waits, 0.99), tail(waits, 0.999)]
}
