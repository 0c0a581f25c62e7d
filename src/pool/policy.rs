//! `Policy`: what becomes of a task that the pool cannot take.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;

use super::Queue;
use crate::error::{BuildError, Invalid, Rejected};

/// What to do with a task when the queue is full and no thread can be added.
///
/// After shutdown, or when the pool has no thread and cannot start one, every built-in policy
/// returns the task in an error.
#[doc(alias = "RejectedExecutionHandler")]
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize, serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Policy {
    /// Return the task in an error.
    #[default]
    #[doc(alias = "AbortPolicy")]
    Abort,
    /// Run the task on the submitter's thread, without hooks. For a future, that is to block until
    /// it ends. Nested 64 deep, or for a future on one of the pool's own workers, it acts as
    /// [`Overflow`](Self::Overflow).
    #[doc(alias = "CallerRunsPolicy")]
    CallerRuns,
    /// Drop the oldest queued task, or on a priority queue the least urgent, and try again. A future
    /// that has started is never dropped, and with nothing else queued it returns [`Reason::Full`](crate::Reason::Full).
    #[doc(alias = "DiscardOldestPolicy")]
    DiscardOldest,
    /// Drop the task.
    #[doc(alias = "DiscardPolicy")]
    Discard,
    /// Wait for room. On the pool's own workers it returns [`Reason::WouldDeadlock`](crate::Reason::WouldDeadlock).
    Block,
    /// As [`Block`](Self::Block), but return [`Reason::TimedOut`](crate::Reason::TimedOut) after this long.
    BlockFor(#[cfg_attr(feature = "serde", serde(with = "humantime_serde"))] Duration),
    /// Ask a handler, made by [`Policy::custom`].
    #[cfg_attr(feature = "serde", serde(skip))]
    Custom(Handler),
    /// Queue the task past the limit. It is for the continuation of work that is already in, set with
    /// [`Options::policy`](crate::Options::policy). As a pool's policy it makes the queue unbounded.
    Overflow,
}

/// Names the pool that a handler is given. A pool holds its policy, so this file cannot import that type.
pub(super) trait GivenPool {
    type Pool;
}

type HandlerFn = dyn Fn(Rejected, &<Handler as GivenPool>::Pool) -> Result<(), Rejected> + Send + Sync;

/// The function of a [`Policy::custom`].
#[derive(Clone)]
pub struct Handler(pub(super) Arc<HandlerFn>);

impl fmt::Debug for Handler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Handler").finish_non_exhaustive()
    }
}

impl Policy {
    pub(super) fn check_for(&self, queue: Queue) -> Result<(), BuildError> {
        if matches!(self, Self::DiscardOldest) && queue.is_handoff() {
            return Err(BuildError(Invalid::Conflict(
                "policy DiscardOldest needs a queue: a hand-off has no task to discard",
            )));
        } else if !matches!(self, Self::Abort) && queue.is_timers() {
            // Caller-runs would fire a timer early, and the others would lose or block on one.
            return Err(BuildError(Invalid::Conflict("the policy of a scheduled pool is always Abort")));
        }
        Ok(())
    }
}

/// A pool's policy, which is read without a lock.
pub(super) struct PolicySlot {
    /// Kept apart, because a thread's first use of an `ArcSwap` allocates.
    first: Policy,
    is_replaced: AtomicBool,
    replacement: ArcSwapOption<Policy>,
}

impl PolicySlot {
    pub(super) fn new(first: Policy) -> Self {
        Self { first, is_replaced: AtomicBool::new(false), replacement: ArcSwapOption::empty() }
    }

    /// The policy that the pool was built with, unless it has been replaced.
    #[inline]
    pub(super) fn first(&self) -> Option<&Policy> {
        (!self.is_replaced.load(Ordering::Acquire)).then_some(&self.first)
    }

    /// Uses a submission's `own` policy, or else the pool's.
    pub(super) fn with<R>(&self, own: Option<&Policy>, use_policy: impl FnOnce(&Policy) -> R) -> R {
        match own.or_else(|| self.first()) {
            Some(policy) => use_policy(policy),
            None => self.with_current(use_policy),
        }
    }

    #[cold]
    pub(super) fn with_current<R>(&self, use_policy: impl FnOnce(&Policy) -> R) -> R {
        let replacement = self.first().is_none().then(|| self.replacement.load_full()).flatten();
        use_policy(replacement.as_deref().unwrap_or(&self.first))
    }

    /// Returns the last replacement, for the caller to drop where user code may run.
    pub(super) fn replace(&self, policy: Policy) -> Option<Arc<Policy>> {
        let old = self.replacement.swap(Some(Arc::new(policy)));
        self.is_replaced.store(true, Ordering::Release);
        old
    }
}
