//! The built-in policies for a task that was not admitted.

#[cfg(feature = "std")]
use core::time::Duration;

use super::{Engine, Host, Submission};
use crate::error::{Reason, Rejected};
use crate::platform::Platform;
use crate::queue::{Store, Victim};
use crate::task::Task;

/// What to do with a task that finds the pool full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fallback {
    Abort,
    CallerRuns,
    DiscardOldest,
    Discard,
    #[cfg(feature = "std")]
    BlockFor(Duration),
    #[cfg(feature = "std")]
    Overflow,
}

/// Caller-runs tasks that submit again must not overflow the stack.
pub(crate) const MOST_INLINE_DEPTH: u32 = 64;

impl<H: Host> Engine<H> {
    /// A full queue has nothing to evict while its places belong to tasks on their way in or out.
    /// Discard-oldest gives those this many chances to arrive, but does not wait for them.
    const EVICTION_RETRIES: u32 = if cfg!(ctlpool_loom) { 1 } else { 16 };

    /// Admits `task`, or applies `fallback` to it.
    #[inline]
    pub(crate) fn admit_or(
        &self,
        task: &mut Task,
        submission: Submission<'_, H>,
        fallback: Fallback,
    ) -> Result<(), Rejected> {
        self.admit(task, submission).or_else(|reason| self.reject(reason, task, submission, fallback))
    }

    /// Applies `fallback` to a task that was not admitted, and leaves it empty. Any reason but
    /// `Full` is final. Each arm counts the rejection, in one addition where it can.
    #[cfg_attr(feature = "std", inline(always))]
    pub(crate) fn reject(
        &self,
        reason: Reason,
        task: &mut Task,
        submission: Submission<'_, H>,
        fallback: Fallback,
    ) -> Result<(), Rejected> {
        let outcome = match fallback {
            Fallback::CallerRuns if reason == Reason::Full && self.run_on_caller(task, submission) => {
                return Ok(());
            }
            #[cfg(feature = "std")]
            Fallback::CallerRuns | Fallback::Overflow if reason == Reason::Full && H::Store::GROWS => {
                self.counters.rejected.increment();
                self.admit_past_limit(task, submission)
            }
            Fallback::Discard if reason == Reason::Full => {
                self.shed(task);
                return Ok(());
            }
            Fallback::DiscardOldest if reason == Reason::Full => self.discard_oldest(task, submission),
            #[cfg(feature = "std")]
            Fallback::BlockFor(limit) if reason == Reason::Full => self.block(task, submission, limit),
            // A saturated pool comes here for most tasks. The constant compiles the other reasons away.
            _ if reason == Reason::Full => return Err(self.count_rejection(Reason::Full, task, submission)),
            _ => return Err(self.count_rejection(reason, task, submission)),
        };
        outcome.map_err(|reason| self.give_back(reason, task, submission))
    }

    /// Counts a rejection, and moves the task into it.
    #[inline(always)]
    pub(crate) fn count_rejection(
        &self,
        reason: Reason,
        task: &mut Task,
        submission: Submission<'_, H>,
    ) -> Rejected {
        self.counters.rejected.increment();
        self.give_back(reason, task, submission)
    }

    #[inline(always)]
    fn give_back(&self, reason: Reason, task: &mut Task, submission: Submission<'_, H>) -> Rejected {
        task.unbind();
        #[cfg(feature = "std")]
        if reason == Reason::NoThread
            && let Some(error) = self.host.start_error()
        {
            return Rejected::no_thread(error, task, submission.rank.priority());
        }
        Rejected::taking(reason, task, submission.rank.priority())
    }

    /// As `discard`, and counts a rejection too.
    #[inline]
    fn shed(&self, task: &mut Task) {
        (if task.unbind() { &self.counters.shed } else { &self.counters.rejected }).increment();
        self.host.discard(task);
    }

    /// Drops a task that will not run, and counts it unless it was cancelled.
    #[inline]
    pub(crate) fn discard(&self, task: &mut Task) {
        if task.unbind() {
            self.counters.discarded.increment();
        }
        self.drop_unrun(task);
    }

    /// Drops a task that has been unbound. A future that had started counts as cancelled.
    #[inline]
    pub(super) fn drop_unrun(&self, task: &mut Task) {
        #[cfg(feature = "std")]
        if task.is_later_step() {
            self.count_cancelled();
        }
        self.host.discard(task);
    }

    /// Counts a rejection and runs the task, or returns false if such runs are nested too deeply.
    #[inline]
    fn run_on_caller(&self, task: &mut Task, _submission: Submission<'_, H>) -> bool {
        // A worker that blocked on a future could be the one that the future needs.
        #[cfg(feature = "std")]
        if task.is_future() && _submission.local.is_some() {
            return false;
        }
        self.host.run_inline(|| {
            if task.unbind() {
                self.counters.ran_inline.increment();
                self.host.run_on_caller(task);
            } else {
                self.counters.rejected.increment();
                task.clear();
            }
        })
    }

    /// Evicts a task that has not started, `into` an empty one. Returns `None` if only started futures
    /// are queued. Those are never refused, so the ones that it passes go to the back of the queue.
    fn evict_unstarted(&self, submission: Submission<'_, H>, into: &mut Task) -> Option<Victim> {
        let victim = self.store().evict(submission.rank, into);
        #[cfg(feature = "std")]
        if into.is_later_step() {
            // They stay out until the search ends, or it would meet them again and never reach the deques.
            let (mut victim, mut steps) = (victim, Vec::new());
            while into.is_later_step() {
                steps.extend(into.take().take_stub());
                victim = self.store().evict(submission.rank, into);
            }
            for step in steps {
                self.give_free_worker();
                self.queue_poll(step, None, super::Trigger::Event);
            }
            return Some(victim).filter(|victim| !matches!(victim, Victim::Nobody));
        }
        Some(victim)
    }

    #[inline(never)]
    fn discard_oldest(&self, task: &mut Task, submission: Submission<'_, H>) -> Result<(), Reason> {
        self.counters.rejected.increment();
        let mut retries = 0;
        while !self.is_handoff() && retries < Self::EVICTION_RETRIES {
            let mut oldest = Task::empty();
            let Some(victim) = self.evict_unstarted(submission, &mut oldest) else { break };
            match victim {
                Victim::Queued => {
                    self.after_cancelled_removal(&oldest);
                    self.discard(&mut oldest);
                }
                Victim::Newcomer => {
                    self.discard(task);
                    return Ok(());
                }
                Victim::Nobody => {
                    retries += 1;
                    // A pool with lent workers may be in an interrupt here.
                    if H::STARTS_THREADS && retries + 1 == Self::EVICTION_RETRIES {
                        // A yield does not let a thread of lower priority run.
                        self.platform().nap();
                    } else if H::STARTS_THREADS {
                        self.platform().yield_now();
                    }
                }
            }
            match self.admit(task, submission) {
                Err(Reason::Full) => {}
                outcome => return outcome,
            }
        }
        Err(Reason::Full)
    }
}
