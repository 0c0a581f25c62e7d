//! Fixed rate, fixed delay and missed ticks.

use ctlpool::{MissedTicks, ScheduleError, current};

use super::*;

/// Steps the clock to each of `times` in milliseconds, where one more run must be made.
#[track_caller]
fn expect_runs_at(pool: &Timed, times: &[u64]) {
    for &time in times {
        let completed = pool.stats().completed;
        pool.clock.advance(millis(time) - pool.clock.now() - NANOSECOND);
        pool.assert_rests_at(completed);
        pool.advance(NANOSECOND, completed + 1);
    }
}

#[test]
fn lateness_does_not_add_up_at_a_fixed_rate() {
    for missed in cases([MissedTicks::CatchUp, MissedTicks::Skip, MissedTicks::Delay]) {
        let (pool, starts) = (Timed::new(threads(2).missed_ticks(missed)), Log::default());
        pool.schedule_at_fixed_rate(millis(50), millis(100), pool.timed_body(&starts, &[30, 30])).unwrap();
        pool.advance(millis(70), 1);
        expect_runs_at(&pool, &[150, 250]);
        assert_eq!(starts.take(), [70, 150, 250]);
    }
}

#[test]
fn a_fixed_delay_counts_from_the_end_of_a_run() {
    let (pool, starts) = (Timed::new(threads(2)), Log::default());
    pool.schedule_with_fixed_delay(millis(50), millis(100), pool.timed_body(&starts, &[30, 350])).unwrap();
    expect_runs_at(&pool, &[50, 180, 630]);
    assert_eq!(starts.take(), [50, 180, 630]);
}

#[test]
fn what_follows_an_overrun_is_a_choice() {
    let choices: [(_, &[u128], _); 3] = [
        (threads(3), &[0, 350, 350, 350], [400, 500]),
        (threads(3).missed_ticks(MissedTicks::Skip), &[0], [400, 500]),
        (threads(3).missed_ticks(MissedTicks::Delay), &[0], [450, 550]),
    ];
    for (builder, at_once, later) in cases(choices) {
        let (pool, starts) = (Timed::new(builder), Log::default());
        pool.schedule_at_fixed_rate(NOW, millis(100), pool.timed_body(&starts, &[350])).unwrap();
        pool.advance(NOW, at_once.len() as u64);
        assert_eq!(starts.take(), at_once);
        expect_runs_at(&pool, &later);
    }
}

#[test]
fn a_jump_of_a_hundred_periods_makes_one_run_or_a_hundred() {
    for (missed, runs) in
        cases([(MissedTicks::Skip, 1), (MissedTicks::Delay, 1), (MissedTicks::CatchUp, 100)])
    {
        let pool = Timed::new(threads(4).missed_ticks(missed));
        pool.prestart_core_threads();
        every_second(&pool, || ());
        pool.advance(100 * SECOND, runs);
        expect_runs_at(&pool, &[101_000]);
        pool.advance(100 * SECOND, 2 * runs + 1);
        pool.assert_rests_at(2 * runs + 1);
    }
}

#[test]
fn runs_never_overlap_and_each_sees_the_writes_of_the_last() {
    let (pool, gate, log) = (Timed::new(threads(4)), Gate::default(), Log::default());
    pool.prestart_core_threads();
    let (mut pass, counts, mut count) = (passing(&gate), log.clone(), 0);
    every_second(&pool, move || {
        pass();
        count += 1;
        counts.push(count);
    });
    pool.clock.advance(100 * SECOND);
    gate.await_arrivals(1);
    stays(|| gate.arrivals() == 1);
    gate.open();
    pool.advance(NOW, 100);
    assert_eq!(log.take(), Vec::from_iter(1..=100));
}

#[test]
fn a_series_keeps_its_first_rank_among_ties() {
    let (pool, log) = (Timed::new(threads(1)), Log::default());
    pool.schedule(3 * SECOND, log.task("older")).unwrap();
    let ticks = log.clone();
    every_second(&pool, move || ticks.push("tick"));
    pool.schedule(3 * SECOND, log.task("newer")).unwrap();
    pool.advance(3 * SECOND, 5);
    assert_eq!(log.take(), ["tick", "tick", "older", "tick", "newer"]);
}

#[test]
fn a_body_can_end_its_own_series_and_no_other() {
    let (pool, probe) = (Timed::new(threads(1)), Probe::default());
    pool.execute(current::stop_repeating).unwrap();
    let (mut own, mut runs) = (owning(&probe), 0);
    let series = every_second(&pool, move || {
        own();
        runs += 1;
        if runs == 3 {
            current::stop_repeating();
        }
    });
    let other = every_second(&pool, || ());
    pool.advance(10 * SECOND, 1 + 3 + 10);
    assert!(series.is_finished() && !series.cancel() && !other.is_finished());
    assert_eq!(probe.drops(), 1);
    ending(series).unwrap();
}

#[test]
fn a_series_outlives_a_timed_join_and_its_handle() {
    let pool = Timed::new(threads(1));
    let series = every_second(&pool, || ());
    pool.advance(SECOND, 1);
    drop(takes_at_least(MOMENT, || series.join_timeout(MOMENT)).unwrap_err());
    pool.advance(SECOND, 2);
    pool.advance(SECOND, 3);
}

#[tokio::test]
async fn the_end_of_a_series_can_be_awaited() {
    let pool = ScheduledPool::single();
    let series = pool.schedule_with_fixed_delay(MOMENT, MOMENT, current::stop_repeating).unwrap();
    tokio::time::timeout(DEADLINE, series).await.unwrap().unwrap();
}

#[test]
fn a_zero_period_is_an_error_that_says_so() {
    let pool = ScheduledPool::single();
    let at_rate = pool.schedule_at_fixed_rate(SECOND, Duration::ZERO, || ());
    let with_delay = pool.schedule_with_fixed_delay(SECOND, Duration::ZERO, || ());
    for error in [at_rate, with_delay].map(Result::unwrap_err) {
        assert!(matches!(error, ScheduleError::ZeroPeriod));
        assert!(error.to_string().contains("period") && error.to_string().contains("zero"), "{error}");
    }
    assert_eq!((pool.stats().queued, pool.stats().threads), (0, 0));
}
