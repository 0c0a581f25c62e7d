//! Every task has one fate, and every way of not running resolves its handle.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use ctlpool::{Policy, Queue, Reason, Task, TaskHandle, ThreadPool};

use crate::common::*;

#[track_caller]
fn assert_discarded(handle: TaskHandle<()>, probe: &Probe) {
    let error = resolve(handle).unwrap_err();
    assert!(error.is_discarded() && !error.is_cancelled() && !error.is_panic());
    probe.assert_dropped_unrun(1);
}

#[test]
fn a_task_discarded_on_arrival_says_so() {
    for policy in [Policy::Discard, Policy::custom(|_, _| Ok(()))] {
        for pool in saturated_pools(policy) {
            let probe = Probe::default();
            assert_discarded(pool.submit(probe.task()).unwrap(), &probe);
        }
    }
}

#[test]
fn an_evicted_task_says_so() {
    for queue in limited_queues(1) {
        let (pool, probe) = (Held::single(queue), Probe::default());
        let evicted = pool.submit(probe.task()).unwrap();
        let options = pool.options().priority(1).policy(Policy::DiscardOldest);
        options.execute(|| ()).unwrap();
        assert_discarded(evicted, &probe);
    }
}

#[test]
fn a_task_that_a_handler_drops_after_shutdown_says_so() {
    for queue in all_queues(1) {
        let builder = sized(1, 1).queue(queue).policy(Policy::custom(|_, _| Ok(())));
        let (pool, probe) = (builder.build().unwrap(), Probe::default());
        pool.shutdown();
        assert_discarded(pool.submit(probe.task()).unwrap(), &probe);
    }
}

#[test]
fn a_joiner_wakes_when_the_tasks_from_shutdown_now_are_dropped() {
    for queue in storing_queues(1) {
        let (pool, probe) = (Held::single(queue), Probe::default());
        let handle = pool.submit(probe.task()).unwrap();
        let joiner = background(move || handle.join());
        let returned = pool.shutdown_now();
        stays(|| !joiner.is_finished());
        drop(returned);
        assert!(joiner.finish().unwrap_err().is_discarded());
        probe.assert_dropped_unrun(1);
    }
}

#[test]
fn a_task_cancelled_in_the_queue_is_dropped_at_once_and_never_returned() {
    for queue in storing_queues(2) {
        let (pool, probe) = (Held::single(queue), Probe::default());
        pool.add(1);
        let handle = pool.submit(probe.task()).unwrap();
        assert!(handle.cancel());
        probe.assert_dropped_unrun(1);
        assert!(resolve(handle).unwrap_err().is_cancelled());
        assert_eq!(pool.shutdown_now().len(), 1);
        pool.drain();
        probe.assert_dropped_unrun(1);
    }
}

/// Tasks that have left a pool which is now gone, with their handles: one from each queue.
fn homeless_tasks() -> impl Iterator<Item = (Task, TaskHandle<()>, Probe)> {
    let returned = storing_queues(1).map(|queue| {
        let (pool, probe) = (Held::single(queue), Probe::default());
        let handle = pool.submit(probe.task()).unwrap();
        (pool.shutdown_now().remove(0), handle, probe)
    });
    let kept = Log::default();
    let shelf = kept.clone();
    let keep = Policy::custom(move |rejected, _| {
        shelf.push(rejected.into_task());
        Ok(())
    });
    returned.chain(saturated_pools(keep).map(move |pool| {
        let probe = Probe::default();
        let handle = pool.submit(probe.task()).unwrap();
        (kept.take().remove(0), handle, probe)
    }))
}

#[test]
fn a_task_that_left_one_pool_can_run_in_another() {
    let second = ThreadPool::single();
    for (task, handle, probe) in homeless_tasks() {
        assert!(!handle.is_finished());
        second.execute_task(task).unwrap();
        resolve(handle).unwrap();
        probe.assert_ran(1);
    }
}

#[test]
fn a_task_outside_any_pool_can_be_cancelled() {
    for (task, handle, probe) in homeless_tasks() {
        assert!(handle.cancel());
        task.run();
        assert!(resolve(handle).unwrap_err().is_cancelled());
        probe.assert_dropped_unrun(1);
    }
}

#[test]
fn a_task_cancelled_in_its_second_pool_frees_its_place_there() {
    for make_queue in [Queue::bounded, Queue::linked, Queue::priority] {
        for (task, handle, probe) in homeless_tasks() {
            let second = Held::single(make_queue(1));
            second.execute_task(task).unwrap();
            assert!(handle.cancel());
            probe.assert_dropped_unrun(1);
            second.add(1);
        }
    }
}

#[test]
fn a_task_dropped_outside_any_pool_says_so() {
    for (task, handle, probe) in homeless_tasks() {
        drop(task);
        assert_discarded(handle, &probe);
    }
}

/// Races three producers, one of them a worker, with `shut_down`, and accounts for every task.
fn race_with_shutdown(queue: Queue, policy: Policy, shut_down: fn(&ThreadPool) -> usize) {
    let builder = sized(1, 3).queue(queue).keep_alive(Duration::ZERO);
    let (pool, probe) = (builder.build().unwrap(), Probe::default());
    let (submitted, refused) = (Arc::new(AtomicUsize::new(0)), Log::default());
    let producer = || {
        let (pool, policy, probe) = (pool.handle(), policy.clone(), probe.clone());
        let (submitted, refused) = (submitted.clone(), refused.clone());
        move || {
            for _ in 0..300 {
                submitted.fetch_add(1, SeqCst);
                let options = pool.options().policy(policy.clone());
                if let Some(reason) = refusal(options.execute(probe.task())) {
                    refused.push(reason);
                    if reason == Reason::Shutdown {
                        break;
                    }
                }
            }
        }
    };
    pool.execute(producer()).unwrap();
    let returned = race(3, |racer| {
        if racer > 0 {
            producer()();
            return 0;
        }
        while submitted.load(SeqCst) < 50 {
            std::thread::yield_now();
        }
        shut_down(&pool)
    })[0];
    terminate(&pool);

    let (submitted, discarded) = (submitted.load(SeqCst), pool.stats().discarded as usize);
    assert_eq!(probe.runs() + refused.count() + returned + discarded, submitted);
    assert_eq!(probe.drops(), submitted);
}

#[test]
fn submissions_racing_shutdown_each_have_one_fate() {
    for policy in built_in_policies() {
        for queue in all_queues(4) {
            race_with_shutdown(queue, policy.clone(), |pool| {
                pool.shutdown();
                0
            });
        }
    }
}

#[test]
fn submissions_racing_shutdown_now_each_have_one_fate() {
    for policy in built_in_policies() {
        for queue in all_queues(200) {
            race_with_shutdown(queue, policy.clone(), |pool| pool.shutdown_now().len());
        }
    }
}
