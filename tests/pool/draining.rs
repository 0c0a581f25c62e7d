//! Draining, waiting for idleness with a limit, and queueing past the limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use ctlpool::{ManualClock, Policy, PoolHandle, Queue, Reason, RunState, ScheduledPool, ThreadPool};

use crate::common::*;

/// Submits a task that counts itself and submits `fan_out` more, down to `depth`.
fn crawl(pool: &PoolHandle, count: &Arc<AtomicUsize>, depth: u32, fan_out: usize) {
    let (handle, count) = (pool.clone(), count.clone());
    let visit = move || {
        count.fetch_add(1, SeqCst);
        (0..if depth > 0 { fan_out } else { 0 }).for_each(|_| crawl(&handle, &count, depth - 1, fan_out));
    };
    pool.execute(visit).unwrap();
}

#[test]
fn drain_refuses_outsiders_and_finishes_all_that_accepted_work_submits() {
    for queue in all_queues(2) {
        let pool = sized(2, 2).queue(queue).policy(Policy::Overflow).build().unwrap();
        let (count, latch) = (Arc::new(AtomicUsize::new(0)), Latch::default());
        let (wait, counted) = (latch.wait(), count.clone());
        pool.spawn_future(async move {
            wait.await;
            crawl(&own_pool(), &counted, 6, 2);
        })
        .unwrap();
        let handle = pool.handle();
        let drain = background(move || handle.drain(HOUR));
        eventually(|| pool.state() != RunState::Running);
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Shutdown));
        latch.open();
        assert!(drain.finish().is_empty());
        assert_eq!((count.load(SeqCst), pool.state()), (127, RunState::Terminated));
    }
}

#[test]
fn at_its_limit_drain_stops_the_pool_and_returns_what_never_started() {
    let drains = [PoolHandle::drain, |pool: &PoolHandle, limit| block_on(pool.drain_async(limit))];
    for drain in drains {
        for queue in storing_queues(4) {
            let pool = Held::new(sized(1, 1).queue(queue).platform(ManualClock::new()), 1);
            pool.add(3);
            assert_eq!(takes_at_least(MOMENT, || drain(&pool, MOMENT)).len(), 3);
            assert_eq!(pool.state(), RunState::Stop);
        }
    }
}

#[test]
fn an_awaited_drain_ends_with_the_work_and_a_dropped_one_stops_nothing() {
    for limit in [HOUR, Duration::MAX] {
        let pool = Held::single(Queue::default());
        pool.add(1);
        drop(waiting(pool.drain_async(limit)));
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Shutdown));
        let drain = waiting(pool.drain_async(limit));
        pool.gate.open();
        assert!(drain.finish().is_empty());
        assert_eq!(pool.stats().completed, 2);
    }
}

#[test]
fn drain_from_a_task_or_a_future_waits_for_the_other_workers() {
    for is_future in [false, true] {
        let pool = ThreadPool::fixed(2).unwrap();
        let count = Arc::new(AtomicUsize::new(0));
        let counted = count.clone();
        let drain = move || {
            crawl(&own_pool(), &counted, 6, 2);
            own_pool().drain(HOUR).len()
        };
        let left = if is_future { pool.spawn_future(async move { drain() }) } else { pool.submit(drain) };
        assert_eq!((resolve(left.unwrap()).unwrap(), count.load(SeqCst)), (0, 127));
    }
}

#[test]
fn a_drain_from_inside_does_not_wait_for_itself_or_for_the_tasks_behind_its_key() {
    for (threads, shape) in cases((1..=2).flat_map(|threads| (0..4).map(move |shape| (threads, shape)))) {
        let (pool, gate) = (ThreadPool::fixed(threads).unwrap(), Gate::default());
        let (view, count) = (pool.keyed(), Arc::new(AtomicUsize::new(0)));
        let counted = count.clone();
        let begin = gate.then(move || crawl(&own_pool(), &counted, 6, 2));
        let left = match shape {
            0 => view.submit(0, move || (begin(), own_pool().drain(HOUR)).1),
            1 => view.spawn_future(0, async move { (begin(), own_pool().drain(HOUR)).1 }),
            2 => view.spawn_future(0, async move { (begin(), own_pool().drain_async(HOUR).await).1 }),
            _ => {
                view.spawn_future(0, async move { (begin(), own_pool().drain_async(Duration::MAX).await).1 })
            }
        };
        (0..3).for_each(|_| view.execute(0, || unreachable!("its key is held")).unwrap());
        gate.open();
        // A drain that blocks the only worker leaves nobody to crawl.
        let expected = if threads == 1 && shape < 2 { (4, 0) } else { (3, 127) };
        assert_eq!((resolve(left.unwrap()).unwrap().len(), count.load(SeqCst)), expected);
    }
}

#[test]
fn draining_a_scheduled_pool_does_what_dropping_it_does() {
    let pool = ScheduledPool::new(1).unwrap();
    let (due, distant) = (pool.submit(|| 7).unwrap(), pool.schedule(HOUR, || ()).unwrap());
    let series = pool.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
    assert!(!pool.wait_idle_timeout(MOMENT));
    assert!(pool.drain(DEADLINE).is_empty());
    assert_eq!((resolve(due).unwrap(), pool.state()), (7, RunState::Terminated));
    assert!(resolve(distant).unwrap_err().is_cancelled() && series.join().unwrap_err().is_cancelled());
}

#[test]
fn wait_idle_timeout_counts_real_time_and_waits_for_suspended_futures() {
    let (pool, latch) = (sized(1, 1).platform(ManualClock::new()).build().unwrap(), Latch::default());
    assert!(pool.wait_idle_timeout(Duration::ZERO));
    pool.spawn_future(latch.wait()).unwrap();
    assert!(!takes_at_least(MOMENT, || pool.wait_idle_timeout(MOMENT)));
    latch.open();
    assert!(pool.wait_idle_timeout(DEADLINE));
}

#[test]
fn overflow_queues_past_the_limit_but_not_past_shutdown() {
    for pool in saturated_pools(Policy::Abort) {
        let overflow = pool.options().policy(Policy::Overflow);
        let handles: Vec<_> = (0..100).map(|n| overflow.submit(move || n).unwrap()).collect();
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
        pool.shutdown();
        assert_eq!(refusal(overflow.execute(|| ())), Some(Reason::Shutdown));
        pool.drain();
        assert!(handles.into_iter().map(|handle| resolve(handle).unwrap()).eq(0..100));
        assert_eq!((pool.stats().rejected, pool.stats().queued), (102, 0));
    }
}

#[test]
fn caller_runs_past_its_depth_overflows_and_loses_nothing() {
    for pool in saturated_pools(Policy::CallerRuns) {
        let count = Arc::new(AtomicUsize::new(0));
        // A panic on the way out must not leave a level counted.
        for _ in 0..64 {
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                pool.execute(|| std::panic::resume_unwind(Box::new(())))
            }))
            .unwrap_err();
        }
        crawl(&pool, &count, 999, 1);
        assert!((1..=64).contains(&count.load(SeqCst)));
        pool.gate.open();
        assert!(pool.wait_idle_timeout(DEADLINE));
        assert_eq!(count.load(SeqCst), 1000);
    }
}

#[test]
fn the_message_of_would_deadlock_names_the_way_out() {
    assert!(Reason::WouldDeadlock.to_string().contains("Policy::Overflow"));
}

#[test]
fn the_only_worker_can_join_a_task_that_it_has_overflowed() {
    for queue in all_queues(1) {
        let pool = sized(1, 1).queue(queue).policy(Policy::Overflow).build().unwrap();
        let parent = pool.submit(|| {
            let children = [1, 2, 3].map(|value| own_pool().submit(move || value).unwrap());
            children.into_iter().rev().map(|child| child.join().unwrap()).sum::<u32>()
        });
        assert_eq!(resolve(parent.unwrap()).unwrap(), 6);
    }
}
