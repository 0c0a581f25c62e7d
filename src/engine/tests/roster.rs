//! Workers that time out, are one too many, crash or never run.

use super::*;

#[test]
fn workers_time_out_on_the_dot_and_down_to_core() {
    let pool = Rig::new(Dispatch::ThreadsFirst, 1, 2);
    let [first, second] = pool.busy_workers();
    assert_eq!([first.run(), second.run()], [Stop::Asleep(Some(KEEP_ALIVE)); 2]);
    pool.advance(KEEP_ALIVE - SECOND);
    pool.set(|_| ());
    assert_eq!([first.run(), second.run()], [Stop::Asleep(Some(KEEP_ALIVE)); 2]);
    pool.advance(SECOND);
    assert_eq!([first.run(), second.run()], [Stop::Done, AT_REST]);
    assert_eq!((pool.stats().threads, pool.stats().peak_threads), (1, 2));
}

#[test]
fn a_worker_that_was_needed_for_core_gets_a_fresh_keep_alive_when_the_pool_grows() {
    let pool = Rig::new(Dispatch::ThreadsFirst, 1, 2);
    let [first, second] = pool.busy_workers();
    assert_eq!([first.run(), second.run()], [Stop::Asleep(Some(KEEP_ALIVE)); 2]);
    pool.advance(KEEP_ALIVE);
    first.finish();
    second.run_to(Point::Take(Effort::Thorough));
    // A thread that is being started is counted, but is not yet a reason to retire.
    pool.set(|sizing| sizing.core = 2);
    pool.caller(|pool| assert!(pool.prestart())).run_to(Point::Start);
    pool.set(|sizing| sizing.core = 1);
    assert_eq!(second.run(), Stop::Asleep(Some(2 * KEEP_ALIVE)));
}

/// The only worker of a pool without core, kept past its keep-alive by two distant timers.
fn overdue() -> (Rig, Actor) {
    let pool = Rig::timers(0, 1);
    (0..2).for_each(|_| pool.schedule(9 * KEEP_ALIVE));
    let worker = pool.newest_worker();
    assert_eq!(worker.run(), Stop::Asleep(Some(KEEP_ALIVE)));
    pool.advance(KEEP_ALIVE);
    assert_eq!(worker.run(), Stop::Asleep(Some(9 * KEEP_ALIVE)));
    (pool, worker)
}

#[test]
fn an_overdue_worker_is_woken_to_retire_when_the_last_timer_is_cancelled() {
    let (pool, worker) = overdue();
    pool.cancel_first();
    assert!(!worker.is_woken());
    pool.cancel_first();
    worker.finish();
}

#[test]
fn an_overdue_worker_that_is_not_yet_asleep_sees_that_the_last_timer_is_gone() {
    let (pool, worker) = overdue();
    pool.set(|_| ());
    // Past its attempt to retire, and about to see whether it is still needed.
    worker.run_to(Point::Places);
    worker.run_to(Point::Len);
    (0..2).for_each(|_| drop(pool.store().remove()));
    worker.finish();
}

#[test]
fn a_worker_that_a_submitter_counts_on_sleeps_until_its_task_comes_instead_of_retiring() {
    for dispatch in [Dispatch::Handoff, Dispatch::ThreadsFirst] {
        let pool = Rig::new(dispatch, 0, 2);
        let [_busy, idle] = pool.busy_workers();
        idle.run();
        let submitter = pool.submitter(Ok(()));
        submitter.run_to(Point::Offer);
        pool.advance(KEEP_ALIVE);
        assert_eq!(idle.run(), AT_REST);
        submitter.finish();
        idle.run_to(Point::Run);
        assert_eq!(pool.starts(), 2);
    }
}

#[test]
fn a_last_worker_that_may_not_retire_still_counts_as_free() {
    let pool = Rig::new(Dispatch::ThreadsFirst, 0, 2);
    let [worker] = pool.busy_workers();
    worker.run();
    pool.hold_a_place();
    pool.advance(KEEP_ALIVE);
    assert_eq!(worker.run(), AT_REST);
    assert_eq!([(); 2].map(|()| pool.execute().map(|()| pool.starts())), [Ok(1), Ok(2)]);
}

#[test]
fn a_worker_that_retires_no_longer_counts_as_free() {
    let pool = Rig::new(Dispatch::Handoff, 0, 1);
    let [worker] = pool.busy_workers();
    worker.run();
    pool.advance(KEEP_ALIVE);
    worker.finish();
    assert_eq!([pool.execute(), pool.execute()], [Ok(()), Err(Reason::Full)]);
}

#[test]
fn a_worker_above_the_maximum_leaves_the_queued_tasks_to_the_others() {
    for dispatch in [Dispatch::QueueFirst, Dispatch::ThreadsFirst] {
        let pool = Rig::new(dispatch, 2, 2);
        let [leaver, stayer] = pool.busy_workers();
        pool.execute().unwrap();
        pool.resize(1, 1);
        leaver.finish();
        assert_eq!(pool.shape(), (1, 1));
        assert_eq!((stayer.run(), pool.stats().completed), (AT_REST, 3));
    }
}

#[test]
fn a_worker_above_the_maximum_first_runs_the_task_that_was_handed_to_it() {
    let pool = Rig::new(Dispatch::Handoff, 0, 2);
    let [_busy, idle] = pool.busy_workers();
    idle.run();
    pool.execute().unwrap();
    pool.resize(0, 1);
    idle.finish();
    assert_eq!((pool.shape(), pool.stats().completed), ((1, 0), 2));
}

#[test]
fn a_worker_above_the_maximum_sleeps_while_its_hand_off_is_on_the_way() {
    let pool = Rig::new(Dispatch::Handoff, 0, 2);
    let [_busy, idle] = pool.busy_workers();
    idle.run();
    assert!(pool.free_workers.try_take());
    pool.hold_a_place();
    pool.resize(0, 1);
    assert_eq!(idle.run(), Stop::Asleep(Some(KEEP_ALIVE)));
}

#[test]
fn a_worker_on_its_way_to_sleep_sees_a_lowered_maximum() {
    for (dispatch, places) in [(Dispatch::QueueFirst, 0), (Dispatch::QueueFirst, 1), (Dispatch::Handoff, 0)] {
        let pool = Rig::new(dispatch, 2, 2);
        let [_busy, idle] = pool.busy_workers();
        idle.run_to(Point::Take(Effort::Thorough));
        (0..places).for_each(|_| pool.hold_a_place());
        pool.resize(1, 1);
        idle.finish();
    }
}

#[test]
fn a_worker_that_leaves_is_replaced_only_for_a_queued_task() {
    for tasks in [0, 1] {
        let pool = Rig::bounded(2, 2, 1);
        pool.set(|sizing| sizing.core_times_out = true);
        let [_busy, idle] = pool.busy_workers();
        idle.run();
        pool.advance(KEEP_ALIVE);
        idle.run_to(Point::HasReady(Effort::Thorough));
        (0..tasks).for_each(|_| pool.slip_in());
        idle.finish();
        assert_eq!(pool.starts(), 2 + tasks);
    }
}

#[test]
fn after_shutdown_a_core_worker_is_started_only_for_a_queued_task() {
    for tasks in [0, 1] {
        let pool = Rig::bounded(2, 2, 1);
        pool.busy_workers::<1>();
        (0..tasks).for_each(|_| pool.slip_in());
        pool.shutdown();
        assert_eq!(pool.prestart(), tasks == 1);
    }
}

#[test]
fn a_crashed_worker_is_replaced_unless_it_would_leave_anyway() {
    let events: [fn(&Rig); 3] = [|_| (), |pool| pool.resize(1, 1), |pool| pool.shutdown()];
    for (event, starts) in events.into_iter().zip([3, 2, 2]) {
        let pool = Rig::bounded(2, 2, 1);
        let [_busy, crasher] = pool.busy_workers();
        event(&pool);
        pool.suffer(Mishap::Crash);
        crasher.finish();
        assert_eq!((pool.starts(), pool.stats().threads), (starts, starts - 1));
    }
}

#[test]
fn the_first_task_of_an_abandoned_worker_goes_to_another_unless_it_was_handed_off() {
    for (dispatch, queued) in [(Dispatch::QueueFirst, 1), (Dispatch::ThreadsFirst, 1), (Dispatch::Handoff, 0)]
    {
        let pool = Rig::new(dispatch, 2, 2);
        pool.busy_workers::<1>();
        pool.execute().unwrap();
        pool.resize(1, 2);
        pool.abandon_newest();
        assert_eq!((pool.shape(), pool.stats().discarded), ((1, queued), 1 - queued as u64));
        assert_eq!(
            (pool.execute(), pool.shape().0),
            (Ok(()), if dispatch == Dispatch::QueueFirst { 1 } else { 2 })
        );
    }
}

#[test]
fn abandoning_the_only_worker_discards_the_queue_and_leaves_the_pool_usable() {
    let pool = Rig::bounded(1, 1, 4);
    (0..3).for_each(|_| pool.execute().unwrap());
    pool.abandon_newest();
    assert_eq!((pool.shape(), pool.stats().discarded), ((0, 0), 3));
    pool.resize(0, 1);
    assert_eq!((pool.execute(), pool.shape()), (Ok(()), (1, 0)));
}

#[test]
fn a_worker_that_retires_frees_its_own_seat_and_no_other() {
    let pool = Rig::new(Dispatch::Handoff, 0, 2);
    let [_busy, leaver] = pool.busy_workers();
    leaver.run();
    pool.advance(KEEP_ALIVE);
    leaver.finish();
    pool.busy_workers::<1>();
    assert_eq!(pool.stats().active, 2);
}

#[test]
fn a_higher_core_starts_a_worker_for_each_queued_task_that_it_allows() {
    for (tasks, threads) in [(0, 1), (2, 3), (4, 4)] {
        let pool = Rig::bounded(1, 4, 4);
        pool.busy_workers::<1>();
        (0..tasks).for_each(|_| pool.execute().unwrap());
        pool.resize(4, 4);
        assert_eq!(pool.shape(), (threads, tasks));
    }
}

#[test]
fn a_thread_that_has_stalled_with_the_roster_holds_up_no_task() {
    let pool = Rig::bounded(1, 1, 1);
    let [worker] = pool.sleepers();
    let _stalled = pool.roster.lock();
    pool.caller(|pool| assert_eq!([pool.execute(), pool.execute()], [Ok(()), Err(Reason::Full)])).finish();
    assert_eq!((worker.run(), pool.stats().completed), (AT_REST, 1));
}

#[test]
fn a_worker_is_added_above_core_only_for_a_queued_task_and_below_the_maximum() {
    let pool = Rig::bounded(1, 2, 4);
    pool.busy_workers::<1>();
    assert!(!pool.add_worker_up_to_max());
    pool.execute().unwrap();
    assert_eq!([pool.add_worker_up_to_max(), pool.add_worker_up_to_max()], [true, false]);
    assert_eq!(pool.shape(), (2, 1));
}

#[test]
fn an_abandoned_worker_is_not_replaced_until_the_next_submission() {
    let pool = Rig::bounded(2, 2, 4);
    pool.busy_workers::<1>();
    pool.execute().unwrap();
    pool.abandon_newest();
    assert_eq!((pool.shape(), pool.starts()), ((1, 1), 2));
    assert_eq!((pool.execute(), pool.shape()), (Ok(()), (2, 1)));
}

#[test]
fn a_task_that_was_handed_to_an_abandoned_worker_does_not_wait_for_a_busy_one() {
    let pool = Rig::new(Dispatch::Handoff, 2, 2);
    pool.busy_workers::<1>();
    assert!(pool.prestart());
    pool.execute().unwrap();
    pool.abandon_newest();
    assert_eq!((pool.shape(), pool.stats().discarded), ((1, 0), 1));
}

#[test]
fn a_hand_off_waits_for_a_sleeper_to_pick_up_its_task_and_grows_only_if_that_blocks() {
    for (blocks, starts) in [(false, 1), (true, 2)] {
        let pool = Rig::new(Dispatch::Handoff, 1, 2);
        let [worker] = pool.sleepers();
        pool.execute().unwrap();
        let submitter = pool.submitter(Ok(()));
        assert_eq!(submitter.run(), AT_REST);
        if blocks {
            worker.run_to(Point::Run);
        } else {
            worker.run();
        }
        submitter.finish();
        assert_eq!(pool.starts(), starts);
    }
}
