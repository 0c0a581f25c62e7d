//! A task's result without a heap: a slot in a `static`, and its two ends.
//!
//! ```text
//!        claim            one end leaves            the other leaves, and empties the slot
//! Free --------> 2 ends ------------------> 1 end ------------------------------------------> Free
//! ```
//!
//! The value is the sender's until it leaves, and then the receiver's, if that is still there.
//!
//! # Waking an async receiver
//!
//! Either end may be an interrupt that has stopped the other in the middle of a step, so neither can
//! wait for the other. And a receiver that has its result may claim the slot again at once, so the
//! sender must be done with the stored waker in the very step in which it leaves. An `AtomicWaker`
//! cannot do that: while a sender is stopped inside it, it has the receiver polled over and over.
//!
//! So the sender raises `COPYING`, copies the waker's two pointers, and leaves with a compare-and-swap.
//! The receiver lowers `COPYING` before it changes the pointers, which makes that fail and the sender
//! copy again. Whoever lowers `HAS_WAKER` owns the waker.

#![allow(unsafe_code)]

use core::error::Error;
use core::fmt;
use core::mem::ManuallyDrop;
use core::pin::Pin;
use core::ptr;
use core::task::{Context, Poll, RawWakerVTable, Waker};
use core::time::Duration;

use crate::platform::{Platform, Signal, deadline_after};
use crate::sync::{
    AcqRel, Acquire, AtomicPtr, AtomicU32, Relaxed, Release, UnsafeCell, const_fn, fence_after_rmw,
};

const FREE: u32 = 0;
/// Outlasts both ends, for as long as the last of them needs to empty the slot.
const CLAIMED: u32 = 1;
const HAS_WAKER: u32 = 1 << 1;
const COPYING: u32 = 1 << 2;
/// The bits from here up count the ends.
const END: u32 = 1 << 3;

/// Room for one result at a time. [`StaticPool::reply_in`](crate::StaticPool::reply_in) opens it.
pub struct ReplySlot<T> {
    state: AtomicU32,
    sender_left: Signal,
    waker_data: AtomicPtr<()>,
    waker_vtable: AtomicPtr<RawWakerVTable>,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: the state gives the value, which is `Send`, one owner at a time.
unsafe impl<T: Send> Sync for ReplySlot<T> {}

impl<T> ReplySlot<T> {
    const_fn! {
        /// A free slot.
        pub fn new() -> Self {
            Self { state: AtomicU32::new(FREE), sender_left: Signal::new(), waker_data: AtomicPtr::new(ptr::null_mut()), waker_vtable: AtomicPtr::new(ptr::null_mut()), value: UnsafeCell::new(None) }
        }
    }

    pub(crate) fn claim<P: Platform>(
        &'static self,
        platform: &'static P,
    ) -> Option<(Reply<T, P>, Pending<T, P>)> {
        // Acquires the emptying of the slot in `after_leaving`.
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

    fn copy_waker(&self) -> WakerCopy {
        WakerCopy(self.waker_data.load(Relaxed), self.waker_vtable.load(Relaxed))
    }

    /// Passes a full barrier. Returns the waker to wake, and the value if the receiver has gone.
    ///
    /// # Safety
    ///
    /// The sender calls this once, as its last use of the value.
    unsafe fn sender_leaves(&self) -> (Option<Waker>, Option<T>) {
        loop {
            // Acquires the pointers from `set_waker`.
            let before = self.state.fetch_or(COPYING, Acquire) | COPYING;
            let copy = self.copy_waker();
            let after = (before & !(HAS_WAKER | COPYING)) - END;
            if self.state.compare_exchange(before, after, AcqRel, Relaxed).is_ok() {
                fence_after_rmw();
                // SAFETY: `COPYING` stayed up, so the receiver has not touched a waker that it had stored.
                let waker = (before & HAS_WAKER != 0).then(|| unsafe { copy.into_waker() });
                // SAFETY: this end has just left.
                return (waker, unsafe { self.after_leaving(before) });
            }
        }
    }

    /// The last end to leave frees the slot, and gets the value that nobody took.
    ///
    /// # Safety
    ///
    /// The caller has just left, and `before` is the state that it replaced.
    unsafe fn after_leaving(&self, before: u32) -> Option<T> {
        (before / END == 1).then(|| {
            // SAFETY: the other end has left, and the slot is not yet free to be claimed.
            let unwanted = unsafe { self.replace(None) };
            self.state.store(FREE, Release);
            unwanted
        })?
    }
}

/// The pointers of a waker. They may be stale, or belong to two different ones.
struct WakerCopy(*const (), *const RawWakerVTable);

impl WakerCopy {
    /// # Safety
    ///
    /// The caller has lowered `HAS_WAKER`, and this is a copy of the waker that it stood for.
    unsafe fn into_waker(self) -> Waker {
        // SAFETY: these are the parts of a waker that `set_waker` did not drop.
        unsafe { Waker::new(self.0, &*self.1) }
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
    /// Hands over the result. This is safe in an interrupt, if the [`Waker`] of a task that awaits the
    /// result is. Those of embassy and RTIC are.
    pub fn send(self, value: T) {
        // SAFETY: the value is the sender's until it leaves.
        unsafe { self.slot.replace(Some(value)) };
    }
}

impl<T, P: Platform> Drop for Reply<T, P> {
    fn drop(&mut self) {
        // SAFETY: this end is gone afterwards.
        let (waker, _unwanted) = unsafe { self.slot.sender_leaves() };
        self.slot.sender_left.notify_all(self.platform);
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

/// The receiving end of a [`ReplySlot`]. The slot is free again once both ends are gone.
///
/// An async task can await it, on any executor. Polling takes no lock and never waits for the sender,
/// so the executor may run in an interrupt. Dropping it does not stop the task.
///
/// ```
/// use ctlpool::static_pool::{Fifo, ReplySlot};
/// use ctlpool::{StaticPool, StdPlatform};
///
/// static POOL: StaticPool<StdPlatform, Fifo<4>> = StaticPool::new(StdPlatform);
/// static SUM: ReplySlot<u32> = ReplySlot::new();
///
/// async fn sum(samples: &'static [u32]) -> Option<u32> {
///     let (reply, pending) = POOL.reply_in(&SUM)?;
///     POOL.execute(move || reply.send(samples.iter().sum())).ok()?;
///     pending.await.ok()
/// }
/// ```
pub struct Pending<T: 'static, P: Platform> {
    slot: &'static ReplySlot<T>,
    platform: &'static P,
}

impl<T, P: Platform> Pending<T, P> {
    /// Whether the [`Reply`] has been sent or dropped.
    pub fn is_finished(&self) -> bool {
        // Acquires the value from `sender_leaves`.
        self.slot.state.load(Acquire) / END == 1
    }

    fn take_outcome(&mut self) -> Option<Result<T, NoReply>> {
        // SAFETY: the sender has left.
        self.is_finished().then(|| unsafe { self.slot.replace(None) }.ok_or(NoReply))
    }

    /// Takes back the stored waker, unless the sender has left with it.
    fn take_waker(&mut self) -> Option<Waker> {
        // If the sender has left, this acquires from it, so its copy cannot see what we store next.
        let before = self.slot.state.fetch_and(!(HAS_WAKER | COPYING), AcqRel);
        // SAFETY: we lowered the flag, and nobody else writes the pointers.
        (before & HAS_WAKER != 0).then(|| unsafe { self.slot.copy_waker().into_waker() })
    }

    fn set_waker(&mut self, waker: &Waker) {
        let kept = self.take_waker().filter(|old| old.will_wake(waker));
        let waker = ManuallyDrop::new(kept.unwrap_or_else(|| waker.clone()));
        self.slot.waker_data.store(waker.data().cast_mut(), Relaxed);
        self.slot.waker_vtable.store(ptr::from_ref(waker.vtable()).cast_mut(), Relaxed);
        // Releases the pointers to `sender_leaves`.
        self.slot.state.fetch_or(HAS_WAKER, Release);
    }

    /// Takes the outcome without waiting. This is safe in an interrupt.
    ///
    /// # Errors
    ///
    /// Returns `self` if there is none yet.
    pub fn try_join(mut self) -> Result<Result<T, NoReply>, Self> {
        self.take_outcome().ok_or(self)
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

impl<T, P: Platform> Future for Pending<T, P> {
    type Output = Result<T, NoReply>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if !self.is_finished() {
            self.set_waker(context.waker());
        }
        // A sender that left before the waker was stored wakes nobody, so look again.
        self.take_outcome().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T, P: Platform> Drop for Pending<T, P> {
    fn drop(&mut self) {
        let _waker = self.take_waker();
        let before = self.slot.state.fetch_sub(END, AcqRel);
        // SAFETY: this end has just left.
        drop(unsafe { self.slot.after_leaving(before) });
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
