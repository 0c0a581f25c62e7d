//! `Stateful`: a view of a pool whose tasks borrow a state of their worker.

use std::any::Any;
use std::borrow::Cow;
use std::error::Error;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::identity::PoolId;
use super::states::States;
use super::{Admission, Options, Policy, PoolHandle};
use crate::error::Rejected;
use crate::task::{Failure, InitError, PanicHook, TaskHandle, contain};

impl PoolHandle {
    /// A view of the pool whose tasks take a `&mut S`: a connection, a buffer or a model for each worker.
    ///
    /// `init` runs on a worker when a task first needs the state there. If it fails, that task does
    /// not run, its handle has the [error](crate::JoinError::init_error), and the next task tries again.
    /// For an `init` that cannot fail, name any error type, as here.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = ctlpool::ThreadPool::fixed(4)?;
    /// let buffers = pool.with_state(|| std::io::Result::Ok(String::with_capacity(4096)));
    /// let length = buffers.submit(|buffer| {
    ///     buffer.clear();
    ///     buffer.push_str("reused");
    ///     buffer.len()
    /// })?;
    /// assert_eq!(length.join()?, 6);
    /// # Ok(()) }
    /// ```
    pub fn with_state<S: 'static, E: Into<Box<dyn Error + Send + Sync>>>(
        &self,
        init: impl Fn() -> Result<S, E> + Send + Sync + 'static,
    ) -> Stateful<S> {
        let init = Box::new(move || init().map_err(Into::into));
        let (pool, on_panic) = (self.shared.host.id, self.shared.host.hooks.on_panic.clone());
        Stateful { pool: self.clone(), source: Arc::new(Source { init, pool, on_panic }) }
    }
}

/// A cloneable view of a pool, made by [`PoolHandle::with_state`], whose tasks take their worker's `S`.
///
/// `S` need not be `Send`: each is made, used and dropped on one thread. It is dropped when a task
/// that has it panics, and when its worker leaves, which is before the pool has
/// [terminated](PoolHandle::terminated). Once a view and its tasks are gone, a worker also drops that
/// view's state when it first runs a task of another.
///
/// A state is never borrowed twice. A task that runs inside another of the same view, as a joined child
/// may, gets a second state, which lasts until the outer task ends. A task that runs on no worker of
/// the pool, as under [`Policy::CallerRuns`], gets one of its own.
#[must_use = "a view does nothing until a task is submitted through it"]
pub struct Stateful<S> {
    pool: PoolHandle,
    source: Arc<Source<S>>,
}

/// What a view's tasks share. It has no handle, since a queued task must not keep its pool alive.
struct Source<S> {
    init: Box<dyn Fn() -> Result<S, InitError> + Send + Sync>,
    pool: PoolId,
    on_panic: Option<PanicHook>,
}

impl<S: 'static> Stateful<S> {
    /// As [`PoolHandle::execute`]. If `init` fails, [`on_panic`](crate::Builder::on_panic) gets the
    /// error's message as a `String`, as it does if the handle of a submitted task is dropped. With no such
    /// hook, the message is printed to standard error, as a panic's is.
    ///
    /// # Errors
    ///
    /// If the pool cannot take the task and its [`Policy`] gives it back.
    pub fn execute(&self, closure: impl FnOnce(&mut S) + Send + 'static) -> Result<(), Rejected> {
        self.options().execute(closure)
    }

    /// As [`PoolHandle::submit`].
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    pub fn submit<T: Send + 'static>(
        &self,
        closure: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        self.options().submit(closure)
    }

    /// As [`PoolHandle::execute_async`].
    pub fn execute_async(&self, closure: impl FnOnce(&mut S) + Send + 'static) -> Admission<'_, ()> {
        self.options().execute_async(closure)
    }

    /// As [`PoolHandle::submit_async`].
    pub fn submit_async<T: Send + 'static>(
        &self,
        closure: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Admission<'_, TaskHandle<T>> {
        self.options().submit_async(closure)
    }

    /// Settings for one submission.
    pub fn options(&self) -> StatefulOptions<'_, S> {
        StatefulOptions { view: self, options: self.pool.options() }
    }

    /// Makes a closure that takes no state out of one that does.
    fn bind<T, F: FnOnce(&mut S) -> T>(
        &self,
        closure: F,
    ) -> impl FnOnce() -> Result<T, Failure> + use<S, T, F> {
        let source = Arc::clone(&self.source);
        move || {
            States::lend(source.pool, &source, |state| {
                catch_unwind(AssertUnwindSafe(|| source.run(state, closure)))
                    // The panic may have left the state half changed.
                    .inspect_err(|_| _ = contain(source.on_panic.as_ref(), || drop(state.take())))
            })
            .unwrap_or_else(|panic| resume_unwind(panic))
        }
    }
}

impl<S: 'static> Source<S> {
    fn run<T>(
        &self,
        state: &mut Option<Box<dyn Any>>,
        closure: impl FnOnce(&mut S) -> T,
    ) -> Result<T, Failure> {
        let state = match state {
            Some(state) => state,
            None => {
                let made = (self.init)().map_err(|error| Failure::new(error, self.on_panic.clone()))?;
                state.insert(Box::new(made))
            }
        };
        Ok(closure(state.downcast_mut().expect("a view's states are of its type")))
    }
}

// A task that panics drops its state, so no later one sees it half changed.
impl<S> std::panic::UnwindSafe for Stateful<S> {}
impl<S> std::panic::RefUnwindSafe for Stateful<S> {}

impl<S> Clone for Stateful<S> {
    fn clone(&self) -> Self {
        Self { pool: self.pool.clone(), source: Arc::clone(&self.source) }
    }
}

impl<S> fmt::Debug for Stateful<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Stateful").field("pool", &self.pool).finish_non_exhaustive()
    }
}

/// The [`Options`] of one submission to a [`Stateful`] view.
#[must_use = "options do nothing until a task is submitted with them"]
pub struct StatefulOptions<'a, S> {
    view: &'a Stateful<S>,
    options: Options<'a>,
}

impl<'a, S: 'static> StatefulOptions<'a, S> {
    /// As [`Options::priority`].
    pub fn priority(self, priority: i64) -> Self {
        Self { options: self.options.priority(priority), ..self }
    }

    /// As [`Options::policy`].
    pub fn policy(self, policy: Policy) -> Self {
        Self { options: self.options.policy(policy), ..self }
    }

    /// As [`Options::label`].
    pub fn label(self, label: impl Into<Cow<'static, str>>) -> Self {
        Self { options: self.options.label(label), ..self }
    }

    /// As [`Options::time_limit`].
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { options: self.options.time_limit(limit), ..self }
    }

    /// As [`Options::start_deadline`].
    pub fn start_deadline(self, limit: Duration) -> Self {
        Self { options: self.options.start_deadline(limit), ..self }
    }

    /// [`Stateful::execute`] with these settings.
    ///
    /// # Errors
    ///
    /// If the pool cannot take the task and the policy gives it back.
    pub fn execute(&self, closure: impl FnOnce(&mut S) + Send + 'static) -> Result<(), Rejected> {
        let bound = self.view.bind(closure);
        self.options.execute(|| drop(bound()))
    }

    /// [`Stateful::submit`] with these settings.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    pub fn submit<T: Send + 'static>(
        &self,
        closure: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (mut task, handle) = TaskHandle::of_fallible(&self.view.pool.shared, self.view.bind(closure));
        self.options.dispatch_bound(&mut task).map(|()| handle)
    }

    /// [`Stateful::execute_async`] with these settings, other than the policy.
    pub fn execute_async(&self, closure: impl FnOnce(&mut S) + Send + 'static) -> Admission<'a, ()> {
        let bound = self.view.bind(closure);
        self.options.execute_async(|| drop(bound()))
    }

    /// [`Stateful::submit_async`] with these settings, other than the policy.
    pub fn submit_async<T: Send + 'static>(
        &self,
        closure: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Admission<'a, TaskHandle<T>> {
        let (task, handle) = TaskHandle::of_fallible(&self.view.pool.shared, self.view.bind(closure));
        self.options.admission(task, handle)
    }
}

impl<S> Clone for StatefulOptions<'_, S> {
    fn clone(&self) -> Self {
        Self { view: self.view, options: self.options.clone() }
    }
}

impl<S> fmt::Debug for StatefulOptions<'_, S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("StatefulOptions").field(&self.options).finish()
    }
}
