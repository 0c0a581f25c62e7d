//! Draining a pool: finishing the accepted work and all that it submits, within a time limit.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, thread};

use super::host::Shared;
use super::{PoolHandle, Terminated, context};
use crate::platform::{Platform, StdPlatform, deadline_after};
use crate::queue::Kept;
use crate::task::{Hold, Task, TaskHandle, Whereabouts, interrupt};

impl PoolHandle {
    /// Refuses outside submissions, and waits for the accepted tasks and futures, and all that they
    /// submit. It is what dropping does, for a pool that is never dropped.
    ///
    /// After `limit` it acts as [`shutdown_now`](Self::shutdown_now), and returns the tasks that never
    /// started. It waits no longer, so tasks may still be running. An empty list does not mean that all
    /// finished, since started futures are dropped and not returned: check their handles, or
    /// [`stats`](Self::stats)`().cancelled`.
    ///
    /// Called from one of the pool's tasks, it waits for the other workers. The tasks that wait for the
    /// caller's key cannot start, and are returned.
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
        self.wait_for_drain(limit);
        self.shutdown_now()
    }

    fn wait_for_drain(&self, limit: Duration) {
        if context::with_worker_of(&self.shared, |worker| worker.is_some())
            && !self.shared.host.launcher.is_forked()
        {
            self.shared.wait_for_other_workers(deadline_after(&StdPlatform, limit));
        } else {
            self.has_terminated_within(limit);
        }
    }

    /// As [`drain`](Self::drain), but waits without blocking the thread, on any runtime. The pool refuses
    /// outsiders from this call on, and `limit` counts from it.
    ///
    /// Awaited by one of the pool's own futures, it waits for all but that future, which is then dropped
    /// at its next suspension.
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
    /// It resolves when there is no point in waiting longer. Cancelling it ends the thread.
    alarm: Option<crate::CancelOnDrop<()>>,
}

impl Future for Drain {
    type Output = Vec<Task>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Vec<Task>> {
        let Self { pool, terminated, deadline, alarm } = self.get_mut();
        if terminated.poll_with(context.waker()).is_pending() {
            *alarm = alarm.take().or_else(|| Some(start_alarm(pool, *deadline)?.cancel_on_drop()));
            let Some(alarm) = alarm else { return Poll::Pending };
            let _ = std::task::ready!(Pin::new(alarm).poll(context));
        }
        *alarm = None;
        Poll::Ready(pool.shutdown_now())
    }
}

/// A task on a thread of its own, which ends at `deadline`. If this thread is polling a future of the
/// pool, which keeps that from terminating, the task also ends once only that future is left.
fn start_alarm(pool: &PoolHandle, deadline: Option<Duration>) -> Option<TaskHandle<()>> {
    let is_own_future =
        |task: &&Hold| task.is_future() && task.whereabouts(&*pool.shared) == Whereabouts::InPool;
    let own_future = interrupt::with_running(|running| running.filter(is_own_future).map(Hold::observe));
    if own_future.is_none() && deadline.is_none() {
        return None;
    }
    let time_left =
        move || deadline.map_or(Duration::MAX, |deadline| deadline.saturating_sub(StdPlatform.now()));
    let shared = Arc::clone(&pool.shared);
    let (task, alarm) = TaskHandle::unbound::<Shared, _>(move || match own_future {
        Some(future) => shared.wait_for_all_but_one_future(deadline, &future),
        None => _ = crate::current::sleep(time_left()),
    });
    if thread::Builder::new().name("ctlpool-drain".to_owned()).spawn(|| task.run()).is_err() {
        // With no thread to be had, this one waits instead.
        pool.wait_for_drain(time_left());
    }
    Some(alarm)
}

impl fmt::Debug for Drain {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Drain").finish_non_exhaustive()
    }
}
