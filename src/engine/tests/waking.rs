//! Who is woken, and who is left to sleep.

use super::*;

fn woken<const N: usize>(workers: &[Actor; N]) -> [bool; N] {
    workers.each_ref().map(Actor::is_woken)
}

#[test]
fn a_worker_that_finds_a_task_wakes_the_next_only_if_another_is_queued() {
    for tasks in [1, 2] {
        let pool = Rig::bounded(3, 3, 4);
        let workers = pool.sleepers::<3>();
        (0..tasks).for_each(|_| pool.execute().unwrap());
        assert_eq!(woken(&workers), [true, false, false]);
        workers[0].run_to(Point::Run);
        assert_eq!(woken(&workers), [false, tasks == 2, false]);
    }
}

#[test]
fn a_worker_can_be_woken_again_and_again_and_a_busy_one_is_passed_over() {
    let pool = Rig::bounded(3, 3, 4);
    let workers = pool.sleepers::<3>();
    for _ in 0..10 {
        for worker in &workers {
            pool.execute().unwrap();
            worker.run_to(Point::Run);
        }
        assert_eq!(pool.stats().active, 3);
        assert!(workers.iter().rev().all(|worker| worker.run() == AT_REST));
    }
    assert_eq!((pool.stats().completed, pool.stats().active), (30, 0));
}

#[test]
fn a_searcher_spares_the_sleepers_and_sees_the_task_before_it_sleeps() {
    for point in [Point::Take(Effort::Thorough), Point::Rows] {
        let pool = Rig::bounded(2, 2, 4);
        let [sleeper] = pool.sleepers();
        pool.prestart();
        let searcher = pool.newest_worker();
        searcher.run_to(point);
        pool.execute().unwrap();
        assert_eq!(sleeper.is_woken(), point == Point::Rows);
        searcher.run_to(Point::Run);
    }
}

#[test]
fn a_task_that_comes_after_the_last_take_keeps_the_worker_awake() {
    let pool = Rig::bounded(1, 1, 4);
    pool.prestart();
    let worker = pool.newest_worker();
    worker.run_to(Point::HasReady(Effort::Thorough));
    pool.slip_in();
    worker.run_to(Point::Run);
}

#[test]
fn a_cancellation_wakes_a_worker_only_for_a_task_behind_it() {
    for tasks in [1, 2] {
        let pool = Rig::bounded(1, 1, 4);
        let [worker] = pool.sleepers();
        (0..tasks).for_each(|_| pool.slip_in());
        pool.cancel_first();
        assert_eq!(worker.is_woken(), tasks == 2);
    }
}

#[test]
fn a_refusal_wakes_one_more_worker_while_none_is_getting_on() {
    let pool = Rig::bounded(4, 4, 1);
    let workers = pool.sleepers::<4>();
    pool.execute().unwrap();
    for awake in 2..=4 {
        assert_eq!(pool.execute(), Err(Reason::Full));
        assert_eq!(woken(&workers), [0, 1, 2, 3].map(|seat| seat < awake));
    }
}

#[test]
fn a_backlog_behind_a_stalled_searcher_wakes_another_worker() {
    // A task that ends moves the checkpoints, and makes the first of them see progress.
    for (ended, backlog) in [(0, 65), (1, 192)] {
        let pool = Rig::bounded(2, 2, 256);
        let [stalled, other] = pool.sleepers();
        for _ in 0..ended {
            pool.execute().unwrap();
            assert_eq!(stalled.run(), AT_REST);
        }
        pool.execute().unwrap();
        stalled.run_to(Point::Take(Effort::Thorough));
        assert_eq!((2..).find(|_| pool.execute().is_err() || other.is_woken()), Some(backlog));
    }
}

#[test]
fn the_call_of_a_stalled_waker_is_repeated_once_and_only_when_work_piles_up() {
    let pool = Rig::bounded(1, 1, 2);
    let [worker] = pool.sleepers();
    pool.submitter(Ok(())).run_to(Point::Wake);
    pool.execute().unwrap();
    assert!(!worker.is_woken());
    for calls in [1, 0] {
        let refused = pool.submitter(Err(Reason::Full));
        refused.finish();
        assert_eq!((worker.is_woken(), refused.visits(Point::Wake)), (true, calls));
    }
}

#[test]
fn a_waker_that_was_overtaken_does_not_pass_for_the_waker_of_a_later_sleep() {
    let pool = Rig::bounded(1, 1, 1);
    let [worker] = pool.sleepers();
    let [early, late] = [(); 2].map(|()| pool.submitter(Ok(())));
    early.run_to(Point::Wake);
    assert_eq!((pool.execute(), worker.run()), (Err(Reason::Full), AT_REST));
    late.run_to(Point::Wake);
    early.finish();
    let refused = pool.caller(|pool| assert_eq!([pool.execute(), pool.execute()], [Err(Reason::Full); 2]));
    refused.finish();
    assert_eq!(refused.visits(Point::Wake), 1);
}

#[test]
fn one_sleeper_watches_the_timers_and_is_woken_only_for_an_earlier_one() {
    let pool = Rig::timers(2, 2);
    let workers = pool.sleepers::<2>();
    pool.schedule(5 * SECOND);
    pool.set(|_| ());
    assert_eq!(workers.each_ref().map(Actor::run), [Stop::Asleep(Some(5 * SECOND)), AT_REST]);
    pool.cancel_first();
    pool.schedule(7 * SECOND);
    pool.wake_if_needed();
    assert_eq!(woken(&workers), [false, false]);
    pool.schedule(3 * SECOND);
    assert_eq!(workers.each_ref().map(Actor::run), [5, 3].map(|due| Stop::Asleep(Some(due * SECOND))));
}

#[test]
fn a_worker_that_runs_a_timer_passes_on_the_watch_for_the_next() {
    let pool = Rig::timers(2, 2);
    let [first, second] = pool.sleepers();
    pool.schedule(SECOND);
    pool.schedule(2 * SECOND);
    first.run();
    pool.advance(SECOND);
    first.run_to(Point::Run);
    assert_eq!(second.run(), Stop::Asleep(Some(2 * SECOND)));
}

#[test]
fn a_task_that_ends_in_any_seat_spares_the_sleepers_a_forced_wake_up() {
    let pool = Rig::bounded(4, 4, 1);
    let [_busy, _also_busy, searcher] = pool.busy_workers();
    let [sleeper] = pool.sleepers();
    searcher.run_to(Point::Take(Effort::Thorough));
    pool.execute().unwrap();
    assert_eq!(
        [(); 2].map(|()| (pool.execute().is_err(), sleeper.is_woken())),
        [(true, false), (true, true)]
    );
}

#[test]
fn the_last_to_fall_asleep_is_woken_first_and_then_the_lowest_seat() {
    let pool = Rig::bounded(3, 3, 4);
    let workers = pool.busy_workers::<3>();
    assert_eq!(workers.each_ref().map(Actor::run), [AT_REST; 3]);
    for seat in [2, 0, 1] {
        pool.execute().unwrap();
        assert_eq!(woken(&workers), [0, 1, 2].map(|other| other == seat));
        workers[seat].run_to(Point::Run);
    }
}

#[test]
fn a_worker_that_finds_a_backlog_wakes_others_in_proportion() {
    let pool = Rig::bounded(4, 4, 16);
    let workers = pool.sleepers::<4>();
    (0..1 + 2 * crate::tuning::TASKS_PER_WAKE).for_each(|_| pool.execute().unwrap());
    workers[0].run_to(Point::Run);
    assert_eq!(woken(&workers), [false, true, true, false]);
}

#[test]
fn one_worker_that_is_late_is_passed_over_and_no_more() {
    let pool = Rig::bounded(3, 3, 8);
    let workers = pool.sleepers::<3>();
    let woken_after = |delay| {
        pool.advance(delay);
        pool.execute().unwrap();
        woken(&workers).into_iter().filter(|&is_woken| is_woken).count()
    };
    let patience = crate::tuning::LATE_WAKE;
    assert_eq!([Duration::ZERO, patience, patience, 2 * patience].map(woken_after), [1, 1, 2, 2]);
}
