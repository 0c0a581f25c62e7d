//! An async heartbeat that counts the clock ticks that it misses, and work that is long enough to
//! make it miss some.

use core::hint::black_box;

use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::signal::Signal;
use portable_atomic::{AtomicU32, Ordering::Relaxed};

use crate::{board, exit, println};

pub const JOBS: u32 = 20;
const TERMS: u32 = 20_000;

static TICKS: AtomicU32 = AtomicU32::new(0);
static TICKED: Signal<CriticalSectionRawMutex, u32> = Signal::new();
static BEATS: AtomicU32 = AtomicU32::new(0);
static MISSED: AtomicU32 = AtomicU32::new(0);

/// For the SysTick handler.
pub fn tick() {
    board::tick();
    TICKED.signal(TICKS.fetch_add(1, Relaxed) + 1);
}

/// Beats once for each tick, unless its executor is held up until the next.
pub async fn beat() -> ! {
    let mut last = 0;
    loop {
        let tick = TICKED.wait().await;
        BEATS.add(1, Relaxed);
        MISSED.add(tick - last - 1, Relaxed);
        last = tick;
    }
}

/// Computes for many ticks.
pub fn long_work(job: u32) -> u32 {
    (0..TERMS).fold(job, |sum, term| black_box(sum + term))
}

pub fn check_result(job: u32, result: u32) {
    assert_eq!(result, job + TERMS * (TERMS - 1) / 2);
}

/// Checks that the heartbeat missed nothing while the pool worked. Then it does one job on the
/// heartbeat's own executor, to show that this check can fail.
pub async fn audit() -> ! {
    let (beats, missed) = (BEATS.load(Relaxed), MISSED.load(Relaxed));
    println!("{JOBS} jobs on the pool: {beats} beats, {missed} missed");
    assert!(missed == 0 && beats >= 10 * JOBS);

    long_work(0);
    while BEATS.load(Relaxed) == beats {
        yield_now().await;
    }
    let missed = MISSED.load(Relaxed);
    println!("1 job on the executor: {missed} missed");
    assert!(missed >= 10);
    exit(0)
}

async fn yield_now() {
    let mut has_yielded = false;
    core::future::poll_fn(|context| {
        if core::mem::replace(&mut has_yielded, true) {
            return core::task::Poll::Ready(());
        }
        context.waker().wake_by_ref();
        core::task::Poll::Pending
    })
    .await;
}
