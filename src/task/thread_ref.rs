//! A reference that a thread lends to the code that it calls.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::thread::LocalKey;

/// A thread-local `Option<&T>`. Unlike `scoped-tls`, reading it compiles to a single load, which
/// every submission pays.
pub(crate) struct ThreadRef<T>(Cell<*const T>);

impl<T> ThreadRef<T> {
    pub(crate) const fn new() -> Self {
        Self(Cell::new(ptr::null()))
    }

    /// Lends `value` for as long as `run` runs or unwinds.
    #[inline(always)]
    pub(crate) fn lend<R>(key: &'static LocalKey<Self>, value: Option<&T>, run: impl FnOnce() -> R) -> R {
        let outer = key.with(|lent| lent.0.replace(value.map_or(ptr::null(), ptr::from_ref)));
        let _restore = scopeguard::guard(outer, |outer| key.with(|lent| lent.0.set(outer)));
        run()
    }

    #[inline(always)]
    pub(crate) fn with<R>(key: &'static LocalKey<Self>, borrow: impl FnOnce(Option<&T>) -> R) -> R {
        // SAFETY: a pointer is set only while `lend`, further up this thread's stack, borrows its value.
        borrow(unsafe { key.with(|lent| lent.0.get()).as_ref() })
    }
}
