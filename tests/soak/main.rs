//! Rounds that mix everything, each on a pool of its own with many more threads than cores.
//!
//! `SOAK_SECONDS` says for how long, and `SOAK_SEED` with which round to begin. A seed fixes a
//! round's settings and each thread's dice, but not how the threads interleave.

mod admitted;
#[path = "../common/mod.rs"]
mod common;
mod ledger;
mod parallel;
mod round;
mod steps;

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, io, panic, process, thread};

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static SEED: AtomicU64 = AtomicU64::new(0);

/// `crossbeam-epoch` and `arc-swap` keep records of threads that have exited. Those are bounded,
/// while a leak adds up from round to round.
const RETAINED_BY_DEPENDENCIES: usize = 512 << 10;

struct Counting;

// SAFETY: every request is passed to `System` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's contract is `System`'s.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `block` came from `System` with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn every_task_has_one_fate_and_nothing_is_left_over() {
    let length = Duration::from_secs(setting("SOAK_SECONDS").unwrap_or(1));
    let first = setting("SOAK_SEED").unwrap_or_else(|| fastrand::u32(..).into());
    // Injected panics bypass this hook. The pool would contain a real one, so it ends the process.
    panic::set_hook(Box::new(|panic| {
        let _ = writeln!(io::stderr(), "the round with seed {} failed: {panic}", SEED.load(Relaxed));
        process::exit(1);
    }));

    let (start, bytes_at_start) = (Instant::now(), LIVE_BYTES.load(Relaxed));
    let (mut rounds, mut tasks, mut retained) = (0, 0, 0);
    while rounds == 0 || start.elapsed() < length {
        let seed = first.wrapping_add(rounds);
        SEED.store(seed, Relaxed);
        tasks += watch(seed);
        rounds += 1;
        // Dropping a pool frees the blocks that all pools share, which the round may have kept since.
        drop(ctlpool::ThreadPool::single());
        retained = LIVE_BYTES.load(Relaxed).saturating_sub(bytes_at_start);
        assert!(retained < RETAINED_BY_DEPENDENCIES, "{retained} bytes are left over");
    }
    println!("{rounds} rounds from seed {first}: {tasks} tasks, {retained} bytes retained");
}

/// Plays a round on a fresh thread, whose caches go with it, and returns its number of tasks.
fn watch(seed: u64) -> u64 {
    let (report, reports) = mpsc::channel();
    let player = thread::spawn(move || round::play(seed, |round| report.send(round).unwrap()));
    let round = reports.recv().unwrap();
    // The channel closes when the round ends.
    if matches!(reports.recv_timeout(2 * common::DEADLINE), Err(mpsc::RecvTimeoutError::Timeout)) {
        panic!("it hangs: {:#?}", round.upgrade());
    }
    player.join().unwrap()
}
