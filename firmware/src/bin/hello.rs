//! A timer interrupt defers its work to the main loop. For Cortex-M.

#![no_std]
#![no_main]

use cortex_m_rt::{entry, exception};
use ctlpool::static_pool::Fifo;
use ctlpool::{Platform, StaticPool};
use firmware::board::{self, Board};
use firmware::{exit, println};

static POOL: StaticPool<Board, Fifo<8>> = StaticPool::new(Board);

#[exception]
fn SysTick() {
    board::tick();
    let now = Board.now();
    if now.subsec_micros().is_multiple_of(100_000) {
        // If the pool is full or shut down, this reading is dropped.
        let _ = POOL.execute(move || {
            println!("tick at {now:?}");
            if now.as_millis() >= 300 {
                POOL.shutdown();
            }
        });
    }
}

#[entry]
fn main() -> ! {
    board::start_clock();
    POOL.run_worker();
    println!("{} tasks ran", POOL.stats().completed);
    exit(0)
}
