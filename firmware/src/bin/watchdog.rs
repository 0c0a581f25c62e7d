//! A watchdog is fed a million times in a pool with one place, and bites when that stops. For Cortex-M.

#![no_std]
#![no_main]

use core::ops::ControlFlow;
use core::time::Duration;

use cortex_m_rt::{entry, exception};
use ctlpool::static_pool::{Step, Timers};
use ctlpool::{Platform, StaticPool};
use firmware::board::{self, Board};
use firmware::{exit, println};

const FEEDS: u32 = 1_000_000;
const PATIENCE: Duration = Duration::from_millis(50);

static POOL: StaticPool<Board, Timers<1>> = StaticPool::new(Board);

#[exception]
fn SysTick() {
    board::tick();
}

#[entry]
fn main() -> ! {
    board::start_clock();
    let series = POOL.start_at_fixed_rate(Duration::ZERO, PATIENCE, || ControlFlow::Continue(())).unwrap();
    assert_eq!(POOL.run_one(), Step::Ran);
    assert!(POOL.cancel(series));

    let watchdog = POOL.start_timer(PATIENCE, || POOL.shutdown()).unwrap();
    for feed in 0..FEEDS {
        assert!(POOL.reschedule(watchdog, PATIENCE));
        if feed.is_multiple_of(100) {
            assert_eq!((POOL.run_one(), POOL.queued()), (Step::Idle, 1));
        }
    }
    let due = POOL.due(watchdog).unwrap();
    assert!(due > 10 * PATIENCE, "the feeding was too short to show that the timer moves");

    assert_eq!(POOL.run_worker(), Step::Finished);
    assert!(Board.now() >= due && !POOL.cancel(watchdog));
    assert_eq!((POOL.stats().completed, POOL.stats().cancelled), (2, 1));
    println!("fed {FEEDS} times in one place, and bit at {:?}", Board.now());
    exit(0)
}
