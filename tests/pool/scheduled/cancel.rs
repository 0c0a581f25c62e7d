//! Cancelling timers and series.

use super::*;

#[test]
fn cancel_frees_a_timer_and_its_captures_at_once() {
    // Histograms wrap each task, and must not hide it from its handle.
    for histograms in cases([false, true]) {
        let (pool, probe) = (Timed::new(threads(1).histograms(histograms)), Probe::default());
        let gate = hold_worker(&pool);
        let timers = [NOW, SECOND, Duration::MAX].map(|delay| pool.schedule(delay, probe.task()).unwrap());
        let series = every_second(&pool, owning(&probe));
        assert!(timers.iter().all(|timer| timer.cancel() && !timer.cancel()));
        assert!(series.cancel() && !series.cancel() && series.is_finished());
        probe.assert_dropped_unrun(4);
        assert_eq!((pool.stats().queued, pool.stats().cancelled), (0, 4));
        timers.into_iter().map(resolve).for_each(assert_cancelled);
        assert_cancelled(series.join());
        gate.open();
        pool.advance(HOUR, 1);
    }
}

#[test]
fn cancelling_the_earliest_timer_leaves_the_next_on_time() {
    let pool = Timed::new(threads(1));
    let [first, second] = [1000, 1001].map(|delay| pool.schedule(millis(delay), || ()).unwrap());
    assert!(first.cancel());
    pool.clock.advance(SECOND);
    pool.assert_rests_at(0);
    pool.advance(millis(1), 1);
    assert!(!second.cancel());
    resolve(second).unwrap();
}

#[test]
fn cancel_between_runs_drops_the_body_at_once() {
    let (pool, probe) = (Timed::new(threads(1)), Probe::default());
    let series = every_second(&pool, owning(&probe));
    pool.advance(2 * SECOND, 2);
    assert!(series.cancel());
    assert_eq!((probe.drops(), pool.stats().queued), (1, 0));
    assert_cancelled(ending(series));
}

#[test]
fn a_run_that_is_cancelled_is_told_and_waited_for_and_is_the_last() {
    let (pool, gate, told) = (Timed::new(threads(2)), Gate::default(), Log::default());
    let series = pool.hold_a_run(&gate, &told);
    assert!(series.cancel() && !series.cancel());
    let series = series.join_timeout(MOMENT).unwrap_err();
    gate.open();
    assert_cancelled(ending(series));
    assert_eq!((told.take(), pool.stats().queued), (vec![true], 0));
}

#[test]
fn a_cancelled_timer_does_not_hold_up_termination() {
    for (core, cancels_first) in cases([(0, true), (0, false), (2, true), (2, false)]) {
        let pool = threads(core).continue_periodic_after_shutdown(true).build().unwrap();
        let timer = pool.schedule(HOUR, || ()).unwrap();
        let series = pool.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
        if !cancels_first {
            pool.shutdown();
            assert!(!pool.await_termination(MOMENT));
        }
        assert!(timer.cancel() && series.cancel());
        if cancels_first {
            pool.shutdown();
        }
        assert_terminates(&pool);
    }
}
