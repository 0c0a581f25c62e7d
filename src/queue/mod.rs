//! Where tasks wait.

#[cfg(feature = "std")]
mod chunked;
#[cfg(feature = "std")]
mod credit;
#[cfg(feature = "std")]
mod deadline;
#[cfg(feature = "std")]
mod deque;
#[cfg(feature = "std")]
mod fairness;
mod fixed_ring;
mod fixed_sorted;
#[cfg(feature = "std")]
mod heap_store;
#[cfg(feature = "std")]
mod lists;
#[cfg(feature = "std")]
mod local;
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
mod timer_heap;
#[cfg(feature = "std")]
mod timers;

use core::time::Duration;

use crate::platform::Platform;
use crate::task::Task;

pub(crate) use fixed_ring::FixedRing;
pub use fixed_sorted::TimerId;
pub(crate) use fixed_sorted::{Cancelled, FixedSorted, Tenure, Terms};
pub(crate) use places::{Grant, Origin, Places, Refusal, Standing, UNLIMITED};
#[cfg(feature = "std")]
pub(crate) use {
    deadline::{Bound, Earliest, NEVER, Nanos, deadline_of, nanos},
    heap_store::HeapStore,
    local::LocalQueue,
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
    /// A task of a scope. It has no place in any order, so a worker always keeps it in its deque.
    #[cfg(feature = "std")]
    Scoped,
    /// As `Scoped`, from the worker whose innermost open scope it belongs to.
    #[cfg(feature = "std")]
    OwnScope,
}

impl Rank {
    pub(crate) const DEFAULT: Self = Self::Priority(0);

    #[inline]
    pub(crate) fn priority(&self) -> i64 {
        match *self {
            Self::Priority(priority) => priority,
            _ => 0,
        }
    }

    /// When the task is due, if it is a timer.
    pub(crate) fn due(&self) -> Option<Duration> {
        match *self {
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
    /// Stay off the submitters' cache line, at the price of missing tasks behind a stalled one. A take
    /// also leaves another worker's only submitted task, which `has_ready` still reports.
    Quick,
    Thorough,
}

/// What came of looking for a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Took {
    Task,
    Nothing,
}

impl Took {
    /// Moves a task that was found, if one was, `into` an empty one.
    #[inline]
    fn moving(task: Option<Task>, into: &mut Task) -> Self {
        task.map_or(Self::Nothing, |mut task| {
            into.fill_from(&mut task);
            Self::Task
        })
    }
}

/// What a task that was just queued asks of the workers.
#[derive(Clone, Copy)]
pub(crate) enum Queued {
    /// It can be taken now.
    Ready(Grant),
    /// As `Ready`, and its start deadline is the earliest, which blocked submitters must learn.
    #[cfg(feature = "std")]
    ExpiresFirst(Grant),
    /// It is the earliest timer.
    Earliest(Duration),
    /// An earlier timer is being waited for.
    Later,
}

/// Whom discard-oldest drops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Victim {
    /// A task that was moved out, and whose place is free now unless it is a future.
    Queued,
    /// The task that asks for room is the least urgent.
    Newcomer,
    Nobody,
}

impl From<Took> for Victim {
    #[inline]
    fn from(took: Took) -> Self {
        if took == Took::Task { Self::Queued } else { Self::Nobody }
    }
}

/// All the queued tasks of one pool.
///
/// A method that queues a task or frees a place passes a full barrier afterwards, so that the
/// engine may then look for threads to wake.
pub(crate) trait Store {
    /// What a worker keeps for itself.
    type Local;

    fn places(&self) -> Places<'_>;

    /// Takes a place and queues `task`, which is left empty. `local` is that of the submitter, if it
    /// is a worker.
    fn offer(&self, task: &mut Task, rank: &Rank, local: Option<&Self::Local>) -> Result<Queued, Refusal>;

    /// As `offer`, for a submitter that has booked a place.
    #[cfg(feature = "std")]
    fn offer_booked(&self, task: &mut Task, rank: &Rank) -> Result<Queued, Refusal> {
        self.offer(task, rank, None)
    }

    /// Whether the store can hold more tasks than its limit. Only then has it the two methods below.
    #[cfg(feature = "std")]
    const GROWS: bool = false;

    /// The first half of `offer`: takes a place.
    #[cfg(feature = "std")]
    fn reserve_place(&self, _local: Option<&Self::Local>, _standing: Standing) -> Result<(), Refusal> {
        Err(Refusal::NoSlot)
    }

    /// The second half of `offer`: queues a task that holds a place, and keeps it after a failure.
    #[cfg(feature = "std")]
    fn push_held(
        &self,
        _task: &mut Task,
        _rank: &Rank,
        _local: Option<&Self::Local>,
    ) -> Result<Queued, Refusal> {
        Err(Refusal::NoSlot)
    }

    /// Moves a worker's next task `into` an empty one, and calls `on_taken` before it frees the place.
    /// A future keeps its place.
    fn take(
        &self,
        into: &mut Task,
        local: &Self::Local,
        effort: Effort,
        clock: &(impl Platform + ?Sized),
        on_taken: impl FnOnce(),
    ) -> Took;

    /// Takes the next task, due or not, for a thread that is no worker.
    fn remove(&self) -> Option<Task>;

    /// As `remove`, but it drops `lock` before any user code runs, and may then have found nothing.
    #[cfg(feature = "std")]
    fn remove_and_unlock<Guard>(&self, _lock: Guard) -> Option<Task> {
        self.remove()
    }

    /// Makes room for a task of the given rank, by moving another `into` an empty one.
    fn evict(&self, _newcomer: &Rank, into: &mut Task) -> Victim {
        Took::moving(self.remove(), into).into()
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
