//! A timer always has a worker that will wake for it.

use std::sync::Arc;
use std::time::Duration;

use super::pool::{BRIEF, Plan, Pool};
use super::{Gate, check, undisturbed};
use crate::engine::Submission;
use crate::platform::StdPlatform;
use crate::queue::{Layout, Rank};
use crate::task::Task;

pub(super) fn timer_pool(threads: usize) -> Plan {
    Plan { layout: Layout::Timers(Arc::new(StdPlatform)), ..Plan::threads(threads, threads) }
}

pub(super) fn schedule(pool: &Pool, seconds: u64, mut task: Task) {
    pool.admit(&mut task, Submission::new(&Rank::Due(Duration::from_secs(seconds)), None)).unwrap();
}

#[test]
fn a_timer_wakes_a_worker_that_is_parking() {
    check(2, || {
        let pool = timer_pool(1).prestarted();
        let done = Gate::default();
        schedule(&pool, 1, done.opener());
        done.wait();
        pool.clean_up();
    });
}

#[test]
fn a_worker_whose_timer_blocks_has_passed_on_the_next() {
    check(2, || {
        let pool = timer_pool(2).asleep();
        let gate = Gate::default();
        schedule(&pool, 1, gate.waiter());
        schedule(&pool, 2, gate.opener());
        gate.wait();
        pool.clean_up();
    });
}

#[test]
fn a_timer_does_not_wait_behind_a_blocked_worker_for_one_that_timed_out() {
    check(2, || {
        let pool = Plan { keep_alive: BRIEF, core_times_out: true, ..timer_pool(2) }.build();
        let gate = Gate::default();
        let blocked = gate.clone();
        let blocker = pool.task(move |pool| {
            pool.start_worker_for_timers();
            blocked.wait();
        });
        undisturbed(|| {
            schedule(&pool, 0, blocker);
            schedule(&pool, 10, gate.opener());
        });
        gate.wait();
        pool.clean_up();
    });
}
