//! An embassy task hands long work to the pool and awaits it, while another keeps its beat.

#![no_std]
#![no_main]

use cortex_m_rt::{entry, exception};
use ctlpool::StaticPool;
use ctlpool::static_pool::{Fifo, Reply, ReplySlot};
use embassy_executor::InterruptExecutor;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::signal::Signal;
use firmware::board::{self, Board};
use firmware::heartbeat::{self, JOBS, check_result, long_work};
use lm3s6965::{Interrupt, interrupt};

static POOL: StaticPool<Board, Fifo<4>> = StaticPool::new(Board);
static RESULT: ReplySlot<u32> = ReplySlot::new();
static EXECUTOR: InterruptExecutor = InterruptExecutor::new();

async fn on_the_pool(job: u32) -> Option<u32> {
    let (reply, pending) = POOL.reply_in(&RESULT)?;
    POOL.execute(move || reply.send(long_work(job))).ok()?;
    pending.await.ok()
}

#[interrupt]
fn GPIOA() {
    // SAFETY: this is the interrupt that the executor was started with.
    unsafe { EXECUTOR.on_interrupt() }
}

#[entry]
fn main() -> ! {
    start_board();
    let spawner = EXECUTOR.start(Interrupt::GPIOA);
    spawner.spawn(beat().unwrap());
    spawner.spawn(control().unwrap());
    POOL.run_worker();
    unreachable!("nothing shuts the pool down")
}

/// A reply for the next SysTick interrupt to send.
static FOR_INTERRUPT: Signal<CriticalSectionRawMutex, Reply<u32, Board>> = Signal::new();

#[embassy_executor::task]
async fn beat() {
    heartbeat::beat().await
}

#[embassy_executor::task]
async fn control() {
    for job in 0..JOBS {
        check_result(job, on_the_pool(job).await.unwrap());

        let (reply, pending) = POOL.reply_in(&RESULT).unwrap();
        FOR_INTERRUPT.signal(reply);
        assert_eq!(pending.await, Ok(7));
    }
    heartbeat::audit().await
}

#[exception]
fn SysTick() {
    heartbeat::tick();
    if let Some(reply) = FOR_INTERRUPT.try_take() {
        reply.send(7);
    }
}

/// Puts the executor below the clock, which must tick even while a task holds the executor up.
fn start_board() {
    let mut core = cortex_m::Peripherals::take().unwrap();
    // SAFETY: no critical section here depends on priorities.
    unsafe { core.NVIC.set_priority(Interrupt::GPIOA, 0x80) };
    board::start_clock();
}
