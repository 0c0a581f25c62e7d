//! Counts finished tasks per thread: one shared counter would be all that a row measures.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

const SHORTEST_NAP: Duration = Duration::from_micros(10);
const LONGEST_NAP: Duration = Duration::from_millis(2);
const PATIENCE: Duration = Duration::from_secs(20);

static COUNTERS: Mutex<Vec<&AtomicU64>> = Mutex::new(Vec::new());

thread_local! {
    static COUNTER: Cell<Option<&'static AtomicU64>> = const { Cell::new(None) };
}

/// Counts one task on this thread.
#[inline]
pub fn count() {
    let counter = COUNTER.get().unwrap_or_else(register);
    // Release pairs with `total`, so that what a task recorded is seen once it is counted.
    counter.store(counter.load(Ordering::Relaxed) + 1, Ordering::Release);
}

#[cold]
fn register() -> &'static AtomicU64 {
    let counter: &CachePadded<AtomicU64> = Box::leak(Box::default());
    COUNTERS.lock().unwrap().push(counter);
    COUNTER.set(Some(counter));
    counter
}

/// The tasks counted so far, on all threads.
pub fn total() -> u64 {
    let counters = COUNTERS.lock().unwrap();
    counters.iter().map(|c| c.load(Ordering::Acquire)).sum()
}

/// Waits until `expected` tasks have run, and panics if fewer or more do.
///
/// Looking takes a core from the workers, so each nap is half the time that the rest should need.
pub fn wait_for(expected: u64) {
    let (start, first) = (Instant::now(), total());
    let mut seen = first;
    while seen < expected && start.elapsed() < PATIENCE {
        let share_left = (expected - seen) as f64 / (seen - first).max(1) as f64;
        let nap = start.elapsed().mul_f64(share_left.min(16.0) / 2.0);
        thread::sleep(nap.clamp(SHORTEST_NAP, LONGEST_NAP));
        seen = total();
    }
    assert_eq!(seen, expected, "tasks run, against tasks submitted");
}
