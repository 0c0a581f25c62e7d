//! What `stats` reports.

use std::time::Duration;

use ctlpool::{Policy, Queue};

use crate::common::*;

#[test]
fn gauges_follow_the_work_and_the_peak_outlives_the_pool() {
    for queue in storing_queues(4) {
        let pool = Held::new(sized(3, 3).queue(queue), 3);
        let gauges = || {
            let stats = pool.stats();
            [stats.threads, stats.peak_threads, stats.active, stats.queued]
        };
        pool.add(2);
        assert_eq!(gauges(), [3, 3, 3, 2]);
        pool.gate.open();
        eventually(|| gauges() == [3, 3, 0, 0]);
        pool.drain();
        assert_eq!(gauges(), [0, 3, 0, 0]);
    }
}

#[test]
fn a_worker_in_a_hook_is_active() {
    let (before, after) = (Gate::default(), Gate::default());
    let (in_before, in_after) = (before.clone(), after.clone());
    let builder = sized(1, 1).before_task(move |_| in_before.pass());
    let pool = builder.after_task(move |_| in_after.pass()).build().unwrap();
    let handle = pool.submit(|| ()).unwrap();
    for hook in [before, after] {
        hook.await_arrivals(1);
        assert_eq!((pool.stats().active, pool.stats().completed), (1, 0));
        assert!(!handle.is_finished());
        hook.open();
    }
    resolve(handle).unwrap();
}

#[test]
fn a_task_is_counted_before_its_handle_resolves() {
    for queue in all_queues(1) {
        let pool = sized(2, 2).queue(queue).build().unwrap();
        for tasks in 1..=200 {
            resolve(pool.submit(|| ()).unwrap()).unwrap();
            assert_eq!(pool.stats().completed, tasks);
        }
    }
}

#[test]
fn completed_never_falls_while_workers_come_and_go() {
    let builder = sized(0, 3).queue(Queue::handoff()).keep_alive(Duration::ZERO);
    let pool = builder.policy(Policy::BlockFor(DEADLINE)).build().unwrap();
    let handle = pool.handle();
    let producer = background(move || (0..500).for_each(|_| handle.execute(|| ()).unwrap()));
    let mut highest = 0;
    while !producer.is_finished() {
        let completed = pool.stats().completed;
        assert!(completed >= highest);
        highest = completed;
    }
    producer.finish();
    terminate(&pool);
    assert_eq!(pool.stats().completed, 500);
}

#[test]
fn each_ending_has_its_counter() {
    for queue in limited_queues(4) {
        let pool = Held::single(queue);
        assert!(pool.submit(|| ()).unwrap().cancel());
        pool.execute(boom).unwrap();
        pool.submit(boom).unwrap();
        pool.add(2);
        for policy in [Policy::Discard, Policy::Discard, Policy::CallerRuns] {
            pool.options().policy(policy).execute(|| ()).unwrap();
        }
        pool.execute(|| ()).unwrap_err();
        pool.drain();
        let stats = pool.stats();
        assert_eq!((stats.completed, stats.panicked, stats.cancelled), (5, 2, 1));
        assert_eq!((stats.rejected, stats.discarded, stats.ran_inline), (4, 2, 1));
    }
}
