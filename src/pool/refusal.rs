//! Applying a [`Policy`] to a task that the engine has refused, and making a custom one.

use std::sync::Arc;
use std::time::Duration;

use super::host::Hosted;
use super::policy::GivenPool;
use super::{Handler, Policy, PoolHandle};
use crate::engine::{Fallback, Submission};
use crate::error::{Reason, Rejected};
use crate::task::Task;

impl GivenPool for Handler {
    type Pool = PoolHandle;
}

impl Policy {
    /// Gives every rejection, whatever its reason, to `handler` on the submitter's thread. The
    /// submitter gets what the handler returns, or its panic.
    ///
    /// ```
    /// use ctlpool::{Policy, ThreadPool};
    ///
    /// let overflow = ThreadPool::cached();
    /// let policy = Policy::custom(move |rejected, _| overflow.execute_task(rejected.into_task()));
    /// ```
    pub fn custom(
        handler: impl Fn(Rejected, &PoolHandle) -> Result<(), Rejected> + Send + Sync + 'static,
    ) -> Self {
        Self::Custom(Handler(Arc::new(handler)))
    }

    #[inline(always)]
    pub(super) fn apply(
        &self,
        reason: Reason,
        task: &mut Task,
        submission: Submission<'_, Hosted>,
        pool: &PoolHandle,
    ) -> Result<(), Rejected> {
        let fallback = match self {
            Self::Abort => Fallback::Abort,
            Self::CallerRuns => Fallback::CallerRuns,
            Self::DiscardOldest => Fallback::DiscardOldest,
            Self::Discard => Fallback::Discard,
            Self::Block => Fallback::BlockFor(Duration::MAX),
            Self::BlockFor(limit) => Fallback::BlockFor(*limit),
            Self::Overflow => Fallback::Overflow,
            Self::Custom(handler) => {
                return (handler.0)(pool.shared.count_rejection(reason, task, submission), pool);
            }
        };
        pool.shared.reject(reason, task, submission, fallback)
    }
}
