//! Delayed tasks.

use std::thread;
use std::time::{Duration, Instant};

use super::stopwatch::Records;
use super::{Payload, SEED, WARM_UP, nanos};
use crate::pool::Schedule;
use crate::{Shape, quantile, tally};

/// The time a timer to set 100,000, whose delays span a minute, and then cancel them all.
///
/// It is done once, since a pool that only marks a cancelled timer would grow with every lap.
pub fn schedule_then_cancel(pool: &impl Schedule, _: &Shape) -> f64 {
    const TIMERS: u32 = 100_000;
    let payload = Payload::<7>::new();
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut schedule =
        || pool.schedule(Duration::from_millis(random.u64(60_000..120_000)), move || payload.consume());
    // This starts the thread of a pool that starts it on demand.
    schedule()();
    let start = Instant::now();
    let cancels: Vec<_> = (0..TIMERS).map(|_| schedule()).collect();
    cancels.into_iter().for_each(|cancel| cancel());
    let time = nanos(start.elapsed());
    assert_eq!(tally::total(), 0, "timers that fired");
    time / f64::from(TIMERS)
}

/// The median lateness of timers that are set ahead, to fire a millisecond apart.
pub fn ticking(pool: &impl Schedule, shape: &Shape) -> f64 {
    const INTERVAL: Duration = Duration::from_millis(1);
    let run_for = |time: Duration| {
        let timers = time.div_duration_f64(INTERVAL) as usize;
        let (lateness, before) = (Records::new(timers), tally::total());
        let mut due = Instant::now() + 2 * INTERVAL;
        for timer in 0..timers {
            due += INTERVAL;
            let stopwatch = lateness.stopwatch(timer, due);
            let _cancel = pool.schedule(due - Instant::now(), move || {
                stopwatch.stop();
                tally::count();
            });
        }
        thread::sleep(due + INTERVAL - Instant::now());
        tally::wait_for(before + timers as u64);
        quantile(&mut lateness.read(), 0.5)
    };
    run_for(WARM_UP);
    run_for(shape.time)
}
