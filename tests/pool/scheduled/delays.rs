//! When one-shot timers fire, and in which order.

use std::time::Instant;

use super::*;

#[test]
fn a_timer_fires_when_its_delay_ends_and_not_a_nanosecond_before() {
    for delay in cases([NANOSECOND, SECOND, 24 * 365 * HOUR]) {
        let pool = Timed::new(threads(2));
        pool.clock.advance(millis(7));
        let timer = pool.schedule(delay, || 42).unwrap();
        pool.clock.advance(delay - NANOSECOND);
        pool.assert_rests_at(0);
        pool.clock.advance(NANOSECOND);
        assert_eq!(resolve(timer).unwrap(), 42);
    }
}

#[test]
fn no_timer_is_early_on_the_system_clock() {
    let pool = ScheduledPool::new(3).unwrap();
    let schedule = |index: u64| {
        let delay = Duration::from_micros(index * 7919 % 20_000);
        let due = Instant::now() + delay;
        let is_on_time = move || Instant::now() >= due;
        if index.is_multiple_of(2) {
            pool.schedule(delay, is_on_time)
        } else {
            pool.schedule_at(due, is_on_time)
        }
    };
    let timers: Vec<_> = (0..2000).map(schedule).collect();
    assert!(timers.into_iter().all(|timer| resolve(timer.unwrap()).unwrap()));
}

#[test]
fn an_instant_is_placed_on_a_manual_clock_from_when_the_pool_was_built() {
    let before = Instant::now();
    let pool = Timed::new(threads(1));
    let timer = pool.schedule_at(Instant::now() + HOUR, || ()).unwrap();
    let slack = before.elapsed();
    pool.clock.advance(HOUR - NANOSECOND);
    pool.assert_rests_at(0);
    pool.clock.advance(slack + NANOSECOND);
    resolve(timer).unwrap();
}

#[test]
fn execute_submit_and_a_past_instant_queue_behind_what_is_due() {
    let past = Instant::now();
    let (pool, log) = (Timed::new(threads(1)), Log::default());
    let gate = hold_worker(&pool);
    pool.schedule(2 * SECOND, log.task("not due")).unwrap();
    pool.schedule(SECOND, log.task("due")).unwrap();
    pool.clock.advance(SECOND);
    pool.execute(log.task("execute")).unwrap();
    pool.schedule_at(past, log.task("past")).unwrap();
    pool.submit(log.task("submit")).unwrap();
    gate.open();
    pool.advance(NOW, 5);
    assert_eq!(log.take(), ["due", "execute", "past", "submit"]);
}

#[test]
fn timers_fire_by_due_time_and_then_by_submission() {
    let (pool, log) = (Timed::new(threads(1)), Log::default());
    let mut timers: Vec<_> = (0..500).map(|serial| (millis(1 << (serial * 7 % 31)), serial)).collect();
    for &timer in &timers {
        pool.schedule(timer.0, log.task(timer)).unwrap();
    }
    pool.advance(millis(1 << 31), 500);
    timers.sort();
    assert_eq!(log.take(), timers);
}

#[test]
fn a_new_earliest_timer_is_not_overslept() {
    let pool = ScheduledPool::new(2).unwrap();
    for nearer in 0..50 {
        pool.schedule(HOUR - nearer * SECOND, || ()).unwrap();
        resolve(pool.schedule(Duration::from_micros(200), || ()).unwrap()).unwrap();
    }
}

#[test]
fn the_longest_delay_never_ends_and_holds_up_nothing() {
    let pool = Timed::new(threads(1));
    let gate = hold_worker(&pool);
    let overdue = pool.schedule(SECOND, || ()).unwrap();
    pool.clock.advance(HOUR);
    let never = pool.schedule(Duration::MAX, || ()).unwrap();
    let once = pool.schedule_at_fixed_rate(NOW, Duration::MAX, || ()).unwrap();
    let also_once = pool.schedule_with_fixed_delay(NOW, Duration::MAX, || ()).unwrap();
    let soon = pool.schedule(SECOND, || ()).unwrap();
    gate.open();
    pool.advance(SECOND, 5);
    assert!(resolve(overdue).is_ok() && resolve(soon).is_ok());
    pool.clock.advance(Duration::MAX);
    pool.assert_rests_at(5);
    assert!(never.cancel() && once.cancel() && also_once.cancel());
}
