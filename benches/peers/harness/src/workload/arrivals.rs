//! Short tasks that arrive at random, as independent requests do.

use std::time::{Duration, Instant};
use std::{hint, iter, thread};

use cpu_time::{ProcessTime, ThreadTime};

use super::stopwatch::{Records, Stopwatch};
use super::{SEED, WARM_UP, nanos};
use crate::pool::Execute;
use crate::{Shape, cores, quantile, tally};

/// Reading a thread's CPU clock is a system call, so at high rates only some submits are timed.
const TIMED_SUBMITS_A_SECOND: u32 = 15_000;

/// Tasks of 2 µs, `rate` a second. Returns the CPU time a task, and the 99th percentile of the time
/// from a task's arrival to its start.
///
/// The CPU time is the workers', plus the producer's inside the submit call. The arrival times are
/// fixed beforehand, so a pool that holds the producer up is charged for the tasks behind.
pub fn arrivals(pool: &impl Execute, shape: &Shape, rate: u32) -> [f64; 2] {
    let work = shape.speed.work(2);
    let submit = |stopwatch: Stopwatch| {
        pool.execute(move || {
            stopwatch.stop();
            work.run();
        });
    };
    produce(rate, WARM_UP, &submit);
    produce(rate, shape.time, &submit)
}

fn produce(rate: u32, time: Duration, submit: &dyn Fn(Stopwatch)) -> [f64; 2] {
    let offsets = poisson(rate, time);
    let waits = Records::new(offsets.len());
    let expected = tally::total() + offsets.len() as u64;
    let stride = rate.div_ceil(TIMED_SUBMITS_A_SECOND) as usize;
    let wait_until = pacer();
    let clock_cost = quantile(&mut [(); 101].map(|()| cpu_time_of(|| ())), 0.5);

    let mut in_submits = 0.0;
    let (own, process) = (ThreadTime::now(), ProcessTime::now());
    let start = Instant::now();
    for (task, &offset) in offsets.iter().enumerate() {
        let stopwatch = waits.stopwatch(task, start + offset);
        wait_until(start + offset);
        if task % stride == 0 {
            in_submits += cpu_time_of(|| submit(stopwatch)) - clock_cost;
        } else {
            submit(stopwatch);
        }
    }
    tally::wait_for(expected);
    let in_workers = nanos(process.elapsed()) - nanos(own.elapsed());
    let cpu = in_workers / offsets.len() as f64 + in_submits / offsets.len().div_ceil(stride) as f64;
    [cpu, quantile(&mut waits.read(), 0.99)]
}

/// The arrival times of a Poisson process, whose gaps are exponential, over about that long.
pub(super) fn poisson(rate: u32, time: Duration) -> Vec<Duration> {
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut offset = Duration::ZERO;
    let next = || {
        offset += Duration::from_secs_f64((1.0 - random.f64()).recip().ln() / f64::from(rate));
        offset
    };
    iter::repeat_with(next).take((time * rate).as_secs() as usize).collect()
}

/// Not the time on the wall, which would count a worker twice if it takes the producer's core.
fn cpu_time_of(call: impl FnOnce()) -> f64 {
    let start = ThreadTime::now();
    call();
    nanos(start.elapsed())
}

/// How a producer waits for the next arrival. A sleep ends some 50 µs late, but on one core a spin
/// would keep the workers from running.
pub(super) fn pacer() -> fn(Instant) {
    if cores::allowed().len() == 1 { sleep_until } else { spin_until }
}

fn spin_until(due: Instant) {
    while Instant::now() < due {
        hint::spin_loop();
    }
}

fn sleep_until(due: Instant) {
    thread::sleep(due.saturating_duration_since(Instant::now()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrivals_are_repeatable_and_have_exponential_gaps_at_the_rate_asked_for() {
        let offsets = poisson(10_000, Duration::from_secs(1));
        assert_eq!(offsets, poisson(10_000, Duration::from_secs(1)));
        assert!((0.95..1.05).contains(&offsets[9_999].as_secs_f64()));
        // A share of 1/e of exponential gaps is longer than their mean.
        let long = offsets.windows(2).filter(|pair| pair[1] - pair[0] > Duration::from_micros(100)).count();
        assert!((3_500..3_900).contains(&long), "{long}");
    }
}
