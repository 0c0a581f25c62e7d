//! The name of a task.

use std::borrow::Cow;
use std::sync::Arc;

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
