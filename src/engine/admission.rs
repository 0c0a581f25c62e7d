//! Admission: a new thread below core, else the queue, else a new thread below max.

use super::idle::Urgency;
use super::roster::{NotAdded, UpTo};
use super::{Engine, Host, Local};
use crate::error::Reason;
use crate::platform::Platform;
use crate::queue::{Admission, Origin, Queued, Rank, Refusal, Store};
use crate::sync::Acquire;
use crate::task::Task;

/// Everything about a submission but the task.
pub(crate) struct Submission<'a, H: Host> {
    pub(crate) rank: Rank,
    /// The submitter's own, if it is one of this pool's workers.
    pub(crate) local: Option<&'a Local<H>>,
}

impl<H: Host> Submission<'_, H> {
    #[inline]
    pub(super) fn origin(&self) -> Origin {
        if self.local.is_some() { Origin::Worker } else { Origin::Outside }
    }
}

/// Where a step of admission leaves the task.
enum Step {
    Admitted,
    Refused(Reason, Task),
    /// The pool changed under us.
    Again(Task),
}

impl<H: Host> Engine<H> {
    /// Accepts `task`, or returns it. Policies are the caller's business.
    #[inline]
    pub(crate) fn admit(&self, task: Task, submission: &Submission<'_, H>) -> Result<(), (Reason, Task)> {
        let ctl = self.ctl.load();
        let is_steady = ctl.admits(submission.origin()) && !self.is_below_core() && !self.counts_spare();
        if !is_steady && !H::STARTS_THREADS {
            return Err((Reason::Shutdown, task));
        } else if !is_steady {
            return self.admit_in_full(task, submission);
        }
        match self.enqueue(task, submission) {
            Ok(()) => {
                if self.is_below_core() {
                    self.replace_departed();
                }
                Ok(())
            }
            Err((refusal, task)) if !H::STARTS_THREADS => {
                self.after_refusal(refusal);
                Err((self.refuse(submission), task))
            }
            Err((refusal, task)) => match self.overflow(refusal, task, submission) {
                Step::Admitted => Ok(()),
                Step::Refused(reason, task) => Err((reason, task)),
                Step::Again(task) => self.admit_in_full(task, submission),
            },
        }
    }

    #[inline]
    fn is_below_core(&self) -> bool {
        H::STARTS_THREADS && self.ctl.load().workers() < self.limits.core()
    }

    #[inline(never)]
    fn admit_in_full(&self, mut task: Task, submission: &Submission<'_, H>) -> Result<(), (Reason, Task)> {
        loop {
            match self.try_rules(task, submission) {
                Step::Admitted => return Ok(()),
                Step::Refused(reason, task) => return Err((reason, task)),
                Step::Again(again) => task = again,
            }
        }
    }

    /// The three rules, in order.
    fn try_rules(&self, mut task: Task, submission: &Submission<'_, H>) -> Step {
        if !self.ctl.load().admits(submission.origin()) {
            return Step::Refused(Reason::Shutdown, task);
        }
        if self.is_below_core() {
            match self.start_with(task, submission, UpTo::Core) {
                Ok(()) => return Step::Admitted,
                Err((_, unstarted)) => task = unstarted,
            }
        }
        if self.counts_spare() {
            return self.try_spare_then_thread(task, submission);
        }
        match self.enqueue(task, submission) {
            Ok(()) => Step::Admitted,
            Err((refusal, task)) => self.overflow(refusal, task, submission),
        }
    }

    /// The order of the pools that prefer a thread to the queue.
    fn try_spare_then_thread(&self, mut task: Task, submission: &Submission<'_, H>) -> Step {
        let retirements = self.retirements.load(Acquire);
        if !self.spare.try_take() {
            let (why, unstarted) = match self.start_with(task, submission, UpTo::Max) {
                Ok(()) => return Step::Admitted,
                Err(failure) => failure,
            };
            task = unstarted;
            if why == NotAdded::AtLimit
                && (retirements % 2 == 1 || self.retirements.load(Acquire) != retirements)
            {
                // A retiring worker is no longer spare, but may still have counted against max.
                self.platform().yield_now();
                return Step::Again(task);
            } else if self.enlisted() == 0 {
                return self.without_worker(why, task, submission);
            } else if self.is_handoff() {
                return Step::Refused(self.refuse(submission), task);
            }
            self.spare.borrow();
        }
        let Err((refusal, task)) = self.enqueue(task, submission) else { return Step::Admitted };
        self.spare.give();
        self.overflow(refusal, task, submission)
    }

    #[inline]
    pub(super) fn enqueue(&self, task: Task, submission: &Submission<'_, H>) -> Result<(), (Refusal, Task)> {
        self.store().offer(task, submission.rank, submission.local).map(|queued| self.attend(queued))
    }

    /// Sees that a worker will come for a task that has just been queued.
    #[inline]
    pub(crate) fn attend(&self, queued: Queued) {
        match queued {
            Queued::Ready(Some(admission)) if admission.is_checkpoint() => self.check_backlog(),
            Queued::Ready(_) => self.wake(Urgency::Ordinary),
            Queued::Earliest(due) if !self.alarm.covers(due) => self.wake(Urgency::Ordinary),
            Queued::Earliest(_) | Queued::Later => {}
        }
    }

    /// A searcher or waker that has stalled would otherwise hold up all wake-ups.
    #[cold]
    fn check_backlog(&self) {
        let is_piling_up =
            self.idle.has_sleepers() && self.store().places().held() > Admission::CHECKPOINT_INTERVAL;
        self.wake(if is_piling_up { Urgency::Forced } else { Urgency::Ordinary });
    }

    /// The third rule, for a task that the queue refused.
    #[cold]
    fn overflow(&self, refusal: Refusal, task: Task, submission: &Submission<'_, H>) -> Step {
        self.after_refusal(refusal);
        let up_to = match refusal {
            Refusal::Closed => return Step::Refused(Reason::Shutdown, task),
            Refusal::Dormant => UpTo::One,
            Refusal::Full | Refusal::NoSlot => UpTo::Max,
        };
        match self.start_with(task, submission, up_to) {
            Ok(()) => Step::Admitted,
            Err((why, task)) if refusal == Refusal::Dormant => self.without_worker(why, task, submission),
            Err((_, task)) => Step::Refused(self.refuse(submission), task),
        }
    }

    fn after_refusal(&self, refusal: Refusal) {
        if matches!(refusal, Refusal::NoSlot | Refusal::Closed) {
            // The store may have held a place for a moment.
            self.note_lull();
        }
    }

    fn refuse(&self, submission: &Submission<'_, H>) -> Reason {
        if !self.ctl.load().admits(submission.origin()) {
            return Reason::Shutdown;
        }
        self.wake(Urgency::Forced);
        Reason::Full
    }

    /// The pool had no worker, and this submitter did not give its task to a new one.
    fn without_worker(&self, why: NotAdded, task: Task, submission: &Submission<'_, H>) -> Step {
        let is_decided = || {
            let ctl = self.ctl.load();
            self.enlisted() > 0 || ctl.workers() == 0 || !ctl.admits(submission.origin())
        };
        if self.enlisted() == 0 && (why == NotAdded::Failed || self.host.is_starting_thread()) {
            return Step::Refused(Reason::NoThread, task);
        }
        // Somebody else is starting a thread. To queue now would strand the task if that fails.
        self.changes.wait_until(self.platform(), None, is_decided);
        // A retiring worker shuts the gate while it is still enlisted. Wait for it without spinning.
        drop(self.roster.lock());
        Step::Again(task)
    }

    /// Starts a worker for `task`. A timer stays with the caller, since it has to queue.
    fn start_with(
        &self,
        task: Task,
        submission: &Submission<'_, H>,
        up_to: UpTo,
    ) -> Result<(), (NotAdded, Task)> {
        let is_timer = H::HAS_TIMERS && submission.rank.due().is_some();
        if is_timer && up_to == UpTo::Max {
            return Err((NotAdded::AtLimit, task));
        }
        let admits = |ctl: super::ctl::Snapshot| ctl.admits(submission.origin());
        if is_timer {
            return Err((self.add_worker(up_to, admits, &mut None).err().unwrap_or(NotAdded::AtLimit), task));
        }
        let mut first = Some(task);
        let added = self.add_worker(up_to, admits, &mut first);
        added.err().zip(first).map_or(Ok(()), Err)
    }
}
