//! Workers that keep out of the way must not leave a backlog waiting.

use super::*;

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
