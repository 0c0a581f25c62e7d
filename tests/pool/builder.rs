//! Defaults, bad settings, and the traits that the public types promise.

use std::error::Error;
use std::thread;
use std::time::Duration;

use ctlpool::{BuildError, Builder, JoinError, Policy, PoolHandle, Queue, Rejected, TaskHandle, ThreadPool};

use crate::common::*;

#[track_caller]
fn assert_refused(builder: Builder, words: &[&str]) {
    let message = builder.build().expect_err("a bad setting").to_string();
    for word in words {
        assert!(message.contains(word), "{word:?} is not in {message:?}");
    }
}

#[test]
fn a_zero_capacity_is_refused() {
    for queue in limited_queues(0) {
        assert_refused(sized(1, 1).queue(queue), &["queue", "1"]);
    }
}

#[test]
fn a_maximum_of_no_threads_is_refused() {
    assert_refused(sized(0, 0), &["max_threads", "1"]);
    assert!(ThreadPool::fixed(0).is_err());
}

#[test]
fn core_above_max_is_refused() {
    assert_refused(sized(5, 3), &["core_threads", "max_threads", "3"]);
}

#[test]
fn too_many_ring_places_are_refused() {
    for capacity in [(1 << 24) + 1, usize::MAX] {
        let builder = sized(1, 1).queue(Queue::bounded(capacity));
        assert_refused(builder, &["queue", "16777216"]);
    }
}

#[test]
fn too_many_threads_are_refused() {
    for max in [1 << 29, usize::MAX] {
        assert_refused(sized(1, max), &["max_threads", "536870911"]);
    }
}

#[test]
fn the_largest_settings_work() {
    let most = (1 << 29) - 1;
    let queues = [Queue::bounded(1), Queue::linked(usize::MAX), Queue::priority(usize::MAX)];
    for queue in cases(queues) {
        let builder = sized(most, most).keep_alive(Duration::MAX).queue(queue);
        let pool = builder.allow_core_timeout(true).build().unwrap();
        let handle = pool.submit(|| 7).unwrap();
        assert_eq!(handle.join_timeout(Duration::MAX).unwrap().unwrap(), 7);
        pool.shutdown();
        assert!(pool.await_termination(Duration::MAX));
    }
}

#[test]
fn a_thread_name_with_a_nul_is_refused() {
    assert_refused(sized(1, 1).name("a\0b"), &["name", "NUL"]);
}

#[test]
fn core_timeout_needs_a_keep_alive() {
    let builder = sized(1, 1).keep_alive(Duration::ZERO);
    assert_refused(builder.allow_core_timeout(true), &["keep_alive"]);
}

#[test]
fn discard_oldest_needs_a_queue_that_stores() {
    let builder = sized(1, 1).queue(Queue::handoff());
    assert_refused(builder.policy(Policy::DiscardOldest), &["DiscardOldest"]);
}

#[test]
fn unset_sizes_follow_the_machine_and_each_other() {
    let sizes = |builder: Builder| {
        let stats = builder.build().unwrap().stats();
        (stats.core_threads, stats.max_threads)
    };
    let (cores, new) = (thread::available_parallelism().unwrap().get(), ThreadPool::builder);
    assert_eq!(sizes(new()), (cores, cores));
    assert_eq!(sizes(new().max_threads(1)), (1, 1));
    assert_eq!(sizes(new().max_threads(cores + 1)), (cores, cores + 1));
    assert_eq!(sizes(new().core_threads(0)), (0, 1));
    assert_eq!(sizes(new().core_threads(cores + 1)), (cores + 1, cores + 1));
    assert_eq!(sizes(new().threads(3)), (3, 3));
}

#[test]
fn the_default_pool_queues_1024_tasks_and_refuses_the_next() {
    let pool = Held::new(ThreadPool::builder().threads(1), 1);
    assert_eq!(pool.stats().keep_alive, Duration::from_secs(60));
    assert_eq!(pool.stats().queue_limit, Some(1024));
    pool.add(1024);
    assert!(pool.execute(|| ()).is_err());
}

/// Checked by the compiler.
const _: () = {
    const fn error<T: Error + Send + Sync + 'static>() {}
    const fn shared<T: Send + Sync>() {}
    const fn cloned<T: Clone + Send + Sync>() {}
    const fn future<T: Future + Unpin + Send>() {}
    error::<BuildError>();
    error::<JoinError>();
    error::<Rejected>();
    shared::<ThreadPool>();
    cloned::<PoolHandle>();
    future::<TaskHandle<std::marker::PhantomPinned>>();
};
