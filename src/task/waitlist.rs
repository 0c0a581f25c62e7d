//! Futures that wait in line for something.
//!
//! The first in line arms the list, passes a full barrier and makes its attempt. Whoever makes an
//! attempt worthwhile passes a full barrier and looks whether the list is armed. One sees the other.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use super::{PanicHook, contain};
use crate::sync::{AcqRel, Acquire, AtomicBool, Lock, Relaxed, Release, SeqCst, fence};

/// A future's place in the line, while it has one.
#[derive(Default)]
pub(crate) struct PlaceInLine(Option<u64>);

pub(crate) struct Waitlist {
    /// The first in line has not been woken since its last attempt began.
    is_armed: AtomicBool,
    /// Written under the lock.
    is_empty: AtomicBool,
    line: Lock<Line>,
    on_panic: Option<PanicHook>,
}

#[derive(Default)]
struct Line {
    next_ticket: u64,
    wakers: BTreeMap<u64, Option<Waker>>,
}

impl Waitlist {
    pub(crate) fn new(on_panic: Option<PanicHook>) -> Self {
        Self {
            is_armed: AtomicBool::new(false),
            is_empty: AtomicBool::new(true),
            line: Lock::new(Line::default()),
            on_panic,
        }
    }

    /// Makes an `attempt` if nobody is ahead, or if the wait `is_over` for everybody.
    pub(crate) fn poll<T>(
        &self,
        ticket: &mut PlaceInLine,
        waker: &Waker,
        is_over: impl FnOnce() -> bool,
        mut attempt: impl FnMut() -> Poll<T>,
    ) -> Poll<T> {
        if self.is_empty.load(Acquire)
            && let Poll::Ready(answer) = attempt()
        {
            return Poll::Ready(answer);
        }
        let is_first = self.register(ticket, waker.clone());
        fence(SeqCst);
        let answer = if is_first || is_over() { attempt() } else { Poll::Pending };
        if answer.is_ready() {
            self.leave(ticket);
        }
        answer
    }

    fn register(&self, ticket: &mut PlaceInLine, waker: Waker) -> bool {
        let mut line = self.line.lock();
        let ticket = *ticket.0.get_or_insert_with(|| {
            line.next_ticket += 1;
            line.next_ticket
        });
        let old_waker = line.wakers.insert(ticket, Some(waker));
        self.is_empty.store(false, Release);
        let is_first = line.wakers.first_key_value().is_some_and(|(&first, _)| first == ticket);
        if is_first {
            self.is_armed.store(true, Release);
        }
        // A waker is user code, even when it is dropped.
        drop((line, old_waker));
        is_first
    }

    /// Gives up a place in the line. Whatever was meant for it goes to the next.
    pub(crate) fn leave(&self, ticket: &mut PlaceInLine) {
        let Some(ticket) = ticket.0.take() else { return };
        let mut line = self.line.lock();
        let old_waker = line.wakers.remove(&ticket);
        self.is_empty.store(line.wakers.is_empty(), Release);
        let next = line
            .wakers
            .iter_mut()
            .next()
            .filter(|(first, _)| **first > ticket)
            .and_then(|(_, waker)| waker.take());
        drop((line, old_waker));
        // The caller may have a task in hand, which somebody else's waker must not cost it.
        contain(self.on_panic.as_ref(), || next.into_iter().for_each(Waker::wake));
    }

    /// Whether `first` is worth calling. Call after a full barrier.
    #[inline]
    pub(crate) fn is_armed(&self) -> bool {
        self.is_armed.load(Relaxed)
    }

    /// The waker of the first in line, if it is to be woken. Call after a full barrier.
    #[inline]
    pub(crate) fn first(&self) -> Option<Waker> {
        if !self.is_armed() || !self.is_armed.swap(false, AcqRel) {
            return None;
        }
        self.line.lock().wakers.values_mut().next()?.take()
    }

    /// The wakers of everybody, once the wait is over.
    pub(crate) fn all(&self) -> Vec<Waker> {
        self.line.lock().wakers.values_mut().filter_map(Option::take).collect()
    }
}
