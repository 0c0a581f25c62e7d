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
/// use ctlpool::{Executor, ThreadPool};
///
/// let executor: Box<dyn Executor> = Box::new(ThreadPool::single());
/// executor.execute(|| println!("hello"))?;
/// # Ok(()) }
/// ```
pub trait Executor: Send + Sync {
    /// Runs `task`, now or later.
    ///
    /// # Errors
    ///
    /// If the task is refused.
    fn execute_task(&self, task: Task) -> Result<(), Rejected>;

    /// Runs `closure`, now or later.
    ///
    /// # Errors
    ///
    /// If the task is refused.
    fn execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected>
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

    /// See [`PoolHandle::submit`].
    ///
    /// # Errors
    ///
    /// If the task is refused.
    fn submit<F, T>(&self, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        Self: Sized,
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        if let Some(Shortcut(pool)) = self.shortcut() {
            return pool.submit(closure);
        }
        let (task, handle) = TaskHandle::unbound::<super::host::Shared, _>(closure);
        self.execute_task(task).map(|()| handle)
    }

    /// The pool that this is no more than a pointer to. Its own `submit` takes half the time.
    #[doc(hidden)]
    fn shortcut(&self) -> Option<Shortcut<'_>> {
        None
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
// These give trait objects the generic methods.
forward_executor!(impl[E: Executor + ?Sized][E: ExecutorService + ?Sized] &E, |pointer| **pointer, (**pointer).shortcut());
forward_executor!(impl[E: Executor + ?Sized][E: ExecutorService + ?Sized] Box<E>, |pointer| **pointer, (**pointer).shortcut());
forward_executor!(impl[E: Executor + ?Sized][E: ExecutorService + ?Sized] Arc<E>, |pointer| **pointer, (**pointer).shortcut());
