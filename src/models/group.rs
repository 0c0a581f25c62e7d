//! Racing members of a scope's group against the thread that waits for them.

#![allow(unsafe_code)]

use std::time::Duration;

use super::check;
use crate::sync::UnsafeCell;
use crate::task::{Group, Task};

/// Borrowed data. Loom fails the model if the waiter's read does not come after a member's write.
struct Runs(UnsafeCell<usize>);

// SAFETY: loom checks every access.
unsafe impl Sync for Runs {}

/// Gives each of `fates` a member on a thread of its own, and waits as a scope does.
fn check_scope<const MEMBERS: usize>(preemptions: usize, fates: [fn(Task); MEMBERS]) {
    check(preemptions, move || {
        let (group, frame) = (Group::new(), fates.map(|_| Runs(UnsafeCell::new(0))));
        // Makes the signals now, so that their first use does not order the threads.
        group.wait(Some(Duration::ZERO));
        let spawn = |(fate, runs): (fn(Task), &Runs)| {
            // SAFETY: the group and the frame outlive the threads.
            let member = unsafe { group.member(|| runs.add()) };
            loom::thread::spawn(move || fate(member))
        };
        let threads: Vec<_> = fates.into_iter().zip(&frame).map(spawn).collect();
        while !group.is_finished() {
            group.take_orphan().map_or_else(|| group.wait(None), Task::run);
        }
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
    check_scope(3, [Task::run, Task::run]);
}

#[test]
fn an_orphan_is_not_lost_beside_another_member() {
    check_scope(2, [drop, Task::run]);
    check_scope(1, [drop, drop]);
}
