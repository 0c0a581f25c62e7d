//! Counts the instructions of each call. Run it with `-icount shift=10`, where each takes 1024 ns.

#![no_std]
#![no_main]

use core::hint::black_box;

use ctlpool::StaticPool;
use ctlpool::static_pool::{Fifo, Step};
use firmware::board::{self, Board, entry};
use firmware::{exit, println};

const NANOS_PER_INSTRUCTION: u32 = 1024;
const CAPACITY: usize = 16;

static POOL: StaticPool<Board, Fifo<CAPACITY>> = StaticPool::new(Board);

#[inline(never)]
fn nanos_of(stopwatch: &dyn Fn() -> u32, call: fn() -> bool) -> u32 {
    let start = stopwatch();
    let is_as_expected = black_box(call)();
    let nanos = stopwatch() - start;
    assert!(is_as_expected);
    nanos
}

fn execute() -> bool {
    let reading = black_box(7_u32);
    POOL.execute(move || _ = black_box(reading)).is_ok()
}

fn hundred_nops() -> bool {
    // SAFETY: these do nothing.
    unsafe { core::arch::asm!(".rept 100", "nop", ".endr") };
    true
}

#[entry]
fn main() -> ! {
    let stopwatch = board::stopwatch();
    let overhead = nanos_of(&stopwatch, || true);
    let count =
        |call| (nanos_of(&stopwatch, call) + NANOS_PER_INSTRUCTION / 2 - overhead) / NANOS_PER_INSTRUCTION;
    let most = |call| (0..CAPACITY).map(|_| count(call)).max().unwrap_or(0);

    // The clock of an emulated core counts cycles, so the unit has to be checked.
    assert_eq!(count(hundred_nops), 100, "this needs -icount shift=10");
    let accepted = most(execute);
    let rejected = most(|| !execute());
    let ran = most(|| POOL.run_one() == Step::Ran);
    let idle = most(|| POOL.run_one() == Step::Idle);
    println!("execute {accepted}, execute when full {rejected}, run_one {ran}, run_one when idle {idle}");
    exit(0)
}
