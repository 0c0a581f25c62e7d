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

use super::context::{with_value, with_worker};
use crate::RunState;
use crate::platform::{StdPlatform, deadline_after};
use crate::task::interrupt;

/// Whether the running task's handle was cancelled, or its pool has been stopped with
/// `shutdown_now`. Outside a task it is false.
#[doc(alias = "isInterrupted")]
pub fn is_cancelled() -> bool {
    interrupt::is_interrupted()
        || with_worker(|worker| worker.is_some_and(|worker| worker.pool.state() >= RunState::Stop))
}

/// Sleeps for `duration` and returns true, or returns false as soon as [`is_cancelled`] holds.
pub fn sleep(duration: Duration) -> bool {
    let pool = with_worker(|worker| worker.map(|worker| interrupt::address(&worker.pool.host)));
    interrupt::sleep(deadline_after(&StdPlatform, duration), pool, is_cancelled)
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
