//! Where the panics of timers go.

use ctlpool::AfterPanic;

use super::*;

fn reporting(builder: ScheduledBuilder) -> (Timed, Log<&'static str>) {
    let reports = Log::default();
    let log = reports.clone();
    (Timed::new(builder.on_panic(move |payload| log.push(message(payload)))), reports)
}

fn failing_on_run_two() -> impl FnMut() + Send {
    let mut runs = 0;
    move || {
        runs += 1;
        if runs == 2 {
            boom();
        }
    }
}

#[test]
fn a_panic_ends_a_series_and_reaches_both_its_handle_and_the_hook() {
    let (pool, reports) = reporting(threads(1));
    let series = every_second(&pool, failing_on_run_two());
    pool.advance(5 * SECOND, 2);
    assert_eq!(message(&*series.join().unwrap_err().into_panic()), "boom");
    assert_eq!(reports.take(), ["boom"]);
    assert_eq!((pool.stats().queued, pool.stats().panicked), (0, 1));
}

#[test]
fn the_hook_hears_once_of_a_series_whose_handle_is_gone() {
    for (after_panic, runs) in cases([(AfterPanic::Stop, 2), (AfterPanic::Continue, 5)]) {
        let (pool, reports) = reporting(threads(1).after_panic(after_panic));
        drop(every_second(&pool, failing_on_run_two()));
        pool.advance(5 * SECOND, runs);
        pool.shutdown();
        assert_terminates(&pool);
        assert_eq!(reports.take(), ["boom"]);
        assert_eq!((pool.stats().completed, pool.stats().panicked), (runs, 1));
    }
}

#[test]
fn a_series_that_goes_on_does_not_keep_the_panic_for_its_handle() {
    let (pool, reports) = reporting(threads(1).after_panic(AfterPanic::Continue));
    let gate = Gate::default();
    let mut pass = passing(&gate);
    let series = every_second(&pool, move || {
        pass();
        boom();
    });
    pool.clock.advance(SECOND);
    gate.await_arrivals(1);
    assert!(series.cancel());
    gate.open();
    assert_cancelled(ending(series));
    assert_eq!(reports.take(), ["boom"]);
}

#[test]
fn the_panic_of_a_timer_goes_to_its_handle_or_else_to_the_hook() {
    let (pool, reports) = reporting(threads(1));
    let kept = pool.schedule(SECOND, || fail("kept")).unwrap();
    drop(pool.schedule(SECOND, || fail("detached")).unwrap());
    pool.clock.advance(SECOND);
    pool.wait_idle();
    assert!(resolve(kept).is_err_and(|error| error.is_panic()));
    assert_eq!(reports.take(), ["detached"]);
}

#[test]
fn pending_timers_survive_the_panic_of_an_executed_task() {
    for core in cases([0, 1]) {
        let (pool, reports) = reporting(threads(core));
        let timer = pool.schedule(SECOND, || ()).unwrap();
        pool.execute(boom).unwrap();
        pool.advance(NOW, 1);
        pool.advance(SECOND, 2);
        resolve(timer).unwrap();
        assert_eq!(reports.take(), ["boom"]);
    }
}

#[test]
fn a_destructor_that_panics_breaks_neither_cancel_nor_shutdown() {
    let (pool, reports) = reporting(threads(1));
    let [cancelled, swept, also_swept] =
        [Bomb, Bomb, Bomb].map(|bomb| every_second(&pool, move || _ = &bomb));
    assert!(cancelled.cancel());
    pool.shutdown();
    assert_terminates(&pool);
    [cancelled, swept, also_swept].into_iter().map(ending).for_each(assert_cancelled);
    assert_eq!(reports.take(), ["bomb"; 3]);
}

#[test]
fn a_body_that_panics_and_then_panics_in_its_destructor_is_reported_twice() {
    let (pool, reports) = reporting(threads(1));
    let bomb = Bomb;
    let series = every_second(&pool, move || {
        let _ = &bomb;
        boom();
    });
    pool.advance(SECOND, 1);
    assert_eq!(message(&*ending(series).unwrap_err().into_panic()), "boom");
    assert_eq!(reports.take(), ["boom", "bomb"]);
}
