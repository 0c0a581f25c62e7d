//! The child of a `fork` has a pool's memory and none of its threads.
//!
//! There is one test, so that no other test's thread holds a lock of the standard library at a fork.

// Only Unix has `fork`.
#![cfg(unix)]

mod common;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use common::*;
use ctlpool::{Policy, PoolHandle, Queue, Reason, RunState, ScheduledPool, ThreadPool};

/// Gives `child` a copy of `value` in a forked process, checks that it returns, and returns `value`.
#[track_caller]
fn in_child<T>(value: T, child: impl FnOnce(T)) -> T {
    // SAFETY: the other threads are a pool's, and wait on locks that the child does not use.
    let process = unsafe { libc::fork() };
    assert!(process >= 0);
    if process == 0 {
        // SAFETY: this call has no conditions. Its signal ends a child that hangs.
        unsafe { libc::alarm(DEADLINE.as_secs() as _) };
        let has_failed = catch_unwind(AssertUnwindSafe(|| child(value))).is_err();
        // SAFETY: this call has no conditions.
        unsafe { libc::_exit(has_failed.into()) };
    }
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    assert_eq!(unsafe { libc::waitpid(process, &mut status, 0) }, process);
    assert_eq!(status, 0, "the child's wait status");
    value
}

fn assert_refuses_and_never_waits(pool: &PoolHandle) {
    let forked = Some(Reason::Forked);
    assert_eq!(refusal(pool.execute(|| ())), forked);
    assert_eq!(refusal(pool.submit(|| ())), forked);
    assert_eq!(refusal(block_on(pool.execute_async(|| ()))), forked);
    assert_eq!(refusal(block_on(pool.submit_async(|| ()))), forked);
    let mut ran_on = None;
    pool.scope(|scope| scope.spawn(|| ran_on = Some(thread_id())));
    assert_eq!(ran_on, Some(thread_id()));
    pool.resize(4, 4).unwrap();
    assert!(!pool.prestart_core_thread());
    pool.wait_idle();
    assert_eq!(pool.state(), RunState::Terminated);
    assert!(pool.await_termination(Duration::MAX));
    block_on(pool.terminated());
    pool.shutdown();
    assert!(pool.shutdown_within(HOUR).is_empty());
}

fn a_pool_that_is_unused_or_idle_refuses() {
    for queue in all_queues(2) {
        for threads in [0, 1] {
            let pool = sized(1, 2).queue(queue).build().unwrap();
            (0..threads).for_each(|_| resolve(pool.submit(|| ()).unwrap()).unwrap());
            let pool = in_child(pool, |pool| assert_refuses_and_never_waits(&pool));
            assert_eq!(resolve(pool.submit(|| 7).unwrap()).unwrap(), 7);
        }
    }
}

fn a_full_pool_refuses_under_every_policy_and_leaves_its_tasks_to_the_parent() {
    for policy in built_in_policies() {
        let pool = Held::new(sized(1, 1).queue(Queue::bounded(1)).policy(policy), 1);
        let (probe, gate) = (Probe::default(), pool.gate.clone());
        pool.execute(probe.task()).unwrap();
        let handle = pool.handle();
        let _ahead_in_line = waiting(handle.execute_async(|| ()));
        in_child((), |()| {
            assert_refuses_and_never_waits(&pool);
            assert_eq!((probe.runs(), probe.drops()), (0, 0));
        });
        gate.open();
        terminate(&pool);
        probe.assert_ran(1);
    }
}

fn a_scheduled_pool_refuses_timers() {
    let pool = ScheduledPool::builder().threads(1).build().unwrap();
    resolve(pool.schedule(Duration::ZERO, || ()).unwrap()).unwrap();
    let distant = pool.schedule(HOUR, || ()).unwrap();
    in_child(pool, |pool| {
        assert_eq!(refusal(pool.schedule(MOMENT, || ())), Some(Reason::Forked));
        assert!(distant.cancel());
    });
}

fn a_pool_that_the_child_builds_works_there_and_not_in_a_grandchild() {
    in_child((), |()| {
        let pool = sized(1, 1).policy(Policy::Block).build().unwrap();
        assert_eq!(resolve(pool.submit(|| 7).unwrap()).unwrap(), 7);
        let pool: ThreadPool = in_child(pool, |pool| assert_refuses_and_never_waits(&pool));
        terminate(&pool);
    });
}

#[test]
fn a_forked_child_is_refused_and_never_hangs() {
    a_pool_that_is_unused_or_idle_refuses();
    a_full_pool_refuses_under_every_policy_and_leaves_its_tasks_to_the_parent();
    a_scheduled_pool_refuses_timers();
    a_pool_that_the_child_builds_works_there_and_not_in_a_grandchild();
}
