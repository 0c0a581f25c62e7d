//! Futures that wait in line for room in the engine's queue.

use std::task::{Poll, Waker};

use super::pool::{Plan, Pool};
use super::{Count, Gate, check, settled};
use crate::task::{PlaceInLine, TaskHandle, Waitlist, block_on};
use crate::{Reason, RunState, Task};

/// What `Admission` is to a `ThreadPool`.
struct Waiter {
    pool: Pool,
    ticket: PlaceInLine,
}

impl Waiter {
    fn new(pool: &Pool) -> Self {
        Self { pool: pool.clone(), ticket: PlaceInLine::default() }
    }

    /// One that has a place in the line, and that no wake-up makes poll again.
    fn in_line(pool: &Pool) -> Self {
        let mut waiter = Self::new(pool);
        assert!(waiter.poll(Waker::noop()).is_pending());
        waiter
    }

    fn poll(&mut self, waker: &Waker) -> Poll<Result<(), Reason>> {
        let attempt = || match self.pool.execute(Task::new(|| ())) {
            Err(Reason::Full) => Poll::Pending,
            outcome => Poll::Ready(outcome),
        };
        line(&self.pool).poll(&mut self.ticket, waker, || self.pool.state() != RunState::Running, attempt)
    }

    fn wait(&mut self) -> Result<(), Reason> {
        block_on(None, |waker| self.poll(waker)).unwrap()
    }

    fn leave(mut self) {
        line(&self.pool).leave(&mut self.ticket);
    }
}

fn line(pool: &Pool) -> &Waitlist {
    pool.host.room_waiters.get_or_init(|| Waitlist::new(None))
}

/// Runs `model` on a pool whose worker is held, with the tasks that fill its queue.
fn check_full<const PLACES: usize>(preemptions: usize, model: fn(&Pool, [TaskHandle<()>; PLACES])) {
    check(preemptions, move || {
        let gate = Gate::default();
        let (pool, queued) = settled(|| {
            let pool = Plan { capacity: PLACES, ..Plan::threads(1, 1) }.build();
            line(&pool);
            pool.execute(gate.waiter()).unwrap();
            let queued = [(); PLACES].map(|()| pool.submit(|| ()));
            (pool, queued)
        });
        model(&pool, queued);
        loom::stop_exploring();
        gate.open();
        pool.shutdown();
        pool.await_end();
    });
}

#[test]
fn a_waiter_gets_the_place_that_a_worker_frees() {
    check(2, || {
        let pool = Plan { capacity: 1, ..Plan::threads(1, 1) }.build();
        line(&pool);
        let (gate, runs) = (Gate::default(), Count::default());
        pool.execute(runs.task()).unwrap();
        // The worker never goes idle, so only taking this task can wake the waiter.
        pool.execute(gate.waiter()).unwrap();
        Waiter::new(&pool).wait().unwrap();
        assert_eq!(runs.get(), 1);
        gate.open();
        pool.clean_up();
    });
}

#[test]
fn a_waiter_gets_the_place_of_a_cancelled_task() {
    check_full(3, |pool, [queued]| {
        assert_eq!(pool.race(|pool| Waiter::new(pool).wait(), move |_| queued.cancel()), (Ok(()), true));
    });
}

#[test]
fn room_that_was_meant_for_a_dropped_waiter_goes_to_the_next() {
    check_full(2, |pool, [queued]| {
        let first = Waiter::in_line(pool);
        let dropper = loom::thread::spawn(move || first.leave());
        assert_eq!(pool.race(|pool| Waiter::new(pool).wait(), move |_| queued.cancel()), (Ok(()), true));
        dropper.join().unwrap();
    });
}

#[test]
fn two_places_reach_two_waiters() {
    check_full(1, |pool, queued: [_; 2]| {
        let [mut first, mut second] = [(); 2].map(|()| Waiter::in_line(pool));
        let canceller = loom::thread::spawn(move || queued.map(|task| task.cancel()));
        assert_eq!(pool.race(|_| second.wait(), move |_| first.wait()), (Ok(()), Ok(())));
        assert_eq!(canceller.join().unwrap(), [true; 2]);
    });
}

#[test]
fn shutdown_releases_a_waiter_even_behind_one_that_is_never_polled() {
    check_full(2, |pool, [_]| {
        let first = Waiter::in_line(pool);
        assert_eq!(
            pool.race(|pool| Waiter::new(pool).wait(), |pool| pool.shutdown()).0,
            Err(Reason::Shutdown)
        );
        first.leave();
    });
}
