//! The handle's side of a cell.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

use super::{Cell, Hold, Purpose, emptied};
use crate::task::error::{Failure, Panic};
use crate::task::state::{Cancel, Fate};
use crate::task::{JoinError, interrupt, report_panic};

/// The side of a cell that the handle owns.
pub(in crate::task) struct Receiver<T> {
    pub(super) hold: ManuallyDrop<Hold>,
    pub(super) value: PhantomData<fn() -> T>,
}

/// Where a task is, as a worker of one pool sees it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Whereabouts {
    /// That pool has it, or has started it.
    InPool,
    /// It has not started, and no pool has it: it was handed back, or has not been submitted yet.
    InNoPool,
    Elsewhere,
}

impl<T> Drop for Receiver<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the hold is never dropped, and this is its last use.
        if let Some((cell, last)) = unsafe { self.hold.let_go() } {
            emptied(cell, last).recycle();
        }
    }
}

impl<T> Receiver<T> {
    #[inline]
    pub(in crate::task) fn is_finished(&self) -> bool {
        self.hold.state.load().fate().is_some()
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

    /// Whether the task can be in a pool and unfinished, yet neither queued nor running.
    pub(in crate::task) fn may_wait_outside_queue(&self) -> bool {
        matches!(self.hold.purpose, Purpose::Keyed | Purpose::Future)
    }

    /// Runs `look_up` if the task may be queued in `pool`, and keeps it from entering another.
    pub(in crate::task) fn while_pending_in<H, R>(
        &mut self,
        pool: &H,
        look_up: impl FnOnce(&Hold) -> Option<R>,
    ) -> Option<R> {
        // SAFETY: a task that is pinned or has started keeps its home.
        let in_pool = || unsafe { self.hold.has_home(pool) }.then(|| look_up(&self.hold))?;
        if self.hold.is_started_future() { in_pool() } else { self.hold.state.pinned(in_pool)? }
    }

    pub(in crate::task) fn whereabouts<H>(&mut self, pool: &H) -> Whereabouts {
        // SAFETY: this is called for a task that is pinned, or is bound and no longer pending.
        // Neither can change its home.
        let by_home =
            || if unsafe { self.hold.has_home(pool) } { Whereabouts::InPool } else { Whereabouts::Elsewhere };
        loop {
            if let Some(whereabouts) = self.hold.state.pinned(by_home) {
                return whereabouts;
            }
            let state = self.hold.state.load();
            match (state.is_pending(), state.is_bound()) {
                (true, true) => {} // It has just entered a pool.
                (true, false) => return Whereabouts::InNoPool,
                (false, true) => return by_home(),
                (false, false) => return Whereabouts::Elsewhere,
            }
        }
    }
}
