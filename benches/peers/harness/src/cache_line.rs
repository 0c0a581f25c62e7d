//! The time that a cache line takes to go to another core and back.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Instant;

use crossbeam_utils::CachePadded;

const SAMPLES: u32 = 15;
const TRIPS_PER_SAMPLE: u32 = 200;

/// Nanoseconds between the first two cores that this process may use, if it has two.
pub(crate) fn round_trip() -> Option<f64> {
    let [first, second, ..] = core_affinity::get_core_ids()?[..] else {
        return None;
    };
    let ball = CachePadded::new(AtomicU32::new(0));
    let play = |core, mut turn| {
        core_affinity::set_for_current(core);
        let sample = |_| {
            let start = Instant::now();
            for _ in 0..TRIPS_PER_SAMPLE {
                while ball.load(Ordering::Acquire) != turn {
                    spin_loop();
                }
                ball.store(turn + 1, Ordering::Release);
                turn += 2;
            }
            start.elapsed().as_nanos() as f64 / f64::from(TRIPS_PER_SAMPLE)
        };
        crate::median((0..SAMPLES).map(sample).collect())
    };
    // Both players are new threads, or the cells would inherit this one's affinity.
    thread::scope(|scope| {
        scope.spawn(|| play(second, 1));
        scope.spawn(|| play(first, 0)).join().unwrap()
    })
}
