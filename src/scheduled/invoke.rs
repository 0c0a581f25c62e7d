//! Batches on a scheduled pool. Each task is due when it is submitted.

use std::time::Duration;

use super::ScheduledHandle;
use crate::{InvokeError, JoinError, Rejected};

impl ScheduledHandle {
    /// See [`PoolHandle::invoke_all`](crate::PoolHandle::invoke_all).
    ///
    /// # Errors
    ///
    /// As there.
    pub fn invoke_all<F, T>(
        &self,
        tasks: impl IntoIterator<Item = F>,
    ) -> Result<Vec<Result<T, JoinError>>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.timers.pool().invoke_all(tasks)
    }

    /// See [`PoolHandle::invoke_all_timeout`](crate::PoolHandle::invoke_all_timeout).
    ///
    /// # Errors
    ///
    /// As there.
    pub fn invoke_all_timeout<F, T>(
        &self,
        tasks: impl IntoIterator<Item = F>,
        limit: Duration,
    ) -> Result<Vec<Result<T, JoinError>>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.timers.pool().invoke_all_timeout(tasks, limit)
    }

    /// See [`PoolHandle::invoke_any`](crate::PoolHandle::invoke_any).
    ///
    /// # Errors
    ///
    /// As there.
    pub fn invoke_any<F, T, E>(&self, tasks: impl IntoIterator<Item = F>) -> Result<T, InvokeError<E>>
    where
        F: FnOnce() -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: Send + 'static,
    {
        self.timers.pool().invoke_any(tasks)
    }

    /// See [`PoolHandle::invoke_any_timeout`](crate::PoolHandle::invoke_any_timeout).
    ///
    /// # Errors
    ///
    /// As there.
    pub fn invoke_any_timeout<F, T, E>(
        &self,
        tasks: impl IntoIterator<Item = F>,
        limit: Duration,
    ) -> Result<T, InvokeError<E>>
    where
        F: FnOnce() -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: Send + 'static,
    {
        self.timers.pool().invoke_any_timeout(tasks, limit)
    }
}
