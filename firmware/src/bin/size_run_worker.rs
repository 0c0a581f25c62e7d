//! A FIFO pool with a worker that sleeps, and a shutdown.

#![no_std]
#![no_main]

use ctlpool::StaticPool;
use ctlpool::static_pool::{Fifo, Step};
use firmware::board::{Board, entry};
use firmware::exit;

static POOL: StaticPool<Board, Fifo<8>> = StaticPool::new(Board);

#[entry]
fn main() -> ! {
    let _ = POOL.execute(|| POOL.shutdown());
    exit((POOL.run_worker() != Step::Finished).into())
}
