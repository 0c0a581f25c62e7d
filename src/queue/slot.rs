//! One slot of the ring: a task, and the stamp that says who owns it.
//!
//! ```text
//!          publish           take             release
//! Open ------------> Ready --------> Held -------------> Open, one lap on
//!  | ^---withdraw------'              ^ `--skip--> Held, one lap on
//!  |-----abandon----------------------'
//!  `<--reclaim / vacate--> Vacant ---------pass--------> Open, one lap on
//! ```
//!
//! A vacant slot is the tombstone of a task that was withdrawn. The head passes it, unless a
//! submitter that finds no other slot reclaims it first.
//!
//! An open slot behind the tail belongs to whoever claimed, withdrew or reclaimed it. If that
//! thread stalls, a worker abandons the slot by marking it held. Others then skip it, until the
//! stalled thread releases it.

#![allow(unsafe_code)]

use core::mem::MaybeUninit;

use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, Release, UnsafeCell, const_fn};
use crate::task::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Open,
    Ready,
    Held,
    Vacant,
}

/// The bits of a position above its index. It wraps, so laps compare only for equality.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Lap(pub(super) usize);

/// A lap and a state. All zeroes is open in the first lap, so a new ring needs no writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp(usize);

impl Stamp {
    /// Positions leave this many values free for the state.
    pub(super) const STATES: usize = 4;

    #[inline]
    pub(super) fn new(lap: Lap, state: State) -> Self {
        Self(lap.0 | state as usize)
    }

    #[inline]
    pub(super) fn lap(self) -> Lap {
        Lap(self.0 & !(Self::STATES - 1))
    }

    #[inline]
    pub(super) fn state(self) -> State {
        match self.0 % Self::STATES {
            0 => State::Open,
            1 => State::Ready,
            2 => State::Held,
            _ => State::Vacant,
        }
    }
}

/// A task without the padding at its end.
#[repr(C)]
#[cfg_attr(target_pointer_width = "64", repr(align(8)))]
struct TaskBytes([u8; Task::UNPADDED_BYTES]);

#[repr(C, align(8))]
#[cfg_attr(target_pointer_width = "64", repr(align(64)))]
pub(crate) struct Slot {
    /// On a 32-bit target the stamp takes the place of the task's padding.
    task: UnsafeCell<MaybeUninit<TaskBytes>>,
    stamp: AtomicUsize,
}

// SAFETY: the stamp gives the task, which is `Send`, one owner at a time.
unsafe impl Sync for Slot {}

impl Slot {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { stamp: AtomicUsize::new(super::FIRST_COUNT), task: UnsafeCell::new(MaybeUninit::uninit()) }
        }
    }

    /// Acquires what `change` and `release` released.
    #[inline]
    pub(super) fn stamp(&self) -> Stamp {
        Stamp(self.stamp.load(Acquire))
    }

    #[inline]
    pub(super) fn change(&self, from: Stamp, to: Stamp) -> bool {
        self.stamp.compare_exchange(from.0, to.0, AcqRel, Relaxed).is_ok()
    }

    /// Opens a held slot one lap past its stamp, which submitters may have moved on meanwhile.
    #[inline]
    pub(super) fn release(&self, lap_length: usize) {
        self.stamp.fetch_add(lap_length - State::Held as usize, Release);
    }

    /// # Safety
    ///
    /// The caller owns the slot, and it is empty.
    #[inline]
    pub(super) unsafe fn write(&self, task: &mut Task) {
        // SAFETY: the caller's promise.
        self.task.with_mut(|slot| unsafe { task.move_to(slot.cast()) });
    }

    /// # Safety
    ///
    /// The caller owns the slot, and it holds a task.
    #[inline]
    pub(super) unsafe fn read(&self, into: &mut Task) {
        // SAFETY: the caller's promise.
        self.task.with_mut(|slot| unsafe { into.move_from(slot.cast()) });
    }
}
