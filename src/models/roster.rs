//! No accepted task lacks a worker, whichever threads time out or fail to start.

use super::pool::{BRIEF, Plan, Pool};
use super::{Count, Gate, check, settled, undisturbed};
use crate::Reason;
use crate::engine::{Dispatch, Host};
use crate::queue::{Origin, Store};
use crate::task::Task;

/// A pool whose only worker has its first task and will then time out.
fn with_last_worker(plan: Plan) -> Pool {
    let pool = Plan { keep_alive: BRIEF, ..plan }.build();
    pool.execute(Task::new(|| ())).unwrap();
    pool
}

#[test]
fn a_submit_against_the_last_time_out_runs() {
    for dispatch in [Dispatch::QueueFirst, Dispatch::ThreadsFirst] {
        check(2, move || {
            let pool = with_last_worker(Plan { dispatch, ..Plan::threads(0, 1) });
            let runs = Count::default();
            pool.execute(runs.task()).unwrap();
            pool.join_threads();
            assert_eq!((runs.get(), pool.stats().threads), (1, 0));
        });
    }
}

#[test]
fn a_submit_against_the_last_time_out_and_a_failing_start_runs_or_is_refused() {
    check(2, || {
        let pool = with_last_worker(Plan { failing_starts: 1..usize::MAX, ..Plan::threads(0, 1) });
        let runs = Count::default();
        let outcome = pool.execute(runs.task());
        pool.join_threads();
        assert!(matches!((outcome, runs.get()), (Ok(()), 1) | (Err(Reason::NoThread), 0)));
    });
}

#[test]
fn a_task_that_comes_as_a_full_pool_loses_a_worker_gets_a_thread() {
    check(1, || {
        let pool =
            Plan { dispatch: Dispatch::ThreadsFirst, keep_alive: BRIEF, ..Plan::threads(0, 2) }.build();
        let (blocked, leaving) = (Gate::default(), Gate::default());
        settled(|| [&blocked, &leaving].map(|gate| pool.execute(gate.waiter()).unwrap()));
        leaving.open();
        pool.execute(Task::new(move || blocked.open())).unwrap();
        pool.join_threads();
    });
}

#[test]
fn the_last_worker_times_out_after_a_cancel() {
    check(2, || {
        let pool = with_last_worker(Plan::threads(0, 1));
        pool.submit(|| ()).cancel();
        pool.join_threads();
    });
}

#[test]
fn a_worker_that_outstayed_its_keep_alive_for_a_task_times_out_if_another_takes_it() {
    check(2, || {
        let pool = Plan { keep_alive: BRIEF, capacity: 1, ..Plan::threads(0, 2) }.build();
        let (first, second) = (Gate::default(), Gate::default());
        let places = pool.host.store().places();
        settled(|| {
            pool.execute(first.waiter()).unwrap();
            // A submitter that has stalled with its place keeps the only worker from retiring.
            places.reserve(|| places.limit(), Origin::Outside).unwrap();
            first.open();
        });
        settled(|| pool.execute(second.waiter()).unwrap());
        second.open();
        places.free();
        pool.execute(Task::new(|| ())).unwrap();
        pool.join_threads();
    });
}

#[test]
fn a_task_does_not_wait_behind_a_blocked_worker_for_a_core_worker_that_timed_out() {
    check(2, || {
        let pool = Plan { keep_alive: BRIEF, core_times_out: true, ..Plan::threads(2, 2) }.build();
        let gate = Gate::default();
        settled(|| pool.execute(gate.waiter()).unwrap());
        pool.execute(Task::new(|| ())).unwrap();
        let done = Gate::default();
        pool.execute(done.opener()).unwrap();
        done.wait();
        undisturbed(|| gate.open());
        pool.clean_up();
    });
}

#[test]
fn submitters_that_race_a_failing_start_strand_no_task() {
    for (core, failures) in [(0, 1), (1, 2), (1, usize::MAX)] {
        check(1, move || {
            let pool = Plan { failing_starts: 0..failures, ..Plan::threads(core, 1) }.build();
            let submit = |pool: &Pool| {
                let done = Gate::default();
                match pool.execute(done.opener()) {
                    Ok(()) => done.wait(),
                    Err(reason) => assert_eq!(reason, Reason::NoThread),
                }
            };
            pool.race(submit, submit);
            pool.clean_up();
        });
    }
}

#[test]
fn a_failing_start_against_shutdown_lets_the_pool_end() {
    check(3, || {
        let pool = Plan { failing_starts: 0..usize::MAX, ..Plan::threads(1, 1) }.build();
        let (outcome, ()) = pool.race(|pool| pool.execute(Task::new(|| ())), |pool| pool.shutdown());
        assert!(matches!(outcome, Err(Reason::NoThread | Reason::Shutdown)));
        pool.await_end();
    });
}

#[test]
fn a_worker_above_a_lowered_maximum_retires_and_leaves_no_task() {
    check(2, || {
        let pool = Plan::threads(2, 2).prestarted();
        let done = Gate::default();
        pool.reconfigure(|sizing| (sizing.core, sizing.max) = (1, 1), |_| ()).unwrap();
        pool.execute(done.opener()).unwrap();
        done.wait();
        pool.clean_up();
    });
}

#[test]
fn a_task_that_is_queued_as_the_only_worker_is_abandoned_is_not_stranded() {
    for (dispatch, core) in
        [(Dispatch::QueueFirst, 0), (Dispatch::QueueFirst, 1), (Dispatch::ThreadsFirst, 0)]
    {
        check(2, move || {
            let pool = Plan { dispatch, failing_starts: 0..usize::MAX, ..Plan::threads(core, 1) }.build();
            let ticket = undisturbed(|| pool.start_without_thread());
            pool.race(|pool| _ = pool.execute(Task::new(|| ())), move |pool| pool.abandon(ticket));
            assert_eq!(pool.stats().queued, 0);
            pool.clean_up();
        });
    }
}

#[test]
fn a_task_that_comes_as_the_maximum_is_raised_gets_a_thread() {
    check(2, || {
        let pool = Plan { dispatch: Dispatch::ThreadsFirst, ..Plan::threads(0, 1) }.build();
        let (blocked, done) = (Gate::default(), Gate::default());
        settled(|| pool.execute(blocked.waiter()).unwrap());
        let raise = |pool: &Pool| pool.reconfigure(|sizing| sizing.max = 2, |_| ()).unwrap();
        pool.race(|pool| pool.execute(done.opener()).unwrap(), raise);
        undisturbed(|| {
            done.wait();
            blocked.open();
        });
        pool.clean_up();
    });
}
