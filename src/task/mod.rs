//! Tasks, and the handles that wait for their results.

#[cfg(feature = "std")]
mod cell;
mod erased;
#[cfg(feature = "std")]
mod error;
#[cfg(feature = "std")]
mod handle;
#[cfg(feature = "std")]
pub(crate) mod interrupt;
#[cfg(feature = "std")]
mod parker;
mod place;
mod reply;
#[cfg(feature = "std")]
mod state;
mod storage;

pub use erased::{Job, Task};
pub(crate) use place::Place;
pub use reply::{NoReply, Pending, Reply, ReplySlot};
#[cfg(feature = "std")]
pub(crate) use {
    cell::{Cell, Hold, Home, Receipt, Stub, release_spare_cells},
    error::{PanicHook, report_panic},
    parker::block_on,
};
#[cfg(feature = "std")]
pub use {error::JoinError, handle::TaskHandle};

/// What queues tell a task. Only one with a handle cares.
impl Task {
    /// Notes where the task is about to be queued, so that its handle can take it out again.
    #[inline]
    pub(crate) fn set_place(&self, place: Place) {
        #[cfg(feature = "std")]
        if let Some(stub) = self.stub() {
            stub.set_place(place);
        }
        let _ = place;
    }

    /// Cuts the task loose from the pool that it leaves. Returns false if it was cancelled there.
    pub(crate) fn unbind(&self) -> bool {
        #[cfg(feature = "std")]
        if let Some(stub) = self.stub() {
            return stub.unbind();
        }
        true
    }
}
