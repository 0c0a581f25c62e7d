//! Submitters that wait for room.

use super::*;

const BLOCK: Fallback = Fallback::BlockFor(Duration::MAX);

/// One busy worker, and a queue that is full.
fn saturated(capacity: usize) -> (Rig, Actor) {
    let pool = Rig::bounded(1, 1, capacity);
    let [worker] = pool.busy_workers();
    (0..capacity).for_each(|_| pool.execute().unwrap());
    (pool, worker)
}

#[track_caller]
fn blocked(pool: &Rig) -> Actor {
    let submitter = pool.caller(|pool| pool.execute_or(BLOCK).unwrap());
    assert_eq!(submitter.run(), AT_REST);
    submitter
}

#[test]
fn a_submitter_that_gets_in_wakes_the_next_only_if_there_is_more_room() {
    for unannounced in [0, 1] {
        let (pool, _) = saturated(3);
        let [first, second] = [(); 2].map(|()| blocked(&pool));
        (0..unannounced).for_each(|_| drop(pool.store().remove()));
        pool.cancel_first();
        assert!(!second.is_woken());
        first.finish();
        assert_eq!(second.is_woken(), unannounced == 1);
    }
}

#[test]
fn a_submitter_that_is_overtaken_once_gets_the_next_place() {
    let (pool, _) = saturated(1);
    let submitter = blocked(&pool);
    pool.cancel_first();
    pool.execute().unwrap();
    assert_eq!(submitter.run(), AT_REST);
    pool.cancel_first();
    assert_eq!(pool.execute(), Err(Reason::Full));
    submitter.finish();
    pool.cancel_first();
    pool.execute().unwrap();
}

#[test]
fn a_blocked_hand_off_gets_a_worker_that_is_started_without_a_task() {
    let pool = Rig::new(Dispatch::Handoff, 2, 2);
    pool.busy_workers::<1>();
    let starter = pool.caller(|pool| assert!(pool.prestart()));
    starter.run_to(Point::Start);
    let submitter = blocked(&pool);
    starter.finish();
    submitter.finish();
}

#[test]
fn a_core_worker_that_times_out_as_a_blocked_submitter_gets_in_is_replaced() {
    let pool = Rig::bounded(2, 2, 1);
    pool.set(|sizing| sizing.core_times_out = true);
    let [_blocked, idle] = pool.busy_workers();
    pool.execute().unwrap();
    let submitter = blocked(&pool);
    idle.run();
    submitter.run_to(Point::Offer);
    pool.advance(KEEP_ALIVE);
    idle.finish();
    submitter.finish();
    pool.newest_worker().run_to(Point::Run);
}

#[test]
fn a_blocking_submitter_does_not_wait_for_a_thread_that_failed_to_start() {
    let pool = Rig::bounded(1, 1, 1);
    pool.suffer(Mishap::FailedStart);
    pool.suffer(Mishap::FailedStart);
    assert_eq!(pool.execute_or(Fallback::BlockFor(Duration::MAX)), Err(Reason::NoThread));
}
