//! The optional data that is queued with a task. A task that needs none of it has no notes.

use std::time::Duration;

use super::Task;

pub(crate) struct Notes {
    pub(crate) label: Option<&'static str>,
    /// When the task began to wait, on the pool's clock.
    pub(crate) since: Duration,
    /// The task is dropped if it has not started by this time.
    pub(crate) deadline: Option<Duration>,
    pub(crate) span: Span,
}

impl Task {
    /// The task's start deadline, on its pool's clock.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.notes()?.deadline
    }
}

/// The submitter's tracing span. Without the `tracing` feature it is empty.
pub(crate) struct Span(#[cfg(feature = "tracing")] tracing::Span);

#[cfg(feature = "tracing")]
impl Span {
    pub(crate) fn none() -> Self {
        Self(tracing::Span::none())
    }

    #[inline]
    pub(crate) fn current() -> Self {
        Self(tracing::Span::current())
    }

    #[inline]
    pub(crate) fn is_none(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn in_scope<R>(&self, run: impl FnOnce() -> R) -> R {
        self.0.in_scope(run)
    }
}

#[cfg(not(feature = "tracing"))]
impl Span {
    pub(crate) fn none() -> Self {
        Self()
    }

    pub(crate) fn current() -> Self {
        Self()
    }

    pub(crate) fn is_none(&self) -> bool {
        true
    }

    pub(crate) fn in_scope<R>(&self, run: impl FnOnce() -> R) -> R {
        run()
    }
}
