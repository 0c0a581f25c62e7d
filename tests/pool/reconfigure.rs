//! Changing a running pool.

use std::time::Duration;

use ctlpool::{Growth, Policy, Queue, Reason};

use crate::common::*;

/// A pool of `threads` idle workers, all but `core` of them surplus.
fn idle_pool(core: usize, threads: usize) -> Held {
    let pool = Held::new(sized(core, threads).queue(Queue::handoff()), threads);
    pool.gate.open();
    pool.wait_idle();
    pool
}

#[test]
fn resize_changes_both_limits_or_neither() {
    let pool = sized(2, 4).build().unwrap();
    let limits = || (pool.stats().core_threads, pool.stats().max_threads);
    for (core, max) in [(8, 16), (2, 4)] {
        pool.resize(core, max).unwrap();
        assert_eq!(limits(), (core, max));
    }
    for (core, max) in [(5, 3), (0, 0), (1, 1 << 29)] {
        assert!(pool.resize(core, max).is_err());
        assert_eq!(limits(), (2, 4));
    }
}

#[test]
fn racing_resizes_never_mix_their_limits() {
    let pool = sized(1, 2).build().unwrap();
    for _ in 0..50 {
        race(2, |racer| (0..50).for_each(|_| pool.resize(racer + 1, 2 * (racer + 1)).unwrap()));
        let stats = pool.stats();
        assert_eq!(stats.max_threads, 2 * stats.core_threads);
    }
}

#[test]
fn raising_core_starts_workers_only_for_queued_tasks() {
    for queue in storing_queues(8) {
        let pool = Held::single(queue);
        pool.add(3);
        pool.resize(2, 8).unwrap();
        pool.gate.await_arrivals(2);
        assert_eq!(pool.shape(), (2, 2));
        pool.resize(8, 8).unwrap();
        pool.gate.await_arrivals(4);
        assert_eq!(pool.shape(), (4, 0));
    }
}

#[test]
fn lowering_core_leaves_workers_their_keep_alive() {
    let pool = idle_pool(3, 3);
    pool.resize(1, 3).unwrap();
    stays(|| pool.stats().threads == 3);

    let pool = idle_pool(3, 3);
    pool.set_keep_alive(2 * MOMENT).unwrap();
    stays(|| pool.stats().threads == 3);
    takes_at_least(2 * MOMENT, || {
        pool.resize(1, 3).unwrap();
        await_threads(&pool, 1);
    });
}

#[test]
fn lowering_max_retires_idle_workers_at_once() {
    let pool = idle_pool(4, 4);
    pool.resize(1, 2).unwrap();
    await_threads(&pool, 2);
    stays(|| pool.stats().threads == 2);
}

#[test]
fn lowering_max_retires_busy_workers_after_their_task_despite_a_backlog() {
    for queue in storing_queues(4) {
        let (pool, backlog) = (Held::new(sized(3, 3).queue(queue), 3), Gate::default());
        for _ in 0..4 {
            pool.execute(backlog.task()).unwrap();
        }
        pool.resize(1, 1).unwrap();
        assert_eq!(pool.shape(), (3, 4));
        pool.gate.open();
        eventually(|| pool.shape() == (1, 3));
        backlog.open();
    }
}

#[test]
fn raising_max_starts_nothing_until_the_queue_refuses() {
    for pool in saturated_pools(Policy::Abort) {
        pool.resize(1, 3).unwrap();
        assert_eq!(pool.stats().threads, 1);
        pool.add(1);
        assert_eq!(pool.stats().threads, 2);
    }
}

#[test]
fn a_shorter_keep_alive_reaches_workers_that_are_already_idle() {
    let pool = idle_pool(1, 3);
    pool.set_keep_alive(MOMENT).unwrap();
    assert_eq!(pool.stats().keep_alive, MOMENT);
    await_threads(&pool, 1);
}

#[test]
fn a_longer_keep_alive_applies_to_the_next_wait() {
    let pool = Held::new(sized(0, 1).keep_alive(Duration::ZERO), 1);
    pool.set_keep_alive(HOUR).unwrap();
    pool.gate.open();
    stays(|| pool.stats().threads == 1);
}

#[test]
fn enabling_core_timeout_starts_the_clocks_of_idle_workers() {
    let pool = idle_pool(2, 2);
    pool.set_keep_alive(MOMENT).unwrap();
    stays(|| pool.stats().threads == 2);
    takes_at_least(MOMENT, || {
        pool.set_core_timeout(true).unwrap();
        await_threads(&pool, 0);
    });
}

#[test]
fn core_timeout_and_a_zero_keep_alive_exclude_each_other() {
    let pool = sized(1, 1).build().unwrap();
    pool.set_core_timeout(true).unwrap();
    assert!(pool.set_keep_alive(Duration::ZERO).is_err());
    assert_eq!(pool.stats().keep_alive, HOUR);
    pool.set_core_timeout(false).unwrap();
    pool.set_keep_alive(Duration::ZERO).unwrap();
    assert!(pool.set_core_timeout(true).is_err());
}

#[test]
fn a_new_policy_applies_to_the_next_rejection() {
    for pool in saturated_pools(Policy::Discard) {
        assert_eq!(refusal(pool.execute(|| ())), None);
        pool.set_policy(Policy::Abort).unwrap();
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
    }
}

#[test]
fn a_handoff_pool_cannot_switch_to_discard_oldest() {
    let pool = sized(1, 1).queue(Queue::handoff()).build().unwrap();
    assert!(pool.set_policy(Policy::DiscardOldest).is_err());
}

#[test]
fn a_lower_queue_limit_keeps_the_queued_and_a_higher_one_admits_more() {
    for queue in limited_queues(4) {
        let pool = Held::single(queue);
        pool.add(3);
        assert!(pool.set_queue_limit(0).is_err());
        pool.set_queue_limit(1).unwrap();
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
        assert_eq!((pool.stats().queued, pool.stats().queue_limit), (3, Some(1)));
        pool.set_queue_limit(4).unwrap();
        pool.add(1);
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
        pool.drain();
        assert_eq!(pool.gate.arrivals(), 5);
    }
}

#[test]
fn a_submitter_with_a_policy_of_its_own_does_not_keep_the_pools_alive() {
    let (pool, probe) = (Held::single(Queue::bounded(1)), Probe::default());
    let token = probe.token();
    pool.set_policy(Policy::custom(move |rejected, _| Err((rejected, &token).0))).unwrap();
    pool.add(1);
    let handle = pool.handle();
    let blocked = background(move || handle.options().policy(Policy::Block).execute(|| ()));
    eventually(|| pool.stats().rejected == 1);
    pool.set_policy(Policy::Abort).unwrap();
    assert_eq!(probe.drops(), 1);
    pool.gate.open();
    blocked.finish().unwrap();
}

#[test]
fn raising_max_starts_a_thread_for_each_queued_task_if_threads_come_first() {
    for queue in storing_queues(8) {
        let pool = Held::new(sized(1, 2).queue(queue).growth(Growth::ThreadsFirst), 2);
        pool.add(8);
        pool.resize(1, 8).unwrap();
        pool.gate.await_arrivals(8);
        assert_eq!(pool.shape(), (8, 2));
        pool.resize(2, 32).unwrap();
        pool.gate.await_arrivals(10);
        assert_eq!(pool.shape(), (10, 0));
    }
}

#[test]
fn raising_max_lets_in_every_blocked_submitter_that_it_has_a_thread_for() {
    for pool in saturated_pools(Policy::Block) {
        let blocked = [(); 3].map(|()| {
            let (handle, task) = (pool.handle(), pool.gate.task());
            background(move || handle.execute(task))
        });
        eventually(|| pool.stats().rejected == 3);
        pool.resize(1, 4).unwrap();
        blocked.into_iter().for_each(|submitter| submitter.finish().unwrap());
        pool.gate.await_arrivals(4);
    }
}

#[test]
fn raising_max_lets_in_every_async_submitter_that_it_has_a_thread_for() {
    for pool in saturated_pools(Policy::Abort) {
        let line = [(); 3].map(|()| waiting(pool.execute_async(pool.gate.task())));
        pool.resize(1, 4).unwrap();
        line.into_iter().for_each(|submitter| submitter.finish().unwrap());
        pool.gate.await_arrivals(4);
    }
}
