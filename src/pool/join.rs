//! Joining a task, which on a worker means running it if nobody else has.

use std::sync::Arc;
use std::time::Duration;

use super::context;
use crate::RunState;
use crate::platform::{StdPlatform, deadline_after};
use crate::queue::Took;
use crate::task::{JoinError, Task, TaskHandle, block_on_platform};

/// When a worker looks again for a task that may yet be queued. Nobody tells it of that.
pub(super) fn next_look() -> Option<Duration> {
    deadline_after(&StdPlatform, Duration::from_millis(10))
}

impl<T> TaskHandle<T> {
    /// Waits for the task, and returns its value.
    ///
    /// On a worker of the pool where the task is still queued, this runs that task, and no other,
    /// on the spot. A pool therefore cannot deadlock by joining its own tasks.
    ///
    /// # Errors
    ///
    /// If the task panicked, or will never run.
    #[doc(alias = "get")]
    #[inline]
    pub fn join(mut self) -> Result<T, JoinError> {
        while !self.is_finished() {
            self.wait_until_due_here();
            if self.run_if_queued_here() || !self.may_yet_queue_here() {
                break;
            } else if let Some(outcome) = self.wait(next_look()) {
                return outcome;
            }
        }
        self.wait(None).expect("a wait without a deadline ends with the task")
    }

    /// Whether the task is this worker's pool's, and has not started. It may be with a submitter, or
    /// with a new thread that will fail.
    pub(super) fn may_yet_queue_here(&mut self) -> bool {
        context::with_worker(|worker| self.while_pending_in(&*worker?.pool, |_| Some(()))).is_some()
    }

    /// If the task is a timer of this worker's pool, waits until it is due or has ended.
    fn wait_until_due_here(&mut self) {
        context::with_worker(|worker| {
            let pool = &*worker?.pool;
            let timers = pool.host.store.timers()?;
            let due = self.while_pending_in(pool, |hold| timers.due_of(hold))?;
            crate::platform::without_timer_slack(|| {
                block_on_platform(Some(Arc::clone(&pool.host.platform)), Some(due), |waker| {
                    self.poll_finished(waker)
                })
            })
        });
    }

    /// Returns whether this thread is a worker of the task's pool, and took the task.
    pub(super) fn run_if_queued_here(&mut self) -> bool {
        context::with_worker(|worker| {
            let worker = worker?;
            let pool = &*worker.pool;
            // A task that is handed off has its worker, and a stopped pool starts no task.
            if pool.host.queue.is_handoff() || pool.state() >= RunState::Stop {
                return None;
            }
            let mut task = Task::empty();
            self.while_pending_in(pool, |hold| {
                let store = &pool.host.store;
                let due = store.timers().and_then(|timers| timers.due_of(hold));
                let is_due = due.is_none_or(|due| due <= pool.host.platform.now());
                (is_due && store.withdraw(hold, Some(&worker.lane), &mut task) == Took::Task).then_some(())
            })?;
            pool.after_removal();
            // Only a periodic body itself may end its series.
            let _ = super::watch_for_stop(|| pool.run_nested(worker.seat, &mut task));
            Some(())
        })
        .is_some()
    }
}
