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
use std::task::Poll;
use std::time::Duration;

use super::context::with_worker;
use super::identity::with_value;
use crate::platform::{StdPlatform, deadline_after};
use crate::task::interrupt::{self, Listener};
use crate::task::{Home, block_on, with_inherited_pool};

pub use super::on_cancel::OnCancel;

/// Whether the running task's handle was cancelled, it has reached its
/// [time limit](crate::Options::time_limit), or its pool has been stopped with `shutdown_now`. A scoped
/// task sees this of the task that made its scope. Outside a task it is false.
#[doc(alias = "isInterrupted")]
pub fn is_cancelled() -> bool {
    interrupt::is_interrupted() || with_pools(|pools| pools.iter().flatten().any(|pool| pool.is_stopped()))
}

/// Whether the running task has reached its time limit, which is one of the reasons for [`is_cancelled`].
pub fn is_timed_out() -> bool {
    interrupt::is_timed_out()
}

/// The number of the worker that this thread is, or `None` on any other thread.
///
/// No two workers of a pool have the same number at once, and a new worker gets the lowest that is free.
/// So it is below the most threads that the pool has ever been allowed, and can index a table of them.
pub fn worker_index() -> Option<usize> {
    with_worker(|worker| worker.map(|worker| worker.seat.index()))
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
    let mut listener = None;
    let cancelled = block_on(deadline_after(&StdPlatform, duration), |waker| {
        listener.get_or_insert_with(|| with_pools(|pools| Listener::new(pools, waker)));
        if is_cancelled() { Poll::Ready(()) } else { Poll::Pending }
    });
    cancelled.is_none()
}

/// Calls `callback` once, as soon as [`is_cancelled`] holds, unless the result has been dropped by then.
/// It is for a task that blocks in a call which can only be ended from outside.
///
/// The callback runs on the thread that cancels the task or stops the pool, or on the pool's thread for
/// time limits, so it should be brief. If the task has been told to stop already, it runs here and now.
/// Its panic goes to [`on_panic`](crate::Builder::on_panic). Outside a task it never runs.
///
/// ```
/// use std::io::{self, Read};
/// use std::net::{Shutdown, TcpStream};
///
/// fn read_reply(mut stream: TcpStream) -> io::Result<Vec<u8>> {
///     let same_stream = stream.try_clone()?;
///     let _registered = ctlpool::current::on_cancel(move || _ = same_stream.shutdown(Shutdown::Both));
///     let mut reply = Vec::new();
///     stream.read_to_end(&mut reply)?;
///     Ok(reply)
/// }
/// ```
pub fn on_cancel(callback: impl FnOnce() + Send + 'static) -> OnCancel {
    let registered = with_pools(|pools| OnCancel::new(pools, Box::new(callback)));
    if is_cancelled() {
        registered.call();
    }
    registered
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
