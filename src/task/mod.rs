//! Tasks, and the handles that wait for their results.

#[cfg(feature = "std")]
mod cell;
#[cfg(feature = "std")]
mod context;
mod erased;
#[cfg(feature = "std")]
mod error;
#[cfg(feature = "std")]
mod group;
#[cfg(feature = "std")]
mod handle;
#[cfg(feature = "std")]
pub(crate) mod interrupt;
#[cfg(feature = "std")]
mod label;
#[cfg(feature = "std")]
mod listeners;
mod location;
#[cfg(feature = "std")]
mod notes;
#[cfg(feature = "std")]
mod parker;
mod reply;
#[cfg(feature = "std")]
mod state;
#[cfg(feature = "std")]
mod stock;
mod storage;
#[cfg(feature = "std")]
mod thread_ref;
#[cfg(feature = "std")]
mod time_limit;
#[cfg(feature = "std")]
mod unpolled;
#[cfg(feature = "std")]
mod waitlist;
#[cfg(feature = "std")]
mod wakes;

pub use erased::{Job, Task};
pub(crate) use location::Location;
pub use reply::{NoReply, Pending, Reply, ReplySlot};
#[cfg(all(test, ctlpool_loom))]
pub(crate) use state::boot;
#[cfg(feature = "std")]
pub(crate) use {
    cell::{
        Cell, Claim, Hold, Home, Observer, Polled, Polling, Receipt, Record, Stub, SuspendedFutures,
        Suspension, Whereabouts, release_cached_cells,
    },
    context::{CarrierPlan, Carriers, Context},
    erased::Noted,
    error::{Failure, InitError, PanicHook, Payload, Reported, contain, report_panic},
    group::{Fork, Group, Listed, Owner, with_inherited_pool},
    label::Label,
    notes::Notes,
    parker::{Parker, block_on},
    stock::Stock,
    thread_ref::ThreadRef,
    time_limit::{LimitEnd, LimitList, TimeLimit},
    waitlist::{PlaceInLine, Waitlist},
};
#[cfg(feature = "std")]
pub use {error::JoinError, handle::TaskHandle};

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

    /// Whether this is a step of a future that has been polled before.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn is_later_step(&self) -> bool {
        self.is_future() && self.stub().is_some_and(|stub| stub.is_started_future())
    }

    /// Whether this entry of a deque stands for a task that its handle has withdrawn.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn is_tombstone(&self) -> bool {
        self.stub().is_some_and(|stub| stub.location() == Location::Tombstone)
    }

    /// Drops a tombstone, and leaves the task empty.
    #[cfg(feature = "std")]
    #[cold]
    pub(crate) fn clear_tombstone(&mut self) {
        self.take_stub().into_iter().for_each(Stub::drop_tombstone);
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn is_scoped(&self) -> bool {
        self.group().is_some() || self.stub().is_some_and(|stub| stub.is_scoped())
    }

    /// Cuts the task loose from the pool that it leaves. Returns false if it must be dropped instead: it
    /// was cancelled there, or belongs to a scope.
    #[inline]
    pub(crate) fn unbind(&self) -> bool {
        #[cfg(feature = "std")]
        if let Some(stub) = self.stub() {
            return !stub.is_scoped() && stub.unbind();
        } else if self.group().is_some() {
            return false;
        }
        true
    }
}
