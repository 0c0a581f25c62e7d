//! Traits for code that works with any pool.

use std::sync::Arc;
use std::time::Duration;

use super::{PoolHandle, ThreadPool};
use crate::engine::RunState;
use crate::error::Rejected;
use crate::task::{Task, TaskHandle};

/// Something that runs tasks.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use ctlpool::{Executor, InlineExecutor, Rejected, ThreadPool};
///
/// fn greet(executor: &dyn Executor) -> Result<(), Rejected> {
///     executor.execute(|| println!("hello"))
/// }
///
/// greet(&ThreadPool::single())?;
/// greet(&InlineExecutor::new())?;
/// # Ok(()) }
/// ```
pub trait Executor: Send + Sync {
    /// Runs `task`, now or later.
    ///
    /// # Errors
    ///
    /// If the task is refused. An implementation makes the error with [`Rejected::new`].
    fn execute_task(&self, task: Task) -> Result<(), Rejected>;

    /// Runs `closure`, now or later. It takes `&self`.
    ///
    /// # Errors
    ///
    /// If the task is refused.
    fn execute(self: &IfSized<Self>, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected>
    where
        Self: Sized,
    {
        self.execute_task(Task::new(closure))
    }
}

/// An [`Executor`] that gives results, and can be shut down.
pub trait ExecutorService: Executor {
    /// See [`PoolHandle::shutdown`].
    fn shutdown(&self);

    /// See [`PoolHandle::shutdown_now`].
    fn shutdown_now(&self) -> Vec<Task>;

    /// See [`PoolHandle::await_termination`].
    fn await_termination(&self, limit: Duration) -> bool;

    /// See [`PoolHandle::state`].
    fn state(&self) -> RunState;

    /// See [`PoolHandle::submit`]. It takes `&self`.
    ///
    /// # Errors
    ///
    /// If the task is refused.
    fn submit<F, T>(self: &IfSized<Self>, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        Self: Sized,
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        match self.shortcut() {
            Some(Shortcut(pool)) => pool.submit(closure),
            None => <dyn Executor>::submit(self, closure),
        }
    }

    /// The pool that this is no more than a pointer to. Its own `submit` takes half the time.
    #[doc(hidden)]
    fn shortcut(&self) -> Option<Shortcut<'_>> {
        None
    }
}

/// `T` if it is `Sized`, and no type at all otherwise.
///
/// With a plain `&self`, the compiler would pick a trait's generic method for a trait object too, and
/// only then find that it cannot be called. With this receiver it passes that method over, and finds
/// the trait object's own.
type IfSized<T> = <() as Identity<T>>::Type;

pub trait Identity<T: ?Sized> {
    type Type;
}

impl<T> Identity<T> for () {
    type Type = T;
}

impl dyn Executor + '_ {
    /// Runs `closure`, now or later.
    ///
    /// # Errors
    ///
    /// If the task is refused.
    pub fn execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.execute_task(Task::new(closure))
    }

    /// Runs `closure`, now or later, and returns a handle to its value or panic.
    ///
    /// # Errors
    ///
    /// If the task is refused.
    pub fn submit<F, T>(&self, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (task, handle) = Task::with_handle(closure);
        self.execute_task(task).map(|()| handle)
    }
}

impl dyn ExecutorService + '_ {
    /// See [`Executor::execute`].
    ///
    /// # Errors
    ///
    /// If the task is refused.
    pub fn execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        Executor::execute(&self, closure)
    }

    /// See [`ExecutorService::submit`].
    ///
    /// # Errors
    ///
    /// If the task is refused.
    pub fn submit<F, T>(&self, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        ExecutorService::submit(&self, closure)
    }
}

impl Task {
    /// Makes a task and the handle to its result, as `submit` does, but gives the task to no pool.
    ///
    /// A refused `submit` returns no handle. This one stays with the caller, and follows its task to
    /// whichever pool takes it. If the task is dropped instead, the handle says that it was discarded.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// use ctlpool::{Task, ThreadPool};
    ///
    /// let (first, second) = (ThreadPool::single(), ThreadPool::single());
    /// first.shutdown();
    /// let (task, answer) = Task::with_handle(|| 6 * 7);
    /// first.execute_task(task).or_else(|rejected| second.execute_task(rejected.into_task()))?;
    /// assert_eq!(answer.join()?, 42);
    /// # Ok(()) }
    /// ```
    #[doc(alias = "FutureTask")]
    pub fn with_handle<F, T>(closure: F) -> (Self, TaskHandle<T>)
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        TaskHandle::unbound::<super::host::Shared, _>(closure)
    }
}

/// Keeps a pool's other methods from those who have only the trait.
#[derive(Debug)]
pub struct Shortcut<'a>(&'a PoolHandle);

/// Implements both traits for a type by calling the methods of the same names on `$target`.
macro_rules! forward_executor {
    (impl[$($executor:tt)*][$($service:tt)*] $type:ty, |$this:ident| $target:expr $(, $pool:expr)?) => {
        impl<$($executor)*> $crate::Executor for $type {
            #[inline]
            fn execute_task(&self, task: $crate::Task) -> Result<(), $crate::Rejected> {
                let $this = self;
                $target.execute_task(task)
            }
        }

        impl<$($service)*> $crate::ExecutorService for $type {
            fn shutdown(&self) {
                let $this = self;
                $target.shutdown();
            }

            fn shutdown_now(&self) -> Vec<$crate::Task> {
                let $this = self;
                $target.shutdown_now()
            }

            fn await_termination(&self, limit: ::std::time::Duration) -> bool {
                let $this = self;
                $target.await_termination(limit)
            }

            fn state(&self) -> $crate::RunState {
                let $this = self;
                $target.state()
            }

            $(
                #[inline]
                fn shortcut(&self) -> Option<Shortcut<'_>> {
                    let $this = self;
                    $pool
                }
            )?
        }
    };
}
pub(crate) use forward_executor;

// Inherent methods win over the traits', so these do not recurse.
forward_executor!(impl[][] PoolHandle, |pool| pool, Some(Shortcut(pool)));
forward_executor!(impl[][] ThreadPool, |pool| pool.handle, Some(Shortcut(&pool.handle)));
forward_executor!(impl[E: Executor + ?Sized][E: ExecutorService + ?Sized] &E, |pointer| **pointer, (**pointer).shortcut());
forward_executor!(impl[E: Executor + ?Sized][E: ExecutorService + ?Sized] Box<E>, |pointer| **pointer, (**pointer).shortcut());
forward_executor!(impl[E: Executor + ?Sized][E: ExecutorService + ?Sized] Arc<E>, |pointer| **pointer, (**pointer).shortcut());
