//! The end of the work, and of the pool.

use super::*;

#[test]
fn idle_workers_leave_as_soon_as_the_last_task_is_taken() {
    let pool = Rig::bounded(2, 2, 1);
    let [taker, idle] = pool.sleepers();
    pool.execute().unwrap();
    pool.shutdown();
    assert!(!idle.is_woken());
    taker.run_to(Point::Run);
    idle.finish();
    assert_eq!(pool.state(), RunState::Shutdown);
    taker.finish();
    assert_eq!(pool.state(), RunState::Terminated);
}

#[test]
fn a_worker_on_its_way_to_sleep_sees_the_shutdown() {
    let pool = Rig::bounded(1, 1, 1);
    let [worker] = pool.busy_workers();
    pool.hold_a_place();
    pool.shutdown();
    worker.run_to(Point::Take(Effort::Thorough));
    worker.run_to(Point::HasReady(Effort::Thorough));
    pool.store().places().free();
    worker.finish();
}

#[test]
fn once_the_pool_stops_no_worker_takes_a_queued_task() {
    let pool = Rig::bounded(1, 1, 1);
    let [worker] = pool.sleepers();
    pool.execute().unwrap();
    worker.run_to(Point::Run);
    pool.execute().unwrap();
    let stopper = pool.caller(|pool| pool.stop(drop));
    stopper.run_to(Point::Remove);
    worker.finish();
    assert_eq!((pool.state(), pool.shape()), (RunState::Stop, (0, 1)));
    stopper.finish();
    assert_eq!((pool.state(), pool.shape()), (RunState::Terminated, (0, 0)));
}

#[test]
fn a_task_that_was_handed_off_runs_even_if_the_pool_stops() {
    let pool = Rig::new(Dispatch::Handoff, 1, 1);
    let [worker] = pool.sleepers();
    pool.execute().unwrap();
    pool.stop(|_| panic!("a hand-off has no queued task"));
    worker.finish();
    assert_eq!((pool.state(), pool.stats().completed), (RunState::Terminated, 1));
}

#[test]
fn a_dropped_pool_ends_when_its_work_does_and_not_before() {
    let pool = Rig::bounded(2, 2, 1);
    let [busy, idle] = pool.busy_workers();
    pool.drain();
    assert_eq!((idle.run(), pool.execute()), (AT_REST, Err(Reason::Shutdown)));
    busy.finish();
    idle.finish();
    assert_eq!(pool.state(), RunState::Terminated);
}

#[test]
fn a_submitter_that_is_not_yet_past_the_gate_is_refused_by_either_ending() {
    let endings: [fn(&Rig); 2] = [|pool| pool.drain(), |pool| pool.shutdown()];
    for end in endings {
        let pool = Rig::bounded(1, 1, 1);
        pool.busy_workers::<1>();
        let submitter = pool.submitter(Err(Reason::Shutdown));
        submitter.run_to(Point::Offer);
        end(&pool);
        submitter.finish();
    }
}

#[test]
fn wait_idle_outlasts_a_thread_that_is_being_started_and_a_task_that_is_queued() {
    let pool = Rig::bounded(1, 1, 1);
    let (starter, waiter) =
        (pool.caller(|pool| assert!(pool.prestart())), pool.caller(|pool| pool.wait_idle()));
    starter.run_to(Point::Start);
    assert_eq!(waiter.run(), AT_REST);
    starter.finish();
    pool.execute().unwrap();
    assert_eq!(waiter.run(), AT_REST);
    pool.newest_worker().run();
    waiter.finish();
}

#[test]
fn wait_idle_notices_a_worker_that_has_run_a_task_between_its_looks() {
    let pool = Rig::bounded(1, 1, 1);
    let [worker] = pool.sleepers();
    for tasks in 1..=4 {
        let waiter = pool.caller(|pool| pool.wait_idle());
        waiter.run_to(Point::Len);
        waiter.run_to(Point::Rows);
        for _ in 0..tasks {
            pool.execute().unwrap();
            worker.run();
        }
        // As if the last of those had queued this one, which the look at the queue has missed.
        pool.execute().unwrap();
        assert_eq!(waiter.run(), AT_REST);
        worker.run();
        waiter.finish();
    }
}
