//! `Queue`: the choice of where tasks wait.

#[cfg(feature = "serde")]
mod config;

use std::sync::Arc;

use crate::error::{BuildError, Invalid};
use crate::platform::Platform;
use crate::queue::{HeapStore, Layout, UNLIMITED};

/// The most places of a ring, which is allocated whole.
const MOST_RING_PLACES: usize = 1 << 24;

/// Where a pool's tasks wait for a worker. The default is `Queue::bounded(1024)`.
#[doc(alias = "BlockingQueue")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "this only describes a queue, for `Builder::queue`"]
pub struct Queue(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Bounded(usize),
    Linked(usize),
    Priority(usize),
    Timers(usize),
    Handoff,
}

impl Default for Queue {
    fn default() -> Self {
        Self::bounded(1024)
    }
}

impl Queue {
    /// A lock-free FIFO ring of exactly `capacity` tasks, from 1 to 2²⁴. It is allocated once, at
    /// 128 bytes a place.
    #[doc(alias = "ArrayBlockingQueue")]
    pub const fn bounded(capacity: usize) -> Self {
        Self(Kind::Bounded(capacity))
    }

    /// A FIFO queue that grows on demand up to `limit` tasks, and shrinks when it is drained.
    #[doc(alias = "LinkedBlockingQueue")]
    pub const fn linked(limit: usize) -> Self {
        Self(Kind::Linked(limit))
    }

    /// A FIFO queue without a limit.
    ///
    /// It is never full, so the pool never grows past its core threads unless it has
    /// [`Growth::ThreadsFirst`](crate::Growth::ThreadsFirst).
    pub const fn unbounded() -> Self {
        Self::linked(usize::MAX)
    }

    /// Up to `limit` tasks, highest [priority](crate::Options::priority) first, and ties in the
    /// order of submission.
    #[doc(alias = "PriorityBlockingQueue")]
    pub const fn priority(limit: usize) -> Self {
        Self(Kind::Priority(limit))
    }

    /// A [`priority`](Self::priority) queue that, like [`unbounded`](Self::unbounded), is never full.
    pub const fn priority_unbounded() -> Self {
        Self::priority(usize::MAX)
    }

    /// No queue: a task goes to a worker that is free, or to a new one.
    #[doc(alias = "SynchronousQueue")]
    pub const fn handoff() -> Self {
        Self(Kind::Handoff)
    }

    pub(crate) const fn timers(limit: usize) -> Self {
        Self(Kind::Timers(limit))
    }

    /// The capacity, if this queue allocates all its memory at the start.
    pub(super) fn fixed_capacity(self) -> Option<usize> {
        if let Kind::Bounded(capacity) = self.0 { Some(capacity) } else { None }
    }

    pub(super) fn is_handoff(self) -> bool {
        self.0 == Kind::Handoff
    }

    pub(super) fn is_timers(self) -> bool {
        matches!(self.0, Kind::Timers(_))
    }

    pub(super) fn is_fifo(self) -> bool {
        matches!(self.0, Kind::Bounded(_) | Kind::Linked(_))
    }

    pub(super) fn allocate(self, clock: &Arc<dyn Platform>) -> Result<HeapStore, BuildError> {
        let (layout, capacity) = match self.0 {
            Kind::Bounded(capacity) => {
                (Layout::Ring, check_limit("queue capacity", capacity, MOST_RING_PLACES)?)
            }
            Kind::Linked(limit) => (Layout::Linked, check_limit("queue capacity", limit, usize::MAX)?),
            Kind::Priority(limit) => (Layout::Priority, check_limit("queue capacity", limit, usize::MAX)?),
            Kind::Timers(limit) => {
                (Layout::Timers(Arc::clone(clock)), check_limit("max_pending", limit, usize::MAX)?)
            }
            Kind::Handoff => (Layout::Linked, UNLIMITED),
        };
        HeapStore::new(layout, capacity).map_err(|_| BuildError(Invalid::NoMemory { capacity }))
    }

    /// Checks a new limit for a pool that was built with this queue.
    pub(super) fn check_new_limit(self, limit: usize) -> Result<usize, BuildError> {
        match self.0 {
            Kind::Bounded(capacity) => check_limit("queue limit", limit, capacity),
            Kind::Linked(_) | Kind::Priority(_) | Kind::Timers(_) => {
                check_limit("queue limit", limit, usize::MAX)
            }
            Kind::Handoff => {
                Err(BuildError(Invalid::Conflict("the queue limit of a hand-off pool is always 0")))
            }
        }
    }
}

fn check_limit(setting: &'static str, value: usize, limit: usize) -> Result<usize, BuildError> {
    match value {
        0 => Err(BuildError(Invalid::Zero { setting })),
        _ if value > limit => Err(BuildError(Invalid::TooLarge { setting, value, limit })),
        _ => Ok(value.min(UNLIMITED)),
    }
}
