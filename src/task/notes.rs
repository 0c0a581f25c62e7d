//! What travels with a task, when somebody has asked for it.

use std::time::Duration;

pub(crate) struct Notes {
    pub(crate) label: Option<&'static str>,
    /// When the task began to wait, on the pool's clock.
    pub(crate) since: Duration,
    /// It is dropped if it has not started by then.
    pub(crate) deadline: Option<Duration>,
    pub(crate) span: Span,
}

/// The submitter's tracing span, with the `tracing` feature.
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
