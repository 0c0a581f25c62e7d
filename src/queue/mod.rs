//! Where tasks wait.

#[cfg(feature = "std")]
mod credit;
mod fixed_ring;
mod fixed_sorted;
#[cfg(feature = "std")]
mod heap_store;
#[cfg(feature = "std")]
mod lanes;
#[cfg(feature = "std")]
mod lists;
mod places;
#[cfg(feature = "std")]
mod priority;
mod ring;
#[cfg(feature = "std")]
mod shared;
mod slot;
#[cfg(feature = "std")]
mod spill;
#[cfg(feature = "std")]
mod timers;
#[cfg(feature = "std")]
mod turn;
#[cfg(feature = "std")]
mod wheel;

use core::time::Duration;

use crate::platform::Platform;
use crate::task::Task;

pub(crate) use fixed_ring::FixedRing;
pub(crate) use fixed_sorted::{FixedSorted, Tenure};
pub(crate) use places::{Admission, Origin, Places, Refusal, UNLIMITED};
#[cfg(feature = "std")]
pub(crate) use {
    heap_store::HeapStore,
    lanes::LaneOwner,
    shared::Layout,
    timers::{Kept, Serial},
};

/// Where positions and counts of places start. The firmware tests start just short of wrapping,
/// which suits rings of up to 16,384 slots.
const FIRST_COUNT: usize = if cfg!(ctlpool_near_wrap) { usize::MAX << 16 } else { 0 };

/// What a queue may order a task by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rank {
    /// Higher goes first.
    Priority(i64),
    /// Not before this time on the platform's clock. Such a task always goes through the queue.
    Due(Duration),
    /// As `Due`, for a run of a series.
    #[cfg(feature = "std")]
    Periodic(Duration, Serial),
    /// A task of a scope, which has no place in any order.
    #[cfg(feature = "std")]
    Scoped,
}

impl Rank {
    pub(crate) const DEFAULT: Self = Self::Priority(0);

    pub(crate) fn priority(self) -> i64 {
        match self {
            Self::Priority(priority) => priority,
            _ => 0,
        }
    }

    /// When the task is due, if it is a timer.
    pub(crate) fn due(self) -> Option<Duration> {
        match self {
            Self::Due(due) => Some(due),
            #[cfg(feature = "std")]
            Self::Periodic(due, _) => Some(due),
            _ => None,
        }
    }
}

/// How hard to look for a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// Stay off the submitters' cache line, at the price of missing tasks behind a stalled one.
    Quick,
    Thorough,
}

/// What a task that was just queued asks of the workers.
#[derive(Clone, Copy)]
pub(crate) enum Queued {
    /// It can be taken now. It has an admission unless it used a place that a worker had kept.
    Ready(Option<Admission>),
    /// It is the earliest timer.
    Earliest(Duration),
    /// An earlier timer is being waited for.
    Later,
}

/// Whom discard-oldest drops.
pub(crate) enum Victim {
    /// This task, whose place is free now.
    Queued(Task),
    /// The task that asks for room is the least urgent.
    Newcomer,
    Nobody,
}

/// All the queued tasks of one pool.
///
/// A method that queues a task or frees a place passes a full barrier afterwards, so that the
/// engine may then look for threads to wake.
pub(crate) trait Store {
    /// What a worker keeps for itself.
    type Local;

    fn places(&self) -> Places<'_>;

    /// Takes a place and queues `task`. `local` is that of the submitter, if it is a worker.
    fn offer(&self, task: Task, rank: Rank, local: Option<&Self::Local>) -> Result<Queued, (Refusal, Task)>;

    /// Takes a worker's next task, and calls `on_taken` before it frees the place.
    fn take(
        &self,
        local: &Self::Local,
        effort: Effort,
        clock: &(impl Platform + ?Sized),
        on_taken: impl FnOnce(),
    ) -> Option<Task>;

    /// Takes the next task, due or not, for a thread that is no worker.
    fn remove(&self) -> Option<Task>;

    /// Makes room for a task of the given rank.
    fn evict(&self, _newcomer: Rank) -> Victim {
        self.remove().map_or(Victim::Nobody, Victim::Queued)
    }

    /// Whether a task other than a timer could be taken now.
    fn has_ready(&self, effort: Effort) -> bool;

    /// When the earliest timer is due.
    fn next_due(&self) -> Option<Duration> {
        None
    }

    /// Frees the places that a worker has kept, when it runs out of work or leaves. Returns
    /// whether there were any.
    fn rest(&self, _local: &Self::Local) -> bool {
        false
    }

    /// The tasks queued or on their way in: never too few, and exact when nothing moves.
    fn len(&self) -> usize {
        self.places().held()
    }
}
