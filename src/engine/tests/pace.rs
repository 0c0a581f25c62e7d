//! Workers that keep out of the way must not leave a backlog waiting.

use std::cell::Cell;

use super::*;
use crate::engine::pace::Pace;
use crate::engine::seat::SeatId;
use crate::platform::{ManualClock, Platform, Spin};

/// How many naps a worker takes, up to `NAPS`, if between any two of its looks at the others
/// `freed` places are freed and `completed` tasks end, and each nap takes `nap_nanos`.
fn naps_while(freed: usize, completed: usize, nap_nanos: u64) -> usize {
    let pool = Rig::bounded(1, 1, 1);
    let worker = pool.caller(move |pool| {
        let (places, total) = (pool.store().places(), Cell::new(0));
        let look = || {
            (0..freed).for_each(|_| places.free());
            total.replace(total.get() + completed)
        };
        Pace::new().stand_by(places, look, || pool.platform().nap(), pool.platform());
    });
    (0..NAPS)
        .take_while(|_| {
            let naps = worker.reaches(Point::Nap);
            pool.advance(Duration::from_nanos(nap_nanos));
            naps
        })
        .count()
}

const NAPS: usize = 5;

#[test]
fn a_worker_stands_by_only_while_the_others_take_tasks_faster_than_it_could_help() {
    assert_eq!([14_999, 15_000, 100_000].map(|nap_nanos| naps_while(100, 100, nap_nanos)), [NAPS, 1, 1]);
    assert_eq!([0, 1, 2].map(|tasks| naps_while(tasks, tasks, 0)), [0, 0, NAPS]);
}

#[test]
fn a_flood_that_evicts_tasks_does_not_keep_a_worker_standing_by() {
    assert_eq!(naps_while(1000, 0, 0), 0);
}

#[test]
fn tasks_from_the_deques_do_not_keep_a_worker_from_the_queue() {
    assert_eq!(naps_while(0, 1000, 0), 0);
}

#[test]
fn searchers_make_way_for_other_threads_but_one_stays_awake() {
    let pool = Rig::bounded(1, 1, 1);
    (0..3).for_each(|_| pool.idle.begin_search());
    for _ in 0..2 {
        let searchers = [(); 3].map(|()| pool.caller(|pool| pool.idle.make_way(pool.platform())));
        assert_eq!(searchers.each_ref().map(|searcher| searcher.reaches(Point::Nap)), [true, true, false]);
        searchers.iter().for_each(Actor::finish);
    }
}

/// A searcher that is stopped as it makes way for another, which then leaves.
fn lone_napper(pool: &Rig) -> Actor {
    (0..2).for_each(|_| pool.idle.begin_search());
    let napper = pool.caller(|pool| pool.idle.make_way(pool.platform()));
    napper.run_to(Point::Nap);
    pool.idle.end_search();
    napper
}

#[test]
fn a_submitter_does_not_rely_on_a_searcher_that_naps() {
    let pool = Rig::bounded(1, 1, 1);
    let [sleeper] = pool.sleepers();
    lone_napper(&pool);
    pool.execute().unwrap();
    assert!(sleeper.is_woken());
}

#[test]
fn a_worker_steps_aside_into_a_short_sleep_only_while_another_is_alert() {
    let others: [fn(&Rig); 3] = [|_| (), |pool| pool.idle.begin_search(), |pool| drop(lone_napper(pool))];
    let outcomes = others.map(|others| {
        let pool = Rig::bounded(1, 1, 1);
        others(&pool);
        pool.idle.begin_search();
        let worker = pool.caller(|pool| pool.idle.step_aside(pool.seat(SeatId(0)), pool.platform()));
        (worker.run(), worker.visits(Point::Nap))
    });
    assert_eq!(
        outcomes,
        [(Stop::Done, 1), (Stop::Asleep(Some(Duration::from_millis(4))), 0), (Stop::Done, 0)]
    );
}

#[test]
fn a_worker_that_sleeps_aside_is_idle_from_then_on() {
    let pool = Rig::new(Dispatch::ThreadsFirst, 0, 2);
    let [searcher, outpaced] = pool.busy_workers();
    searcher.run_to(Point::Take(Effort::Thorough));
    pool.suffer(Mishap::LostRace);
    // Two tasks are taken and end between its looks at the others.
    outpaced.run_to(Point::Rows);
    for _ in 0..2 {
        pool.hold_a_place();
        pool.store().places().free();
    }
    outpaced.run_to(Point::Rows);
    pool.seat(crate::engine::SeatId(0)).completed.add(2);
    assert_eq!(outpaced.run(), Stop::Asleep(Some(Duration::from_millis(4))));
    pool.advance(KEEP_ALIVE);
    outpaced.finish();
}

#[test]
fn the_lag_grows_with_the_streak_up_to_a_bound() {
    let lag_after = |streak| {
        let pace = Pace::new();
        (0..streak).for_each(|_| _ = pace.next_effort());
        pace.lag(&Spin::new(), &ManualClock::default())
    };
    assert_eq!([1, 2, 3, 100, 5000].map(lag_after), [0, 0, 3, 100, 768]);
}
