//! A pool of timers with a periodic task, a worker that sleeps, and a shutdown.

#![no_std]
#![no_main]

use core::ops::ControlFlow;
use core::time::Duration;

use ctlpool::StaticPool;
use ctlpool::static_pool::{Step, Timers};
use firmware::board::{Board, entry};
use firmware::exit;

static POOL: StaticPool<Board, Timers<8>> = StaticPool::new(Board);

#[entry]
fn main() -> ! {
    let _ = POOL.schedule_at_fixed_rate(Duration::ZERO, Duration::from_secs(1), || {
        POOL.shutdown();
        ControlFlow::Continue(())
    });
    exit((POOL.run_worker() != Step::Finished).into())
}
