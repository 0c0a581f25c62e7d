//! The threads that wait for timers.

use ctlpool::current;

use super::*;

#[test]
fn each_timer_adds_a_thread_up_to_core_and_none_is_refused() {
    let pool = Timed::new(threads(3));
    assert_eq!(pool.stats().threads, 0);
    for pending in 1..=3000 {
        pool.schedule(HOUR, || ()).unwrap();
        assert_eq!((pool.stats().threads, pool.stats().queued), (pending.min(3), pending));
    }
    assert_eq!((pool.stats().completed, pool.stats().queue_limit), (0, None));
}

#[test]
fn a_long_task_does_not_delay_a_timer_while_another_worker_is_idle() {
    // The timers fall due together, or each after the one before has begun.
    for gap in cases([NOW, SECOND]) {
        for _ in 0..20 {
            let (pool, gate) = (Timed::new(threads(4)), Gate::default());
            (0..4).for_each(|index| drop(pool.schedule(SECOND + index * gap, gate.task()).unwrap()));
            for seconds in 1..=4 {
                pool.clock.advance(SECOND);
                gate.await_arrivals(if gap.is_zero() { 4 } else { seconds });
            }
            gate.open();
        }
    }
}

#[test]
fn a_worker_that_retires_leaves_the_timers_to_another() {
    for core in cases([0, 1]) {
        let pool = Timed::new(threads(4).keep_alive(SECOND));
        pool.prestart_core_threads();
        pool.schedule(24 * HOUR, || ()).unwrap();
        pool.resize(core).unwrap();
        eventually(|| pool.stats().threads == 1);
        pool.advance(24 * HOUR, 1);
    }
}

#[test]
fn the_last_thread_stays_for_a_timer_and_leaves_after_it() {
    for builder in cases([threads(0), threads(3).allow_core_timeout(true)]) {
        let pool = builder.build().unwrap();
        assert_eq!(pool.stats().keep_alive, millis(10));
        for _ in 0..2 {
            pool.prestart_core_threads();
            let far = pool.schedule(HOUR, || ()).unwrap();
            eventually(|| pool.stats().threads == 1);
            stays(|| pool.stats().threads == 1);
            resolve(pool.schedule(MOMENT, || ()).unwrap()).unwrap();
            assert!(far.cancel());
            eventually(|| pool.stats().threads == 0);
        }
    }
}

#[test]
fn a_sole_worker_that_joins_a_timer_runs_it_when_it_is_due() {
    let (pool, probe) = (Timed::new(threads(1)), Probe::default());
    let (handle, child) = (pool.handle(), probe.task());
    let parent = pool.submit(move || handle.schedule(SECOND, child).unwrap().join()).unwrap();
    eventually(|| (pool.stats().active, pool.stats().queued) == (1, 1));
    stays(|| probe.runs() == 0);
    eventually(|| {
        pool.clock.advance(SECOND);
        parent.is_finished()
    });
    resolve(parent).unwrap().unwrap();
    probe.assert_ran(1);
}

#[test]
fn a_worker_that_joins_a_timer_learns_that_shutdown_cancelled_it() {
    let pool = Timed::new(threads(1).run_delayed_after_shutdown(false));
    let (timer, gate) = (pool.schedule(HOUR, || ()).unwrap(), Gate::default());
    gate.open();
    let parent = pool.submit(gate.then(|| timer.join())).unwrap();
    gate.await_arrivals(1);
    pool.shutdown();
    assert_cancelled(resolve(parent).unwrap());
}

#[test]
fn a_sole_worker_that_joins_a_series_makes_its_runs() {
    let pool = ScheduledPool::single();
    let (handle, mut runs) = (pool.handle(), 0);
    let body = move || {
        runs += 1;
        if runs == 3 {
            current::stop_repeating();
        }
    };
    let parent = pool.submit(move || handle.schedule_at_fixed_rate(NOW, millis(1), body).unwrap().join());
    resolve(parent.unwrap()).unwrap().unwrap();
    assert_eq!(pool.stats().completed, 4);
}

/// A pool of up to `core` threads, all but one of which have timed out while `schedule`'s timers
/// were pending. Those must be due in an hour or later.
fn shrunk(core: usize, schedule: impl FnOnce(&Timed)) -> Timed {
    let pool = Timed::new(threads(core).allow_core_timeout(true).keep_alive(millis(1)));
    schedule(&pool);
    eventually(|| {
        pool.clock.advance(millis(1));
        pool.stats().threads == 1
    });
    pool
}

#[test]
fn a_pool_whose_threads_timed_out_regrows_for_a_series_behind_a_long_run() {
    let (gate, beats) = (Gate::default(), Log::default());
    let pool = shrunk(2, |pool| {
        let beats = beats.clone();
        pool.schedule_at_fixed_rate(HOUR, HOUR, passing(&gate)).unwrap();
        pool.schedule_at_fixed_rate(HOUR, SECOND, move || beats.push(())).unwrap();
    });
    pool.clock.advance(HOUR - pool.clock.now());
    gate.await_arrivals(1);
    for beat in 1..=20 {
        eventually(|| beats.count() == beat);
        pool.clock.advance(SECOND);
    }
    gate.open();
}

#[test]
fn due_timers_regrow_the_pool_up_to_core() {
    let gate = Gate::default();
    let pool = shrunk(3, |pool| (0..5).for_each(|_| drop(pool.schedule(HOUR, gate.task()).unwrap())));
    pool.clock.advance(HOUR);
    gate.await_arrivals(3);
    stays(|| pool.stats().threads == 3);
    gate.open();
}

#[test]
fn the_last_free_thread_outstays_its_keep_alive_for_a_timer() {
    let started = Log::default();
    let log = started.clone();
    let factory = move |worker: ctlpool::Worker| {
        log.push(());
        std::thread::Builder::new().spawn(|| worker.run())
    };
    let pool = Timed::new(threads(4).allow_core_timeout(true).thread_factory(factory));
    let gate = hold_worker(&pool);
    let timer = pool.schedule(HOUR, || ()).unwrap();
    stays(|| {
        pool.clock.advance(SECOND);
        (pool.stats().threads, started.count()) == (2, 2)
    });
    pool.clock.advance(HOUR);
    resolve(timer).unwrap();
    gate.open();
    eventually(|| {
        pool.clock.advance(SECOND);
        pool.stats().threads == 0
    });
}

#[test]
fn each_run_of_a_series_adds_a_thread_up_to_core() {
    let pool = Timed::new(threads(3));
    every_second(&pool, || ());
    for runs in 1..=4 {
        pool.advance(SECOND, runs);
        assert_eq!(pool.stats().threads as u64, (runs + 1).min(3));
    }
}
