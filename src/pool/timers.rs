//! What a pool does besides, if its queue is a timer wheel.

use super::{PoolHandle, context};
use crate::queue::{Kept, Rank};
use crate::{RunState, Task};

impl PoolHandle {
    /// Changes which timers outlive `shutdown`, and applies that if it has been called.
    pub(crate) fn keep_after_shutdown(&self, change: impl FnOnce(&mut Kept)) {
        let mut kept = self.shared.host.kept_after_shutdown.lock();
        change(&mut kept);
        let (now_kept, state) = (*kept, self.state());
        drop(kept);
        if state != RunState::Running {
            self.cancel_timers(now_kept);
        }
    }

    /// Cancels the timers that are not `kept`, and refuses such ones from now on.
    pub(super) fn cancel_timers(&self, kept: Kept) {
        let host = &self.shared.host;
        // The timers keep their places while they are dropped, so a destructor must not wait for the pool.
        context::as_part_of(host.id, || host.store.sweep(kept, |task| self.cancel_unqueued(task)));
        self.shared.after_removal();
    }

    /// Queues the next run of a series from the worker that made the last, whatever the limit.
    pub(crate) fn rearm(&self, mut task: Task, rank: Rank) {
        self.annotate(&mut task, rank, super::options::Marks::NONE);
        match self.shared.host.store.rearm(task, rank) {
            Ok(queued) => self.shared.attend(queued),
            Err(task) => {
                self.cancel_unqueued(task);
                self.shared.after_removal();
            }
        }
    }

    /// A panic in the destructor goes to `on_panic` and no further.
    pub(crate) fn drop_contained<T>(&self, value: T) {
        self.shared.host.hooks.contain(|| drop(value));
    }

    fn cancel_unqueued(&self, task: Task) {
        self.shared.host.hooks.contain(|| {
            if let Some(claim) = task.split_notes().1.into_stub().ok().and_then(|stub| stub.claim()) {
                self.shared.count_cancelled();
                claim.cancel();
            }
        });
    }
}
