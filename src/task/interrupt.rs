//! Telling a running task to stop, even in its sleep.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;

use super::{Cell, Home, ThreadRef, block_on};

thread_local!(static RUNNING: ThreadRef<Cell> = const { ThreadRef::new() });

/// Sleeping tasks, by the address of something that can interrupt them and of their own frame.
type Sleepers = BTreeMap<(usize, usize), Waker>;
static SLEEPERS: Mutex<Sleepers> = Mutex::new(BTreeMap::new());

fn sleepers() -> MutexGuard<'static, Sleepers> {
    SLEEPERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn address<T: ?Sized>(of: *const T) -> usize {
    of.addr()
}

/// Runs code that belongs to the task of `cell`, and is told when that is cancelled.
#[inline]
pub(super) fn while_running<R>(cell: Option<&Cell>, run: impl FnOnce() -> R) -> R {
    // Loom's threads share the real thread's locals.
    if cfg!(ctlpool_loom) { run() } else { ThreadRef::lend(&RUNNING, cell, run) }
}

#[inline]
pub(super) fn with_running<R>(use_cell: impl FnOnce(Option<&Cell>) -> R) -> R {
    ThreadRef::with(&RUNNING, use_cell)
}

/// Whether the task on this thread was cancelled through its handle.
pub(crate) fn is_interrupted() -> bool {
    with_running(|cell| cell.is_some_and(Cell::is_interrupted))
}

/// Wakes the tasks that `source`, a cell or a pool, has just told to stop.
pub(crate) fn wake_sleepers<T: ?Sized>(source: *const T) {
    let source = address(source);
    sleepers().range((source, 0)..=(source, usize::MAX)).for_each(|(_, waker)| waker.wake_by_ref());
}

/// Sleeps until `deadline`, and returns false if `is_cancelled` turns true first. The running
/// task's handle and the `pools` can make it so.
pub(crate) fn sleep(
    deadline: Option<Duration>,
    pools: [Option<&dyn Home>; 2],
    is_cancelled: impl Fn() -> bool,
) -> bool {
    let [own, inherited] = pools.map(|pool| pool.map(|pool| address(pool)));
    let sources = [own, inherited, with_running(|cell| cell.map(|cell| address(cell)))];
    let keys = || sources.iter().flatten().map(|&source| (source, address(&sources)));
    let cancelled = block_on(deadline, |waker| {
        sleepers().extend(keys().map(|key| (key, waker.clone())));
        if is_cancelled() { Poll::Ready(()) } else { Poll::Pending }
    });
    keys().for_each(|key| drop(sleepers().remove(&key)));
    cancelled.is_none()
}
