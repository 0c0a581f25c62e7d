//! The hand-off accepts a task only for a worker that is free, and refuses none that has one.

use super::pool::{BRIEF, Plan, Pool};
use super::{Gate, check, settled, undisturbed};
use crate::Reason;

fn submit_after_joining(pool: &Pool) {
    // Polling spares loom the joiner's sleep, which has models of its own.
    let first = pool.submit(|| ());
    while !first.is_finished() {
        loom::thread::yield_now();
    }
    pool.submit(|| ());
    assert_eq!(pool.stats().peak_threads, 1);
    pool.clean_up();
}

#[test]
fn a_sole_caller_who_joins_is_never_refused() {
    for max in [1, 2] {
        check(2, move || submit_after_joining(&Plan::handoff(max).build()));
    }
}

#[test]
fn a_sole_caller_who_joins_is_not_refused_by_a_retiring_worker() {
    for max in [1, 2] {
        check(2, move || submit_after_joining(&Plan { keep_alive: BRIEF, ..Plan::handoff(max) }.build()));
    }
}

#[test]
fn one_free_worker_takes_one_of_two_tasks() {
    check(2, || {
        let pool = Plan { core: 1, ..Plan::handoff(1) }.prestarted();
        let gate = Gate::default();
        let (first, second) = (gate.waiter(), gate.waiter());
        let outcomes = pool.race(|pool| pool.execute(first), |pool| pool.execute(second));
        assert!(matches!(outcomes, (Ok(()), Err(Reason::Full)) | (Err(Reason::Full), Ok(()))));
        gate.open();
        pool.clean_up();
    });
}

#[test]
fn a_task_is_not_handed_to_a_worker_that_retires() {
    check(2, || {
        let gate = Gate::default();
        let pool = settled(|| {
            let pool = Plan { keep_alive: BRIEF, ..Plan::handoff(2) }.build();
            pool.execute(gate.waiter()).unwrap();
            pool
        });
        let has_run = Gate::default();
        pool.execute(has_run.opener()).unwrap();
        has_run.wait();
        let done = Gate::default();
        match pool.execute(done.opener()) {
            Ok(()) => done.wait(),
            Err(reason) => assert_eq!(reason, Reason::Full),
        }
        undisturbed(|| gate.open());
        pool.clean_up();
    });
}

#[test]
fn a_caller_who_sees_no_active_worker_is_not_refused() {
    check(2, || {
        let pool = Plan::handoff(1).build();
        pool.submit(|| ());
        if pool.stats().active == 0 {
            pool.submit(|| ());
        }
        pool.clean_up();
    });
}

#[test]
fn a_submitter_that_waits_for_a_pickup_starts_a_thread_if_that_task_blocks() {
    check(3, || {
        let pool = Plan { core: 1, ..Plan::handoff(2) }.asleep();
        let (blocked, done) = (Gate::default(), Gate::default());
        pool.execute(blocked.waiter()).unwrap();
        pool.execute(done.opener()).unwrap();
        undisturbed(|| {
            done.wait();
            blocked.open();
        });
        pool.clean_up();
    });
}
