//! Freezes the main loop at each instruction of `execute` and `run_one` in turn, by an interrupt
//! that goes many times round the ring. If either ever waited for the other, this would hang.
//!
//! For Cortex-M under `-icount`, where a cycle is no longer than an instruction.

#![no_std]
#![no_main]

use cortex_m_rt::{entry, exception};
use ctlpool::StaticPool;
use ctlpool::static_pool::{Fifo, Lent, Step};
use firmware::{board, board::Board, exit, println};
use portable_atomic::{AtomicU32, Ordering::SeqCst};

/// The frozen code may hold one place and one seat.
static POOL: StaticPool<Board, Fifo<2>, Lent<2>> = StaticPool::new(Board);

/// Coprime to the ring's four slots, so that the freezes meet every slot.
const TASKS_PER_INTERRUPT: u32 = 41;

static INTERRUPTS: AtomicU32 = AtomicU32::new(0);
static RAN_FOR_INTERRUPT: AtomicU32 = AtomicU32::new(0);
static RAN_FOR_MAIN: AtomicU32 = AtomicU32::new(0);

#[exception]
fn SysTick() {
    board::stop_interrupts();
    for _ in 0..TASKS_PER_INTERRUPT {
        let before = RAN_FOR_INTERRUPT.load(SeqCst);
        POOL.execute(|| RAN_FOR_INTERRUPT.add(1, SeqCst)).unwrap();
        while POOL.run_one() == Step::Ran {}
        assert_eq!(RAN_FOR_INTERRUPT.load(SeqCst), before + 1);
    }
    INTERRUPTS.add(1, SeqCst);
}

#[entry]
fn main() -> ! {
    let mut freezes = 0;
    loop {
        board::interrupt_every(2 + freezes);
        POOL.execute(|| RAN_FOR_MAIN.add(1, SeqCst)).unwrap();
        POOL.run_one();
        if INTERRUPTS.load(SeqCst) == freezes {
            break;
        }
        freezes += 1;
        assert_eq!((RAN_FOR_MAIN.load(SeqCst), POOL.queued()), (freezes, 0));
    }
    board::stop_interrupts();
    println!("the interrupt made progress past {freezes} freezes, one cycle apart");
    assert!(freezes >= 200, "the sweep ended early");
    exit(0)
}
