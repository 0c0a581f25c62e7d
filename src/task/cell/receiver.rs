//! The handle's side of a cell.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

use super::link::Link;
use super::{Cell, Hold, Purpose, emptied};
use crate::task::error::{Failure, Panic};
use crate::task::state::{Cancel, Fate};
use crate::task::{JoinError, interrupt, report_panic};

/// The side of a cell that the handle owns.
pub(in crate::task) struct Receiver<T> {
    pub(in crate::task) hold: Link,
    value: PhantomData<fn() -> T>,
}

impl<T> Drop for Receiver<T> {
    #[inline]
    fn drop(&mut self) {
        self.forget_awaiter();
        if self.hold.state.load().is_awaited() {
            release_waker(&self.hold);
        }
        // SAFETY: the hold is never dropped, and this is its last use.
        if let Some((cell, last)) = unsafe { self.hold.let_go() } {
            emptied(cell, last).recycle();
        }
    }
}

/// For a handle that is being dropped, and has published a waker.
#[inline(never)]
fn release_waker(cell: &Cell) {
    // SAFETY: the caller is the handle.
    let waker = unsafe { cell.release_waker() };
    if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(waker))) {
        // SAFETY: we got the waker, so the task has ended, and a bound one keeps its home.
        let home = cell.state.load().is_bound().then(|| unsafe { cell.home() }).flatten();
        report_panic(home.and_then(|home| home.panic_hook()).as_ref(), payload);
    }
}

impl<T> Receiver<T> {
    #[inline]
    pub(super) fn new(hold: Hold) -> Self {
        Self { hold: Link::new(hold), value: PhantomData }
    }

    /// If this thread is polling a pool's future, lists the task as one that it awaits. Returns whether
    /// that is news.
    pub(in crate::task) fn note_awaiter(&mut self) -> bool {
        interrupt::with_running(|running| {
            let Some(list) = running.filter(|task| task.is_future()).map(Hold::awaited) else { return false };
            let is_news = !self.hold.is_in(list);
            if is_news {
                self.hold.enter(list);
            }
            is_news
        })
    }

    #[inline]
    pub(in crate::task) fn forget_awaiter(&mut self) {
        self.hold.leave_list();
    }

    #[inline]
    pub(in crate::task) fn is_finished(&self) -> bool {
        self.hold.is_finished()
    }

    pub(in crate::task) fn allows_spinning(&self) -> bool {
        self.hold.allows_spinning
    }

    /// Takes the outcome, if there is one.
    ///
    /// # Panics
    ///
    /// If it was taken before.
    #[inline]
    pub(in crate::task) fn collect(&mut self) -> Option<Result<T, JoinError>> {
        let state = self.hold.state.load();
        state.fate()?;
        let fate = state.uncollected().expect("`TaskHandle` polled after it finished");
        self.hold.state.collect(state);
        // SAFETY: an ended task's content belongs to its handle, and the fate says what it is.
        Some(unsafe {
            match fate {
                Fate::Returned if self.hold.purpose == Purpose::Fallible => {
                    self.hold.with_content(|content| content.take::<Result<T, Failure>>()).map_err(Into::into)
                }
                Fate::Returned => Ok(self.hold.with_content(|content| content.take())),
                Fate::Panicked => Err(self.hold.with_content(|content| content.take::<Panic>()).into()),
                Fate::Cancelled => Err(JoinError::CANCELLED),
                Fate::Discarded => Err(JoinError::DISCARDED),
                Fate::Expired => Err(JoinError::EXPIRED),
                Fate::TimedOut => Err(JoinError::TIMED_OUT),
            }
        })
    }

    /// Has `waker` woken when the task ends. Returns false if it has already.
    pub(in crate::task) fn register(&mut self, waker: &Waker) -> bool {
        let cell: &Cell = &self.hold;
        if cell.state.load().is_awaited() {
            // SAFETY: a published waker is only read.
            let same =
                cell.waker.with(|old| unsafe { &*old }.as_ref().is_some_and(|old| old.will_wake(waker)));
            if same {
                return !self.is_finished();
            } else if !cell.state.retract_waker() {
                return false;
            }
        }
        // SAFETY: an unpublished waker belongs to the handle.
        let replace = |new| drop(cell.waker.with_mut(|old| unsafe { old.replace(new) }));
        // If the old waker's destructor or the cloning panics, no waker may be left behind.
        replace(None);
        replace(Some(waker.clone()));
        let published = cell.state.publish_waker();
        if !published {
            replace(None);
        }
        published
    }

    pub(in crate::task) fn cancel(&self) -> bool {
        let cell: &Cell = &self.hold;
        let before = match cell.state.cancel() {
            Cancel::Won(before) => before,
            Cancel::Interrupted => {
                interrupt::notify(interrupt::Source::at(cell));
                // SAFETY: only a pending task changes its home.
                let home = cell.is_future().then(|| unsafe { cell.home() }).flatten();
                return home.is_some_and(|home| home.cancel_future(&self.hold));
            }
            Cancel::TooLate => return false,
        };
        // SAFETY: only a pending task is unbound, so a bound one now keeps its home.
        let home = before.is_bound().then(|| unsafe { cell.home() }).flatten();
        if let Some(home) = &home {
            home.cancel(&self.hold);
        }
        // SAFETY: cancelling won the content, which is still the closure.
        let drop_closure = || unsafe { cell.drop_closure() };
        if let Err(payload) = catch_unwind(AssertUnwindSafe(drop_closure)) {
            report_panic(home.and_then(|home| home.panic_hook()).as_ref(), payload);
        }
        if before.is_awaited() {
            // SAFETY: the task ended while it was awaited.
            unsafe { cell.wake() };
        }
        true
    }
}
