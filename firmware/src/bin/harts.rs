//! Hart 0 submits, and harts 1 to 3 run the tasks and submit more. All sleep in `wfi`. For RISC-V.

#![no_std]
#![no_main]

use core::ops::ControlFlow;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use ctlpool::static_pool::{Fifo, Lent, ReplySlot, Step, Timers};
use ctlpool::{Platform, StaticPool};
use firmware::board::{self, Board, HARTS, SLEEPS};
use firmware::ledger::{self, scramble};
use firmware::{exit, println};

const WORKERS: usize = HARTS - 1;
/// Only a lost wake-up takes this long.
const PATIENCE: Duration = Duration::from_secs(30);

static POOL: StaticPool<Board, Fifo<32>, Lent<WORKERS>> = StaticPool::new(Board);
static TIMERS: StaticPool<Board, Timers<2>, Lent<WORKERS>> = StaticPool::new(Board);

static RAN_ON: [AtomicU32; HARTS] = [const { AtomicU32::new(0) }; HARTS];

#[riscv_rt::entry]
fn main(hart: usize) -> ! {
    if hart != 0 {
        assert_eq!([POOL.run_worker(), TIMERS.run_worker()], [Step::Finished; 2]);
        loop {
            riscv::asm::wfi();
        }
    }
    board::start_other_harts();
    wake_every_worker();
    submit_in_bursts();
    ledger::audit(POOL.stats(), WORKERS as u32);
    for hart in 0..HARTS {
        let (ran, slept) = (RAN_ON[hart].load(Relaxed), SLEEPS[hart].load(Relaxed));
        println!("hart {hart} ran {ran} and slept {slept} times");
        assert!(slept > 0);
    }
    assert!(RAN_ON.iter().filter(|ran| ran.load(Relaxed) > 0).count() > 1, "one hart did all the work");
    fire_timers();
    exit(0)
}

/// Gives sleeping workers one task each, none of which can end before all have begun.
fn wake_every_worker() {
    static BEGUN: AtomicU32 = AtomicU32::new(0);
    static HART_OF: [ReplySlot<usize>; WORKERS] = [const { ReplySlot::new() }; WORKERS];

    while SLEEPS[1..].iter().any(|sleeps| sleeps.load(Relaxed) == 0) {}
    let pending = HART_OF.each_ref().map(|slot| {
        let (reply, pending) = POOL.reply_in(slot).unwrap();
        let meet = move || {
            BEGUN.fetch_add(1, Relaxed);
            while BEGUN.load(Relaxed) < WORKERS as u32 {}
            reply.send(board::hart());
        };
        POOL.execute(meet).unwrap();
        pending
    });
    let mut harts = pending.map(|pending| pending.join_timeout(PATIENCE).unwrap().unwrap());
    harts.sort_unstable();
    assert_eq!(harts, [1, 2, 3]);
}

/// Some bursts overflow the queue, and the pauses between them let the workers fall asleep.
fn submit_in_bursts() {
    let mut burst = 0;
    while (0..=scramble(burst) % 96).all(|_| submit()) {
        POOL.wait_idle();
        burst += 1;
    }
    POOL.wait_idle();
    POOL.shutdown();
    assert!(POOL.await_termination(PATIENCE));
}

fn submit() -> bool {
    ledger::issue(
        |task| POOL.execute_task(task),
        |number| {
            RAN_ON[board::hart()].fetch_add(1, Relaxed);
            if scramble(number).is_multiple_of(4) {
                submit();
            }
        },
    )
}

fn fire_timers() {
    const PERIOD: Duration = Duration::from_millis(5);
    const RUNS: u32 = 10;
    static ENDED: ReplySlot<Duration> = ReplySlot::new();

    let (reply, pending) = TIMERS.reply_in(&ENDED).unwrap();
    let (mut reply, mut runs) = (Some(reply), 0);
    let start = Board.now();
    let count = move || {
        runs += 1;
        if let Some(reply) = reply.take_if(|_| runs == RUNS) {
            reply.send(Board.now());
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    };
    TIMERS.schedule_at_fixed_rate(PERIOD, PERIOD, count).unwrap();
    let took = pending.join_timeout(PATIENCE).unwrap().unwrap() - start;
    println!("{RUNS} runs at a period of {PERIOD:?} took {took:?}");
    assert!(took >= RUNS * PERIOD, "a timer fired early");
    TIMERS.shutdown();
    assert!(TIMERS.await_termination(PATIENCE));
}
