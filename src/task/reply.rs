//! A task's result without a heap: a slot in a `static`, and its two ends.
//!
//! ```text
//!        claim            one end leaves            the other leaves, and empties the slot
//! Free --------> 2 ends ------------------> 1 end ------------------------------------------> Free
//! ```
//!
//! The value is the sender's until it leaves, and then the receiver's, if that is still there.

#![allow(unsafe_code)]

use core::error::Error;
use core::fmt;
use core::time::Duration;

use crate::platform::{Platform, Signal, deadline_after};
use crate::sync::{AcqRel, Acquire, AtomicU32, Relaxed, Release, UnsafeCell, const_fn, fence_after_rmw};

const FREE: u32 = 0;
/// Outlasts both ends, for as long as the last of them needs to empty the slot.
const CLAIMED: u32 = 1;
const END: u32 = 2;

/// Room for one result at a time. [`StaticPool::reply_in`](crate::StaticPool::reply_in) opens it.
pub struct ReplySlot<T> {
    state: AtomicU32,
    sender_left: Signal,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: the state gives the value, which is `Send`, one owner at a time.
unsafe impl<T: Send> Sync for ReplySlot<T> {}

impl<T> ReplySlot<T> {
    const_fn! {
        /// A free slot.
        pub fn new() -> Self {
            Self { state: AtomicU32::new(FREE), sender_left: Signal::new(), value: UnsafeCell::new(None) }
        }
    }

    pub(crate) fn claim<P: Platform>(
        &'static self,
        platform: &'static P,
    ) -> Option<(Reply<T, P>, Pending<T, P>)> {
        // Acquires the emptying of the slot in `leave`.
        self.state.compare_exchange(FREE, CLAIMED + 2 * END, Acquire, Relaxed).ok()?;
        Some((Reply { slot: self, platform }, Pending { slot: self, platform }))
    }

    /// # Safety
    ///
    /// The caller owns the value.
    unsafe fn replace(&self, new: Option<T>) -> Option<T> {
        // SAFETY: the caller's promise.
        self.value.with_mut(|value| unsafe { value.replace(new) })
    }

    /// Passes a full barrier. The last end to leave gets the value that nobody took.
    ///
    /// # Safety
    ///
    /// Each end calls this once, as its last use of the value.
    unsafe fn leave(&self) -> Option<T> {
        let is_last = self.state.fetch_sub(END, AcqRel) == CLAIMED + END;
        fence_after_rmw();
        is_last.then(|| {
            // SAFETY: the other end has left, and the slot is not yet free to be claimed.
            let unwanted = unsafe { self.replace(None) };
            self.state.store(FREE, Release);
            unwanted
        })?
    }
}

impl<T> Default for ReplySlot<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// The sending end of a [`ReplySlot`], for a task to capture. It is two pointers in size.
///
/// Dropping it unsent, as a task that is discarded or panics does, tells the other end so.
pub struct Reply<T: 'static, P: Platform> {
    slot: &'static ReplySlot<T>,
    platform: &'static P,
}

impl<T, P: Platform> Reply<T, P> {
    /// Hands over the result. This is safe in an interrupt.
    pub fn send(self, value: T) {
        // SAFETY: the value is the sender's until it leaves.
        unsafe { self.slot.replace(Some(value)) };
    }
}

impl<T, P: Platform> Drop for Reply<T, P> {
    fn drop(&mut self) {
        // SAFETY: this end is gone afterwards.
        let _unwanted = unsafe { self.slot.leave() };
        self.slot.sender_left.notify_all(self.platform);
    }
}

/// The receiving end of a [`ReplySlot`]. The slot is free again once both ends are gone.
pub struct Pending<T: 'static, P: Platform> {
    slot: &'static ReplySlot<T>,
    platform: &'static P,
}

impl<T, P: Platform> Pending<T, P> {
    /// Whether the [`Reply`] has been sent or dropped.
    pub fn is_finished(&self) -> bool {
        // Acquires the value from the sender's `leave`.
        self.slot.state.load(Acquire) == CLAIMED + END
    }

    /// Takes the outcome without waiting. This is safe in an interrupt.
    ///
    /// # Errors
    ///
    /// Returns `self` if there is none yet.
    pub fn try_join(self) -> Result<Result<T, NoReply>, Self> {
        if !self.is_finished() {
            return Err(self);
        }
        // SAFETY: the sender has left.
        Ok(unsafe { self.slot.replace(None) }.ok_or(NoReply))
    }

    /// Sleeps until there is an outcome.
    ///
    /// # Errors
    ///
    /// Returns `self` if there is none within `limit`.
    pub fn join_timeout(self, limit: Duration) -> Result<Result<T, NoReply>, Self> {
        let deadline = deadline_after(self.platform, limit);
        self.slot.sender_left.wait_until(self.platform, deadline, || self.is_finished());
        self.try_join()
    }

    /// Sleeps until there is an outcome. Somebody else has to run the task meanwhile.
    ///
    /// # Errors
    ///
    /// The [`Reply`] was dropped unsent.
    pub fn join(self) -> Result<T, NoReply> {
        self.join_timeout(Duration::MAX).unwrap_or(Err(NoReply))
    }
}

impl<T, P: Platform> Drop for Pending<T, P> {
    fn drop(&mut self) {
        // SAFETY: this end is gone afterwards.
        drop(unsafe { self.slot.leave() });
    }
}

/// The [`Reply`] was dropped unsent: its task was rejected or discarded, or it panicked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoReply;

impl fmt::Display for NoReply {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the task was dropped or ended without sending its reply")
    }
}

impl Error for NoReply {}

impl<T> fmt::Debug for ReplySlot<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ReplySlot").finish_non_exhaustive()
    }
}

impl<T, P: Platform> fmt::Debug for Reply<T, P> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reply").finish_non_exhaustive()
    }
}

impl<T, P: Platform> fmt::Debug for Pending<T, P> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pending").field("is_finished", &self.is_finished()).finish()
    }
}
