//! A FIFO pool that a main loop steps.

#![no_std]
#![no_main]

use ctlpool::StaticPool;
use ctlpool::static_pool::Fifo;
use firmware::board::{Board, entry};
use firmware::exit;

static POOL: StaticPool<Board, Fifo<8>> = StaticPool::new(Board);

#[entry]
fn main() -> ! {
    let _ = POOL.execute(|| exit(0));
    POOL.run_one();
    exit(1)
}
