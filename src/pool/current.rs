//! What a running task can ask about itself.
//!
//! Rust cannot interrupt a thread, so a long task looks for itself whether it is still wanted.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use std::time::Duration;
//! use ctlpool::{ThreadPool, current};
//!
//! let pool = ThreadPool::single();
//! pool.execute(|| while current::sleep(Duration::from_secs(5)) { /* poll something */ })?;
//! pool.shutdown_now();
//! assert!(pool.await_termination(Duration::MAX));
//! # Ok(()) }
//! ```

use std::cell::Cell;
use std::time::Duration;

use super::context::with_worker;
use super::identity::with_value;
use crate::platform::{StdPlatform, deadline_after};
use crate::task::{Home, interrupt, with_inherited_pool};

/// Whether the running task's handle was cancelled, or its pool has been stopped with
/// `shutdown_now`. A scoped task sees this of the task that made its scope. Outside a task it is false.
#[doc(alias = "isInterrupted")]
pub fn is_cancelled() -> bool {
    interrupt::is_interrupted() || with_pools(|pools| pools.iter().flatten().any(|pool| pool.is_stopped()))
}

/// The pools whose stopping concerns the running task: its own, and that of its scope's maker.
fn with_pools<R>(use_pools: impl FnOnce([Option<&dyn Home>; 2]) -> R) -> R {
    with_worker(|worker| {
        with_inherited_pool(|inherited| {
            use_pools([worker.map(|worker| &*worker.pool as &dyn Home), inherited])
        })
    })
}

/// Sleeps for `duration` and returns true, or returns false as soon as [`is_cancelled`] holds.
pub fn sleep(duration: Duration) -> bool {
    with_pools(|pools| interrupt::sleep(deadline_after(&StdPlatform, duration), pools, is_cancelled))
}

thread_local! {
    static STOPS_REPEATING: Cell<bool> = const { Cell::new(false) };
}

/// Makes this run of a periodic task its last. Anywhere else it does nothing.
pub fn stop_repeating() {
    STOPS_REPEATING.set(true);
}

/// Calls `body`, and returns besides whether it called [`stop_repeating`].
pub(crate) fn watch_for_stop<R>(body: impl FnOnce() -> R) -> (R, bool) {
    with_value(&STOPS_REPEATING, false, || (body(), STOPS_REPEATING.get()))
}
