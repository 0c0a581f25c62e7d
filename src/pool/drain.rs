//! Draining a pool: finishing the accepted work and all that it submits, within a time limit.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, thread};

use super::host::Shared;
use super::{PoolHandle, Terminated, context};
use crate::platform::{Platform, StdPlatform, deadline_after};
use crate::queue::Kept;
use crate::task::{Task, TaskHandle};

impl PoolHandle {
    /// Refuses outside submissions, and waits for the accepted tasks and futures, and all that they
    /// submit. It is what dropping does, for a pool that is never dropped.
    ///
    /// After `limit` it acts as [`shutdown_now`](Self::shutdown_now), and returns the tasks that never
    /// started. It waits no longer, so tasks may still be running. An empty list does not mean that all
    /// finished, since started futures are dropped and not returned: check their handles, or
    /// [`stats`](Self::stats)`().cancelled`.
    ///
    /// Called from one of the pool's tasks, it waits for the other workers. If a task is waiting for the
    /// caller's key, it can wait the whole of `limit`, since that task cannot start.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = ctlpool::ThreadPool::fixed(2)?;
    /// let handle = pool.handle();
    /// pool.execute(move || handle.execute(|| println!("still accepted")).unwrap())?;
    /// assert!(pool.drain(std::time::Duration::from_secs(30)).is_empty());
    /// # Ok(()) }
    /// ```
    pub fn drain(&self, limit: Duration) -> Vec<Task> {
        self.begin_draining();
        if context::with_worker_of(&self.shared, |worker| worker.is_some())
            && !self.shared.host.launcher.is_forked()
        {
            self.shared.wait_for_other_workers(deadline_after(&StdPlatform, limit));
        } else {
            self.has_terminated_within(limit);
        }
        self.shutdown_now()
    }

    /// As [`drain`](Self::drain), but waits without blocking the thread, on any runtime. The pool refuses
    /// outsiders from this call on, and `limit` counts from it.
    ///
    /// Await it outside the pool. One of the pool's own futures would wait for itself, until `limit`.
    pub fn drain_async(&self, limit: Duration) -> Drain {
        self.begin_draining();
        let deadline = deadline_after(&StdPlatform, limit);
        Drain { pool: self.clone(), terminated: self.terminated(), deadline, alarm: None }
    }

    pub(super) fn begin_draining(&self) {
        if !self.shared.host.launcher.is_forked() {
            self.shared.drain();
            self.cancel_timers(Kept::DUE);
        }
    }
}

/// A future that yields the tasks that a draining pool did not start in time.
///
/// If it is dropped first, the pool goes on draining with no limit. While it is pending, a thread of its
/// own sleeps until the limit, since the pool's workers may all be stuck.
#[must_use = "the pool is not stopped at the limit unless this is awaited"]
pub struct Drain {
    pool: PoolHandle,
    terminated: Terminated,
    /// On the system's clock.
    deadline: Option<Duration>,
    /// It resolves at the deadline. Cancelling it ends the thread.
    alarm: Option<crate::CancelOnDrop<bool>>,
}

impl Future for Drain {
    type Output = Vec<Task>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Vec<Task>> {
        let Self { pool, terminated, deadline, alarm } = self.get_mut();
        if terminated.poll_with(context.waker()).is_pending() {
            let Some(deadline) = *deadline else { return Poll::Pending };
            let alarm = alarm.get_or_insert_with(|| start_alarm(pool, deadline).cancel_on_drop());
            let _ = std::task::ready!(Pin::new(alarm).poll(context));
        }
        *alarm = None;
        Poll::Ready(pool.shutdown_now())
    }
}

/// A task that sleeps until `deadline`, on a thread of its own. With no thread to be had, this one
/// waits for the pool instead.
fn start_alarm(pool: &PoolHandle, deadline: Duration) -> TaskHandle<bool> {
    let time_left = move || deadline.saturating_sub(StdPlatform.now());
    let (task, alarm) = TaskHandle::unbound::<Shared, _>(move || crate::current::sleep(time_left()));
    if thread::Builder::new().name("ctlpool-drain".to_owned()).spawn(|| task.run()).is_err() {
        pool.has_terminated_within(time_left());
    }
    alarm
}

impl fmt::Debug for Drain {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Drain").finish_non_exhaustive()
    }
}
