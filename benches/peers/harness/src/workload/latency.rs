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

/// The 99th and 99.9th percentiles of the time in a submit, of the time from its call to the task's
/// start, and of the time from the volley's start to the task's. Each producer submits a volley of
/// 1 µs tasks, and sleeps for an interval.
///
/// A pool that holds the submitter up puts off its later calls. Only the last measure charges for that.
pub fn tails(pool: &impl Execute, shape: &Shape) -> [f64; 6] {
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

fn volleys(producers: usize, time: Duration, submit: &(dyn Fn(Stopwatch) + Sync)) -> [f64; 6] {
    let share = VOLLEY * time.div_duration_f64(INTERVAL) as usize;
    let waits = records(producers * share);
    let expected = tally::total() + waits.len() as u64;
    // For each task, how far into its volley it was submitted, and how long that took.
    let produce = |waits: &'static [AtomicU64]| {
        // Not zero, so that the pages are touched now.
        let mut calls = vec![(Duration::MAX, Duration::MAX); share];
        for (calls, waits) in calls.chunks_mut(VOLLEY).zip(waits.chunks(VOLLEY)) {
            thread::sleep(INTERVAL);
            let volley_start = Instant::now();
            for (call, wait) in calls.iter_mut().zip(waits) {
                let start = Instant::now();
                submit(Stopwatch::new(start, wait));
                *call = (start - volley_start, start.elapsed());
            }
        }
        calls
    };
    let calls: Vec<_> = thread::scope(|scope| {
        let producers: Vec<_> =
            waits.chunks(share).map(|waits| scope.spawn(move || produce(waits))).collect();
        producers.into_iter().flat_map(|producer| producer.join().unwrap()).collect()
    });
    tally::wait_for(expected);
    let tail = |mut times: Vec<u64>| [0.99, 0.999].map(|share| quantile(&mut times, share));
    let submits = calls.iter().map(|(_, took)| took.as_nanos() as u64);
    let delays = calls.iter().zip(read(waits)).map(|((offset, _), wait)| offset.as_nanos() as u64 + wait);
    let tails = [tail(submits.collect()), tail(read(waits).collect()), tail(delays.collect())];
    std::array::from_fn(|index| tails.as_flattened()[index])
}
