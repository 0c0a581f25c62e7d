//! Workers that wait for tasks of their own pool: one of them runs its task as the last resort, and
//! none does so sooner.

use super::pool::{BRIEF, Plan, Pool};
use super::{Count, Gate, check, settled};
use crate::engine::Helping::LastResort;
use crate::task::Task;

/// Runs `first` and `second` on two workers, from the same moment, and waits until the pool is idle.
fn on_two_workers(
    pool: &Pool,
    first: impl FnOnce(&Pool) + Send + 'static,
    second: impl FnOnce(&Pool) + Send + 'static,
) {
    let start = Gate::default();
    settled(|| {
        for body in [pool.task(first), pool.task(second)] {
            let start = start.clone();
            let task = Task::new(move || {
                start.wait();
                body.run();
            });
            pool.execute(task).unwrap();
        }
    });
    start.open();
    pool.wait_idle();
}

fn join_child(pool: &Pool) {
    pool.join_helping(pool.submit(|| ()), LastResort).unwrap();
}

#[test]
fn of_two_workers_that_wait_for_queued_tasks_one_runs_its_own() {
    check(1, || {
        let pool = Plan::threads(2, 2).build();
        on_two_workers(&pool, join_child, join_child);
        pool.clean_up();
    });
}

#[test]
fn the_last_worker_to_wait_has_nothing_to_run_and_wakes_one_that_has() {
    check(1, || {
        let (pool, start, done) = (Plan::threads(2, 2).build(), Gate::default(), Gate::default());
        settled(|| {
            let (first_start, second_start) = (start.clone(), start.clone());
            let (inner, finish) = (pool.clone(), done.clone());
            let first = pool.submit(move || {
                first_start.wait();
                join_child(&inner);
            });
            let second = pool.task(move |pool| {
                second_start.wait();
                pool.join_helping(first, LastResort).unwrap();
                finish.open();
            });
            pool.execute(second).unwrap();
        });
        start.open();
        // Draining here would race with both workers, and multiply the schedules.
        done.wait();
        pool.clean_up();
        assert_eq!(pool.stats().completed, 3);
    });
}

#[test]
fn a_worker_that_has_been_woken_does_not_count_as_waiting() {
    check(1, || {
        let (pool, start, nested) = (Plan::threads(2, 2).build(), Gate::default(), Count::default());
        settled(|| {
            let gate = start.clone();
            let first = pool.submit(move || gate.wait());
            pool.execute(pool.task(|pool| pool.join_helping(first, LastResort).unwrap())).unwrap();
        });
        // The first worker takes this next, just after it has ended the second one's wait.
        let count = nested.clone();
        let parent = pool.task(move |pool| {
            let here = loom::thread::current().id();
            let child = pool.submit(move || loom::thread::current().id() == here);
            if pool.join_helping(child, LastResort).unwrap() {
                count.add();
            }
        });
        settled(|| pool.execute(parent).unwrap());
        start.open();
        pool.drain_and_expect(4);
        assert_eq!(nested.get(), 0);
    });
}

#[test]
fn a_waiting_worker_runs_its_task_once_the_only_other_has_left() {
    check(1, || {
        let pool = Plan { keep_alive: BRIEF, ..Plan::threads(2, 2) }.build();
        // The second worker finds itself above the maximum, and leaves without taking a task.
        on_two_workers(&pool, join_child, |pool| {
            pool.reconfigure(|sizing| (sizing.core, sizing.max) = (1, 1), |_| ()).unwrap();
        });
        pool.clean_up();
    });
}

#[test]
fn a_worker_that_drains_counts_as_waiting() {
    check(1, || {
        let pool = Plan::threads(2, 2).build();
        on_two_workers(&pool, join_child, |pool| pool.wait_for_other_workers(None));
        pool.clean_up();
    });
}

#[test]
fn a_worker_does_not_wait_for_a_task_that_its_stopped_pool_has_handed_back() {
    check(2, || {
        let (pool, queued) = (Plan::threads(1, 1).build(), Gate::default());
        let announce = queued.clone();
        let parent = pool.task(move |pool| {
            let child = pool.submit(|| ());
            announce.open();
            let _ = pool.join_helping(child, crate::engine::Helping::Never { deadline: None });
        });
        pool.execute(parent).unwrap();
        queued.wait();
        let mut kept = Vec::new();
        pool.stop(|task| kept.push(task));
        pool.await_end();
        assert_eq!(kept.len(), 1);
    });
}
