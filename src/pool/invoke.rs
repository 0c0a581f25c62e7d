//! Running a batch of tasks for all their results, or for the first good one.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use scopeguard::{ScopeGuard, guard};

use super::{Completions, Policy, PoolHandle};
use crate::error::{Reason, Rejected};
use crate::platform::{Platform, StdPlatform, deadline_after, has_passed};
use crate::task::{JoinError, TaskHandle};

/// Why [`PoolHandle::invoke_any`] has no value.
#[derive(Debug)]
#[non_exhaustive]
pub enum InvokeError<E> {
    /// There were no tasks.
    Empty,
    /// The pool refused a task.
    Rejected(Rejected),
    /// Every task failed, and the last one returned this error.
    Failed(E),
    /// Every task failed, and the last one panicked or was dropped.
    Aborted(JoinError),
    /// No task succeeded in time.
    TimedOut,
}

impl<E: fmt::Display> fmt::Display for InvokeError<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => formatter.write_str("there were no tasks to invoke"),
            Self::Rejected(rejected) => rejected.fmt(formatter),
            Self::Failed(last) => write!(formatter, "every task failed; the last: {last}"),
            Self::Aborted(last) => write!(formatter, "every task failed; the last: {last}"),
            Self::TimedOut => formatter.write_str("no task succeeded in time"),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> Error for InvokeError<E> {
    /// The message has that of the wrapped error, so the source is the one behind that.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Rejected(rejected) => rejected.source(),
            Self::Aborted(last) => last.source(),
            Self::Empty | Self::Failed(_) | Self::TimedOut => None,
        }
    }
}

impl<E> From<Rejected> for InvokeError<E> {
    fn from(rejected: Rejected) -> Self {
        Self::Rejected(rejected)
    }
}

impl<E> From<JoinError> for InvokeError<E> {
    fn from(error: JoinError) -> Self {
        Self::Aborted(error)
    }
}

impl PoolHandle {
    /// Runs all `tasks`, waits, and returns their results in the same order.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = ctlpool::ThreadPool::fixed(2)?;
    /// let squares = pool.invoke_all((1..=3).map(|n| move || n * n))?;
    /// assert_eq!(squares.into_iter().collect::<Result<Vec<_>, _>>()?, [1, 4, 9]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If a task is rejected. Those before it are cancelled.
    #[doc(alias = "invokeAll")]
    pub fn invoke_all<F, T>(
        &self,
        tasks: impl IntoIterator<Item = F>,
    ) -> Result<Vec<Result<T, JoinError>>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.invoke_all_timeout(tasks, Duration::MAX)
    }

    /// As [`invoke_all`](Self::invoke_all), but returns after `limit`. Tasks that have not finished
    /// by then are cancelled and reported so; one that is running is told, but not waited for.
    ///
    /// # Errors
    ///
    /// If a task is rejected. Those before it are cancelled.
    pub fn invoke_all_timeout<F, T>(
        &self,
        tasks: impl IntoIterator<Item = F>,
        limit: Duration,
    ) -> Result<Vec<Result<T, JoinError>>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let deadline = deadline_after(&StdPlatform, limit);
        let cancel_all = |handles: &[Option<TaskHandle<T>>]| {
            handles.iter().rev().flatten().for_each(|handle| _ = handle.cancel())
        };
        let mut handles = guard(Vec::new(), |handles| {
            cancel_all(&handles);
            self.drop_each(handles);
        });
        for task in tasks {
            handles.push(self.submit_before(deadline, task)?);
        }
        let mut handles = ScopeGuard::into_inner(handles);
        let mut results = Vec::with_capacity(handles.len());
        for handle in &mut handles {
            let result = match deadline {
                None => handle.take().map(TaskHandle::join),
                Some(_) => handle.as_mut().and_then(|handle| handle.join_until(deadline)),
            };
            let Some(result) = result else { break };
            results.push(result);
        }
        // Results are taken first, since a task that is told to stop may return a partial one.
        let late = &mut handles[results.len()..];
        results.extend(late.iter_mut().map(|handle| {
            handle.as_mut().and_then(TaskHandle::try_collect).unwrap_or(Err(JoinError::CANCELLED))
        }));
        cancel_all(late);
        Ok(results)
    }

    /// Runs `tasks` until one returns `Ok`, cancels the rest, and returns that value.
    ///
    /// # Errors
    ///
    /// If there is no task, one is rejected, or all fail.
    #[doc(alias = "invokeAny")]
    pub fn invoke_any<F, T, E>(&self, tasks: impl IntoIterator<Item = F>) -> Result<T, InvokeError<E>>
    where
        F: FnOnce() -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: Send + 'static,
    {
        self.invoke_any_timeout(tasks, Duration::MAX)
    }

    /// As [`invoke_any`](Self::invoke_any), but gives up after `limit`.
    ///
    /// # Errors
    ///
    /// If there is no task, one is rejected, all fail, or the time runs out.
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
        let deadline = deadline_after(&StdPlatform, limit);
        let mut tasks = guard(tasks.into_iter().fuse(), |tasks| self.drop_contained(tasks));
        let mut running = guard(Completions::new(), |running| {
            running.cancel_all();
            self.drop_each(running.into_handles());
        });
        let mut failure = guard(InvokeError::Empty, |failure| self.drop_contained(failure));
        loop {
            let result = if let Some(result) = running.try_next() {
                result
            } else if let Some(task) = tasks.next() {
                running.push(
                    self.submit_before(deadline, task)
                        .map_err(InvokeError::Rejected)?
                        .ok_or(InvokeError::TimedOut)?,
                );
                continue;
            } else if running.is_empty() {
                return Err(ScopeGuard::into_inner(failure));
            } else {
                running.next_until(deadline).ok_or(InvokeError::TimedOut)?
            };
            let latest = match result {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => InvokeError::Failed(error),
                Err(error) => InvokeError::Aborted(error),
            };
            self.drop_contained(std::mem::replace(&mut *failure, latest));
        }
    }

    /// A panic in the destructor of an unwanted result would leak what the caller is being returned.
    fn drop_each(&self, unwanted: impl IntoIterator) {
        unwanted.into_iter().for_each(|one| self.drop_contained(one));
    }

    /// Submits, or returns `None` at the deadline, which also bounds a blocking policy.
    fn submit_before<F, T>(
        &self,
        deadline: Option<Duration>,
        task: F,
    ) -> Result<Option<TaskHandle<T>>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let Some(end) = deadline else { return self.submit(task).map(Some) };
        let left = end.saturating_sub(StdPlatform.now());
        if left.is_zero() {
            return Ok(None);
        }
        let policy = self.shared.host.policy.with_current(|policy| match policy {
            Policy::Block => Policy::BlockFor(left),
            Policy::BlockFor(limit) => Policy::BlockFor(left.min(*limit)),
            other => other.clone(),
        });
        match self.options().policy(policy).submit(task) {
            Err(rejected) if rejected.reason() == Reason::TimedOut && has_passed(&StdPlatform, deadline) => {
                Ok(None)
            }
            submitted => submitted.map(Some),
        }
    }
}
