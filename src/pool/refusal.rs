//! Applying a [`Policy`] to a task that the engine has refused.

use std::time::Duration;

use super::host::Hosted;
use super::{Policy, PoolHandle};
use crate::engine::{Fallback, Submission};
use crate::error::{Reason, Rejected};
use crate::task::Task;

impl Policy {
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
