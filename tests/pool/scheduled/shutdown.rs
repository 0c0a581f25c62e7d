//! What becomes of timers at `shutdown`, `shutdown_now` and drop.

use ctlpool::{Reason, RunState, ScheduleError, Task, ThreadPool};

use super::*;

#[test]
fn nothing_is_scheduled_after_shutdown() {
    let (pool, probe) =
        (threads(1).continue_periodic_after_shutdown(true).build().unwrap(), Probe::default());
    pool.schedule(HOUR, || ()).unwrap();
    pool.shutdown();
    assert_eq!(refusal(pool.schedule(SECOND, probe.task())), Some(Reason::Shutdown));
    assert_eq!(refusal(pool.execute(probe.task())), Some(Reason::Shutdown));
    let refused = pool.schedule_at_fixed_rate(NOW, SECOND, owning(&probe)).unwrap_err();
    assert!(matches!(&refused, ScheduleError::Rejected(rejected) if rejected.reason() == Reason::Shutdown));
    drop(refused);
    probe.assert_dropped_unrun(3);
}

#[test]
fn by_default_timers_fire_on_time_after_shutdown_and_series_are_cancelled() {
    for core in cases([0, 2]) {
        let (pool, probe) = (Timed::new(threads(core)), Probe::default());
        let timer = pool.schedule(HOUR, || 42).unwrap();
        let series = every_second(&pool, owning(&probe));
        pool.shutdown();
        assert!(series.is_finished() && probe.drops() == 1);
        assert_cancelled(ending(series));
        pool.clock.advance(HOUR - NANOSECOND);
        stays(|| pool.state() == RunState::Shutdown && !timer.is_finished());
        pool.clock.advance(NANOSECOND);
        assert_terminates(&pool);
        assert_eq!(resolve(timer).unwrap(), 42);
    }
}

#[test]
fn shutdown_can_cancel_the_timers_that_are_not_due() {
    let (pool, probe) = (Timed::new(threads(1).run_delayed_after_shutdown(false)), Probe::default());
    let gate = hold_worker(&pool);
    let due = pool.schedule(SECOND, || ()).unwrap();
    let not_due = pool.schedule(SECOND + NANOSECOND, probe.task()).unwrap();
    pool.clock.advance(SECOND);
    pool.shutdown();
    probe.assert_dropped_unrun(1);
    assert_cancelled(resolve(not_due));
    gate.open();
    assert_terminates(&pool);
    resolve(due).unwrap();
    assert_eq!(pool.stats().cancelled, 1);
}

#[test]
fn a_run_under_way_at_either_shutdown_is_the_last() {
    for stops in cases([false, true]) {
        let builder = threads(1).continue_periodic_after_shutdown(stops);
        let (pool, gate, told) = (Timed::new(builder), Gate::default(), Log::default());
        let series = pool.hold_a_run(&gate, &told);
        if stops {
            assert!(pool.shutdown_now().is_empty())
        } else {
            pool.shutdown()
        }
        assert!(!series.is_finished());
        gate.open();
        assert_terminates(&pool);
        assert_cancelled(ending(series));
        assert_eq!(told.take(), [stops]);
    }
}

#[test]
fn series_can_go_on_after_shutdown_until_they_are_ended() {
    let endings: [fn(&ScheduledHandle, &PeriodicHandle); 3] = [
        |_, series| assert!(series.cancel()),
        |pool, _| pool.set_continue_periodic_after_shutdown(false),
        |pool, _| assert_eq!(pool.shutdown_now().len(), 1),
    ];
    for (core, end) in [0, 3].into_iter().flat_map(|core| endings.map(|end| (core, end))) {
        let pool = Timed::new(threads(core).continue_periodic_after_shutdown(true));
        pool.prestart_core_threads();
        let series = every_second(&pool, || ());
        pool.shutdown();
        (1..=5).for_each(|runs| pool.advance(SECOND, runs));
        assert_eq!(pool.state(), RunState::Shutdown);
        end(&pool, &series);
        assert!(series.is_finished());
        assert_terminates(&pool);
    }
}

#[test]
fn a_series_that_fails_after_shutdown_lets_the_pool_terminate() {
    let pool = Timed::new(threads(2).continue_periodic_after_shutdown(true));
    let series = every_second(&pool, boom);
    pool.shutdown();
    pool.clock.advance(SECOND);
    assert_terminates(&pool);
    assert!(ending(series).unwrap_err().is_panic());
}

#[test]
fn each_switch_sweeps_only_its_own_kind_and_only_after_shutdown() {
    let pool = Timed::new(threads(1));
    let (timer, series) = (pool.schedule(HOUR, || ()).unwrap(), every_second(&pool, || ()));
    for keeps in [false, true] {
        pool.set_run_delayed_after_shutdown(keeps);
        pool.set_continue_periodic_after_shutdown(keeps);
    }
    pool.shutdown();
    assert_eq!(pool.stats().queued, 2);
    pool.set_run_delayed_after_shutdown(false);
    assert!(timer.is_finished() && !series.is_finished());
    pool.set_continue_periodic_after_shutdown(false);
    assert_terminates(&pool);
    assert_cancelled(resolve(timer));
    assert_cancelled(ending(series));
}

#[test]
fn shutdown_now_returns_every_timer_in_order_and_each_can_still_run() {
    let (pool, log) = (Timed::new(threads(1)), Log::default());
    let gate = hold_worker(&pool);
    let delays = [Duration::MAX, SECOND, NOW, HOUR];
    let timers = delays.map(|delay| pool.schedule(delay, log.task(delay)).unwrap());
    let returned = pool.shutdown_now();
    gate.open();
    assert_terminates(&pool);
    assert!(timers.iter().all(|timer| !timer.is_finished()));
    returned.into_iter().for_each(Task::run);
    assert_eq!(log.take(), [NOW, SECOND, HOUR, Duration::MAX]);
    assert!(timers.into_iter().all(|timer| resolve(timer).is_ok()));
}

#[test]
fn a_series_that_shutdown_now_returned_never_runs_again() {
    let pool = Timed::new(threads(1));
    let [by_hand, moved, dropped] = [(); 3].map(|()| every_second(&pool, boom));
    let [first, second, third] = pool.shutdown_now().try_into().unwrap();
    assert!(!by_hand.is_finished());
    first.run();
    ThreadPool::single().execute_task(second).unwrap();
    drop(third);
    assert_cancelled(ending(by_hand));
    assert_cancelled(ending(moved));
    assert!(ending(dropped).unwrap_err().is_discarded());
}

#[test]
fn shutdown_within_returns_the_timers_that_are_too_far_off() {
    let pool = Timed::new(threads(1));
    pool.schedule(HOUR, || ()).unwrap();
    assert_eq!(takes_at_least(MOMENT, || pool.shutdown_within(MOMENT)).len(), 1);
    assert_terminates(&pool);
}

#[test]
fn drop_cancels_what_is_not_due_and_waits_for_the_rest() {
    let (pool, probe) = (Timed::new(threads(1).continue_periodic_after_shutdown(true)), Probe::default());
    let (gate, handle, child) = (hold_worker(&pool), pool.handle(), probe.task());
    let inner = pool.handle();
    let parent = move || (refusal(inner.execute(child)), refusal(inner.schedule(HOUR, || ())));
    let due = pool.schedule(SECOND, parent).unwrap();
    let (not_due, series) = (pool.schedule(HOUR, || ()).unwrap(), every_second(&pool, boom));
    pool.clock.advance(SECOND);
    let dropping = background(|| drop(pool));
    assert_cancelled(resolve(not_due));
    assert_cancelled(ending(series));
    assert_eq!(refusal(handle.execute(|| ())), Some(Reason::Shutdown));
    assert!(!dropping.is_finished());
    gate.open();
    dropping.finish();
    assert_eq!(resolve(due).unwrap(), (None, Some(Reason::Shutdown)));
    probe.assert_ran(1);
    assert_eq!(handle.state(), RunState::Terminated);
}

#[test]
fn drop_does_not_wait_for_a_timer_that_shutdown_kept() {
    let pool = ScheduledPool::single();
    let timer = pool.schedule(HOUR, || ()).unwrap();
    pool.shutdown();
    background(|| drop(pool)).finish();
    assert_cancelled(resolve(timer));
}

#[test]
fn a_periodic_task_can_drop_its_own_pool() {
    let pool = ScheduledPool::new(2).unwrap();
    let (handle, mut owner) = (pool.handle(), Some(pool));
    let series = handle.schedule_at_fixed_rate(MOMENT, HOUR, move || drop(owner.take())).unwrap();
    assert_terminates(&handle);
    assert_cancelled(ending(series));
}

#[test]
fn a_detached_pool_still_fires_its_timers() {
    let Timed { clock, pool } = Timed::new(threads(1));
    let (handle, timer) = (pool.handle(), pool.schedule(HOUR, || ()).unwrap());
    pool.detach();
    clock.advance(HOUR);
    resolve(timer).unwrap();
    assert_terminates(&handle);
}

#[test]
fn a_series_that_owns_its_pool_is_cancelled_without_waiting_for_itself() {
    let pool = ScheduledPool::single();
    let handle = pool.handle();
    let series = handle.schedule_at_fixed_rate(HOUR, HOUR, move || drop(pool.handle())).unwrap();
    let has_ended = background(move || {
        handle.shutdown();
        handle.await_termination(DEADLINE)
    });
    assert!(has_ended.finish());
    assert_cancelled(series.join());
}
