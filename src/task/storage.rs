//! A few words that hold a value of any type.

#![allow(unsafe_code)]

use core::mem::MaybeUninit;

/// Holds a value in place if it fits, and in a box otherwise. It neither knows the type nor drops
/// the value.
#[repr(C, align(8))]
pub(super) struct Storage<const WORDS: usize>(MaybeUninit<[u64; WORDS]>);

impl<const WORDS: usize> Storage<WORDS> {
    pub(super) const fn empty() -> Self {
        Self(MaybeUninit::uninit())
    }

    pub(super) const fn fits<T>() -> bool {
        size_of::<T>() <= size_of::<Self>() && align_of::<T>() <= align_of::<Self>()
    }

    pub(super) const fn needs_drop<T>() -> bool {
        core::mem::needs_drop::<T>() || !Self::fits::<T>()
    }

    /// # Safety
    ///
    /// `to` is valid for writing.
    #[inline(always)]
    pub(super) unsafe fn copy_to(&self, to: *mut Self) {
        if cfg!(not(feature = "std")) {
            // SAFETY: the caller's promise.
            return unsafe { to.copy_from_nonoverlapping(self, 1) };
        }
        let (from, to) = (self.0.as_ptr().cast::<MaybeUninit<u64>>(), to.cast::<MaybeUninit<u64>>());
        // A wide load of bytes that were just stored in narrower pieces stalls. Volatile reads keep
        // the compiler from widening these.
        // SAFETY: both hold this many words.
        (0..WORDS).for_each(|word| unsafe { to.add(word).write(from.add(word).read_volatile()) });
    }

    /// Stores `value`, forgetting whatever was there.
    #[inline]
    pub(super) fn put<T>(&mut self, value: T) {
        #[cfg(feature = "std")]
        if !Self::fits::<T>() {
            // SAFETY: a box is one word, which fits.
            return unsafe { self.0.as_mut_ptr().cast::<Box<T>>().write(Box::new(value)) };
        }
        assert!(Self::fits::<T>());
        // SAFETY: size and alignment were just checked.
        unsafe { self.0.as_mut_ptr().cast::<T>().write(value) }
    }

    /// # Safety
    ///
    /// A `T` was put here and has not been taken.
    #[inline]
    pub(super) unsafe fn take<T>(&mut self) -> T {
        #[cfg(feature = "std")]
        if !Self::fits::<T>() {
            // SAFETY: `put` boxed this type.
            return *unsafe { self.0.as_ptr().cast::<Box<T>>().read() };
        }
        // SAFETY: `put` wrote this type in place.
        unsafe { self.0.as_ptr().cast::<T>().read() }
    }

    /// # Safety
    ///
    /// As for `take`.
    pub(super) unsafe fn drop_as<T>(&mut self) {
        // SAFETY: the caller's promise.
        drop(unsafe { self.take::<T>() });
    }

    /// # Safety
    ///
    /// As for `take`.
    #[cfg(feature = "std")]
    #[inline]
    pub(super) unsafe fn as_ptr<T>(&self) -> *const T {
        if !Self::fits::<T>() {
            // SAFETY: `put` boxed this type.
            return unsafe { &raw const **self.0.as_ptr().cast::<Box<T>>() };
        }
        self.0.as_ptr().cast()
    }
}
