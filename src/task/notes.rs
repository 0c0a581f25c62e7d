//! The optional data that is queued with a task. A task that needs none of it has no notes.

use std::time::Duration;

use super::{Context, Label};

#[derive(Clone, Default)]
pub(crate) struct Notes {
    pub(crate) label: Option<Label>,
    /// When the task began to wait, on the pool's clock.
    pub(crate) since: Duration,
    /// The task is dropped if it has not started by this time.
    pub(crate) deadline: Option<Duration>,
    /// The task's own limit. Without one it gets that of whichever pool runs it.
    pub(crate) time_limit: Option<Duration>,
    pub(crate) context: Context,
}
