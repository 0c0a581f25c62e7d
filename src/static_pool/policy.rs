//! What becomes of a task that a `StaticPool` cannot take.

use crate::engine::Fallback;
use crate::error::Rejected;

/// Return the task in an error.
#[doc(alias = "AbortPolicy")]
#[derive(Debug)]
pub struct Abort;

/// Run the task on the submitter's stack. With 64 such runs under way, nested or not, it returns
/// [`Reason::Full`](crate::Reason::Full).
#[doc(alias = "CallerRunsPolicy")]
#[derive(Debug)]
pub struct CallerRuns;

/// Drop the task.
#[doc(alias = "DiscardPolicy")]
#[derive(Debug)]
pub struct Discard;

/// Drop the oldest task of a [`Fifo`](super::Fifo) and try again. In the other queues, drop the task
/// that would start last, which may be the new one and is never a periodic one.
#[doc(alias = "DiscardOldestPolicy")]
#[derive(Debug)]
pub struct DiscardOldest;

/// A policy of your own.
///
/// ```
/// use ctlpool::static_pool::{Fifo, Lent, RejectionHandler};
/// use ctlpool::{Rejected, StaticPool, StdPlatform};
///
/// static URGENT: StaticPool<StdPlatform, Fifo<1>, Lent<1>, Spill> = StaticPool::new(StdPlatform);
/// static LATER: StaticPool<StdPlatform, Fifo<64>> = StaticPool::new(StdPlatform);
///
/// struct Spill;
///
/// impl RejectionHandler for Spill {
///     fn handle(rejected: Rejected) -> Result<(), Rejected> {
///         LATER.execute_task(rejected.into_task())
///     }
/// }
///
/// URGENT.spawn(|| ())?;
/// URGENT.spawn(|| ())?;
/// assert_eq!(LATER.queued(), 1);
/// # Ok::<(), Rejected>(())
/// ```
#[doc(alias = "RejectedExecutionHandler")]
pub trait RejectionHandler: 'static {
    /// Sees every rejection, whatever its reason, on the submitter's stack.
    ///
    /// # Errors
    ///
    /// What this returns, the submitter gets.
    fn handle(rejected: Rejected) -> Result<(), Rejected>;
}

/// [`Abort`], [`CallerRuns`], [`Discard`], [`DiscardOldest`] or a [`RejectionHandler`].
///
/// After shutdown every built-in policy returns the task in an error.
pub trait StaticPolicy: Decision {}

impl<R: Decision> StaticPolicy for R {}

pub(super) trait Decision: 'static {
    const FALLBACK: Fallback;

    /// Has the last word on a task that the fallback returned. It takes the call and not its result,
    /// which the built-in policies would have to copy.
    #[inline]
    fn conclude(submit: impl FnOnce() -> Result<(), Rejected>) -> Result<(), Rejected> {
        submit()
    }
}

impl Decision for Abort {
    const FALLBACK: Fallback = Fallback::Abort;
}

impl Decision for CallerRuns {
    const FALLBACK: Fallback = Fallback::CallerRuns;
}

impl Decision for Discard {
    const FALLBACK: Fallback = Fallback::Discard;
}

impl Decision for DiscardOldest {
    const FALLBACK: Fallback = Fallback::DiscardOldest;
}

impl<H: RejectionHandler> Decision for H {
    const FALLBACK: Fallback = Fallback::Abort;

    fn conclude(submit: impl FnOnce() -> Result<(), Rejected>) -> Result<(), Rejected> {
        submit().or_else(H::handle)
    }
}
