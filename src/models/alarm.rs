//! Timers that come and go while a worker sleeps, or is about to, until a distant one.

use super::pool::Pool;
use super::timers::{schedule, timer_pool};
use super::{Count, Gate, check, settled, undisturbed};
use crate::task::{Task, TaskHandle};

/// The model's clock never gets here, so a worker that sleeps until then must be woken.
const DISTANT: u64 = 86_400;

fn schedule_with_handle(pool: &Pool, seconds: u64, body: impl FnOnce() + Send + 'static) -> TaskHandle<()> {
    let (task, handle) = TaskHandle::new(&pool.0, body);
    schedule(pool, seconds, task);
    handle
}

fn clean_up(pool: &Pool) {
    loom::stop_exploring();
    pool.stop(drop);
    pool.await_end();
}

#[test]
fn a_new_earliest_timer_wakes_a_worker_that_is_setting_its_alarm() {
    for (threads, preemptions) in [(1, 3), (2, 2)] {
        check(preemptions, move || {
            let pool = timer_pool(threads).asleep();
            let done = Gate::default();
            schedule(&pool, DISTANT, Task::new(|| ()));
            schedule(&pool, 1, done.opener());
            done.wait();
            clean_up(&pool);
        });
    }
}

#[test]
fn a_new_earliest_timer_does_not_rely_on_an_alarm_that_has_rung() {
    check(2, || {
        let pool = timer_pool(1).asleep();
        schedule(&pool, DISTANT, Task::new(|| ()));
        for seconds in [1, 2] {
            let done = Gate::default();
            schedule(&pool, seconds, done.opener());
            done.wait();
        }
        clean_up(&pool);
    });
}

#[test]
fn a_timer_that_is_cancelled_as_it_fires_has_one_fate() {
    check(3, || {
        let (pool, runs) = (timer_pool(1).asleep(), Count::default());
        let body = runs.task();
        let timer = schedule_with_handle(&pool, 1, || body.run());
        let is_cancelled = timer.cancel();
        assert_eq!(pool.join(timer).is_err(), is_cancelled);
        pool.clean_up();
        let (stats, ran) = (pool.stats(), u64::from(!is_cancelled));
        assert_eq!((runs.get() as u64, stats.completed, stats.cancelled), (ran, ran, 1 - ran));
    });
}

#[test]
fn cancelling_a_distant_timer_against_shutdown_lets_the_pool_end() {
    check(2, || {
        let pool = timer_pool(1).asleep();
        let timer = settled(|| schedule_with_handle(&pool, DISTANT, || ()));
        pool.race(|pool| pool.shutdown(), move |_| assert!(timer.cancel()));
        pool.await_end();
    });
}

#[test]
fn a_distant_timer_keeps_no_worker_above_a_lowered_maximum() {
    check(2, || {
        let pool = timer_pool(2).asleep();
        let gate = Gate::default();
        settled(|| schedule(&pool, 0, gate.waiter()));
        schedule(&pool, DISTANT, Task::new(|| ()));
        pool.reconfigure(|sizing| (sizing.core, sizing.max) = (1, 1), |_| ()).unwrap();
        settled(|| ());
        assert_eq!(pool.stats().threads, 1);
        undisturbed(|| gate.open());
        clean_up(&pool);
    });
}
