//! Work of several steps: a future's wakes, and a key's turns.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::pool::{Modelled, Plan, Pool};
use super::{Count, Gate, check, settled};
use crate::engine::{Entrance, Helping, Submission};
use crate::keys::{KeyLimits, Keys};
use crate::queue::Rank;
use crate::task::{Task, TaskHandle};

/// Counts its drop. Loom fails a model that leaks it.
struct Token(Count, #[expect(dead_code, reason = "loom watches it")] loom::alloc::Track<()>);

impl Drop for Token {
    fn drop(&mut self) {
        self.0.add();
    }
}

/// What a future waits for. Only the wake orders the flag, as a lost wake-up would otherwise be hidden.
#[derive(Clone, Default)]
struct Event {
    is_set: Arc<AtomicBool>,
    /// That of the first poll. Loom does not see the lock: `polled` orders its two uses.
    waker: Arc<Mutex<Option<Waker>>>,
    polled: Gate,
    drops: Count,
}

impl Event {
    fn spawn_in(pool: &Pool) -> (Self, TaskHandle<()>) {
        let event = Self::default();
        let (seen, token) = (event.clone(), Token(event.drops.clone(), loom::alloc::Track::new(())));
        let mut is_first = true;
        let future = poll_fn(move |context| {
            if std::mem::take(&mut is_first) {
                let waker = context.waker().clone();
                *seen.waker.lock().unwrap() = Some(waker);
                seen.polled.open();
            }
            if seen.is_set.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }
        });
        let (task, handle) = TaskHandle::of_future(&pool.0, 0, future, token);
        pool.execute(task).unwrap();
        (event, handle)
    }

    /// The future may still be in its first poll afterwards.
    fn take_waker(&self) -> Waker {
        self.polled.wait();
        self.waker.lock().unwrap().take().unwrap()
    }

    fn fire(&self, waker: Waker) {
        self.is_set.store(true, Relaxed);
        waker.wake();
    }
}

/// A pool of one sleeping worker, and a future that is suspended in it.
fn suspended() -> (Pool, Event, Waker, TaskHandle<()>) {
    let (pool, (event, handle)) = settled(|| {
        let pool = Plan::threads(1, 1).build();
        let spawned = Event::spawn_in(&pool);
        (pool, spawned)
    });
    let waker = event.take_waker();
    (pool, event, waker, handle)
}

#[test]
fn a_wake_against_a_poll_is_not_lost() {
    check(2, || {
        let pool = Plan::threads(1, 1).asleep();
        let (event, mut handle) = Event::spawn_in(&pool);
        event.fire(event.take_waker());
        handle.wait(None).unwrap().unwrap();
        pool.clean_up();
        assert_eq!((event.drops.get(), pool.stats().completed), (1, 1));
    });
}

#[test]
fn dropping_the_last_waker_against_a_poll_discards_the_future() {
    check(2, || {
        let pool = Plan::threads(1, 1).asleep();
        let (event, mut handle) = Event::spawn_in(&pool);
        drop(event.take_waker());
        assert!(handle.wait(None).unwrap().unwrap_err().is_discarded());
        pool.clean_up();
        assert_eq!((event.drops.get(), pool.stats().discarded), (1, 1));
    });
}

#[test]
fn a_cancel_against_a_poll_ends_the_future() {
    check(2, || {
        let pool = Plan::threads(1, 1).asleep();
        let (event, mut handle) = Event::spawn_in(&pool);
        let _waker = event.take_waker();
        handle.cancel();
        assert!(handle.wait(None).unwrap().unwrap_err().is_cancelled());
        pool.clean_up();
        assert_eq!((event.drops.get(), pool.stats().cancelled), (1, 1));
    });
}

#[test]
fn a_wake_against_a_cancel_gives_the_future_one_fate() {
    check(1, || {
        let (pool, event, waker, mut handle) = suspended();
        let firing = event.clone();
        let (has_dropped, ()) = super::race(|| handle.cancel(), move || firing.fire(waker));
        let outcome = handle.wait(None).unwrap();
        assert!(!has_dropped || outcome.is_err());
        pool.clean_up();
        let stats = pool.stats();
        assert_eq!((event.drops.get(), stats.completed + stats.cancelled), (1, 1));
    });
}

#[test]
fn a_wake_against_shutdown_finishes_the_future() {
    check(1, || {
        let (pool, event, waker, mut handle) = suspended();
        pool.race(|pool| pool.shutdown(), move |_| event.fire(waker));
        pool.await_end();
        handle.wait(None).unwrap().unwrap();
    });
}

#[test]
fn a_wake_against_shutdown_now_gives_the_future_one_fate() {
    check(1, || {
        let (pool, event, waker, handle) = suspended();
        let firing = event.clone();
        pool.race(|pool| pool.stop(|_| unreachable!()), move |_| firing.fire(waker));
        pool.await_end();
        let stats = pool.stats();
        assert!(handle.is_finished());
        assert_eq!((event.drops.get(), stats.completed + stats.cancelled), (1, 1));
    });
}

#[test]
fn shutdown_now_against_a_poll_ends_the_future() {
    check(2, || {
        let pool = Plan::threads(1, 1).asleep();
        let (event, handle) = Event::spawn_in(&pool);
        let _waker = event.take_waker();
        pool.stop(|_| unreachable!());
        pool.await_end();
        assert!(handle.is_finished());
        assert_eq!((event.drops.get(), pool.stats().cancelled), (1, 1));
    });
}

/// A worker joins a future that this thread wakes, while any other worker is blocked.
fn join_against_a_wake(workers: usize, helping: Helping) {
    let (joined, start) = (Gate::default(), Gate::default());
    let (pool, (event, handle)) = settled(|| {
        let pool = Plan::threads(workers, workers).build();
        let spawned = Event::spawn_in(&pool);
        (pool, spawned)
    });
    let (done, may_start) = (joined.clone(), start.clone());
    let waker = event.take_waker();
    settled(|| {
        (1..workers).for_each(|_| pool.execute(joined.waiter()).unwrap());
        let parent = pool.task(move |pool| {
            may_start.wait();
            pool.join_helping(handle, helping).unwrap();
            done.open();
        });
        pool.execute(parent).unwrap();
    });
    start.open();
    event.fire(waker);
    joined.wait();
    pool.clean_up();
}

#[test]
fn the_only_worker_polls_a_woken_future_that_it_joins_as_the_last_resort() {
    check(2, || join_against_a_wake(1, Helping::LastResort));
}

#[test]
fn a_worker_polls_a_woken_future_that_it_joins_while_the_other_is_blocked() {
    check(2, || join_against_a_wake(2, Helping::AtOnce));
}

fn submit_keyed(keys: &Keys<u8, Modelled>, body: impl FnOnce() + Send + 'static) {
    let (entry, turn) = keys.begin(0, KeyLimits::IN_ORDER);
    entry.admit(&mut Task::new(turn.around(body)), Submission::new(&Rank::DEFAULT, None)).unwrap();
}

/// Loom reports two accesses that nothing orders.
#[derive(Default)]
struct Account(loom::cell::Cell<u32>);

// SAFETY: loom runs one thread at a time, and checks each access.
#[allow(unsafe_code)]
unsafe impl Sync for Account {}

#[test]
fn a_keys_last_task_against_a_new_one_runs_both_in_order() {
    check(2, || {
        let pool = Plan::threads(2, 2).asleep();
        let (keys, account, done) = (Keys::new(&pool.0), Arc::new(Account::default()), Gate::default());
        let (first, announce) = (Arc::clone(&account), done.clone());
        submit_keyed(&keys, move || assert_eq!(first.0.replace(1), 0));
        submit_keyed(&keys, move || (assert_eq!(account.0.replace(2), 1), announce.open()).1);
        done.wait();
        pool.clean_up();
    });
}

#[test]
fn passing_a_keys_turn_against_shutdown_now_gives_the_next_task_one_fate() {
    check(2, || {
        let (runs, gate) = (Count::default(), Gate::default());
        let pool = settled(|| {
            let pool = Plan::threads(1, 1).build();
            let (keys, first, next) = (Keys::new(&pool.0), gate.waiter(), runs.task());
            submit_keyed(&keys, || first.run());
            submit_keyed(&keys, || next.run());
            pool
        });
        gate.open();
        let mut returned = Vec::new();
        pool.stop(|task| returned.push(task));
        pool.await_end();
        assert_eq!(runs.get() + returned.len(), 1);
    });
}
