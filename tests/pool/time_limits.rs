//! Time limits, and the callback that tells a task to stop.

use std::sync::mpsc;
use std::time::Duration;

use ctlpool::{Builder, ManualClock, Policy, Queue, ScheduledPool, ThreadPool, current};

use crate::common::*;

const LIMIT: Duration = Duration::from_secs(10);
const INSTANT: Duration = Duration::from_nanos(1);

fn clocked(builder: Builder) -> (ThreadPool, ManualClock) {
    let clock = ManualClock::new();
    (builder.platform(clock.clone()).build().unwrap(), clock)
}

/// A task that says that it has started, sleeps, and returns whether its time limit woke it.
fn sleeper(started: &Log<()>) -> impl FnOnce() -> bool + Send + use<> {
    let started = started.clone();
    move || {
        started.push(());
        !current::sleep(DEADLINE) && current::is_timed_out()
    }
}

#[test]
fn a_limit_wakes_a_sleeping_task_on_the_pools_clock_and_is_counted_and_shown() {
    let (started, seen) = (Log::default(), Log::default());
    let hook_seen = seen.clone();
    let builder = sized(1, 1).time_limit(LIMIT).after_task(move |info| hook_seen.push(info.is_timed_out()));
    let (pool, clock) = clocked(builder);
    let task = pool.submit(sleeper(&started)).unwrap();
    // Its wait in the queue is longer than the limit.
    let next = pool.submit(current::is_cancelled).unwrap();
    eventually(|| started.count() == 1);
    clock.advance(LIMIT - INSTANT);
    stays(|| !task.is_finished() && pool.stats().timed_out == 0);
    clock.advance(INSTANT);
    assert!(resolve(task).unwrap());
    assert!(!resolve(next).unwrap());
    assert_eq!(seen.take(), [true, false]);
    let stats = pool.stats();
    assert_eq!((stats.timed_out, stats.completed, stats.cancelled), (1, 2, 0));
    terminate(&pool);
}

#[test]
fn a_limit_ends_an_executed_task_in_real_time() {
    for queue in all_queues(4) {
        let (pool, log) = (sized(1, 1).queue(queue).build().unwrap(), Log::default());
        let woken = log.clone();
        takes_at_least(MOMENT, || {
            pool.options().time_limit(MOMENT).execute(move || woken.push(current::sleep(DEADLINE))).unwrap();
            eventually(|| log.count() == 1);
        });
        terminate(&pool);
        assert_eq!((log.take(), pool.stats().timed_out), (vec![false], 1));
    }
}

#[test]
fn a_task_that_ignores_its_limit_is_counted_once_while_it_is_still_stuck() {
    let ((pool, clock), gate) = (clocked(sized(1, 1).time_limit(LIMIT)), Gate::default());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    clock.advance(LIMIT);
    eventually(|| pool.stats().timed_out == 1);
    gate.open();
    terminate(&pool);
    assert_eq!(pool.stats().timed_out, 1);
}

#[test]
fn a_tasks_own_limit_replaces_the_pools_and_a_shorter_one_comes_first() {
    let ((pool, clock), started) = (clocked(sized(3, 3).time_limit(2 * LIMIT)), Log::default());
    let exempt = pool.options().time_limit(Duration::MAX).submit(sleeper(&started)).unwrap();
    let usual = pool.submit(sleeper(&started)).unwrap();
    eventually(|| started.count() == 2);
    let short = pool.options().time_limit(LIMIT).submit(sleeper(&started)).unwrap();
    eventually(|| started.count() == 3);
    clock.advance(LIMIT);
    assert!(resolve(short).unwrap() && !usual.is_finished());
    clock.advance(HOUR);
    assert!(resolve(usual).unwrap());
    exempt.cancel();
    assert!(!resolve(exempt).unwrap());
}

#[test]
fn a_limit_reaches_the_tasks_of_a_scope_and_counts_once() {
    let ((pool, clock), started) = (clocked(sized(3, 3).time_limit(LIMIT)), Log::default());
    let (tasks_started, woken) = (started.clone(), Log::default());
    let tasks_woken = woken.clone();
    let fan_out = move || {
        own_pool().scope(|scope| {
            (0..3).for_each(|_| scope.spawn(|| tasks_woken.push(sleeper(&tasks_started)())));
        });
    };
    pool.prestart_core_threads();
    pool.execute(fan_out).unwrap();
    eventually(|| started.count() == 3);
    clock.advance(LIMIT);
    terminate(&pool);
    assert_eq!((woken.take(), pool.stats().timed_out), (vec![true; 3], 1));
}

#[test]
fn a_joined_task_does_not_have_the_limit_of_the_one_that_runs_it() {
    let pool = sized(1, 1).build().unwrap();
    let outer =
        || (own_pool().submit(current::is_cancelled).unwrap().join().unwrap(), current::is_cancelled());
    let seen = pool.options().time_limit(Duration::ZERO).submit(outer).unwrap();
    assert_eq!(resolve(seen).unwrap(), (false, true));
}

#[test]
fn a_limit_applies_on_the_callers_thread_and_follows_a_task_to_another_pool() {
    let pool = Held::new(sized(1, 1).queue(Queue::bounded(1)), 1);
    pool.add(1);
    let limited = pool.options().time_limit(MOMENT);
    let task = limited.clone().policy(Policy::CallerRuns).submit(sleeper(&Log::default())).unwrap();
    assert!(resolve(task).unwrap() && !current::is_cancelled());
    assert_eq!(pool.stats().timed_out, 1);

    let other = sized(1, 1).build().unwrap();
    other.execute_task(limited.execute(|| _ = current::sleep(HOUR)).unwrap_err().into_task()).unwrap();
    terminate(&other);
    assert_eq!(other.stats().timed_out, 1);
}

#[test]
fn each_run_of_a_series_has_the_limit_to_itself() {
    let (pool, log) = (ScheduledPool::builder().time_limit(MOMENT).build().unwrap(), Log::default());
    let runs = log.clone();
    let run = move || runs.push(current::sleep(DEADLINE));
    let series = takes_at_least(3 * MOMENT, || {
        let series = pool.schedule_with_fixed_delay(Duration::ZERO, INSTANT, run).unwrap();
        eventually(|| log.count() >= 3);
        series
    });
    series.cancel();
    assert!(!log.take().contains(&true));
}

/// A task that blocks on a channel, which only its callback can end.
fn blocked_until_called(started: &Log<()>) -> impl FnOnce() -> bool + Send + use<> {
    let started = started.clone();
    move || {
        let (sender, receiver) = mpsc::channel();
        let _registered = current::on_cancel(move || sender.send(()).unwrap());
        started.push(());
        receiver.recv_timeout(DEADLINE).is_ok() && current::is_cancelled()
    }
}

#[test]
fn a_callback_runs_on_cancel_at_the_limit_and_on_shutdown_now() {
    for cause in cases(["cancel", "limit", "shutdown_now"]) {
        let ((pool, clock), started) = (clocked(sized(1, 1).time_limit(LIMIT)), Log::default());
        let task = pool.submit(blocked_until_called(&started)).unwrap();
        eventually(|| started.count() == 1);
        match cause {
            "cancel" => _ = task.cancel(),
            "limit" => clock.advance(LIMIT),
            _ => drop(pool.shutdown_now()),
        }
        assert!(resolve(task).unwrap());
    }
}

#[test]
fn a_callback_runs_at_once_in_a_task_that_was_told_already() {
    let pool = sized(1, 1).time_limit(Duration::ZERO).build().unwrap();
    assert!(resolve(pool.submit(blocked_until_called(&Log::default())).unwrap()).unwrap());
}

#[test]
fn a_callback_whose_guard_was_dropped_never_runs() {
    let (pool, gate, probe) = (sized(1, 1).build().unwrap(), Gate::default(), Probe::default());
    let (callback, wait) = (probe.task(), gate.task());
    let task = pool.submit(|| (drop(current::on_cancel(callback)), wait())).unwrap();
    gate.await_arrivals(1);
    task.cancel();
    drop(pool.shutdown_now());
    probe.assert_dropped_unrun(1);
    gate.open();
}

#[test]
fn a_guard_that_outlives_its_task_hears_nothing_of_later_tasks() {
    let (pool, probe) = (sized(1, 1).build().unwrap(), Probe::default());
    let callback = probe.task();
    let registered = resolve(pool.submit(|| current::on_cancel(callback)).unwrap()).unwrap();
    for _ in 0..4 {
        let started = Log::default();
        let task = pool.submit(sleeper(&started)).unwrap();
        eventually(|| started.count() == 1);
        task.cancel();
        resolve(task).unwrap();
    }
    drop(registered);
    probe.assert_dropped_unrun(1);
}

#[test]
fn dropping_the_guard_waits_for_a_callback_that_is_running() {
    let ((pool, clock), gate) = (clocked(sized(1, 1).time_limit(LIMIT)), Gate::default());
    let (in_callback, started) = (gate.clone(), Log::default());
    let has_registered = started.task(());
    let task = pool.submit(move || {
        let _registered = current::on_cancel(in_callback.task());
        has_registered();
        in_callback.await_arrivals(1);
    });
    let task = task.unwrap();
    eventually(|| started.count() == 1);
    clock.advance(LIMIT);
    gate.await_arrivals(1);
    stays(|| !task.is_finished());
    gate.open();
    resolve(task).unwrap();
}

#[test]
fn a_callback_may_panic_or_stop_the_pool() {
    let panics = Log::default();
    let reported = panics.clone();
    let builder = sized(1, 1).time_limit(LIMIT).on_panic(move |panic| reported.push(message(panic)));
    let ((pool, clock), started) = (clocked(builder), Log::default());
    let (handle, wait) = (pool.handle(), blocked_until_called(&started));
    let task = pool.submit(move || {
        let _registered = [current::on_cancel(boom), current::on_cancel(move || drop(handle.shutdown_now()))];
        wait()
    });
    eventually(|| started.count() == 1);
    clock.advance(LIMIT);
    assert!(resolve(task.unwrap()).unwrap());
    assert!(pool.await_termination(DEADLINE));
    assert_eq!(panics.take(), ["boom"]);
}

#[test]
fn a_suspended_future_is_dropped_at_its_limit_after_its_callback() {
    let ((pool, clock), latch) = (clocked(sized(1, 1).time_limit(LIMIT)), Latch::default());
    let (callback, capture) = (Probe::default(), Probe::default());
    let (on_cancel, token, wait) = (callback.task(), capture.token(), latch.wait());
    let future = pool.spawn_future(async move {
        let _held = (current::on_cancel(on_cancel), token);
        wait.await;
    });
    let future = future.unwrap();
    latch.await_waiters(1);
    clock.advance(LIMIT - INSTANT);
    stays(|| !future.is_finished());
    clock.advance(INSTANT);
    let error = resolve(future).unwrap_err();
    assert!(error.is_timed_out() && error.is_cancelled());
    assert_eq!((callback.runs(), capture.drops(), pool.stats().timed_out), (1, 1, 1));
    terminate(&pool);
}

#[test]
fn a_future_that_yields_or_sleeps_in_a_poll_is_ended_by_its_limit() {
    let pool = sized(1, 1).time_limit(MOMENT).build().unwrap();
    let yielding = pool.spawn_future(async {
        loop {
            yield_now().await;
        }
    });
    assert!(resolve::<()>(yielding.unwrap()).unwrap_err().is_timed_out());
    let sleeping = pool.spawn_future(async { sleeper(&Log::default())() });
    assert!(resolve(sleeping.unwrap()).unwrap());
    assert_eq!(pool.stats().timed_out, 2);
}

#[test]
fn a_future_that_ends_is_cancelled_or_is_abandoned_in_time_is_not_timed_out() {
    let ((pool, clock), latch) = (clocked(sized(1, 1).time_limit(LIMIT)), Latch::default());
    resolve(pool.spawn_future(yield_now()).unwrap()).unwrap();
    assert!(resolve(pool.spawn_future(std::future::pending::<()>()).unwrap()).unwrap_err().is_discarded());
    let cancelled = pool.spawn_future(latch.wait()).unwrap();
    latch.await_waiters(1);
    cancelled.cancel();
    assert!(!resolve(cancelled).unwrap_err().is_timed_out());
    clock.advance(LIMIT);
    terminate(&pool);
    assert_eq!(pool.stats().timed_out, 0);
}

#[test]
fn a_future_that_its_caller_runs_is_ended_by_its_limit() {
    let pool = Held::new(sized(1, 1).queue(Queue::bounded(1)).policy(Policy::CallerRuns), 1);
    pool.add(1);
    for limit in cases([Duration::ZERO, MOMENT]) {
        let latch = Latch::default();
        let future = pool.options().time_limit(limit).spawn_future(latch.wait()).unwrap();
        assert!(resolve(future).unwrap_err().is_timed_out());
    }
}

#[test]
fn a_limit_reaches_both_sides_of_a_join_and_a_task_with_a_state() {
    let ((pool, clock), started) = (clocked(sized(3, 3).time_limit(LIMIT)), Log::default());
    pool.prestart_core_threads();
    let [a, b, with_state] = [(); 3].map(|()| sleeper(&started));
    let joined = pool.submit(|| own_pool().join(a, b)).unwrap();
    let stateful = pool.with_state(|| Ok::<_, std::io::Error>(())).submit(|()| with_state()).unwrap();
    eventually(|| started.count() == 3);
    clock.advance(LIMIT);
    assert_eq!((resolve(joined).unwrap(), resolve(stateful).unwrap()), ((true, true), true));
    assert_eq!(pool.stats().timed_out, 2);
}

#[test]
fn a_limit_frees_a_key_and_the_wait_for_that_key_does_not_count() {
    let (pool, clock) = clocked(sized(2, 2).time_limit(LIMIT));
    let (keyed, latch, started) = (pool.keyed(), Latch::default(), Log::default());
    let future = keyed.spawn_future("key", latch.wait()).unwrap();
    let next = keyed.options().label("next".to_owned()).submit("key", sleeper(&started)).unwrap();
    latch.await_waiters(1);
    clock.advance(LIMIT);
    assert!(resolve(future).unwrap_err().is_timed_out());
    eventually(|| started.count() == 1);
    stays(|| pool.running().iter().any(|task| task.label() == Some("next")));
    clock.advance(LIMIT);
    assert!(resolve(next).unwrap());
}
