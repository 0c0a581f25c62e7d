//! Admission: a new thread below core, else the queue, else a new thread below max.

use super::idle::Wake;
use super::roster::{NotAdded, UpTo};
use super::{Engine, Host, Local};
use crate::error::Reason;
use crate::queue::{Grant, Origin, Queued, Rank, Refusal, Standing, Store};
use crate::sync::Acquire;
use crate::task::Task;

/// Everything about a submission but the task.
pub(crate) struct Submission<'a, H: Host> {
    pub(crate) rank: &'a Rank,
    /// The submitter's own, if it is one of this pool's workers.
    pub(crate) local: Option<&'a Local<H>>,
    pub(crate) standing: Standing,
    /// What the task must enter through, if not the queue itself.
    #[cfg(feature = "std")]
    pub(crate) entrance: Option<&'a dyn super::Entrance<H>>,
}

impl<H: Host> Clone for Submission<'_, H> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<H: Host> Copy for Submission<'_, H> {}

impl<'a, H: Host> Submission<'a, H> {
    #[inline(always)]
    pub(crate) fn new(rank: &'a Rank, local: Option<&'a Local<H>>) -> Self {
        Self {
            rank,
            local,
            standing: Standing::Ordinary,
            #[cfg(feature = "std")]
            entrance: None,
        }
    }

    /// It is known at compile time to be false for a plain task.
    #[inline(always)]
    fn has_entrance(self) -> bool {
        #[cfg(feature = "std")]
        return self.entrance.is_some();
        #[cfg(not(feature = "std"))]
        false
    }

    #[inline]
    pub(crate) fn origin(self) -> Origin {
        if self.local.is_some() { Origin::Worker } else { Origin::Outside }
    }
}

/// Where a step of admission leaves the task.
enum Verdict {
    Admitted,
    Refused(Reason),
    /// The pool changed under us.
    Again,
}

impl<H: Host> Engine<H> {
    /// Accepts `task` and leaves it empty, or says why not. Policies are the caller's business.
    #[cfg_attr(feature = "std", inline(always))]
    pub(crate) fn admit(&self, task: &mut Task, submission: Submission<'_, H>) -> Result<(), Reason> {
        let is_steady = !submission.has_entrance()
            && self.ctl.load().admits(submission.origin())
            && !self.is_below_core()
            && !self.counts_free_workers()
            && !self.host.is_forked();
        if !is_steady {
            return self.admit_in_full(None, task, submission);
        } else if let Err(refusal) = self.enqueue(task, submission) {
            // A saturated pool refuses most tasks, so that must be cheap too.
            let is_saturated = H::STARTS_THREADS
                && refusal == Refusal::Full
                && self.ctl.load().workers() >= self.limits.max();
            if is_saturated && !H::drop_expired(self) {
                return Err(self.refuse(submission.origin()));
            }
            // Once expired tasks have made room, the refusal no longer stands.
            return self.admit_in_full((!is_saturated).then_some(refusal), task, submission);
        } else if self.is_short_of_workers() {
            self.replace_departed();
        }
        Ok(())
    }

    #[cfg_attr(feature = "std", inline(always))]
    fn is_below_core(&self) -> bool {
        H::STARTS_THREADS && self.ctl.load().workers() < self.limits.core()
    }

    /// Goes on from the queue's `refusal`, if it has been asked.
    #[inline(never)]
    pub(super) fn admit_in_full(
        &self,
        refusal: Option<Refusal>,
        task: &mut Task,
        submission: Submission<'_, H>,
    ) -> Result<(), Reason> {
        #[cfg(feature = "std")]
        if let Some(entrance) = submission.entrance {
            return entrance.admit(task, Submission { entrance: None, ..submission });
        }
        if !H::STARTS_THREADS {
            refusal.inspect(|&refusal| self.after_refusal(refusal));
            return Err(self.refuse(submission.origin()));
        }
        let mut verdict = refusal.map_or(Verdict::Again, |refusal| self.overflow(refusal, task, submission));
        loop {
            match verdict {
                Verdict::Admitted => return Ok(()),
                Verdict::Refused(reason) => return Err(reason),
                Verdict::Again => verdict = self.try_rules(task, submission),
            }
        }
    }

    /// The three rules, in order.
    fn try_rules(&self, task: &mut Task, submission: Submission<'_, H>) -> Verdict {
        if self.host.is_forked() {
            return Verdict::Refused(Reason::Forked);
        } else if !self.ctl.load().admits(submission.origin()) {
            return Verdict::Refused(Reason::Shutdown);
        }
        let started = if self.is_below_core() {
            self.start_with(task, submission, UpTo::Core)
        } else {
            Err(NotAdded::AtLimit)
        };
        if started.is_ok() {
            Verdict::Admitted
        } else if self.counts_free_workers() {
            self.try_free_worker_then_thread(task, submission)
        } else if let Err(refusal) = self.enqueue(task, submission) {
            self.overflow(refusal, task, submission)
        } else {
            if self.live_workers() == 0 || (started == Err(NotAdded::AtLimit) && self.is_below_core()) {
                self.replace_departed();
            }
            Verdict::Admitted
        }
    }

    /// The order of the pools that prefer a thread to the queue.
    fn try_free_worker_then_thread(&self, task: &mut Task, submission: Submission<'_, H>) -> Verdict {
        let retirements = self.retirements.load(Acquire);
        // What a hand-off pool's waiters book is a free worker.
        let booked =
            if self.is_handoff() { self.store().places().booked_from(submission.standing) } else { 0 };
        let mut has_worker = self.borrow_at_max() || self.free_workers.try_take_leaving(booked);
        if !has_worker && self.should_await_pickup() {
            if submission.standing != Standing::Ordinary {
                // Each pickup is announced as room.
                return Verdict::Refused(Reason::Full);
            }
            has_worker = self.await_free_worker();
        }
        if !has_worker {
            let Err(why) = self.start_with(task, submission, UpTo::Max) else { return Verdict::Admitted };
            if why == NotAdded::ForQueue && self.is_handoff() {
                // The new worker is free, so the next attempt can hand it the task.
                return Verdict::Again;
            }
            let has_no_worker = self.live_workers() == 0;
            let may_queue = !has_no_worker && !self.is_handoff();
            if may_queue {
                // A worker that retires from here on has allowed for this task.
                self.free_workers.borrow();
            }
            if why == NotAdded::AtLimit
                && (retirements % 2 == 1 || self.retirements.load(Acquire) != retirements)
            {
                // A retiring worker is no longer free, but may still have counted against max.
                if may_queue {
                    self.free_workers.give();
                }
                // It holds this lock until it has gone.
                drop(self.roster.lock());
                return Verdict::Again;
            } else if has_no_worker {
                return self.without_worker(why, submission.origin());
            } else if !may_queue {
                return Verdict::Refused(self.refuse(submission.origin()));
            }
        }
        let Err(refusal) = self.enqueue(task, submission) else {
            if self.live_workers() == 0 {
                self.replace_departed();
            }
            return Verdict::Admitted;
        };
        self.free_workers.give();
        self.overflow(refusal, task, submission)
    }

    /// A pool at its maximum queues the task whether or not a worker is free, so it need not ask.
    pub(super) fn borrow_at_max(&self) -> bool {
        let is_at_max = || self.live_workers() >= self.limits.max();
        if self.is_handoff() || !is_at_max() {
            return false;
        }
        self.free_workers.borrow();
        // A worker that retires from here on has allowed for this task.
        let is_still_at_max = self.retirements.load(Acquire).is_multiple_of(2) && is_at_max();
        if !is_still_at_max {
            self.free_workers.give();
        }
        is_still_at_max
    }

    #[cfg_attr(feature = "std", inline(always))]
    pub(super) fn enqueue(&self, task: &mut Task, submission: Submission<'_, H>) -> Result<(), Refusal> {
        let queued = match submission.standing {
            #[cfg(feature = "std")]
            Standing::Booked => self.store().offer_booked(task, submission.rank),
            _ => self.store().offer(task, submission.rank, submission.local),
        };
        self.wake_for(queued?);
        self.tell_stopper();
        Ok(())
    }

    /// Sees that a worker will come for a task that has just been queued.
    #[cfg_attr(feature = "std", inline(always))]
    pub(crate) fn wake_for(&self, queued: Queued) {
        match queued {
            Queued::Ready(_) if !self.idle.has_sleepers() => {}
            Queued::Ready(Grant::Checkpoint) => self.check_backlog(),
            Queued::Ready(_) => self.wake(Wake::ONE),
            Queued::Earliest(due) if !self.alarm.covers(due) => self.wake(Wake::ONE),
            Queued::Earliest(_) | Queued::Later => {}
            #[cfg(feature = "std")]
            Queued::ExpiresFirst(grant) => self.attend_first_to_expire(grant),
        }
    }

    /// Blocked submitters sleep until the next task expires, which is now sooner than they think.
    #[cfg(feature = "std")]
    #[cold]
    #[inline(never)]
    fn attend_first_to_expire(&self, grant: Grant) {
        self.room.notify_all(self.platform());
        self.wake_for(Queued::Ready(grant));
    }

    /// A searcher or waker that has stalled would otherwise hold up all wake-ups.
    #[cold]
    fn check_backlog(&self) {
        if self.store().places().held() > Grant::CHECKPOINT_INTERVAL {
            self.wake_for_backlog();
        } else {
            self.wake(Wake::ONE);
        }
    }

    /// Wakes a worker whoever searches, unless a task has ended since the last such call.
    #[cold]
    fn wake_for_backlog(&self) {
        let is_stuck = self.idle.has_stalled_since_last_check(self.completed_by_workers());
        self.wake(if is_stuck { Wake::Forced } else { Wake::ONE });
    }

    /// The third rule, for a task that the queue refused.
    #[cold]
    fn overflow(&self, refusal: Refusal, task: &mut Task, submission: Submission<'_, H>) -> Verdict {
        self.after_refusal(refusal);
        let up_to = match refusal {
            Refusal::Closed => return Verdict::Refused(Reason::Shutdown),
            Refusal::Dormant => UpTo::One,
            Refusal::Full | Refusal::NoSlot => UpTo::Max,
        };
        #[cfg(feature = "std")]
        if task.is_future() && up_to == UpTo::Max {
            return self.explain(refusal, submission.origin()).map_or(Verdict::Again, Verdict::Refused);
        }
        match self.start_with(task, submission, up_to) {
            Ok(()) => Verdict::Admitted,
            Err(why) if refusal == Refusal::Dormant => self.without_worker(why, submission.origin()),
            Err(_) if refusal == Refusal::Full && H::drop_expired(self) => Verdict::Again,
            Err(_) => Verdict::Refused(self.refuse(submission.origin())),
        }
    }

    fn after_refusal(&self, refusal: Refusal) {
        if matches!(refusal, Refusal::NoSlot | Refusal::Closed) {
            // The store may have held a place for a moment.
            self.check_for_idleness();
        }
    }

    #[inline]
    pub(super) fn refuse(&self, origin: Origin) -> Reason {
        if !self.ctl.load().admits(origin) {
            return Reason::Shutdown;
        } else if self.idle.has_sleepers() {
            self.wake_for_backlog();
        }
        Reason::Full
    }

    /// Starts a worker for a pool that has none, or waits for the one that is starting. Returns why not.
    #[cfg(feature = "std")]
    pub(super) fn await_first_worker(&self, origin: Origin) -> Option<Reason> {
        let why = self.add_worker(UpTo::One, |ctl| ctl.admits(origin), &mut Task::empty()).err()?;
        if let Verdict::Refused(reason) = self.without_worker(why, origin) { Some(reason) } else { None }
    }

    /// The pool had no worker, and this submitter did not give its task to a new one.
    fn without_worker(&self, why: NotAdded, origin: Origin) -> Verdict {
        let is_decided = || {
            let ctl = self.ctl.load();
            self.live_workers() > 0 || ctl.workers() == 0 || !ctl.admits(origin)
        };
        if self.live_workers() == 0 && (why == NotAdded::Failed || self.host.is_starting_thread()) {
            return Verdict::Refused(Reason::NoThread);
        }
        // Somebody else is starting a thread. To queue now would strand the task if that fails.
        self.changes.wait_until(self.host.real_time(), None, is_decided);
        // A retiring worker shuts the gate while it is still live. Wait for it without spinning.
        drop(self.roster.lock());
        Verdict::Again
    }

    /// Starts a worker for `task`. A timer or a future stays with the caller, since it needs a place.
    fn start_with(
        &self,
        task: &mut Task,
        submission: Submission<'_, H>,
        up_to: UpTo,
    ) -> Result<(), NotAdded> {
        let admits = |ctl: super::ctl::Snapshot| ctl.admits(submission.origin());
        let is_timer = H::HAS_TIMERS && submission.rank.due().is_some();
        #[cfg(feature = "std")]
        let needs_place = is_timer || task.is_future();
        #[cfg(not(feature = "std"))]
        let needs_place = is_timer;
        if is_timer && up_to == UpTo::Max {
            Err(NotAdded::AtLimit)
        } else if needs_place {
            self.add_worker(up_to, admits, &mut Task::empty()).and(Err(NotAdded::ForQueue))
        } else {
            self.add_worker(up_to, admits, task)
        }
    }
}
