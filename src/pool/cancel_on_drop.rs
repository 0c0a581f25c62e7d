//! A handle that takes its task with it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use scopeguard::ScopeGuard;

use crate::{JoinError, TaskHandle};

/// A [`TaskHandle`] that cancels its task when it is dropped, so that a caller who has gone away
/// frees the task's queue place.
#[must_use = "dropping this cancels the task"]
pub struct CancelOnDrop<T>(ScopeGuard<TaskHandle<T>, fn(TaskHandle<T>)>);

impl<T> TaskHandle<T> {
    /// Makes dropping the handle [`cancel`](Self::cancel) the task.
    pub fn cancel_on_drop(self) -> CancelOnDrop<T> {
        CancelOnDrop(scopeguard::guard(self, |handle| _ = handle.cancel()))
    }
}

impl<T> CancelOnDrop<T> {
    /// The plain handle, which leaves the task alone when it is dropped.
    pub fn into_inner(self) -> TaskHandle<T> {
        ScopeGuard::into_inner(self.0)
    }

    /// See [`TaskHandle::join`].
    ///
    /// # Errors
    ///
    /// If the task panicked, or will never run.
    pub fn join(self) -> Result<T, JoinError> {
        self.into_inner().join()
    }
}

impl<T> std::ops::Deref for CancelOnDrop<T> {
    type Target = TaskHandle<T>;

    fn deref(&self) -> &TaskHandle<T> {
        &self.0
    }
}

impl<T> Future for CancelOnDrop<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut *self.0).poll(context)
    }
}

impl<T> fmt::Debug for CancelOnDrop<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("CancelOnDrop").field(&*self.0).finish()
    }
}
