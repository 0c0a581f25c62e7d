//! Forks against sleeping workers, and a worker's states against termination.

#![allow(unsafe_code)]

use super::pool::Plan;
use super::{Gate, check};
use crate::RunState;
use crate::engine::Host;
use crate::task::{Fork, Group};

#[test]
fn a_sleeping_worker_is_woken_for_a_fork_and_no_place_is_lost() {
    check(1, || {
        let pool = Plan::threads(2, 2).asleep();
        let join = pool.task(|pool| {
            let started = Gate::default();
            // SAFETY: the group is a local, and is finished before this returns.
            let mut group = unsafe { Group::new(None, None) };
            // SAFETY: as above.
            let (group, task) = unsafe { group.fork(|| started.open()) };
            let mut task = std::mem::ManuallyDrop::new(task);
            // SAFETY: the task is not used again, and is taken before the group finishes.
            let fork = unsafe { Fork::new((&mut *task).into()) };
            pool.with_local(|local| pool.host.store().push_fork(fork, local));
            pool.wake_for_fork();
            started.wait();
            group.wait_and_run_orphans();
        });
        pool.execute(join).unwrap();
        pool.drain_and_expect(2);
    });
}

#[test]
fn termination_waits_for_a_delay_and_follows_its_end() {
    check(2, || {
        let pool = Plan::threads(1, 1).asleep();
        let is_delayed = Gate::default();
        let delayed = is_delayed.clone();
        let delay = pool.task(move |pool| {
            pool.delay_termination();
            delayed.open();
        });
        pool.execute(delay).unwrap();
        pool.shutdown();
        is_delayed.wait();
        assert_ne!(pool.state(), RunState::Terminated);
        pool.allow_termination();
        pool.await_end();
    });
}
