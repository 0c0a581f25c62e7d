//! The word through which a task and its handle share a cell.
//!
//! ```text
//! Pending --claim--> Claimed --settle--> Returned | Panicked | Discarded | Expired
//!    `-----cancel--> Cancelled
//! ```
//!
//! Whoever leaves `Pending` owns the closure. Whoever lets go of the cell last frees it.
//! A future is `Claimed` from its first poll to its end, and may also settle as `Cancelled` or `TimedOut`.

use crate::platform::{Signal, StdPlatform};
use crate::sync::{AcqRel, Acquire, AtomicU32, Relaxed, fence_after_rmw};

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Returned = 2,
    Panicked,
    Cancelled,
    Discarded,
    Expired,
    /// A future was dropped at its time limit.
    TimedOut,
}

const PHASE: u32 = 0b111;
const PENDING: u32 = 0;
const CLAIMED: u32 = 1;
/// The cell's home is the pool that holds the task, and does not change.
const BOUND: u32 = 1 << 3;
/// Somebody is looking the task up in its home, so it must stay bound. Only one may at a time.
const PINNED: u32 = 1 << 4;
/// The waker is set and only read. While this is clear, the handle owns it.
const AWAITED: u32 = 1 << 5;
/// The task was cancelled too late to stop it from starting.
const INTERRUPTED: u32 = 1 << 6;
/// The handle took the value or the panic.
const COLLECTED: u32 = 1 << 7;
/// One of the two that read the waker, the handle and whoever ends the task, is done with it.
const WAKER_RELEASED: u32 = 1 << 8;
/// The rest of the word counts the cell's holders.
const HOLDER: u32 = 1 << 9;

#[derive(Clone, Copy)]
pub(super) struct Snapshot(u32);

impl Snapshot {
    #[inline]
    pub(super) fn fate(self) -> Option<Fate> {
        match self.0 & PHASE {
            PENDING | CLAIMED => None,
            2 => Some(Fate::Returned),
            3 => Some(Fate::Panicked),
            4 => Some(Fate::Cancelled),
            5 => Some(Fate::Discarded),
            6 => Some(Fate::Expired),
            _ => Some(Fate::TimedOut),
        }
    }

    #[inline]
    pub(super) fn is_pending(self) -> bool {
        self.0 & PHASE == PENDING
    }

    #[inline]
    pub(super) fn is_claimed(self) -> bool {
        self.0 & PHASE == CLAIMED
    }

    #[inline]
    pub(super) fn is_bound(self) -> bool {
        self.0 & BOUND != 0
    }

    #[inline]
    pub(super) fn is_awaited(self) -> bool {
        self.0 & AWAITED != 0
    }

    pub(super) fn is_interrupted(self) -> bool {
        self.0 & INTERRUPTED != 0
    }

    /// The fate whose value or panic is still in the cell.
    #[inline]
    pub(super) fn uncollected(self) -> Option<Fate> {
        self.fate().filter(|_| self.0 & COLLECTED == 0)
    }

    #[inline]
    fn has_one_holder(self) -> bool {
        self.0 < 2 * HOLDER
    }
}

#[must_use]
pub(super) enum Cancel {
    /// The caller now owns the closure. This is the state just before.
    Won(Snapshot),
    /// This call was the first to tell a task that has started to stop.
    Interrupted,
    /// It has ended, or has been told already.
    TooLate,
}

#[must_use]
pub(super) enum Settled {
    /// The caller still holds the cell: it wakes the waker, then lets go.
    Awaited,
    /// The caller still holds the cell, and nobody else does.
    Alone,
    /// The caller no longer holds the cell.
    LetGo,
}

/// Announces that some task is no longer pinned. Waiting for that is too rare for a signal each.
#[cfg(not(ctlpool_loom))]
static UNPINNED: Signal = Signal::new();
#[cfg(ctlpool_loom)]
loom::lazy_static!(static ref UNPINNED: Signal = Signal::new(););

/// Call before a model spawns threads, so that the first use of the signal does not order them.
#[cfg(all(test, ctlpool_loom))]
pub(crate) fn boot() {
    UNPINNED.has_waiters();
}

pub(super) struct State(AtomicU32);

impl State {
    pub(super) fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Pending, bound, and held by one stub and one handle.
    #[inline]
    pub(super) fn reset(&self) {
        self.0.store(BOUND | (2 * HOLDER), Relaxed);
    }

    /// Acquires what `settle` and `let_go` released.
    #[inline]
    pub(super) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    /// Applies `change` unless it declines, and returns the state before.
    #[inline]
    fn update(&self, change: impl Fn(Snapshot) -> Option<u32>) -> Result<Snapshot, Snapshot> {
        self.0.fetch_update(AcqRel, Acquire, |word| change(Snapshot(word))).map(Snapshot).map_err(Snapshot)
    }

    /// Takes the closure, unless somebody else has.
    #[inline]
    pub(super) fn claim(&self) -> bool {
        // Guessing the usual state fetches the cache line once, for writing.
        let usual = BOUND | (2 * HOLDER);
        self.0.compare_exchange(usual, usual | CLAIMED, AcqRel, Relaxed).is_ok()
            || self.update(|state| state.is_pending().then_some(state.0 | CLAIMED)).is_ok()
    }

    /// Ends a claim. In the usual case this is the claimer's last touch of the cell.
    #[inline]
    pub(super) fn settle(&self, fate: Fate) -> Settled {
        let outcome = |state: Snapshot| match state {
            _ if state.has_one_holder() => Settled::Alone,
            _ if state.is_awaited() => Settled::Awaited,
            _ => Settled::LetGo,
        };
        let (Ok(before) | Err(before)) = self.update(|state| {
            let settled = state.0 & !PHASE | fate as u32;
            Some(if matches!(outcome(state), Settled::LetGo) { settled - HOLDER } else { settled })
        });
        outcome(before)
    }

    #[inline]
    pub(super) fn cancel(&self) -> Cancel {
        let change = |state: Snapshot| match state.0 & PHASE {
            PENDING => Some(state.0 | Fate::Cancelled as u32),
            CLAIMED if !state.is_interrupted() => Some(state.0 | INTERRUPTED),
            _ => None,
        };
        match self.update(change) {
            Ok(before) if before.is_pending() => Cancel::Won(before),
            Ok(_) => Cancel::Interrupted,
            Err(_) => Cancel::TooLate,
        }
    }

    /// Adds a holder. The caller is one already.
    pub(super) fn hold(&self) {
        self.0.fetch_add(HOLDER, Relaxed);
    }

    /// Returns the final state to the last holder, which frees the cell.
    #[inline]
    pub(super) fn let_go(&self) -> Option<Snapshot> {
        let mut state = self.load();
        if !state.has_one_holder() {
            state = Snapshot(self.0.fetch_sub(HOLDER, AcqRel));
        }
        state.has_one_holder().then_some(state)
    }

    /// Notes that the handle took the outcome.
    #[inline]
    pub(super) fn collect(&self, settled: Snapshot) {
        if settled.has_one_holder() {
            self.0.store(settled.0 | COLLECTED, Relaxed);
        } else {
            self.0.fetch_or(COLLECTED, Relaxed);
        }
    }

    /// Gives the waker to the side that settles. Returns false if the task has ended.
    pub(super) fn publish_waker(&self) -> bool {
        self.update(|state| state.fate().is_none().then_some(state.0 | AWAITED)).is_ok()
    }

    /// Takes the waker back. Returns false if the task has ended.
    pub(super) fn retract_waker(&self) -> bool {
        self.update(|state| state.fate().is_none().then_some(state.0 & !AWAITED)).is_ok()
    }

    /// Gives up reading a published waker. Returns true to the second of its two readers, which then owns it.
    pub(super) fn release_waker(&self) -> bool {
        self.0.fetch_or(WAKER_RELEASED, AcqRel) & WAKER_RELEASED != 0
    }

    /// Returns false if the task is no longer pending.
    pub(super) fn bind(&self) -> bool {
        self.update(|state| state.is_pending().then_some(state.0 | BOUND)).is_ok()
    }

    /// Returns false if the task is no longer pending. It waits for a look-up that has pinned the
    /// task, which is about to find that the task has left the queue.
    pub(super) fn unbind(&self) -> bool {
        self.update_unpinned(Snapshot::is_pending, |word| word & !BOUND)
    }

    /// Applies `change` once the task is not pinned. Returns false if the state no longer `allows` it.
    fn update_unpinned(&self, allows: impl Fn(Snapshot) -> bool, change: impl Fn(u32) -> u32) -> bool {
        loop {
            match self.update(|state| (allows(state) && state.0 & PINNED == 0).then(|| change(state.0))) {
                Ok(_) => return true,
                Err(state) if !allows(state) => return false,
                Err(_) => _ = UNPINNED.wait_until(&StdPlatform, None, || self.load().0 & PINNED == 0),
            }
        }
    }

    /// Runs `look_up` if the task is pending and bound, and keeps it bound meanwhile. `look_up` must not
    /// unwind, nor pin the same task.
    pub(super) fn pinned<R>(&self, look_up: impl FnOnce() -> R) -> Option<R> {
        if !self.update_unpinned(|state| state.is_pending() && state.is_bound(), |word| word | PINNED) {
            return None;
        }
        let found = look_up();
        self.0.fetch_and(!PINNED, AcqRel);
        fence_after_rmw();
        UNPINNED.notify_all(&StdPlatform);
        Some(found)
    }
}
