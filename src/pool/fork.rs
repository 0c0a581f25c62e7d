//! Noticing that the process has forked since a pool was built.
//!
//! The child of a `fork` has a copy of the pool but none of its threads, and any of the pool's locks
//! may be held by a thread that is not there. So the child must leave that copy alone.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Rises in the child at each fork. That has only one thread at the time, so no ordering is needed.
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Tells a process from those that are forked from it.
#[derive(Clone, Copy)]
pub(super) struct Generation(usize);

impl Generation {
    /// That of this process.
    pub(super) fn current() -> Self {
        #[cfg(unix)]
        count_forks();
        Self(FORKS.load(Relaxed))
    }

    /// Whether this is the generation of an ancestor of this process.
    #[inline(always)]
    pub(super) fn is_past(self) -> bool {
        cfg!(unix) && self.0 != FORKS.load(Relaxed)
    }
}

#[cfg(unix)]
fn count_forks() {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::{Acquire, Release};

    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }

    // A `Once` would hang a child that was forked while it ran. Racing threads may each register the
    // handler instead, which does no harm. If that fails for lack of memory, the next pool tries again.
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    // SAFETY: the handler only changes an atomic, which is allowed in the child of a threaded process.
    if !IS_REGISTERED.load(Acquire) && unsafe { libc::pthread_atfork(None, None, Some(in_child)) } == 0 {
        IS_REGISTERED.store(true, Release);
    }
}
