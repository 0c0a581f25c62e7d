//! The limit on pending timers, hooks, factories and presets.

use std::{io, thread};

use ctlpool::{Executor, ExecutorService, Reason, ScheduleError, Task, Worker};

use super::*;

#[test]
fn a_timer_past_the_limit_is_refused_until_one_fires_or_is_cancelled() {
    let pool = Timed::new(threads(2).max_pending(2));
    let schedule = |delay| pool.schedule(delay, || ());
    let [_, far] = [SECOND, HOUR].map(|delay| schedule(delay).unwrap());
    assert_eq!(refusal(schedule(NOW)), Some(Reason::Full));
    let refused = pool.schedule_with_fixed_delay(NOW, SECOND, || ()).unwrap_err();
    assert!(matches!(refused, ScheduleError::Rejected(rejected) if rejected.reason() == Reason::Full));
    assert!(far.cancel());
    schedule(HOUR).unwrap();
    pool.advance(SECOND, 1);
    schedule(HOUR).unwrap();
    assert_eq!(refusal(schedule(HOUR)), Some(Reason::Full));
    assert_eq!((pool.stats().rejected, pool.stats().queue_limit), (3, Some(2)));
}

#[test]
fn the_limit_never_ends_a_series() {
    let (pool, gate) = (Timed::new(threads(1).max_pending(1)), Gate::default());
    let series = every_second(&pool, passing(&gate));
    pool.clock.advance(SECOND);
    gate.await_arrivals(1);
    let timer = pool.schedule(HOUR, || ()).unwrap();
    gate.open();
    pool.advance(2 * SECOND, 3);
    assert_eq!(pool.stats().queued, 2);
    assert!(timer.cancel());
    assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
    assert!(series.cancel());
    pool.execute(|| ()).unwrap();
}

#[test]
fn a_bad_setting_is_an_error_that_names_it() {
    let bad = [
        (threads(1).max_pending(0), "max_pending"),
        (threads(usize::MAX), "core_threads"),
        (threads(1).allow_core_timeout(true).keep_alive(Duration::ZERO), "keep_alive"),
    ];
    for (builder, setting) in bad {
        let message = builder.build().unwrap_err().to_string();
        assert!(message.contains(setting), "{message}");
    }
}

#[test]
fn hooks_surround_each_run_and_its_wait_counts_from_its_due_time() {
    let log = Log::default();
    let [before, after, end] = [(); 3].map(|()| log.clone());
    let builder = threads(1)
        .histograms(true)
        .before_task(move |info| before.push(format!("{:?} late", info.wait().unwrap())))
        .after_task(move |_| after.push("after".into()))
        .on_terminated(move || end.push("terminated".into()));
    let pool = Timed::new(builder);
    every_second(&pool, || ());
    pool.advance(millis(2005), 2);
    drop(pool);
    assert_eq!(log.take(), ["1.005s late", "after", "5ms late", "after", "terminated"]);
}

#[test]
fn threads_come_from_the_factory() {
    let factory =
        |worker: Worker| thread::Builder::new().name(format!("my {}", worker.name())).spawn(|| worker.run());
    let pool = threads(1).name("sync").thread_factory(factory).build().unwrap();
    let name = pool.submit(|| thread::current().name().map(String::from)).unwrap();
    assert_eq!(resolve(name).unwrap().unwrap(), "my sync-1");
}

#[test]
fn a_timer_that_no_thread_would_fire_comes_back() {
    for core in cases([0, 2]) {
        let pool = threads(core).thread_factory(|_| Err(io::Error::other("no threads"))).build().unwrap();
        assert_eq!(refusal(pool.schedule(SECOND, || ())), Some(Reason::NoThread));
        assert_eq!(pool.stats().queued, 0);
    }
}

#[test]
fn the_single_preset_cannot_be_resized() {
    let pool = ScheduledPool::single();
    assert!(pool.resize(2).is_err());
    assert_eq!((pool.stats().core_threads, pool.stats().max_threads), (1, 1));
}

#[test]
fn the_pool_and_its_handle_are_executors() {
    let (pool, probe) = (ScheduledPool::single(), Probe::default());
    for executor in [&pool as &dyn Executor, &pool.handle()] {
        executor.execute_task(Task::new(probe.task())).unwrap();
    }
    ExecutorService::shutdown(&pool);
    assert_terminates(&pool);
    probe.assert_ran(2);
}

#[test]
fn no_policy_can_be_set_that_would_fire_or_lose_a_refused_timer() {
    let pool = Timed::new(threads(1).max_pending(1));
    let inner = resolve(pool.submit(own_pool).unwrap()).unwrap();
    for policy in cases(built_in_policies()) {
        assert_eq!(inner.set_policy(policy.clone()).is_ok(), matches!(policy, ctlpool::Policy::Abort));
    }
    pool.schedule(HOUR, || ()).unwrap();
    assert_eq!(refusal(pool.schedule(HOUR, || ())), Some(Reason::Full));
}

#[test]
fn the_limit_and_the_keep_alive_change_while_the_pool_runs() {
    let pool = Timed::new(threads(1).max_pending(1));
    pool.schedule(HOUR, || ()).unwrap();
    pool.set_max_pending(2).unwrap();
    pool.schedule(HOUR, || ()).unwrap();
    pool.set_max_pending(1).unwrap();
    assert_eq!((refusal(pool.execute(|| ())), pool.stats().queued), (Some(Reason::Full), 2));
    assert!(pool.set_max_pending(0).is_err());

    pool.set_keep_alive(SECOND).unwrap();
    pool.set_core_timeout(true).unwrap();
    assert!(pool.set_keep_alive(Duration::ZERO).is_err());
    assert_eq!(pool.stats().keep_alive, SECOND);
}

#[test]
fn a_busy_worker_is_listed_as_running() {
    let pool = threads(1).name("timers").build().unwrap();
    assert_eq!([pool.prestart_core_thread(), pool.prestart_core_thread()], [true, false]);
    let gate = hold_worker(&pool);
    let running = pool.running();
    gate.open();
    assert!(
        matches!(&running[..], [task] if task.thread_name().unwrap().starts_with("timers")),
        "{running:?}"
    );
}

#[test]
fn a_batch_runs_at_once_while_a_timer_is_pending() {
    let pool = Timed::new(threads(1));
    pool.schedule(HOUR, || ()).unwrap();
    let squares = || (1..=3).map(|n| move || n * n);
    for results in [pool.invoke_all(squares()), pool.invoke_all_timeout(squares(), DEADLINE)] {
        assert_eq!(results.unwrap().into_iter().map(Result::unwrap).collect::<Vec<_>>(), [1, 4, 9]);
    }
    let attempts = || [Err(()), Ok(7)].map(|outcome| move || outcome);
    assert_eq!(pool.invoke_any(attempts()).unwrap(), 7);
    assert_eq!(pool.invoke_any_timeout(attempts(), DEADLINE).unwrap(), 7);
    assert_eq!(pool.stats().queued, 1);
}
