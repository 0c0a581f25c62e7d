//! Admitting once: capacity and policy apply at the door, and the later steps of admitted work are
//! never refused.
//!
//! Such work *holds a place* while it is not in the queue: a future for its whole life, a task while
//! it waits for its key, and a periodic task from the end of one run. A held place counts against the
//! limit, keeps the last worker from retiring, and keeps a pool that is shut down from terminating. So
//! `queue_step` needs to ask nobody. The place is freed when a worker takes the step, as for any task,
//! except that a future keeps its own until it ends.

use super::{Engine, Host, Local, Submission};
use crate::error::Reason;
use crate::queue::{Origin, Rank, Refusal, Standing, Store, UNLIMITED};
use crate::task::Task;

/// What makes a step ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trigger {
    /// Something on a thread that may go on with other work.
    Event,
    /// The end of the step before, on a worker that runs no user code before it looks for its next task.
    Yield,
}

/// A way into the pool for a task that must pass something else too, such as its key. The policies
/// try again through it.
pub(crate) trait Entrance<H: Host> {
    /// As `Engine::admit`. `submission` has no entrance.
    fn admit(&self, task: &mut Task, submission: Submission<'_, H>) -> Result<(), Reason>;
}

impl<H: Host> Engine<H> {
    /// Takes a place for a task that is to wait outside the queue. It runs no user code.
    pub(crate) fn hold_place(&self, submission: Submission<'_, H>) -> Result<(), Refusal> {
        if !self.ctl.load().admits(submission.origin()) {
            return Err(Refusal::Closed);
        } else if submission.standing == Standing::PastLimit {
            return self.hold_place_past_limit(submission.origin());
        } else if !self.is_handoff() {
            return self.store().reserve_place(submission.local, submission.standing);
        }
        // A hand-off has no places to count, so the task stands in for a thread that it could have had.
        let busy = self.live_workers().saturating_sub(self.free_workers.permits().max(0).cast_unsigned());
        let limit = self.limits.max().saturating_sub(busy).min(UNLIMITED);
        self.store().places().reserve(|| limit, submission.origin()).map(drop)
    }

    /// As `hold_place`, whatever the limit. The gate still applies.
    pub(crate) fn hold_place_past_limit(&self, origin: Origin) -> Result<(), Refusal> {
        self.store().places().reserve(|| UNLIMITED, origin).map(drop)
    }

    /// Whether the pool would take a task from `origin`, given room.
    #[inline]
    pub(crate) fn check_open(&self, origin: Origin) -> Result<(), Reason> {
        if self.host.is_forked() {
            Err(Reason::Forked)
        } else if self.ctl.load().admits(origin) {
            Ok(())
        } else {
            Err(Reason::Shutdown)
        }
    }

    /// Does what must follow a `refusal` of `hold_place`, and says what the submitter is to be told.
    /// With `None` it is to try again. This may run user code.
    pub(crate) fn explain(&self, refusal: Refusal, origin: Origin) -> Option<Reason> {
        self.check_for_idleness();
        match refusal {
            Refusal::Closed => Some(Reason::Shutdown),
            Refusal::Dormant => self.await_first_worker(origin),
            Refusal::Full if H::drop_expired(self) => None,
            Refusal::Full | Refusal::NoSlot => {
                self.grow_for_held_places();
                Some(self.refuse(origin))
            }
        }
    }

    /// Takes a place past the gate and the limit, for the next step of the task that this worker runs.
    pub(crate) fn hold_place_for_next_step(&self) {
        self.store().places().force();
    }

    /// Frees the place of work that has ended outside the queue.
    #[inline]
    pub(crate) fn release_place(&self) {
        self.store().places().free();
        self.announce_room();
        self.after_place_freed();
    }

    /// Queues a step of work that holds a place, whatever the limit and the state of the pool. With
    /// `local` it may go to that worker's deque.
    ///
    /// It fails only without memory, or for a timer that the store no longer keeps. The place has then
    /// been freed, and the task is left with the caller.
    #[inline]
    pub(crate) fn queue_step(
        &self,
        task: &mut Task,
        rank: &Rank,
        local: Option<&Local<H>>,
        trigger: Trigger,
    ) -> Result<(), Refusal> {
        if self.counts_free_workers() {
            self.free_workers.borrow();
        }
        let cell = task.stub().map(|stub| stub.address());
        let queued = self.store().push_held(task, rank, local).inspect_err(|_| {
            self.store().places().free();
            self.after_removal();
        })?;
        self.tell_stopper();
        cell.into_iter().for_each(|cell| self.wake_joiner_of(cell));
        // After a yield, this worker takes the step or else a task that another has been woken for.
        if trigger != Trigger::Yield {
            self.wake_for(queued);
            if self.is_short_of_workers() {
                self.replace_departed();
            } else {
                self.grow_for_steps();
            }
        }
        Ok(())
    }

    /// Where threads come before the queue, starts one if a queued task has no free worker.
    #[inline]
    fn grow_for_steps(&self) {
        if self.counts_free_workers() && self.free_workers.permits() < 0 {
            self.add_worker_up_to_max();
        }
    }

    /// The third rule of admission, for work that needs a place and so cannot go to the new thread
    /// itself. The thread makes room if there are tasks that it can take.
    pub(super) fn grow_for_held_places(&self) {
        if !self.idle.has_sleepers() && self.store().has_ready(crate::queue::Effort::Quick) {
            self.add_worker_up_to_max();
        }
    }

    /// The overflow policy: queues a task past the limit, as if it were a step of work that is in.
    #[inline(never)]
    pub(crate) fn admit_past_limit(
        &self,
        task: &mut Task,
        submission: Submission<'_, H>,
    ) -> Result<(), Reason> {
        let submission = Submission { standing: Standing::PastLimit, ..submission };
        if let Some(entrance) = submission.entrance {
            return entrance.admit(task, Submission { entrance: None, ..submission });
        }
        while let Err(refusal) = self.hold_place(submission) {
            self.explain(refusal, submission.origin()).map_or(Ok(()), Err)?;
        }
        self.queue_step(task, submission.rank, submission.local, Trigger::Event)
            .map_err(|refusal| if refusal == Refusal::Closed { Reason::Shutdown } else { Reason::Full })
    }
}
