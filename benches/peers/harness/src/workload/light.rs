//! Light load: one task a millisecond, or none.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::{ProcessTime, ThreadTime};

use super::nanos;
use crate::pool::Execute;
use crate::{Shape, median, tally};

pub(super) const INTERVAL: Duration = Duration::from_millis(1);

/// Long enough for a spin that adapts to the load to have done so.
pub(super) const WARM_UP: Duration = Duration::from_millis(30);

/// Records how late a task starts.
#[derive(Clone, Copy)]
pub(super) struct Stopwatch {
    due: Instant,
    lateness: &'static AtomicU64,
}

impl Stopwatch {
    pub fn new(due: Instant, lateness: &'static AtomicU64) -> Self {
        Self { due, lateness }
    }

    pub fn stop(self) {
        let late = Instant::now().checked_duration_since(self.due);
        let late = late.expect("the task started early");
        self.lateness.store(late.as_nanos() as u64, Ordering::Relaxed);
        tally::count();
    }
}

/// Somewhere for that many stopwatches to write.
pub(super) fn records(count: usize) -> &'static [AtomicU64] {
    // Not zero, so that the pages are touched now.
    Vec::leak((0..count).map(|_| AtomicU64::new(u64::MAX)).collect())
}

/// Measures `drive`, which runs one [`Stopwatch`] per record, an interval apart. Returns the median
/// lateness, and the CPU time per task of the whole process.
pub(super) fn paced(shape: &Shape, drive: &dyn Fn(&'static [AtomicU64])) -> [f64; 2] {
    let run_for = |time: Duration| {
        let tasks = time.div_duration_f64(INTERVAL) as u64;
        let records = records(tasks as usize);
        let expected = tally::total() + tasks;
        let cpu = ProcessTime::now();
        drive(records);
        tally::wait_for(expected);
        let cpu_per_task = nanos(cpu.elapsed()) / tasks as f64;
        let lateness = records.iter().map(|r| r.load(Ordering::Relaxed) as f64);
        let median_lateness = median(lateness.collect()).expect("a cell lasts several intervals");
        [median_lateness, cpu_per_task]
    };
    run_for(WARM_UP);
    run_for(shape.time)
}

/// Tasks that are due as they are submitted.
pub fn trickle(pool: &impl Execute, shape: &Shape) -> [f64; 2] {
    paced(shape, &|records| {
        for record in records {
            let stopwatch = Stopwatch::new(Instant::now(), record);
            pool.execute(move || stopwatch.stop());
            thread::sleep(INTERVAL);
        }
    })
}

/// The CPU time of the pool's threads per millisecond, once a burst is over.
pub fn idle_cpu(pool: &impl Execute, shape: &Shape) -> f64 {
    const BURST: u64 = 1000;
    (0..BURST).for_each(|_| pool.execute(tally::count));
    tally::wait_for(BURST);
    thread::sleep(WARM_UP);
    // This thread's span encloses the process's, so that reading the clocks is not charged.
    let (own, process) = (ThreadTime::now(), ProcessTime::now());
    thread::sleep(shape.time);
    let others = process.elapsed().saturating_sub(own.elapsed());
    nanos(others) / shape.time.div_duration_f64(INTERVAL)
}
