//! What a platform's new thread is given to run.

#![allow(unsafe_code)]

use core::ffi::c_void;
use core::fmt;
use core::ptr::NonNull;

use crate::sync::{Lock, const_fn};

/// A pool that has asked for a thread.
pub(crate) trait WorkerPool: Sync {
    /// Runs the worker of the seat with this index, if that still awaits a thread.
    fn run_seat(&'static self, seat: usize);
}

/// The pool and the seat that a new thread is to work for. It lives in the pool, so that a
/// [`StaticWorker`] can be one pointer to it.
pub(crate) struct WorkerEntry(Lock<Option<(&'static dyn WorkerPool, usize)>>);

impl WorkerEntry {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(Lock::new(None))
        }
    }

    pub(crate) fn worker(&'static self, pool: &'static dyn WorkerPool, seat: usize) -> StaticWorker {
        *self.0.lock() = Some((pool, seat));
        StaticWorker(self)
    }
}

/// The work of one thread, which [`Platform::start_thread`](super::Platform::start_thread) starts.
#[must_use = "the pool's tasks wait until this is run"]
pub struct StaticWorker(&'static WorkerEntry);

impl StaticWorker {
    /// Runs tasks until the worker retires or the pool is finished. The thread should then end.
    pub fn run(self) {
        let entry = *self.0.0.lock();
        if let Some((pool, seat)) = entry {
            pool.run_seat(seat);
        }
    }

    /// Turns the worker into the one argument that a C thread function takes.
    pub fn into_raw(self) -> *mut c_void {
        NonNull::from(self.0).as_ptr().cast()
    }

    /// Undoes [`into_raw`](Self::into_raw).
    ///
    /// # Safety
    ///
    /// `raw` came from `into_raw`.
    pub unsafe fn from_raw(raw: *mut c_void) -> Self {
        // SAFETY: by the caller's promise it is a `&'static WorkerEntry`.
        Self(unsafe { &*raw.cast() })
    }
}

impl fmt::Debug for StaticWorker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("StaticWorker").finish_non_exhaustive()
    }
}
