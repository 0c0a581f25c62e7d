//! Delayed tasks.

use std::thread;
use std::time::{Duration, Instant};

use super::light::{INTERVAL, Stopwatch, paced};
use super::{Payload, repeat_until, scatter, time_per_operation};
use crate::pool::Schedule;
use crate::{Shape, tally};

const PENDING: usize = 100_000;

/// Beyond the longest cell.
const FAR: Duration = Duration::from_secs(2 * 3600);

/// Sets a timer among many pending ones, whose delays span a minute, and cancels it.
pub fn schedule_and_cancel(pool: &impl Schedule, shape: &Shape) -> f64 {
    let payload = Payload::<7>::new();
    let mut state = 0;
    let mut schedule = || {
        let delay = FAR + Duration::from_millis(scatter(&mut state).into());
        pool.schedule(delay, move || payload.consume())
    };
    let _pending: Vec<_> = (0..PENDING).map(|_| schedule()).collect();
    let time = time_per_operation(shape, &mut |deadline| repeat_until(deadline, || schedule()()));
    assert_eq!(tally::total(), 0, "timers that fired");
    time
}

/// Timers that are set ahead, to fire a millisecond apart.
pub fn ticking(pool: &impl Schedule, shape: &Shape) -> [f64; 2] {
    paced(shape, &|records| {
        let mut due = Instant::now() + 2 * INTERVAL;
        for record in records {
            due += INTERVAL;
            let stopwatch = Stopwatch::new(due, record);
            let _cancel = pool.schedule(due - Instant::now(), move || stopwatch.stop());
        }
        thread::sleep(due + INTERVAL - Instant::now());
    })
}
