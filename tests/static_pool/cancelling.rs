use std::ops::ControlFlow::{Break, Continue};
use std::sync::OnceLock;
use std::time::Duration;

use ctlpool::static_pool::{Lent, Started, Step, TimerId, Timers};
use ctlpool::{Reason, RunState, StaticPool, StdPlatform};

use crate::common::*;
use crate::mock::Chip;
use crate::run_all;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_watchdog_that_is_fed_a_million_times_holds_one_place() {
    static POOL: StaticPool<Chip, Timers<1>> = StaticPool::new(Chip::new());
    let log = Log::default();
    let watchdog = POOL.start_timer(2 * SECOND, log.task("bite")).unwrap();
    for _ in 0..if cfg!(miri) { 100 } else { 1_000_000 } {
        POOL.platform().advance(SECOND);
        assert!(POOL.reschedule(watchdog, 2 * SECOND));
    }
    assert_eq!((run_all!(POOL), POOL.queued()), (0, 1));
    POOL.platform().advance(2 * SECOND);
    assert_eq!((run_all!(POOL), log.take()), (1, vec!["bite"]));
    assert!(!POOL.reschedule(watchdog, SECOND) && !POOL.cancel(watchdog));
}

#[test]
fn a_timer_moves_past_others_in_both_directions() {
    static POOL: StaticPool<Chip, Timers<4>> = StaticPool::new(Chip::new());
    let log = Log::default();
    let [first, _, last] = [1, 2, 3].map(|due| POOL.start_timer(due * SECOND, log.task(due)).unwrap());
    POOL.schedule_at(4 * SECOND, log.task(4)).unwrap();
    assert!(POOL.reschedule(first, 4 * SECOND) && POOL.reschedule(last, SECOND));
    assert_eq!((POOL.due(first), POOL.next_due()), (Some(4 * SECOND), Some(SECOND)));
    POOL.platform().advance(HOUR);
    assert_eq!((run_all!(POOL), log.take(), POOL.due(first)), (4, vec![3, 2, 4, 1], None));
}

#[test]
fn cancelling_frees_the_place_and_the_captures_at_once() {
    static POOL: StaticPool<Chip, Timers<2>> = StaticPool::new(Chip::new());
    let probe = Probe::default();
    let (once, periodic) = (probe.token(), probe.token());
    let body = move || {
        let _kept = &periodic;
        Continue(())
    };
    let timers =
        [POOL.start_timer(SECOND, move || drop(once)), POOL.start_at_fixed_rate(SECOND, SECOND, body)];
    assert_eq!(POOL.start_timer(SECOND, || ()).unwrap_err().reason(), Reason::Full);
    for timer in timers.map(Result::unwrap) {
        assert!(POOL.cancel(timer) && !POOL.cancel(timer));
    }
    let stats = POOL.stats();
    assert_eq!((probe.drops(), stats.queued, stats.cancelled, stats.discarded), (2, 0, 2, 0));
    (0..2).for_each(|_| POOL.schedule(SECOND, || ()).unwrap());
}

#[test]
fn an_id_names_neither_a_later_timer_nor_one_of_another_pool() {
    static POOLS: [StaticPool<Chip, Timers<1>>; 2] = [const { StaticPool::new(Chip::new()) }; 2];
    let [ended, foreign] = POOLS
        .each_ref()
        .map(|pool| pool.start_with_fixed_delay(Duration::ZERO, SECOND, || Break(())).unwrap());
    assert!(!POOLS[0].cancel(foreign));
    assert_eq!(run_all!(POOLS[0]), 1);
    POOLS[0].start_timer(SECOND, || ()).unwrap();
    assert!(!POOLS[0].cancel(ended) && !POOLS[0].reschedule(ended, HOUR));
    assert_eq!(POOLS[0].next_due(), Some(SECOND));
}

#[test]
fn a_series_that_is_cancelled_while_it_runs_does_not_run_again() {
    static POOL: StaticPool<Chip, Timers<1>> = StaticPool::new(Chip::new());
    static SERIES: OnceLock<TimerId> = OnceLock::new();
    let cancel_itself = || {
        let series = *SERIES.get().unwrap();
        assert!(!POOL.reschedule(series, SECOND) && POOL.cancel(series) && !POOL.cancel(series));
        Continue(())
    };
    SERIES.set(POOL.start_at_fixed_rate(SECOND, SECOND, cancel_itself).unwrap()).unwrap();
    POOL.platform().advance(HOUR);
    assert_eq!(run_all!(POOL), 1);
    let stats = POOL.stats();
    assert_eq!((stats.panicked, stats.queued, stats.cancelled, stats.discarded), (0, 0, 1, 0));
    POOL.schedule(SECOND, || ()).unwrap();
}

#[test]
fn moving_a_run_at_a_fixed_rate_leaves_the_later_ones_in_place() {
    static POOL: StaticPool<Chip, Timers<1>> = StaticPool::new(Chip::new());
    let series = POOL.start_at_fixed_rate(HOUR, HOUR, || Continue(())).unwrap();
    assert!(POOL.reschedule(series, Duration::ZERO));
    assert_eq!((run_all!(POOL), POOL.due(series)), (1, Some(2 * HOUR)));
}

#[test]
fn a_sleeping_worker_wakes_for_a_timer_that_is_moved_up_or_cancelled_after_shutdown() {
    static POOL: StaticPool<Chip, Timers<2>, Lent<1>> = StaticPool::new(Chip::new());
    let [moved, cancelled] = [(); 2].map(|()| POOL.start_timer(HOUR, || ()).unwrap());
    POOL.shutdown();
    let worker = background(|| POOL.run_worker());
    eventually(|| POOL.platform().is_asleep(0));
    assert!(POOL.reschedule(moved, Duration::ZERO));
    eventually(|| POOL.stats().completed == 1 && POOL.platform().is_asleep(0));
    assert!(POOL.cancel(cancelled));
    assert_eq!((worker.finish(), POOL.state()), (Step::Finished, RunState::Terminated));
}

#[test]
fn a_timer_that_races_its_cancellation_has_one_fate() {
    static POOL: StaticPool<StdPlatform, Timers<4>, Started<2>> =
        StaticPool::with_threads(StdPlatform, Started::new());
    const ROUNDS: u64 = if cfg!(miri) { 10 } else { 2000 };
    let (log, mut too_late) = (Log::default(), Vec::new());
    for round in 0..ROUNDS {
        let timer = POOL.start_timer(HOUR, log.task(round)).unwrap();
        let series = POOL.start_with_fixed_delay(Duration::ZERO, Duration::from_nanos(1), || Continue(()));
        assert!(POOL.reschedule(timer, Duration::ZERO) && POOL.cancel(series.unwrap()));
        if !POOL.cancel(timer) {
            too_late.push(round);
        }
        assert!(POOL.wait_idle_timeout(HOUR));
    }
    assert_eq!(POOL.stats().cancelled, 2 * ROUNDS - too_late.len() as u64);
    assert_eq!(log.take(), too_late);
}
