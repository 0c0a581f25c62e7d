//! `Options`: the settings of one submission.

use std::time::Duration;

use super::{Admission, Policy, PoolHandle};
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
    marks: Marks,
}

/// The options that make a task carry notes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Marks {
    pub(super) label: Option<&'static str>,
    pub(super) start_deadline: Option<Duration>,
}

impl Marks {
    pub(super) const NONE: Self = Self { label: None, start_deadline: None };
}

impl<'a> Options<'a> {
    #[inline]
    pub(super) fn new(pool: &'a PoolHandle) -> Self {
        Self { pool, rank: Rank::DEFAULT, policy: None, marks: Marks::NONE }
    }

    /// On a priority queue, higher goes first. The default is 0, and other queues ignore it.
    #[inline]
    pub fn priority(self, priority: i64) -> Self {
        self.rank(Rank::Priority(priority))
    }

    #[inline]
    pub(crate) fn rank(self, rank: Rank) -> Self {
        Self { rank, ..self }
    }

    /// Uses `policy` instead of the pool's.
    #[inline]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Names the task for the [hooks](crate::TaskInfo). This costs an allocation.
    #[inline]
    pub fn label(self, label: &'static str) -> Self {
        Self { marks: Marks { label: Some(label), ..self.marks }, ..self }
    }

    /// Uses `limit` instead of the pool's [start deadline](crate::Builder::start_deadline). Time
    /// spent waiting for room counts.
    #[inline]
    pub fn start_deadline(self, limit: Duration) -> Self {
        Self { marks: Marks { start_deadline: Some(limit), ..self.marks }, ..self }
    }

    /// [`PoolHandle::execute`] with these settings.
    ///
    /// # Errors
    ///
    /// If the pool cannot take the task and the policy gives it back.
    #[inline]
    pub fn execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.dispatch(&mut Task::new(closure), &self.marks)
    }

    /// [`PoolHandle::execute_task`] with these settings.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    pub fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        // A task from another submission keeps its label, and begins a new wait.
        let (notes, task) = task.split_notes();
        let bound =
            task.into_stub().map_or_else(Some, |stub| stub.bind(&self.pool.shared).map(Task::from_stub));
        let Some(mut task) = bound else { return Ok(()) };
        let label = self.marks.label.or(notes.and_then(|notes| notes.label));
        let has_handle = task.stub().is_some();
        let outcome = self.dispatch(&mut task, &Marks { label, ..self.marks });
        if has_handle && outcome.is_ok() {
            // Its handle is older than this submission, so a worker may be waiting for it already.
            self.pool.shared.wake_waiting_workers();
        }
        outcome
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
        let (mut task, handle) = TaskHandle::new(&self.pool.shared, closure);
        self.dispatch(&mut task, &self.marks).map(|()| handle)
    }

    /// [`PoolHandle::execute_async`] with these settings, other than the policy.
    pub fn execute_async(&self, closure: impl FnOnce() + Send + 'static) -> Admission<'a, ()> {
        Admission::new(self.pool, self.rank, self.annotate(Task::new(closure)), ())
    }

    /// [`PoolHandle::submit_async`] with these settings, other than the policy.
    pub fn submit_async<F, T>(&self, closure: F) -> Admission<'a, TaskHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (task, handle) = TaskHandle::new(&self.pool.shared, closure);
        Admission::new(self.pool, self.rank, self.annotate(task), handle)
    }

    fn annotate(&self, mut task: Task) -> Task {
        self.pool.annotate(&mut task, &self.rank, &self.marks);
        task
    }

    fn dispatch(&self, task: &mut Task, marks: &Marks) -> Result<(), Rejected> {
        self.pool.annotate(task, &self.rank, marks);
        self.pool.dispatch(task, &self.rank, self.policy.as_ref())
    }
}
