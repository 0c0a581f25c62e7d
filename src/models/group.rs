//! Racing members of a scope's group against the thread that waits for them.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::task::Poll;

use super::{check, race};
use crate::sync::{AtomicBool, Relaxed, SeqCst, UnsafeCell, fence};
use crate::task::{Group, Owner, Task, block_on};

/// Borrowed data. Loom fails the model if the waiter's read does not come after a member's write.
struct Runs(UnsafeCell<usize>);

// SAFETY: loom checks every access.
unsafe impl Sync for Runs {}

/// Gives each of `fates` a member on a thread of its own, and waits as a scope does.
fn check_scope<const MEMBERS: usize>(preemptions: usize, fates: [fn(Task); MEMBERS]) {
    check(preemptions, move || {
        // SAFETY: the group is a local.
        let (group, frame) = (unsafe { Group::new(None, None) }, fates.map(|_| Runs(UnsafeCell::new(0))));
        let spawn = |(fate, runs): (fn(Task), &Runs)| {
            // SAFETY: the group and the frame outlive the threads.
            let member = unsafe { group.member(|| runs.add()) };
            loom::thread::spawn(move || fate(member))
        };
        let threads: Vec<_> = fates.into_iter().zip(&frame).map(spawn).collect();
        group.wait_and_run_orphans();
        assert_eq!(frame.each_ref().map(Runs::get), [1; MEMBERS]);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

impl Runs {
    fn add(&self) {
        // SAFETY: loom checks the access.
        self.0.with_mut(|runs| unsafe { *runs += 1 });
    }

    fn get(&self) -> usize {
        // SAFETY: loom checks the access.
        self.0.with(|runs| unsafe { *runs })
    }
}

#[test]
fn the_last_member_wakes_the_waiter_who_sees_what_all_did() {
    check_scope(4, [Task::run]);
    check_scope(3, [Task::run, Task::run]);
}

#[test]
fn an_orphan_is_not_lost_beside_another_member() {
    check_scope(4, [drop]);
    check_scope(2, [drop, Task::run]);
    check_scope(1, [drop, drop]);
}

#[test]
fn a_waiter_is_woken_for_a_task_of_a_nested_scope_and_knows_where_it_is() {
    check(4, || {
        let owner = |queue| Some(Owner { pool: 1, queue });
        // SAFETY: the groups are locals, and the inner one is dropped first.
        let outer = unsafe { Group::new(owner(0), None) };
        // SAFETY: it is run below.
        let member = unsafe { outer.member(|| ()) };
        let (is_pushed, address) = (Arc::new(AtomicBool::new(false)), std::ptr::from_ref(&outer));
        let push = Arc::clone(&is_pushed);
        let open_nested_scope = move || {
            // SAFETY: as above. The race ends before the outer group does.
            let inner = unsafe { Group::within(Some(&*address), owner(3), None) };
            // The scope is still open when the model ends.
            std::mem::forget(inner.enter_as_thief());
            push.store(true, Relaxed);
            fence(SeqCst);
            inner.wake_helpers();
        };
        let wait_for_work = |waker: &_| {
            assert!(outer.poll_finished(waker).is_pending() && outer.take_listed().is_none());
            if outer.thieves().eq([3]) && is_pushed.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }
        };
        race(|| block_on(None, wait_for_work), open_nested_scope);
        member.run();
    });
}
