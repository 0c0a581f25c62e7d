//! Shutting down, draining and waiting for idleness, against tasks on their way in and out.

use std::sync::Arc;
use std::time::Duration;

use super::pool::{Plan, Pool, crash};
use super::{Count, Gate, check, settled};
use crate::Reason;
use crate::engine::Host;
use crate::sync::{AtomicBool, Relaxed};
use crate::task::Task;

/// Races a submission against `end`, which returns how many tasks it took back.
fn submit_against(pool: &Pool, end: fn(&Pool) -> usize) {
    let runs = Count::default();
    let task = runs.task();
    let (taken_back, outcome) = pool.race(end, move |pool| pool.execute(task));
    pool.await_end();
    assert!(matches!(outcome, Ok(()) | Err(Reason::Shutdown)), "{outcome:?}");
    assert_eq!(runs.get() + taken_back, usize::from(outcome.is_ok()));
}

fn shutdown(pool: &Pool) -> usize {
    pool.shutdown();
    0
}

fn shutdown_now(pool: &Pool) -> usize {
    let mut taken_back = 0;
    pool.stop(|_| taken_back += 1);
    taken_back
}

fn drain(pool: &Pool) -> usize {
    pool.drain();
    0
}

#[test]
fn a_submit_against_shutdown_runs_or_is_refused() {
    check(2, || submit_against(&Plan::threads(1, 1).asleep(), shutdown));
}

#[test]
fn a_submit_against_shutdown_now_has_one_fate() {
    check(2, || submit_against(&Plan::threads(1, 1).asleep(), shutdown_now));
}

#[test]
fn a_submit_against_draining_runs_or_is_refused() {
    check(1, || submit_against(&Plan::threads(1, 1).asleep(), drain));
}

#[test]
fn a_pool_does_not_end_under_its_first_worker() {
    for end in [shutdown, shutdown_now, drain] {
        check(1, move || submit_against(&Plan::threads(1, 1).build(), end));
    }
}

#[test]
fn a_hand_off_against_the_end_runs_or_is_refused() {
    for end in [shutdown, shutdown_now] {
        check(2, move || submit_against(&Plan { core: 1, ..Plan::handoff(1) }.asleep(), end));
    }
}

#[test]
fn the_end_of_a_worker_that_is_parking_is_awaited() {
    for end in [shutdown, shutdown_now, drain] {
        check(2, move || {
            let pool = Plan::threads(1, 1).prestarted();
            end(&pool);
            assert!(pool.await_termination(Duration::MAX));
            pool.await_end();
        });
    }
}

#[test]
fn shutdown_ends_every_idle_worker() {
    check(1, || {
        let pool = Plan::threads(2, 2).asleep();
        pool.execute(Task::new(|| ())).unwrap();
        pool.shutdown();
        pool.await_end();
        assert_eq!(pool.stats().completed, 1);
    });
}

#[test]
fn cancelling_the_last_task_lets_the_pool_end() {
    check(2, || {
        let pool = Plan::threads(1, 1).asleep();
        let handle = pool.submit(|| ());
        let (_, is_cancelled) = pool.race(shutdown, move |_| handle.cancel());
        pool.await_end();
        assert_eq!(pool.stats().completed, u64::from(!is_cancelled));
    });
}

#[test]
fn a_task_behind_a_panic_runs_before_the_end() {
    check(2, || {
        let pool = Plan::threads(1, 1).build();
        let runs = Count::default();
        pool.execute(crash()).unwrap();
        pool.execute(runs.task()).unwrap();
        pool.shutdown();
        pool.await_end();
        assert_eq!(runs.get(), 1);
    });
}

/// Submits a task that submits one that submits `last`, which uses a place that its worker kept.
fn submit_three_generations(pool: &Pool, last: Task, accepted: &Count) {
    let generation = |child: Task| {
        let accepted = accepted.clone();
        pool.task(move |pool| _ = pool.execute(child).map(|()| accepted.add()))
    };
    pool.execute(generation(generation(last))).unwrap();
    accepted.add();
}

#[test]
fn nested_submits_against_the_end_have_one_fate() {
    for end in [shutdown, shutdown_now] {
        check(2, move || {
            let pool = Plan::threads(1, 1).build();
            let accepted = Count::default();
            submit_three_generations(&pool, Task::new(|| ()), &accepted);
            let taken_back = end(&pool);
            pool.await_end();
            assert_eq!(pool.stats().completed as usize + taken_back, accepted.get());
        });
    }
}

#[test]
fn draining_runs_what_tasks_submit() {
    for threads in [1, 2] {
        check(1, move || {
            let pool = Plan::threads(threads, threads).asleep();
            let runs = Count::default();
            submit_three_generations(&pool, runs.task(), &Count::default());
            pool.drain();
            pool.await_end();
            assert_eq!(runs.get(), 1);
        });
    }
}

/// Checks that the effects of the task that `submit` is given are visible after `wait_idle`.
fn wait_idle_outlasts(pool: &Pool, submit: impl FnOnce(&Pool, Task)) {
    let has_run = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&has_run);
    submit(pool, Task::new(move || flag.store(true, Relaxed)));
    pool.wait_idle();
    assert!(has_run.load(Relaxed));
    pool.clean_up();
}

#[test]
fn wait_idle_outlasts_a_queued_task() {
    check(2, || {
        wait_idle_outlasts(&Plan::threads(1, 1).prestarted(), |pool, task| pool.execute(task).unwrap());
    });
}

#[test]
fn wait_idle_outlasts_what_tasks_submit() {
    for (threads, preemptions) in [(1, 2), (2, 1)] {
        check(preemptions, move || {
            let submit = |pool: &Pool, last| submit_three_generations(pool, last, &Count::default());
            wait_idle_outlasts(&Plan::threads(threads, threads).build(), submit);
        });
    }
}

#[test]
fn wait_idle_returns_when_the_last_task_is_cancelled() {
    check(2, || {
        let pool = Plan::threads(1, 1).asleep();
        let handle = pool.submit(|| ());
        pool.race(|pool| pool.wait_idle(), move |_| handle.cancel());
        pool.clean_up();
    });
}

#[test]
fn lowering_the_limit_under_kept_places_lets_the_pool_end() {
    check(2, || {
        let pool = Plan::threads(1, 1).build();
        let both_taken = Gate::default();
        let last = both_taken.opener();
        let parent = pool.task(move |pool| {
            pool.execute(last).unwrap();
            pool.execute(Task::new(|| ())).unwrap();
            pool.shutdown();
        });
        pool.execute(parent).unwrap();
        both_taken.wait();
        pool.host.store().set_limit(1);
        pool.after_limit_change();
        pool.await_end();
    });
}

#[test]
fn a_thread_that_sees_the_pool_idle_answers_for_another_that_was_waiting() {
    check(1, || {
        let (pool, first, later) = (Plan::threads(1, 1).build(), Gate::default(), Gate::default());
        settled(|| pool.execute(first.waiter()).unwrap());
        let waiters = [(); 2].map(|()| {
            let (pool, task) = (pool.clone(), later.waiter());
            settled(|| {
                loom::thread::spawn(move || {
                    pool.wait_idle();
                    pool.execute(task).unwrap();
                })
            })
        });
        first.open();
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
        loom::stop_exploring();
        later.open();
        pool.shutdown();
        pool.await_end();
    });
}

#[test]
fn shutdown_now_is_woken_by_a_submitter_that_was_past_the_gate() {
    check(3, || {
        let (pool, gate) = (Plan::threads(1, 1).build(), Gate::default());
        // The worker is held, so only the submitter can end the wait.
        settled(|| pool.execute(gate.waiter()).unwrap());
        let (outcome, taken_back) = pool.race(|pool| pool.execute(Task::new(|| ())), shutdown_now);
        assert_eq!(taken_back, usize::from(outcome.is_ok()));
        loom::stop_exploring();
        gate.open();
        pool.await_end();
    });
}
