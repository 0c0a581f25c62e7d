//! The control word: the run state and the number of workers, in one atomic.
//!
//! ```text
//! Running --> Draining --> Shutdown --> Stop --> Tidying --> Terminated
//! ```
//!
//! States only move right, and may skip any but the last two. The count includes workers that
//! are still being started, so racing submitters cannot overshoot a limit and the pool cannot
//! terminate under a worker that is about to run.

use crate::queue::Origin;
use crate::sync::{AcqRel, Acquire, AtomicU32, const_fn, fence_after_rmw};

const COUNT_BITS: u32 = 29;

/// The most threads that a pool can have.
pub(crate) const MOST_THREADS: usize = (1 << COUNT_BITS) - 1;

/// Where a pool is in its life. It only ever moves on to a later state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RunState {
    /// Accepts tasks and runs them.
    Running,
    /// Refuses new tasks, and runs those it has accepted.
    #[doc(alias = "isShutdown")]
    Shutdown,
    /// Refuses new tasks, starts no queued one, and has told running ones to stop.
    Stop,
    /// Has no task and no worker left, and is calling the termination hook.
    Tidying,
    /// Has finished.
    #[doc(alias = "isTerminated")]
    Terminated,
}

/// A [`RunState`], or the one state that users see as `Shutdown` too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Running,
    /// Shut down to all but its own workers, until they run out of work.
    Draining,
    Shutdown,
    Stop,
    Tidying,
    Terminated,
}

impl From<Phase> for RunState {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::Running => Self::Running,
            Phase::Draining | Phase::Shutdown => Self::Shutdown,
            Phase::Stop => Self::Stop,
            Phase::Tidying => Self::Tidying,
            Phase::Terminated => Self::Terminated,
        }
    }
}

/// One reading of the control word: the phase in the top three bits, and the count below.
#[derive(Clone, Copy)]
pub(super) struct Snapshot(u32);

impl Snapshot {
    pub(super) fn phase(self) -> Phase {
        match self.0 >> COUNT_BITS {
            0 => Phase::Running,
            1 => Phase::Draining,
            2 => Phase::Shutdown,
            3 => Phase::Stop,
            4 => Phase::Tidying,
            _ => Phase::Terminated,
        }
    }

    #[inline]
    pub(super) fn has_reached(self, phase: Phase) -> bool {
        self.0 >= (phase as u32) << COUNT_BITS
    }

    #[inline]
    pub(super) fn workers(self) -> usize {
        self.0 as usize & MOST_THREADS
    }

    #[inline]
    pub(super) fn admits(self, origin: Origin) -> bool {
        !self.has_reached(match origin {
            Origin::Outside => Phase::Draining,
            Origin::Worker => Phase::Shutdown,
        })
    }

    fn with_phase(self, phase: Phase) -> u32 {
        (phase as u32) << COUNT_BITS | self.workers() as u32
    }
}

/// Every change passes a full barrier, so that the caller may then look for sleepers or for work.
pub(super) struct Ctl(AtomicU32);

impl Ctl {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(AtomicU32::new(0))
        }
    }

    #[inline]
    pub(super) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    #[must_use]
    fn update(&self, change: impl Fn(Snapshot) -> Option<u32>) -> bool {
        let changed = self.0.fetch_update(AcqRel, Acquire, |word| change(Snapshot(word))).is_ok();
        if changed {
            fence_after_rmw();
        }
        changed
    }

    /// Counts one more worker, if there are fewer than `limit` and `allowed` agrees.
    #[must_use]
    pub(super) fn add_worker(&self, limit: usize, allowed: impl Fn(Snapshot) -> bool) -> bool {
        self.update(|ctl| (ctl.workers() < limit && allowed(ctl)).then(|| ctl.0 + 1))
    }

    pub(super) fn remove_worker(&self) {
        self.0.fetch_sub(1, AcqRel);
        fence_after_rmw();
    }

    /// Moves on to `phase`. Returns false if the pool is there or further already.
    #[must_use]
    pub(super) fn advance(&self, phase: Phase) -> bool {
        self.update(|ctl| (!ctl.has_reached(phase)).then(|| ctl.with_phase(phase)))
    }

    /// Returns true to the one caller that finds a shut down pool without workers.
    #[must_use]
    pub(super) fn begin_tidying(&self) -> bool {
        self.update(|ctl| {
            let is_done = matches!(ctl.phase(), Phase::Shutdown | Phase::Stop) && ctl.workers() == 0;
            is_done.then(|| ctl.with_phase(Phase::Tidying))
        })
    }
}
