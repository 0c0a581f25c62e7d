//! A line of futures, and a reply slot, each on its own.

use std::sync::Arc;
use std::task::{Poll, Waker};

use super::{check, race};
use crate::platform::StdPlatform;
use crate::sync::{AtomicUsize, Relaxed, SeqCst, fence};
use crate::task::{PlaceInLine, ReplySlot, Waitlist, block_on};

/// Futures in line for places.
struct Counter {
    line: Waitlist,
    places: AtomicUsize,
}

impl Counter {
    fn new() -> Arc<Self> {
        Arc::new(Self { line: Waitlist::new(None), places: AtomicUsize::new(0) })
    }

    fn poll(&self, ticket: &mut PlaceInLine, waker: &Waker) -> Poll<()> {
        let take = || match self.places.fetch_update(Relaxed, Relaxed, |places| places.checked_sub(1)) {
            Ok(_) => Poll::Ready(()),
            Err(_) => Poll::Pending,
        };
        self.line.poll(ticket, waker, || false, take)
    }

    fn await_place(&self) {
        let mut ticket = PlaceInLine::default();
        block_on(None, |waker| self.poll(&mut ticket, waker));
    }

    fn free_place(&self) {
        self.places.fetch_add(1, Relaxed);
        fence(SeqCst);
        self.line.first().into_iter().for_each(Waker::wake);
    }
}

#[test]
fn the_first_in_line_is_woken_for_a_place() {
    check(4, || {
        let counter = Counter::new();
        let waiter = Arc::clone(&counter);
        race(|| counter.free_place(), move || waiter.await_place());
    });
}

#[test]
fn a_future_that_leaves_the_line_passes_on_its_place() {
    check(4, || {
        let counter = Counter::new();
        let mut ticket = PlaceInLine::default();
        assert!(counter.poll(&mut ticket, Waker::noop()).is_pending());
        let waiter = Arc::clone(&counter);
        let free_and_leave = || {
            counter.free_place();
            counter.line.leave(&mut ticket);
        };
        race(free_and_leave, move || waiter.await_place());
    });
}

loom::lazy_static!(static ref SLOT: ReplySlot<u32> = ReplySlot::new(););

#[test]
fn a_reply_reaches_its_joiner() {
    check(4, || {
        let (reply, pending) = SLOT.claim(&StdPlatform).unwrap();
        assert_eq!(race(|| pending.join(), || reply.send(7)).0, Ok(7));
    });
}

#[test]
fn a_reply_that_nobody_takes_is_gone_before_its_slot_is_used_again() {
    check(4, || {
        let (reply, pending) = SLOT.claim(&StdPlatform).unwrap();
        let reuse = || {
            drop(pending);
            SLOT.claim(&StdPlatform).map(|(reply, pending)| {
                drop(reply);
                pending.join()
            })
        };
        assert!(race(reuse, || reply.send(7)).0.is_none_or(|outcome| outcome.is_err()));
    });
}

#[test]
fn a_reply_wakes_the_last_waker_and_leaves_its_slot_free() {
    struct Wakes(super::Count);

    impl std::task::Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.add();
        }
    }

    check(4, || {
        let wakes = [(); 3].map(|()| Arc::new(Wakes(super::Count::default())));
        let poll = |pending: &mut crate::task::Pending<u32, StdPlatform>, index: usize| {
            let waker = Waker::from(Arc::clone(&wakes[index]));
            std::pin::Pin::new(pending).poll(&mut std::task::Context::from_waker(&waker))
        };
        let (reply, mut pending) = SLOT.claim(&StdPlatform).unwrap();
        let receive = || {
            let Some(outcome) = (0..2).map(|index| poll(&mut pending, index)).find(|poll| poll.is_ready())
            else {
                return (None, pending);
            };
            assert_eq!(outcome, Ok(7).into());
            drop(pending);
            // The sender may still be at work, and must leave this use of the slot alone.
            let (reply, mut pending) = SLOT.claim(&StdPlatform).unwrap();
            assert!(poll(&mut pending, 2).is_pending());
            (Some(reply), pending)
        };
        let ((next_reply, pending), ()) = race(receive, || reply.send(7));
        assert_eq!(wakes[2].0.get(), 0);
        if next_reply.is_none() {
            assert_eq!((wakes[1].0.get(), pending.is_finished()), (1, true));
        }
        drop((pending, next_reply));
        assert!(wakes.iter().all(|wakes| Arc::strong_count(wakes) == 1), "a waker was leaked");
    });
}
