//! `Options`: the settings of one submission.

use std::borrow::Cow;
use std::time::Duration;

use super::host::Hosted;
use super::notes::Marks;
use super::{Admission, Policy, PoolHandle};
use crate::error::Rejected;
use crate::keys::KeyEntrance;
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

    /// Names the task for [`PoolHandle::running`] and the [hooks](crate::TaskInfo::label_text), with a
    /// `&'static str` or a `String`. On a bounded queue, a static label costs no allocation.
    #[inline]
    pub fn label(self, label: impl Into<Cow<'static, str>>) -> Self {
        Self { marks: Marks { label: Some(label.into().into()), ..self.marks }, ..self }
    }

    /// Uses `limit` instead of the pool's [time limit](crate::Builder::time_limit). `Duration::MAX`
    /// exempts the task from that.
    #[inline]
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { marks: Marks { time_limit: Some(limit), ..self.marks }, ..self }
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
        // A task from another submission keeps its label, time limit and context, and begins a new wait.
        let (notes, task) = task.split_notes();
        let bound =
            task.into_stub().map_or_else(Some, |stub| stub.bind(&self.pool.shared).map(Task::from_stub));
        let Some(mut task) = bound else { return Ok(()) };
        let has_handle = task.stub().is_some();
        self.pool.attach_notes(&mut task, &self.rank, &self.marks, notes.unwrap_or_default());
        let outcome = self.pool.dispatch(&mut task, &self.rank, self.policy.as_ref());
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
        self.admission(Task::new(closure), ())
    }

    /// [`PoolHandle::submit_async`] with these settings, other than the policy.
    pub fn submit_async<F, T>(&self, closure: F) -> Admission<'a, TaskHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (task, handle) = TaskHandle::new(&self.pool.shared, closure);
        self.admission(task, handle)
    }

    /// [`PoolHandle::spawn_future`] with these settings. The start deadline is for the first poll, and
    /// the priority and label are for every poll.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    #[inline]
    pub fn spawn_future<F>(&self, future: F) -> Result<TaskHandle<F::Output>, Rejected>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let (mut task, handle) = self.future_task(future, ());
        self.dispatch(&mut task, &self.marks).map(|()| handle)
    }

    /// [`PoolHandle::spawn_future_async`] with these settings, other than the policy.
    pub fn spawn_future_async<F>(&self, future: F) -> Admission<'a, TaskHandle<F::Output>>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let (task, handle) = self.future_task(future, ());
        self.admission(task, handle)
    }

    /// Submits a new task that is bound to the pool.
    pub(super) fn dispatch_bound(&self, task: &mut Task) -> Result<(), Rejected> {
        self.dispatch(task, &self.marks)
    }

    /// As `dispatch_bound`, but it waits for room, and then yields `output`.
    pub(super) fn admission<T>(&self, mut task: Task, output: T) -> Admission<'a, T> {
        self.pool.annotate(&mut task, &self.rank, &self.marks);
        Admission::new(self.pool, self.rank, task, output)
    }

    /// `guard` is dropped straight after the future.
    #[inline]
    pub(super) fn future_task<F>(
        &self,
        future: F,
        guard: impl Send + 'static,
    ) -> (Task, TaskHandle<F::Output>)
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        TaskHandle::of_future(&self.pool.shared, self.rank.priority(), future, guard)
    }

    #[inline]
    pub(super) fn dispatch_keyed(
        &self,
        task: &mut Task,
        entry: &impl KeyEntrance<Hosted>,
    ) -> Result<(), Rejected> {
        self.pool.annotate(task, &self.rank, &self.marks);
        self.pool.dispatch_keyed(task, &self.rank, self.policy.as_ref(), entry)
    }

    fn dispatch(&self, task: &mut Task, marks: &Marks) -> Result<(), Rejected> {
        self.pool.annotate(task, &self.rank, marks);
        self.pool.dispatch(task, &self.rank, self.policy.as_ref())
    }
}
