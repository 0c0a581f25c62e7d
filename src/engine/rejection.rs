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
}

/// Caller-runs tasks that submit again must not overflow the stack.
pub(crate) const MOST_INLINE_DEPTH: u32 = 64;

type Refused = (Reason, Task);

impl<H: Host> Engine<H> {
    /// A full queue has nothing to evict while its places belong to tasks on their way in or out.
    /// Discard-oldest gives those this many chances to arrive, but does not wait for them.
    const EVICTION_RETRIES: u32 = if cfg!(ctlpool_loom) { 1 } else { 16 };

    /// Applies `fallback` to a task that `admit` returned. Any reason but `Full` is final.
    #[cold]
    pub(crate) fn reject(
        &self,
        (reason, task): Refused,
        submission: &Submission<'_, H>,
        fallback: Fallback,
    ) -> Result<(), Rejected> {
        self.tally.rejected.increment();
        let outcome = match fallback {
            _ if reason != Reason::Full => Err((reason, task)),
            Fallback::Abort => Err((reason, task)),
            Fallback::CallerRuns => self.run_on_caller(task),
            Fallback::DiscardOldest => self.discard_oldest(task, submission),
            Fallback::Discard => {
                self.discard(task);
                Ok(())
            }
            #[cfg(feature = "std")]
            Fallback::BlockFor(limit) => {
                let mut task = task;
                self.block(&mut task, submission, limit).map_err(|reason| (reason, task))
            }
        };
        outcome.map_err(|(reason, task)| {
            task.unbind();
            Rejected::new(reason, task, submission.rank.priority())
        })
    }

    /// Drops a task that will not run, and counts it unless it was cancelled.
    pub(crate) fn discard(&self, task: Task) {
        if task.unbind() {
            self.tally.discarded.increment();
        }
        self.host.discard(task);
    }

    fn run_on_caller(&self, task: Task) -> Result<(), Refused> {
        let run = |task: Task| {
            if task.unbind() {
                self.tally.ran_inline.increment();
                task.run();
            }
        };
        self.host.run_inline(task, run).map_err(|task| (Reason::Full, task))
    }

    fn discard_oldest(&self, mut task: Task, submission: &Submission<'_, H>) -> Result<(), Refused> {
        let mut retries = 0;
        while !self.is_handoff() && retries < Self::EVICTION_RETRIES {
            match self.store().evict(submission.rank) {
                Victim::Queued(oldest) => {
                    self.after_removal();
                    self.discard(oldest);
                }
                Victim::Newcomer => {
                    self.discard(task);
                    return Ok(());
                }
                Victim::Nobody => {
                    retries += 1;
                    // A pool with lent workers may be in an interrupt here.
                    if H::STARTS_THREADS {
                        self.platform().yield_now();
                    }
                }
            }
            match self.admit(task, submission) {
                Err((Reason::Full, again)) => task = again,
                outcome => return outcome,
            }
        }
        Err((Reason::Full, task))
    }
}
