//! A worker pops a task of its own deque, finds that it is not the one that it wants, and puts it back.
//! Whoever looked in that moment has missed the task, and must be told to look again.
//!
//! The worker blocks afterwards, so a rival that is not told shows as a deadlock.

#![allow(unsafe_code)]

use std::task::Poll;

use super::pool::{Plan, Pool};
use super::{Gate, check, settled};
use crate::engine::{Host, Submission};
use crate::queue::{Rank, Took};
use crate::task::{Group, Owner, Task, block_on};

#[derive(Clone, Default)]
struct Cues {
    /// Ends the set-up, which loom does not explore.
    start: Gate,
    /// Holds the rival until the task is queued, so that no later submission wakes it by chance.
    rival: Gate,
    /// Holds the worker until the rival has the task.
    taken: Gate,
}

impl Cues {
    fn begin_race(&self) {
        self.start.wait();
        self.rival.open();
    }
}

fn owner(queue: usize) -> Option<Owner> {
    Some(Owner { pool: 1, queue })
}

/// Looks for a task of an inner scope, as `pool::scope` does, and comes upon one of the outer scope.
fn hide_scoped_task_within(parent: Option<&Group>, pool: &Pool, cues: &Cues) {
    pool.with_local(|local| {
        // SAFETY: the group is a local, and the caller's outlives it.
        let outer = unsafe { Group::within(parent, owner(local.index()), None) };
        let _thief = outer.enter_as_thief();
        // SAFETY: the group is finished before this returns.
        let mut task = unsafe { outer.member(|| cues.taken.open()) };
        pool.admit(&mut task, Submission::new(&Rank::OwnScope, Some(local))).unwrap();
        // SAFETY: this group is a local too, and is dropped first.
        let inner = unsafe { Group::within(Some(&outer), owner(local.index()), None) };
        cues.begin_race();

        let is_wanted = |task: &Task| {
            // Loom does not see the deque. It switches threads here only because this reads a count
            // that the task's taker writes.
            assert!(!outer.is_finished());
            inner.waits_for(task)
        };
        assert_eq!(pool.host.store().pop_scoped(&mut task, local, is_wanted), Took::Nothing);
        pool.after_put_back();
        inner.wake_helpers();

        cues.taken.wait();
        outer.wait_and_run_orphans();
    });
}

fn hide_scoped_task(pool: &Pool, cues: &Cues) {
    hide_scoped_task_within(None, pool, cues);
}

/// Cancels the newest task, and so comes upon the one below it while dropping the tombstone.
fn hide_task_below_tombstone(pool: &Pool, cues: &Cues) {
    let taken = cues.taken.clone();
    // With a handle, the task has a location. Loom can switch threads where the worker reads that.
    let _below = pool.submit(move || taken.open());
    let newest = pool.submit(|| ());
    cues.begin_race();
    newest.cancel();
    cues.taken.wait();
}

fn start_race(pool: &Pool, cues: &Cues, hide: fn(&Pool, &Cues)) {
    let for_worker = cues.clone();
    settled(|| pool.execute(pool.task(move |pool| hide(pool, &for_worker))).unwrap());
    cues.start.open();
}

fn check_against_sleep(preemptions: usize, hide: fn(&Pool, &Cues)) {
    check(preemptions, move || {
        let (pool, cues) = (Plan::threads(2, 2).build(), Cues::default());
        settled(|| pool.execute(cues.rival.waiter()).unwrap());
        start_race(&pool, &cues, hide);
        cues.taken.wait();
        pool.clean_up();
    });
}

fn check_against_shutdown_now(preemptions: usize, hide: fn(&Pool, &Cues)) {
    check(preemptions, move || {
        let (pool, cues) = (Plan::threads(1, 1).build(), Cues::default());
        start_race(&pool, &cues, hide);
        cues.rival.wait();
        pool.stop(drop);
        assert_eq!(pool.stats().queued, 0);
        cues.taken.open();
        pool.clean_up();
    });
}

#[test]
fn a_scoped_task_that_is_put_back_gets_a_worker_that_was_parking() {
    check_against_sleep(2, hide_scoped_task);
}

#[test]
fn a_task_below_a_tombstone_gets_a_worker_that_was_parking() {
    check_against_sleep(2, hide_task_below_tombstone);
}

#[test]
fn shutdown_now_gets_a_scoped_task_that_is_put_back() {
    check_against_shutdown_now(3, hide_scoped_task);
}

#[test]
fn shutdown_now_gets_a_task_below_a_tombstone() {
    check_against_shutdown_now(3, hide_task_below_tombstone);
}

#[test]
fn the_waiter_of_an_enclosing_scope_gets_a_task_that_is_put_back() {
    check(3, || {
        let (pool, cues) = (Plan::threads(1, 1).build(), Cues::default());
        // This thread stands for another worker, whose queue is none of the pool's.
        // SAFETY: the group is a local.
        let enclosing = unsafe { Group::new(owner(usize::MAX), None) };
        // SAFETY: the pool has ended, and so has run the member, before this returns.
        let member = unsafe { enclosing.member(|| hide_scoped_task_within(Some(&enclosing), &pool, &cues)) };
        settled(|| pool.execute(member).unwrap());
        cues.start.open();
        cues.rival.wait();
        let stolen = block_on(None, |waker| {
            assert!(enclosing.poll_finished(waker).is_pending());
            pool.host.store().steal_scoped(|| enclosing.thieves()).map_or(Poll::Pending, Poll::Ready)
        });
        pool.after_removal();
        stolen.unwrap().run();
        pool.clean_up();
    });
}
