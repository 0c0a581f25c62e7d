//! A pool on a machine where other threads keep every core busy.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use super::results::{
    ANSWER, CONCURRENT_CALLERS, Caller, answering, computing, one_thread_runtime, run_callers,
};
use super::{WARM_UP, nanos, samples};
use crate::pool::{Offload, Submit};
use crate::{Shape, cores, quantile, tally};

const SLOW_POLL: Duration = Duration::from_millis(1);

/// The count of slow polls is scaled to this long a run.
const PERIOD: Duration = Duration::from_secs(2);

static SLOW_POLLS: AtomicU32 = AtomicU32::new(0);

/// The mean and the 99th percentile of the time to submit a task of 5 µs and join it.
pub fn join_beside_busy_threads(pool: &impl Submit, shape: &Shape) -> [f64; 2] {
    cores::keep_all_busy();
    let work = shape.speed.work(5);
    let mut submitted = 0;
    let mut times = samples(shape, &mut || {
        submitted += 1;
        let start = Instant::now();
        // Not `call`, whose channel yields, which here would cost the peers a time slice.
        assert_eq!(pool.submit(computing(work))(), ANSWER);
        nanos(start.elapsed())
    });
    tally::wait_for(submitted);
    [times.iter().sum::<f64>() / times.len() as f64, quantile(&mut times, 0.99)]
}

/// How often polling for a task's result holds up the async runtime's thread.
pub fn slow_polls(pool: &'static impl Offload, shape: &Shape) -> f64 {
    cores::keep_all_busy();
    let runtime = one_thread_runtime();
    let run_for = |time| {
        let (before, start) = (tally::total(), Instant::now());
        let submitted = run_callers(&runtime, CONCURRENT_CALLERS, &|| caller(pool, start + time));
        let periods = start.elapsed().div_duration_f64(PERIOD);
        tally::wait_for(before + submitted);
        f64::from(SLOW_POLLS.swap(0, Ordering::Relaxed)) / periods
    };
    run_for(WARM_UP);
    run_for(shape.time)
}

fn caller(pool: &'static impl Offload, deadline: Instant) -> Caller {
    Box::pin(async move {
        let mut tasks = 0;
        while Instant::now() < deadline {
            let mut result = pin!(pool.offload(answering::<0>()));
            let timed = poll_fn(|context| {
                let start = Instant::now();
                let poll = result.as_mut().poll(context);
                if start.elapsed() > SLOW_POLL {
                    SLOW_POLLS.fetch_add(1, Ordering::Relaxed);
                }
                poll
            });
            assert_eq!(timed.await, ANSWER);
            tasks += 1;
        }
        tasks
    })
}
