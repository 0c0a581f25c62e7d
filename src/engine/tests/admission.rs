//! Submitters that race starts, retirements and each other.

use super::*;

/// The first submitter to a pool of one thread, stopped as it starts that, and a second who waits.
fn racing_for_the_first_thread(pool: &Rig, outcomes: [Result<(), Reason>; 2]) -> [Actor; 2] {
    let [starter, waiter] = outcomes.map(|outcome| pool.submitter(outcome));
    starter.run_to(Point::Start);
    assert_eq!(waiter.run(), AT_REST);
    [starter, waiter]
}

#[test]
fn a_submitter_sleeps_until_the_first_thread_has_started() {
    for dispatch in [Dispatch::QueueFirst, Dispatch::ThreadsFirst] {
        let pool = Rig::new(dispatch, 0, 1);
        racing_for_the_first_thread(&pool, [Ok(()); 2]).iter().for_each(Actor::finish);
        assert_eq!(pool.shape(), (1, 1));
    }
}

#[test]
fn a_submitter_that_waited_for_a_failing_start_tries_its_own() {
    let pool = Rig::bounded(0, 1, 1);
    pool.suffer(Mishap::FailedStart);
    racing_for_the_first_thread(&pool, [Err(Reason::NoThread), Ok(())]).iter().for_each(Actor::finish);
    assert_eq!(pool.shape(), (1, 0));
}

#[test]
fn shutdown_releases_a_submitter_that_waits_for_the_first_thread() {
    let pool = Rig::bounded(0, 1, 1);
    let [_, waiter] = racing_for_the_first_thread(&pool, [Ok(()), Err(Reason::Shutdown)]);
    pool.shutdown();
    waiter.finish();
}

/// Times `worker` out, and has a submitter meet it in the act of retiring and be accepted.
#[track_caller]
fn submit_while_it_retires(pool: &Rig, worker: &actor::Actor) {
    worker.run();
    pool.advance(KEEP_ALIVE);
    worker.run_to(Point::Places);
    let submitter = pool.submitter(Ok(()));
    submitter.finish_once_unlocked(|| worker.finish());
}

#[test]
fn a_submitter_that_finds_the_only_seat_being_vacated_gets_it() {
    let pool = Rig::new(Dispatch::Handoff, 0, 1);
    for _ in 0..3 {
        pool.execute().unwrap();
        let worker = pool.newest_worker();
        submit_while_it_retires(&pool, &worker);
        assert_eq!(pool.execute(), Err(Reason::Full));
        pool.newest_worker().run();
    }
}

#[test]
fn threads_first_does_not_queue_behind_a_maximum_that_counts_a_retiring_worker() {
    let pool = Rig::new(Dispatch::ThreadsFirst, 0, 1);
    let [worker] = pool.busy_workers();
    submit_while_it_retires(&pool, &worker);

    // Its attempts have left the count of free workers as it was.
    pool.newest_worker().run();
    pool.resize(0, 2);
    assert_eq!([(); 2].map(|()| pool.execute().map(|()| pool.starts())), [Ok(2), Ok(3)]);
}

#[test]
fn a_core_worker_that_times_out_as_a_task_is_queued_is_replaced() {
    let pool = Rig::bounded(2, 2, 1);
    pool.set(|sizing| sizing.core_times_out = true);
    let [_blocked, idle] = pool.busy_workers();
    idle.run();
    let submitter = pool.submitter(Ok(()));
    submitter.run_to(Point::Offer);
    pool.advance(KEEP_ALIVE);
    idle.finish();
    submitter.finish();
    pool.newest_worker().run_to(Point::Run);
}

#[test]
fn a_place_that_found_no_memory_does_not_hold_up_wait_idle() {
    let pool = Rig::bounded(1, 1, 1);
    pool.sleepers::<1>();
    pool.suffer(Mishap::NoSlot);
    let (submitter, waiter) = (pool.submitter(Err(Reason::Full)), pool.caller(|pool| pool.wait_idle()));
    submitter.run_to(Point::Offer);
    assert_eq!(waiter.run(), AT_REST);
    submitter.finish();
    waiter.finish();
}

#[test]
fn discard_oldest_does_not_wait_for_a_stalled_submitter() {
    let pool = Rig::bounded(1, 1, 1);
    pool.busy_workers::<1>();
    pool.hold_a_place();
    let evictor = pool.caller(|pool| assert_eq!(pool.execute_or(Fallback::DiscardOldest), Err(Reason::Full)));
    evictor.finish();
    assert_eq!(
        (evictor.visits(Point::Yield), evictor.visits(Point::Nap), pool.stats().discarded),
        (15, 1, 0)
    );
}

#[test]
fn discard_oldest_leaves_a_task_that_was_handed_off() {
    let pool = Rig::new(Dispatch::Handoff, 1, 1);
    pool.sleepers::<1>();
    pool.execute().unwrap();
    assert_eq!((pool.execute_or(Fallback::DiscardOldest), pool.shape()), (Err(Reason::Full), (1, 1)));
}

#[test]
fn a_worker_counts_as_free_from_its_start_only_if_it_has_no_first_task() {
    let pool = Rig::new(Dispatch::Handoff, 2, 2);
    pool.execute().unwrap();
    pool.prestart();
    assert_eq!([pool.execute(), pool.execute()], [Ok(()), Err(Reason::Full)]);
}

#[test]
fn threads_first_counts_the_queued_tasks_against_the_free_workers() {
    let pool = Rig::new(Dispatch::ThreadsFirst, 0, 1);
    let [worker] = pool.busy_workers();
    (0..2).for_each(|_| pool.execute().unwrap());
    pool.cancel_first();
    worker.run();
    pool.resize(0, 2);
    assert_eq!([(); 2].map(|()| pool.execute().map(|()| pool.starts())), [Ok(1), Ok(2)]);
}

#[test]
fn below_core_a_timer_starts_one_worker_and_a_failing_start_is_not_repeated() {
    let pool = Rig::timers(4, 4);
    pool.schedule(SECOND);
    assert_eq!(pool.shape(), (1, 1));
    pool.suffer(Mishap::FailedStart);
    pool.schedule(SECOND);
    assert_eq!(pool.shape(), (1, 2));
}

#[test]
fn a_discarded_task_is_dropped_at_once() {
    let (pool, mut task) = (Rig::bounded(1, 1, 1), crate::Task::new(|| ()));
    pool.discard(&mut task);
    assert_eq!((task.is_empty(), pool.stats().discarded), (true, 1));
}

#[test]
fn threads_first_queues_a_task_whose_thread_fails_to_start() {
    let pool = Rig::new(Dispatch::ThreadsFirst, 0, 2);
    let [worker] = pool.busy_workers();
    pool.suffer(Mishap::FailedStart);
    assert_eq!((pool.execute(), pool.shape()), (Ok(()), (1, 1)));
    worker.run();
    assert_eq!([(); 2].map(|()| pool.execute().map(|()| pool.starts())), [Ok(1), Ok(2)]);
}

#[test]
fn threads_first_borrows_a_worker_without_asking_only_at_its_maximum() {
    for max in [1, 2] {
        let pool = Rig::new(Dispatch::ThreadsFirst, 0, max);
        pool.busy_workers::<1>();
        assert_eq!(pool.borrow_at_max(), max == 1);
    }
}
