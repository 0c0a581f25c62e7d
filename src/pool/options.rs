//! `Options`: the settings of one submission.

use super::{Policy, PoolHandle};
use crate::error::Rejected;
use crate::queue::Rank;
use crate::task::{Task, TaskHandle};

/// The settings of one submission.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use ctlpool::{Policy, Queue, ThreadPool};
///
/// let pool = ThreadPool::builder().queue(Queue::priority(100)).build()?;
/// pool.options().priority(10).policy(Policy::Block).execute(|| println!("urgent"))?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "options do nothing until a task is submitted with them"]
pub struct Options<'a> {
    pool: &'a PoolHandle,
    rank: Rank,
    policy: Option<Policy>,
}

impl<'a> Options<'a> {
    #[inline]
    pub(super) fn new(pool: &'a PoolHandle) -> Self {
        Self { pool, rank: Rank::DEFAULT, policy: None }
    }

    /// On a priority queue, higher goes first. The default is 0, and other queues ignore it.
    #[inline]
    pub fn priority(self, priority: i64) -> Self {
        Self { rank: Rank::Priority(priority), ..self }
    }

    /// Uses `policy` instead of the pool's.
    #[inline]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// [`PoolHandle::execute`] with these settings.
    ///
    /// # Errors
    ///
    /// If the pool cannot take the task and the policy gives it back.
    #[inline]
    pub fn execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.dispatch(Task::new(closure))
    }

    /// [`PoolHandle::execute_task`] with these settings.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    pub fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        match task.into_stub() {
            Ok(stub) => {
                stub.bind(&self.pool.shared).map_or(Ok(()), |stub| self.dispatch(Task::from_stub(stub)))
            }
            Err(task) => self.dispatch(task),
        }
    }

    /// [`PoolHandle::submit`] with these settings.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    #[inline]
    pub fn submit<F, T>(&self, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (task, handle) = TaskHandle::new(&self.pool.shared, closure);
        self.dispatch(task).map(|()| handle)
    }

    #[inline]
    fn dispatch(&self, task: Task) -> Result<(), Rejected> {
        self.pool.dispatch(task, self.rank, self.policy.as_ref())
    }
}
