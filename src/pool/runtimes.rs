//! The traits through which async libraries spawn futures on a pool.

use super::PoolHandle;

/// A future that the pool's policy gives back is dropped. `SpawnError` has one kind, so a full pool
/// reports itself as shut down too.
#[cfg(feature = "futures-task")]
impl futures_task::Spawn for PoolHandle {
    fn spawn_obj(
        &self,
        future: futures_task::FutureObj<'static, ()>,
    ) -> Result<(), futures_task::SpawnError> {
        self.spawn_future(future).map(drop).map_err(|_| futures_task::SpawnError::shutdown())
    }

    fn status(&self) -> Result<(), futures_task::SpawnError> {
        let open =
            super::context::with_submission(&self.shared, &crate::queue::Rank::DEFAULT, |submission| {
                self.shared.check_open(submission.origin())
            });
        open.map_err(|_| futures_task::SpawnError::shutdown())
    }
}

#[cfg(feature = "futures-task")]
impl futures_task::Spawn for super::ThreadPool {
    fn spawn_obj(
        &self,
        future: futures_task::FutureObj<'static, ()>,
    ) -> Result<(), futures_task::SpawnError> {
        self.handle.spawn_obj(future)
    }

    fn status(&self) -> Result<(), futures_task::SpawnError> {
        self.handle.status()
    }
}

/// Hyper spawns the parts of a connection that it has accepted already, and cannot be told of a refusal.
/// So these futures [overflow](crate::Policy::Overflow). After shutdown they are dropped.
#[cfg(feature = "hyper")]
impl<F> hyper::rt::Executor<F> for PoolHandle
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    fn execute(&self, future: F) {
        let _ = self.options().policy(crate::Policy::Overflow).spawn_future(future);
    }
}
