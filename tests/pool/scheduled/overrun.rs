//! A series that cannot keep up shares its thread with the other tasks that are due.

use std::sync::mpsc;

use super::*;

/// Starts a series at a fixed rate of 10 ms whose runs take `length`, and log `name`.
fn every_10_ms(pool: &Timed, length: Duration, log: &Log<&'static str>, name: &'static str) {
    let (clock, log) = (pool.clock.clone(), log.clone());
    let body = move || {
        log.push(name);
        clock.advance(length);
    };
    pool.schedule_at_fixed_rate(NOW, millis(10), body).unwrap();
}

/// Submits a task from the pool's only thread once `time` has come, and counts the runs that go first.
fn runs_ahead_of_a_task_at(time: Duration, pool: &Timed, log: &Log<&'static str>) -> usize {
    let (handle, log, (count, counted)) = (pool.handle(), log.clone(), mpsc::channel());
    let submit = move || {
        log.take();
        handle.execute(move || count.send(log.count()).unwrap()).unwrap();
    };
    pool.schedule(time, submit).unwrap();
    counted.recv_timeout(DEADLINE).unwrap()
}

#[test]
fn a_due_task_waits_for_a_few_runs_however_long_the_thread_has_been_overloaded() {
    // In the last two, no series overruns by itself.
    let loads: [&[u64]; 5] = [&[20], &[11], &[20, 30, 40], &[6, 6], &[4, 4, 4]];
    for lengths in cases(loads) {
        let (pool, log) = (Timed::new(threads(1)), Log::default());
        lengths.iter().for_each(|&length| every_10_ms(&pool, millis(length), &log, "run"));
        for _ in 0..2 {
            let runs = runs_ahead_of_a_task_at(10 * SECOND, &pool, &log);
            assert!(runs <= 2 * lengths.len(), "{runs} runs went first");
        }
    }
}

#[test]
fn a_heartbeat_makes_all_its_runs_beside_a_series_that_overruns() {
    let (pool, log) = (Timed::new(threads(1)), Log::default());
    let gate = hold_worker(&pool);
    every_10_ms(&pool, Duration::from_micros(100), &log, "beat");
    every_10_ms(&pool, millis(200), &log, "long");
    let end = pool.schedule(10 * SECOND, move || log.take()).unwrap();
    gate.open();
    let runs = resolve(end).unwrap();
    let beats_between = runs.split(|&run| run == "long").map(<[_]>::len);
    assert!(beats_between.max() <= Some(42));
    assert!(runs.iter().filter(|&&run| run == "beat").count() >= 1000);
    assert!(runs.iter().filter(|&&run| run == "long").count() <= 51);
}

#[test]
fn a_series_makes_every_missed_run_once_its_runs_are_short_again() {
    let (pool, starts) = (Timed::new(threads(1)), Log::default());
    pool.schedule_at_fixed_rate(NOW, millis(10), pool.timed_body(&starts, &[20; 50])).unwrap();
    pool.advance(NOW, 101);
    pool.assert_rests_at(101);
    pool.advance(millis(10), 102);
    assert_eq!(starts.take()[99..], [1000, 1000, 1010]);
}

#[test]
fn the_wait_of_a_late_run_counts_from_its_due_time() {
    let (waits, starts) = (Log::default(), Log::default());
    let log = waits.clone();
    let pool = Timed::new(threads(1).histograms(true).before_task(move |info| log.push(info.wait())));
    pool.schedule_at_fixed_rate(NOW, millis(100), pool.timed_body(&starts, &[350])).unwrap();
    pool.advance(NOW, 4);
    assert_eq!(waits.take(), [0, 250, 150, 50].map(|wait| Some(millis(wait))));
}
