//! Looking for a task in its pool, which any holder of its cell may do.

use std::mem::ManuallyDrop;
use std::ops::Deref;

use super::{Hold, Stub};

/// Where a task is, as a worker of one pool sees it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Whereabouts {
    /// That pool has it, or has started it.
    InPool,
    /// It has not started, and no pool has it: it was handed back, or has not been submitted yet.
    InNoPool,
    Elsewhere,
}

/// A hold for somebody who is neither the task's handle nor its pool.
pub(crate) struct Observer(ManuallyDrop<Hold>);

impl Deref for Observer {
    type Target = Hold;

    fn deref(&self) -> &Hold {
        &self.0
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        // This may drop a value that nobody waits for, whose panic is not the observer's business.
        Stub(Hold(self.0.0)).drop_tombstone();
    }
}

impl Hold {
    pub(crate) fn observe(&self) -> Observer {
        Observer(ManuallyDrop::new(self.share()))
    }

    /// Runs `look_up` if the task may be queued in `pool`, and keeps it from entering another.
    pub(crate) fn while_pending_in<H, R>(
        &self,
        pool: &H,
        look_up: impl FnOnce(&Hold) -> Option<R>,
    ) -> Option<R> {
        // SAFETY: a task that is pinned or has started keeps its home.
        let in_pool = || unsafe { self.has_home(pool) }.then(|| look_up(self))?;
        if self.is_started_future() { in_pool() } else { self.state.pinned(in_pool)? }
    }

    /// Where the task is, as a worker of `pool` sees it.
    pub(crate) fn whereabouts<H>(&self, pool: &H) -> Whereabouts {
        // SAFETY: this is called for a task that is pinned, or is bound and no longer pending.
        // Neither can change its home.
        let by_home =
            || if unsafe { self.has_home(pool) } { Whereabouts::InPool } else { Whereabouts::Elsewhere };
        loop {
            if let Some(whereabouts) = self.state.pinned(by_home) {
                return whereabouts;
            }
            let state = self.state.load();
            match (state.is_pending(), state.is_bound()) {
                (true, true) => {} // It has just entered a pool.
                (true, false) => return Whereabouts::InNoPool,
                (false, true) => return by_home(),
                (false, false) => return Whereabouts::Elsewhere,
            }
        }
    }
}
