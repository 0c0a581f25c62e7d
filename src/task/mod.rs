//! Tasks, and the handles that wait for their results.

#[cfg(feature = "std")]
mod awaiting;
#[cfg(feature = "std")]
mod blocks;
#[cfg(feature = "std")]
mod cell;
#[cfg(feature = "std")]
mod depot;
mod erased;
#[cfg(feature = "std")]
mod error;
#[cfg(feature = "std")]
mod group;
#[cfg(feature = "std")]
mod handle;
#[cfg(feature = "std")]
pub(crate) mod interrupt;
mod location;
#[cfg(feature = "std")]
mod notes;
#[cfg(feature = "std")]
mod parker;
mod reply;
#[cfg(feature = "std")]
mod state;
mod storage;
#[cfg(feature = "std")]
mod thread_ref;
#[cfg(feature = "std")]
mod waitlist;

pub use erased::{Job, Task};
pub(crate) use location::Location;
pub use reply::{NoReply, Pending, Reply, ReplySlot};
#[cfg(feature = "std")]
pub(crate) use {
    cell::{Cell, Claim, Hold, Home, Receipt, Stub},
    error::{PanicHook, Reported, contain, report_panic},
    group::Group,
    notes::{Notes, Span},
    parker::{block_on, block_on_platform},
    thread_ref::ThreadRef,
    waitlist::{PlaceInLine, Waitlist},
};
#[cfg(feature = "std")]
pub use {error::JoinError, handle::TaskHandle};

/// Gives back what this thread and the depots have kept for later tasks.
#[cfg(feature = "std")]
pub(crate) fn release_spare_memory() {
    cell::release_spare_cells();
    blocks::release();
}

/// What queues tell a task. Only one with a handle cares.
impl Task {
    /// Notes where the task is about to be queued, so that its handle can take it out again.
    #[inline(always)]
    pub(crate) fn set_location(&self, location: Location) {
        #[cfg(feature = "std")]
        if let Some(stub) = self.stub() {
            stub.set_location(location);
        }
        let _ = location;
    }

    /// Whether this is the task of `cell`.
    #[cfg(feature = "std")]
    pub(crate) fn is_of(&self, cell: &Cell) -> bool {
        self.stub().is_some_and(|stub| core::ptr::eq(&**stub, cell))
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn is_scoped(&self) -> bool {
        self.group().is_some()
    }

    /// Cuts the task loose from the pool that it leaves. Returns false if it must be dropped instead: it
    /// was cancelled there, or belongs to a scope.
    #[inline]
    pub(crate) fn unbind(&self) -> bool {
        #[cfg(feature = "std")]
        if let Some(stub) = self.stub() {
            return stub.unbind();
        } else if self.is_scoped() {
            return false;
        }
        true
    }
}
