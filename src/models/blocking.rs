//! The policies that wait for room or make it.

use std::sync::Arc;
use std::time::Duration;

use super::pool::{BRIEF, Plan, Pool};
use super::{Count, Gate, check, settled};
use crate::Reason;
use crate::engine::{Fallback, RoomWait, Submission};
use crate::platform::{Signal, StdPlatform};
use crate::sync::{AtomicUsize, Relaxed, SeqCst, fence};
use crate::task::{Task, TaskHandle};

fn block(pool: &Pool) -> Result<(), Reason> {
    pool.execute_or(Fallback::BlockFor(Duration::MAX), Task::new(|| ()))
}

/// A pool whose worker waits at the gate, and the task that fills its queue.
fn full_pool() -> (Pool, Gate, TaskHandle<()>) {
    settled(|| {
        let pool = Plan { capacity: 1, ..Plan::threads(1, 1) }.build();
        let gate = Gate::default();
        pool.execute(gate.waiter()).unwrap();
        let queued = pool.submit(|| ());
        (pool, gate, queued)
    })
}

#[test]
fn a_blocked_submitter_gets_the_place_that_a_worker_frees() {
    check(2, || {
        let pool = Plan { capacity: 1, ..Plan::threads(1, 1) }.build();
        let gate = Gate::default();
        pool.execute(Task::new(|| ())).unwrap();
        // The worker never goes idle, so only taking this task can wake the submitter.
        pool.execute(gate.waiter()).unwrap();
        block(&pool).unwrap();
        gate.open();
        pool.clean_up();
    });
}

#[test]
fn each_place_that_is_announced_wakes_another_waiter() {
    check(1, || {
        let room = Arc::new((Signal::new(), AtomicUsize::new(0)));
        let spawn_waiter = || {
            let room = Arc::clone(&room);
            loom::thread::spawn(move || {
                let take_place =
                    || room.1.fetch_update(Relaxed, Relaxed, |places| places.checked_sub(1)).is_ok();
                assert!(room.0.wait_until(&StdPlatform, None, take_place));
            })
        };
        let waiters = [settled(spawn_waiter), spawn_waiter()];
        for _ in &waiters {
            room.1.fetch_add(1, Relaxed);
            fence(SeqCst);
            room.0.notify_one(&StdPlatform);
        }
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
    });
}

#[test]
fn a_blocked_submitter_gets_the_place_of_a_cancelled_task() {
    check(3, || {
        let (pool, gate, queued) = full_pool();
        assert_eq!(pool.race(block, move |_| queued.cancel()), (Ok(()), true));
        gate.open();
        pool.clean_up();
    });
}

#[test]
fn shutdown_releases_a_blocked_submitter() {
    check(2, || {
        let (pool, gate, _) = full_pool();
        assert_eq!(pool.race(block, |pool| pool.shutdown()).0, Err(Reason::Shutdown));
        gate.open();
        pool.clean_up();
    });
}

#[test]
fn a_blocked_hand_off_gets_the_worker_or_its_seat() {
    for keep_alive in [Duration::MAX, BRIEF] {
        check(1, move || {
            let pool = Plan { keep_alive, ..Plan::handoff(1) }.build();
            (0..2).for_each(|_| block(&pool).unwrap());
            pool.clean_up();
            assert_eq!(pool.stats().completed, 2);
        });
    }
}

#[test]
fn discard_oldest_against_a_worker_gives_each_task_one_fate() {
    check(1, || {
        let pool = Plan { capacity: 1, ..Plan::threads(1, 1) }.prestarted();
        let runs = Count::default();
        let accepted =
            (0..2).filter(|_| pool.execute_or(Fallback::DiscardOldest, runs.task()).is_ok()).count();
        pool.wait_idle();
        assert_eq!(runs.get() + pool.stats().discarded as usize, accepted);
        pool.clean_up();
    });
}

/// The wait of a submitter that has slept, been overtaken, and so booked the next place.
fn booking(pool: &Pool) -> RoomWait {
    let mut wait = RoomWait::HasSlept;
    assert_eq!(attempt(pool, &mut wait), Err(Reason::Full));
    wait
}

fn attempt(pool: &Pool, wait: &mut RoomWait) -> Result<(), Reason> {
    pool.admit_waiter(&mut Task::new(|| ()), Submission::new(&crate::queue::Rank::DEFAULT, None), wait)
}

#[test]
fn a_booked_place_is_not_taken_by_a_rival() {
    check(3, || {
        let (pool, gate, queued) = full_pool();
        let mut wait = booking(&pool);
        let outcomes = pool.race(|_| queued.cancel(), |pool| pool.execute(Task::new(|| ())));
        assert_eq!((outcomes, attempt(&pool, &mut wait)), ((true, Err(Reason::Full)), Ok(())));
        pool.end_wait_for_room(&mut wait);
        gate.open();
        pool.clean_up();
    });
}

#[test]
fn a_booking_that_is_given_up_leaves_its_place_to_a_blocked_submitter() {
    check(3, || {
        let (pool, gate, queued) = full_pool();
        let mut wait = booking(&pool);
        assert!(queued.cancel());
        assert_eq!(pool.race(block, move |pool| pool.end_wait_for_room(&mut wait)).0, Ok(()));
        gate.open();
        pool.clean_up();
    });
}
