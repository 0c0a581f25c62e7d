//! Atomics, cells and locks: the one place where loom's are swapped in.

#[cfg(all(target_has_atomic = "ptr", not(ctlpool_loom)))]
pub(crate) use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, fence};
#[cfg(all(not(target_has_atomic = "ptr"), feature = "portable-atomic"))]
pub(crate) use portable_atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, fence};
#[cfg(not(any(target_has_atomic = "ptr", feature = "portable-atomic")))]
compile_error!("this chip has no compare-and-swap: turn on ctlpool's `portable-atomic` feature");
#[cfg(ctlpool_loom)]
pub(crate) use loom::{
    cell::UnsafeCell,
    sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, fence},
};

pub(crate) use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

#[cfg(not(all(target_os = "none", target_pointer_width = "32")))]
pub(crate) use crossbeam_utils::CachePadded;

/// A microcontroller has little RAM, and seldom caches that its cores could contend for, so it gets
/// no padding.
#[cfg(all(target_os = "none", target_pointer_width = "32"))]
pub(crate) struct CachePadded<T>(T);

#[cfg(all(target_os = "none", target_pointer_width = "32"))]
impl<T> CachePadded<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(value)
    }
}

#[cfg(all(target_os = "none", target_pointer_width = "32"))]
impl<T> core::ops::Deref for CachePadded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Declares a constructor that is `const` except under loom, whose atomics are not.
macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        #[cfg(not(ctlpool_loom))]
        $(#[$attribute])* $visibility const fn $($rest)*
        #[cfg(ctlpool_loom)]
        $(#[$attribute])* $visibility fn $($rest)*
    };
}
pub(crate) use const_fn;

/// A full barrier, for use straight after a read-modify-write.
///
/// On x86 that instruction already is one.
#[inline(always)]
pub(crate) fn fence_after_rmw() {
    if cfg!(all(any(target_arch = "x86", target_arch = "x86_64"), not(any(ctlpool_loom, miri)))) {
        core::sync::atomic::compiler_fence(SeqCst);
    } else {
        fence(SeqCst);
    }
}

/// Keeps the loser of a race away for a moment, so that the winner gets a run of uncontended
/// operations. Bare metal has no cheap clock to time that by, and few cores to race.
#[cold]
pub(crate) fn back_off() {
    #[cfg(all(feature = "std", not(ctlpool_loom)))]
    {
        let start = std::time::Instant::now();
        while start.elapsed() < crate::tuning::BACKOFF {
            core::hint::spin_loop();
        }
    }
}

/// A statistic, as wide as the processor can update atomically. It orders nothing, so loom need
/// not see it.
pub(crate) struct Counter(AtomicCount);

#[cfg(target_has_atomic = "64")]
type AtomicCount = core::sync::atomic::AtomicU64;
#[cfg(not(target_has_atomic = "64"))]
type AtomicCount = AtomicU32;

impl Counter {
    pub(crate) const fn new() -> Self {
        Self(AtomicCount::new(0))
    }

    #[inline]
    pub(crate) fn increment(&self) {
        self.add(1);
    }

    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.0.fetch_add(amount as _, Relaxed);
    }

    /// Cheaper than `increment`, for a counter that one thread writes at a time.
    #[inline]
    pub(crate) fn increment_alone(&self) {
        self.add_alone(1);
    }

    #[inline]
    pub(crate) fn add_alone(&self, amount: u64) {
        self.0.store(self.0.load(Relaxed).wrapping_add(amount as _), Relaxed);
    }

    #[inline]
    #[cfg_attr(target_has_atomic = "64", expect(clippy::useless_conversion))]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed).into()
    }
}

/// `core`'s cell with loom's interface.
#[cfg(not(ctlpool_loom))]
pub(crate) struct UnsafeCell<T>(core::cell::UnsafeCell<T>);

#[cfg(not(ctlpool_loom))]
impl<T> UnsafeCell<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(core::cell::UnsafeCell::new(value))
    }

    #[cfg(feature = "std")]
    #[inline(always)]
    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

#[cfg(ctlpool_loom)]
use loom::sync::{Mutex, MutexGuard};
#[cfg(not(feature = "std"))]
use spin::mutex::{SpinMutex as Mutex, SpinMutexGuard as MutexGuard};
#[cfg(all(feature = "std", not(ctlpool_loom)))]
use std::sync::{Mutex, MutexGuard};

/// The lock of the cold paths. No user code runs under it, so it is never poisoned.
pub(crate) struct Lock<T>(Mutex<T>);

#[cfg(feature = "std")]
pub(crate) type Guard<'a, T> = MutexGuard<'a, T>;

impl<T> Lock<T> {
    const_fn! {
        pub(crate) fn new(value: T) -> Self {
            Self(Mutex::new(value))
        }
    }

    #[cfg(not(feature = "std"))]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock()
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.lock_contended())
    }

    #[cfg(feature = "std")]
    #[cold]
    fn lock_contended(&self) -> MutexGuard<'_, T> {
        // The lock is held for nanoseconds. Backing off lets the holder take it many times in a
        // row, where queueing on it would cost a system call each time.
        const TRIES: u32 = if cfg!(ctlpool_loom) { 0 } else { 4 };
        for _ in 0..TRIES {
            back_off();
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
