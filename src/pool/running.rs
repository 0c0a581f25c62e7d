//! `running()`, and the calls by which a worker posts its tasks for it. `boards.rs` says how.

use std::time::Duration;

use super::context::WorkerContext;
use super::hooks::Nesting;
use super::{PoolHandle, RunningTask};
use crate::task::Label;

impl PoolHandle {
    /// What each busy worker runs, longest first. No worker ever waits for this call.
    ///
    /// A worker that runs a labelled task inside another, by joining it, is listed with the inner one.
    ///
    /// ```
    /// # let pool = ctlpool::ThreadPool::single();
    /// for task in pool.running().iter().filter(|task| task.elapsed().as_secs() >= 10) {
    ///     eprintln!("{:?} is stuck on {:?}", task.label(), task.thread_name());
    /// }
    /// ```
    pub fn running(&self) -> Vec<RunningTask> {
        let host = &self.shared.host;
        if host.launcher.is_forked() {
            return Vec::new();
        }
        host.boards.read(|| self.shared.busy_seats(), &*host.platform)
    }
}

impl WorkerContext {
    /// Posts a task without notes that this worker starts from its loop.
    pub(super) fn post_plain(&self, label: Option<Label>, start: Duration) {
        self.poster.post_plain(&self.pool.host.boards, self.pool.progress_of(self.seat), label, start);
    }

    /// Posts a task with notes. A nested one stays posted until the result is dropped.
    #[inline]
    pub(super) fn post_label(&self, label: Option<Label>, start: Duration, nesting: Nesting) -> impl Sized {
        self.poster.post_label(
            &self.pool.host.boards,
            self.pool.progress_of(self.seat),
            label,
            start,
            nesting,
        )
    }
}
