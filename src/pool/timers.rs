//! What a pool does besides, if its queue is a timer wheel.

use std::time::Duration;

use super::PoolHandle;
use super::options::Marks;
use crate::queue::{Kept, Rank};
use crate::task::Claim;
use crate::{Rejected, RunState, Task, TaskHandle};

impl PoolHandle {
    /// `submit` after a delay, without the cost of going through `Options`.
    #[inline]
    pub(crate) fn submit_timer<F, T>(&self, delay: Duration, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (mut task, handle) = TaskHandle::new(&self.shared, closure);
        self.dispatch_timer(&mut task, delay).map(|()| handle)
    }

    /// The time on the pool's clock once `delay` has passed.
    #[inline]
    pub(crate) fn after(&self, delay: Duration) -> Duration {
        self.shared.host.platform.now().saturating_add(delay)
    }

    fn dispatch_timer(&self, task: &mut Task, delay: Duration) -> Result<(), Rejected> {
        let rank = &Rank::Due(self.after(delay));
        self.annotate(task, rank, &Marks::NONE);
        self.dispatch(task, rank, None)
    }

    /// Changes which timers outlive `shutdown`, and applies that if it has been called.
    pub(crate) fn keep_after_shutdown(&self, change: impl FnOnce(&mut Kept)) {
        if self.shared.host.launcher.is_forked() {
            return;
        }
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
        if self.shared.host.store.timers().is_none() {
            // `after_removal` would count a free worker that does not exist.
            return;
        }
        // Destructors run last, with no place held: one may stop the pool, or wait for it.
        let swept = self.shared.host.store.sweep(kept);
        let claims: Vec<_> = swept.into_iter().filter_map(|task| self.claim_to_cancel(task)).collect();
        self.shared.after_removal();
        claims.into_iter().for_each(|claim| self.drop_contained(claim));
    }

    /// Queues the next run of a series from the worker that made the last, whatever the limit.
    pub(crate) fn rearm(&self, mut task: Task, rank: Rank) {
        self.annotate(&mut task, &rank, &Marks::NONE);
        match self.shared.host.store.rearm(task, rank) {
            Ok(queued) => self.shared.attend(queued),
            Err(task) => {
                self.drop_contained(self.claim_to_cancel(task));
                self.shared.after_removal();
            }
        }
    }

    /// A panic in the destructor goes to `on_panic` and no further.
    pub(crate) fn drop_contained<T>(&self, value: T) {
        self.shared.host.hooks.contain(|| drop(value));
    }

    fn claim_to_cancel(&self, task: Task) -> Option<Claim> {
        let claim = self.shared.host.hooks.contain(|| task.split_notes().1.take_stub()?.claim())??;
        self.shared.count_cancelled();
        Some(claim.cancelled())
    }
}
