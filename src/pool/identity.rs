//! Telling pools apart, and knowing which one a thread is part of.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::LocalKey;

/// Numbers the pools of a process from 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PoolId(pub(super) usize);

thread_local! {
    /// The pool that cannot finish terminating before this thread moves on. It outlasts the
    /// worker, for the sake of thread-local destructors.
    static PART_OF: Cell<Option<PoolId>> = const { Cell::new(None) };
    /// The pools in which this thread, which need not be a worker, holds up a key's later tasks.
    static HOLDS_KEYS_IN: RefCell<Vec<PoolId>> = const { RefCell::new(Vec::new()) };
}

impl PoolId {
    pub(super) fn next() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// Makes this thread part of the pool until it exits.
    pub(super) fn adopt_thread(self) {
        PART_OF.set(Some(self));
    }

    /// Makes this thread part of the pool while `run` runs.
    pub(super) fn borrow_thread(self, run: impl FnOnce()) {
        with_value(&PART_OF, Some(self), run);
    }

    /// Notes that tasks of the pool wait for this thread while `run` runs. They may fill its queue.
    pub(super) fn while_holding_key<R>(self, run: impl FnOnce() -> R) -> R {
        // The list is gone while the thread's locals are being dropped.
        let pushed = HOLDS_KEYS_IN.try_with(|pools| pools.borrow_mut().push(self));
        let _pop = pushed.map(|()| scopeguard::guard((), |()| _ = HOLDS_KEYS_IN.with_borrow_mut(Vec::pop)));
        run()
    }

    pub(super) fn is_key_held_here(self) -> bool {
        HOLDS_KEYS_IN.try_with(|pools| pools.borrow().contains(&self)).unwrap_or(false)
    }

    pub(super) fn has_this_thread(self) -> bool {
        PART_OF.get() == Some(self)
    }
}

/// Sets a thread-local for as long as `run` runs or unwinds.
#[inline]
pub(super) fn with_value<T: Copy, R>(
    key: &'static LocalKey<Cell<T>>,
    value: T,
    run: impl FnOnce() -> R,
) -> R {
    let _restore = scopeguard::guard(key.replace(value), |old| key.set(old));
    run()
}
