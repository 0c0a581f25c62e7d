//! `fixed`, `cached` and `single`.

use std::time::Duration;

use ctlpool::{Reason, ThreadPool};

use crate::common::*;

#[test]
fn fixed_starts_threads_lazily_queues_without_limit_and_can_be_resized() {
    let (pool, gate) = (ThreadPool::fixed(2).unwrap(), Gate::default());
    let stats = pool.stats();
    assert_eq!((stats.threads, stats.core_threads, stats.max_threads), (0, 2, 2));
    assert_eq!((stats.keep_alive, stats.queue_limit), (Duration::ZERO, None));
    for _ in 0..5000 {
        pool.execute(gate.task()).unwrap();
    }
    gate.await_arrivals(2);
    pool.resize(3, 3).unwrap();
    gate.await_arrivals(3);
    gate.open();
}

#[test]
fn cached_takes_a_burst_of_blocking_tasks_and_shrinks_to_nothing() {
    let (pool, gate) = (ThreadPool::cached(), Gate::default());
    let stats = pool.stats();
    assert_eq!((stats.core_threads, stats.keep_alive), (0, Duration::from_secs(60)));
    for _ in 0..2000 {
        pool.execute(gate.task()).unwrap();
    }
    gate.await_arrivals(2000);
    assert_eq!((pool.stats().threads, pool.stats().queued), (2000, 0));
    gate.open();
    pool.set_keep_alive(MOMENT).unwrap();
    await_threads(&pool, 0);
    assert_eq!(pool.stats().completed, 2000);
    assert_eq!(resolve(pool.submit(|| 7).unwrap()).unwrap(), 7);
}

#[test]
fn single_keeps_order_across_panics() {
    let (pool, log) = (ThreadPool::single(), Log::default());
    for number in 0..500 {
        pool.execute(log.task(number)).unwrap();
        if number % 10 == 0 {
            pool.execute(boom).unwrap();
        }
    }
    terminate(&pool);
    assert_eq!(log.take(), Vec::from_iter(0..500));
    assert_eq!(pool.stats().peak_threads, 1);
}

#[test]
fn single_cannot_be_resized() {
    let pool = ThreadPool::single();
    assert!(pool.resize(2, 2).is_err());
    assert!(pool.handle().resize(1, 2).is_err());
    assert_eq!(pool.stats().max_threads, 1);
}

#[test]
fn every_preset_returns_a_task_after_shutdown() {
    for pool in [ThreadPool::fixed(1).unwrap(), ThreadPool::cached(), ThreadPool::single()] {
        pool.shutdown();
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Shutdown));
    }
}
