//! What a task's handle or waker calls on the pool that the task is in.

use super::context::with_worker_of;
use super::host::Shared;
use super::spawn::resume_on_worker;
use crate::engine::{Host, RunState, Trigger};
use crate::task::{Hold, Home, PanicHook, Stub, Task};

fn withdraw_cancelled(pool: &Shared, task: &Hold) -> Option<Task> {
    if pool.is_all_handed_off() || pool.host.is_forked() {
        // The worker that it was handed to will skip it, and after a fork nobody takes it.
        return None;
    }
    with_worker_of(pool, |worker| {
        Task::filled(|into| pool.host.store.withdraw(task, worker.map(|worker| &worker.local), into))
    })
}

impl Home for Shared {
    fn cancel(&self, task: &Hold) {
        self.count_cancelled();
        if let Some(withdrawn) = withdraw_cancelled(self, task) {
            self.after_cancelled_removal(&withdrawn);
        }
    }

    fn cancel_future(&self, future: &Hold) -> bool {
        !self.host.is_forked() && self.end_future(future, || withdraw_cancelled(self, future))
    }

    fn resume(&self, step: Stub) {
        self.queue_poll(step, None, Trigger::Event);
    }

    #[inline]
    fn resume_here(step: Stub) -> Result<(), Stub> {
        resume_on_worker(step)
    }

    fn panic_hook(&self) -> Option<PanicHook> {
        self.host.hooks.on_panic.clone()
    }

    fn is_stopped(&self) -> bool {
        self.state() >= RunState::Stop
    }

    #[inline]
    fn allows_spinning(&self) -> bool {
        self.host.most_spinners > 0
    }
}
