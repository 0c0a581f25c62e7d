//! `ThreadPool`: the owner of a pool.

use std::ops::Deref;
use std::time::Duration;

use super::{PoolHandle, context};
use crate::task::release_cached_cells;

/// A pool of threads that runs closures. It has every method of [`PoolHandle`].
///
/// Dropping it loses nothing: the pool refuses outside submissions, runs the accepted tasks and
/// those that they submit, and shuts down. The drop waits for that, except while the thread is
/// unwinding or is one of the pool's own.
///
/// The child of a `fork` has none of the pool's threads. There the pool counts as terminated: it
/// refuses tasks with [`Reason::Forked`](crate::Reason::Forked), a scope runs its tasks in place, and
/// the drop returns at once. Tasks from before the fork run only in the parent, so the child must not
/// wait for their handles. Pools that the child builds work as usual.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let pool = ctlpool::ThreadPool::builder().threads(4).build()?;
/// pool.execute(|| println!("hello from the pool"))?;
/// assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
/// # Ok(()) }
/// ```
#[doc(alias("ThreadPoolExecutor", "Executors"))]
#[derive(Debug)]
pub struct ThreadPool {
    pub(super) handle: PoolHandle,
    on_drop: OnDrop,
}

/// Whether dropping the pool still has to shut it down and wait for it.
#[derive(Debug, PartialEq, Eq)]
enum OnDrop {
    Wait,
    Detached,
}

impl ThreadPool {
    pub(super) fn owning(handle: PoolHandle) -> Self {
        Self { handle, on_drop: OnDrop::Wait }
    }

    /// A handle that other threads can submit through. It does not keep the pool running.
    pub fn handle(&self) -> PoolHandle {
        self.handle.clone()
    }

    /// Shuts the pool down without waiting. The accepted tasks still run.
    pub fn detach(mut self) {
        self.shutdown();
        self.on_drop = OnDrop::Detached;
    }

    /// The pool that this thread is a worker of. See [`PoolHandle::current`].
    pub fn current() -> Option<PoolHandle> {
        PoolHandle::current()
    }
}

impl Deref for ThreadPool {
    type Target = PoolHandle;

    #[inline]
    fn deref(&self) -> &PoolHandle {
        &self.handle
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        if self.shared.host.launcher.is_forked() {
            // The queued tasks belong to the parent, and the queue may have been copied half changed.
            std::mem::forget(self.handle());
        } else if self.on_drop == OnDrop::Wait {
            self.begin_draining();
            if !std::thread::panicking() && !context::is_part_of(&self.shared) {
                // Waiting for the threads first saves being woken once for termination and again for them.
                self.shared.host.launcher.join_all(None);
                self.await_termination(Duration::MAX);
            }
        }
        release_cached_cells(&*self.shared);
    }
}
