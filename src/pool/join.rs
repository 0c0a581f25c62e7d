//! Joining a task, which on a worker means running it if nobody else has.

use super::context;
use crate::RunState;
use crate::task::{JoinError, TaskHandle};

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
        if !self.is_finished() {
            self.run_if_queued_here();
        }
        self.wait(None).expect("a wait without a deadline ends with the task")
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
            let task =
                self.while_pending_in(pool, |hold| pool.host.store.withdraw(hold, Some(&worker.lane)))?;
            pool.run_nested(worker.seat, task);
            Some(())
        })
        .is_some()
    }
}
