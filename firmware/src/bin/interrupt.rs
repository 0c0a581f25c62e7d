//! A timer interrupt submits while the main loop submits and runs. For Cortex-M.

#![no_std]
#![no_main]

use core::time::Duration;

use cortex_m_rt::{entry, exception};
use ctlpool::static_pool::{Fifo, Step};
use ctlpool::{RunState, StaticPool};
use firmware::board::{self, Board};
use firmware::ledger::{self, scramble};
use firmware::{exit, println};
use portable_atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

/// So small that an interrupt often meets the very slot that the main loop is in the middle of.
static POOL: StaticPool<Board, Fifo<3>> = StaticPool::new(Board);

static FROM_INTERRUPT: AtomicU32 = AtomicU32::new(0);
static IN_EXECUTE: Call = Call::new();
static IN_RUN_ONE: Call = Call::new();

/// A call of the main loop, and how often an interrupt has submitted in the middle of it.
struct Call {
    is_under_way: AtomicBool,
    interrupted: AtomicU32,
}

impl Call {
    const fn new() -> Self {
        Self { is_under_way: AtomicBool::new(false), interrupted: AtomicU32::new(0) }
    }

    fn make<T>(&self, call: impl FnOnce() -> T) -> T {
        self.is_under_way.store(true, SeqCst);
        let result = call();
        self.is_under_way.store(false, SeqCst);
        result
    }
}

#[exception]
fn SysTick() {
    static mut TICKS: u32 = 0;

    board::tick();
    *TICKS += 1;
    for _ in 0..scramble(*TICKS) % 3 {
        if ledger::issue(|task| POOL.execute_task(task), |_| ()) {
            FROM_INTERRUPT.add(1, SeqCst);
            for call in [&IN_EXECUTE, &IN_RUN_ONE] {
                call.interrupted.add(call.is_under_way.load(SeqCst).into(), SeqCst);
            }
        }
    }
}

#[entry]
fn main() -> ! {
    board::start_clock();
    let mut round = 0;
    while ledger::issue(|task| IN_EXECUTE.make(|| POOL.execute_task(task)), |_| ()) {
        round += 1;
        for _ in 0..scramble(round) % 4 {
            IN_RUN_ONE.make(|| POOL.run_one());
        }
    }
    POOL.shutdown();
    while POOL.run_one() != Step::Finished {}
    assert!(POOL.await_termination(Duration::ZERO) && POOL.state() == RunState::Terminated);

    ledger::audit(POOL.stats(), 0);
    let [total, in_execute, in_run_one] =
        [&FROM_INTERRUPT, &IN_EXECUTE.interrupted, &IN_RUN_ONE.interrupted].map(|count| count.load(SeqCst));
    println!("the interrupt submitted {total}: {in_execute} inside execute, {in_run_one} inside run_one");
    assert!(in_execute >= 1000 && in_run_one >= 1000, "too few interrupts struck inside the pool");
    exit(0)
}
