//! How long tasks of one kind wait because the pool is busy with another.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::stopwatch::Records;
use super::{samples, tree, tree_size};
use crate::pool::Execute;
use crate::{Shape, quantile, tally};

/// Submits 20,000 empty tasks, then one that blocks for each worker. Returns the median time from
/// the first of those to start to the last.
pub fn blocking_after_flood(pool: &impl Execute, shape: &Shape) -> f64 {
    const FLOOD: u64 = 20_000;
    const BLOCK: Duration = Duration::from_millis(5);
    let starts = Records::new(shape.workers);
    let mut spreads = samples(shape, &mut || {
        let (before, origin) = (tally::total(), Instant::now());
        (0..FLOOD).for_each(|_| pool.execute(tally::count));
        for task in 0..shape.workers {
            let stopwatch = starts.stopwatch(task, origin);
            pool.execute(move || {
                stopwatch.stop();
                thread::sleep(BLOCK);
                tally::count();
            });
        }
        // Looking at the tally sooner would take a core from the workers.
        thread::sleep(BLOCK);
        tally::wait_for(before + FLOOD + shape.workers as u64);
        let mut starts = starts.read();
        starts.sort_by(f64::total_cmp);
        starts[shape.workers - 1] - starts[0]
    });
    quantile(&mut spreads, 0.5)
}

/// Starts three trees of 8,191 tasks of 50 µs, and submits a request every millisecond until they
/// are done. Returns the longest wait of a request. The pool's queue must be unbounded.
pub fn requests_among_trees(pool: &'static impl Execute, shape: &Shape) -> f64 {
    const TREES: u64 = 3;
    const LEAVES: u32 = 4096;
    static LONGEST: AtomicU64 = AtomicU64::new(0);
    static ANSWERED: AtomicU64 = AtomicU64::new(0);
    let work = shape.speed.work(50);
    (0..TREES).for_each(|_| tree(pool, LEAVES, move |_| work.run()));
    let in_trees = TREES * tree_size(LEAVES);
    let mut requests = 0;
    while tally::total() < in_trees + ANSWERED.load(Ordering::Relaxed) {
        let submitted = Instant::now();
        pool.execute(move || {
            LONGEST.fetch_max(submitted.elapsed().as_nanos() as u64, Ordering::Relaxed);
            ANSWERED.fetch_add(1, Ordering::Relaxed);
            tally::count();
        });
        requests += 1;
        thread::sleep(Duration::from_millis(1));
    }
    tally::wait_for(in_trees + requests);
    LONGEST.load(Ordering::Relaxed) as f64
}
