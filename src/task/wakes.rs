//! The word through which a future that has started and its wakers agree on who has it.
//!
//! ```text
//!            suspend                  wake
//! Active ------------> Suspended -----------> Active
//!  |  ^                    `-- last waker dropped --^
//!  |  `-- suspend, if it was woken since its poll began
//!  `-- end --> Ended
//! ```
//!
//! An active future has exactly one owner: the queue, or the thread that polls it. A suspended one has
//! none, and goes to whoever wakes it first. Every change is one read-modify-write of the word, so
//! what a thread did before a wake is visible to the next poll.

use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, fence_after_rmw};

/// The last poll has returned. The future has no owner unless `WOKEN` is set too.
const SUSPENDED: usize = 1;
/// It has been woken since its last poll began.
const WOKEN: usize = 1 << 1;
/// It was suspended with no waker left, so it can never go on.
const ABANDONED: usize = 1 << 2;
/// The future has been dropped.
const ENDED: usize = 1 << 3;
/// The rest of the word counts the wakers.
const WAKER: usize = 1 << 4;

/// What became of a future whose poll returned `Pending`.
#[must_use]
pub(super) enum Suspend {
    /// The caller no longer owns it.
    Suspended,
    /// It has been woken already, so the caller still owns it.
    Woken,
    /// Nothing can wake it. The caller still owns it.
    Abandoned,
}

/// What the thread that dropped a waker must do.
#[must_use]
pub(super) enum WakerDropped {
    Nothing,
    /// That was the last waker of a suspended future, which the caller now owns.
    Abandoned,
    /// That was the last waker of a future that has ended. The caller lets go of the cell for them all.
    LetGo,
}

pub(super) struct Wakes(AtomicUsize);

impl Wakes {
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// For the owner, before a poll. Passes a full barrier, and returns false if the future is abandoned.
    #[inline]
    pub(super) fn begin_poll(&self) -> bool {
        let before = self.0.fetch_and(!(SUSPENDED | WOKEN), AcqRel);
        fence_after_rmw();
        before & ABANDONED == 0
    }

    /// Whether it has been woken since its poll began.
    #[inline]
    pub(super) fn is_woken(&self) -> bool {
        self.0.load(Relaxed) & WOKEN != 0
    }

    /// For the owner, after a poll. Passes a full barrier.
    #[inline]
    pub(super) fn suspend(&self) -> Suspend {
        let has_no_waker = |word: usize| word < WAKER && word & WOKEN == 0;
        let suspend = |word| Some(if has_no_waker(word) { word } else { word | SUSPENDED });
        let (Ok(before) | Err(before)) = self.0.fetch_update(AcqRel, Acquire, suspend);
        fence_after_rmw();
        match before {
            _ if has_no_waker(before) => Suspend::Abandoned,
            _ if before & WOKEN != 0 => Suspend::Woken,
            _ => Suspend::Suspended,
        }
    }

    /// Returns true if the future was suspended, and the caller now owns it.
    #[inline]
    #[must_use]
    pub(super) fn wake(&self) -> bool {
        self.0.fetch_or(WOKEN, AcqRel) & (SUSPENDED | WOKEN) == SUSPENDED
    }

    /// For a caller that has a waker, or is polling the future.
    #[inline]
    pub(super) fn add_waker(&self) {
        if self.0.fetch_add(WAKER, Relaxed) > usize::MAX / 2 {
            // As for `Arc`: only leaking wakers in a loop gets here, and wrapping would be unsound.
            std::process::abort();
        }
    }

    #[inline]
    pub(super) fn drop_waker(&self) -> WakerDropped {
        let abandons = |word: usize| word == WAKER | SUSPENDED;
        let drop_one = |word| Some(word - WAKER + if abandons(word) { WOKEN | ABANDONED } else { 0 });
        let (Ok(before) | Err(before)) = self.0.fetch_update(AcqRel, Acquire, drop_one);
        match before {
            _ if abandons(before) => WakerDropped::Abandoned,
            _ if before < 2 * WAKER && before & ENDED != 0 => WakerDropped::LetGo,
            _ => WakerDropped::Nothing,
        }
    }

    /// For the owner. Once this is false it stays so until the next poll.
    #[inline]
    pub(super) fn has_wakers(&self) -> bool {
        self.0.load(Acquire) >= WAKER
    }

    /// For the owner, once it has dropped the future. Returns whether a waker is left, in which case the
    /// last one will get `LetGo`.
    #[must_use]
    pub(super) fn end(&self) -> bool {
        self.0.fetch_or(ENDED, AcqRel) >= WAKER
    }
}
