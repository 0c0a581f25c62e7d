//! An RTIC task hands long work to the pool and awaits it, while another keeps its beat.

#![no_std]
#![no_main]

use ctlpool::StaticPool;
use ctlpool::static_pool::{Fifo, ReplySlot};
use firmware::board::{self, Board};
use firmware::heartbeat::{self, JOBS, check_result, long_work};

static POOL: StaticPool<Board, Fifo<4>> = StaticPool::new(Board);
static RESULT: ReplySlot<u32> = ReplySlot::new();

#[rtic::app(device = lm3s6965, dispatchers = [GPIOA])]
mod app {
    use super::*;

    #[shared]
    struct Shared {}

    #[local]
    struct Local {}

    #[init]
    fn init(_: init::Context) -> (Shared, Local) {
        board::start_clock();
        beat::spawn().unwrap();
        control::spawn().unwrap();
        (Shared {}, Local {})
    }

    #[idle]
    fn idle(_: idle::Context) -> ! {
        POOL.run_worker();
        unreachable!("nothing shuts the pool down")
    }

    #[task(priority = 1)]
    async fn control(_: control::Context) {
        for job in 0..JOBS {
            let (reply, pending) = POOL.reply_in(&RESULT).unwrap();
            POOL.execute(move || reply.send(long_work(job))).unwrap();
            check_result(job, pending.await.unwrap());
        }
        heartbeat::audit().await
    }

    #[task(priority = 1)]
    async fn beat(_: beat::Context) {
        heartbeat::beat().await
    }

    #[task(binds = SysTick, priority = 2)]
    fn tick(_: tick::Context) {
        heartbeat::tick();
    }
}
