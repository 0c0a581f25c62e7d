//! The optional data that is queued with a task. A task that needs none of it has no notes.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::{Context, Task};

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

/// A task and its notes. They do not fit a queue slot, so the slot points to them.
pub(crate) struct Noted {
    pub(super) notes: Notes,
    pub(super) task: Task,
}

/// The name of a task. Cloning it never allocates.
#[derive(Clone, Debug)]
pub(crate) enum Label {
    Static(&'static str),
    Shared(Arc<str>),
}

impl Label {
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Static(text) => text,
            Self::Shared(text) => text,
        }
    }

    pub(crate) fn as_static(&self) -> Option<&'static str> {
        if let Self::Static(text) = *self { Some(text) } else { None }
    }
}

impl From<Cow<'static, str>> for Label {
    #[inline]
    fn from(text: Cow<'static, str>) -> Self {
        match text {
            Cow::Borrowed(text) => Self::Static(text),
            Cow::Owned(text) => Self::Shared(text.into()),
        }
    }
}

impl Task {
    /// The task's start deadline, on its pool's clock.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.notes()?.deadline
    }
}
