//! Executors that have no threads, for testing code that takes an [`Executor`].

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Executor, ExecutorService};
use crate::engine::RunState;
use crate::error::{Reason, Rejected};
use crate::task::Task;

/// Runs each task at once, in the call that submits it.
///
/// The panic of a task that has no handle goes to that caller. Shutting down refuses further tasks,
/// but does not tell the running ones to stop.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use ctlpool::{ExecutorService, InlineExecutor};
///
/// assert!(InlineExecutor::new().submit(|| 6 * 7)?.is_finished());
/// # Ok(()) }
/// ```
#[doc(alias("directExecutor", "newDirectExecutorService"))]
#[derive(Debug, Default)]
pub struct InlineExecutor(Lifecycle);

impl InlineExecutor {
    /// An executor that takes every task until it is shut down.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Executor for InlineExecutor {
    fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        let state = self.0.lock();
        if state.closed.is_some() {
            return Err(Rejected::new(Reason::Shutdown, task));
        }
        self.0.run(task, state);
        Ok(())
    }
}

/// Queues each task until a test runs it, in the order of submission and on the test's thread.
///
/// The panic of a task that has no handle goes to whoever runs it. Joining a handle runs nothing, so
/// run the task first. Dropping the executor discards the tasks that are left.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use ctlpool::{ExecutorService, ManualExecutor};
///
/// let executor = ManualExecutor::new();
/// let answer = executor.submit(|| 6 * 7)?;
/// assert!(!answer.is_finished());
/// assert!(executor.run_one());
/// assert_eq!(answer.join()?, 42);
/// # Ok(()) }
/// ```
#[doc(alias = "DeterministicExecutor")]
#[derive(Debug, Default)]
pub struct ManualExecutor {
    lifecycle: Lifecycle,
    capacity: Option<usize>,
}

impl ManualExecutor {
    /// An executor whose queue has no limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// An executor that refuses a task, as [`Reason::Full`], while `capacity` are queued. With 0 it
    /// refuses them all.
    pub fn bounded(capacity: usize) -> Self {
        Self { capacity: Some(capacity), ..Self::default() }
    }

    /// How many tasks wait to be run. A cancelled task does not count.
    pub fn queued(&self) -> usize {
        self.lifecycle.lock().queued()
    }

    /// Runs the oldest task, or returns false if there is none.
    pub fn run_one(&self) -> bool {
        loop {
            let mut state = self.lifecycle.lock();
            let Some(task) = state.queue.pop_front() else { return false };
            let is_real = is_live(&task);
            // Running a cancelled task only drops it.
            self.lifecycle.run(task, state);
            if is_real {
                return true;
            }
        }
    }

    /// Runs tasks until none is left, those that they submit included, and returns how many ran.
    pub fn run_all(&self) -> usize {
        std::iter::from_fn(|| self.run_one().then_some(())).count()
    }
}

impl Executor for ManualExecutor {
    fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        let mut state = self.lifecycle.lock();
        if state.closed.is_some() {
            Err(Rejected::new(Reason::Shutdown, task))
        } else if self.capacity.is_some_and(|capacity| state.queued() >= capacity) {
            Err(Rejected::new(Reason::Full, task))
        } else {
            state.queue.push_back(task);
            Ok(())
        }
    }
}

/// Whether the task has not been cancelled.
fn is_live(task: &Task) -> bool {
    task.stub().is_none_or(|stub| stub.is_pending())
}

/// The tasks of an executor, and how far it has shut down. No task runs or is dropped under the lock.
#[derive(Debug, Default)]
struct Lifecycle {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    queue: VecDeque<Task>,
    running: usize,
    /// `Shutdown` or `Stop`, once tasks are refused.
    closed: Option<RunState>,
}

impl State {
    fn queued(&self) -> usize {
        self.queue.iter().filter(|task| is_live(task)).count()
    }

    fn run_state(&self) -> RunState {
        match self.closed {
            None => RunState::Running,
            Some(_) if self.running == 0 && !self.queue.iter().any(is_live) => RunState::Terminated,
            Some(closed) => closed,
        }
    }
}

impl Lifecycle {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts the task as running before it unlocks, so that the executor cannot terminate in between.
    fn run(&self, task: Task, mut state: MutexGuard<'_, State>) {
        state.running += 1;
        drop(state);
        scopeguard::defer! {
            self.lock().running -= 1;
            self.changed.notify_all();
        }
        task.run();
    }

    fn shutdown(&self) {
        self.lock().closed.get_or_insert(RunState::Shutdown);
        self.changed.notify_all();
    }

    fn shutdown_now(&self) -> Vec<Task> {
        let mut state = self.lock();
        state.closed = Some(RunState::Stop);
        let queue = std::mem::take(&mut state.queue);
        drop(state);
        self.changed.notify_all();
        queue.into_iter().filter(is_live).collect()
    }

    fn await_termination(&self, limit: Duration) -> bool {
        let is_alive = |state: &mut State| state.run_state() != RunState::Terminated;
        let waited = self.changed.wait_timeout_while(self.lock(), limit, is_alive);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }
}

macro_rules! service_of_lifecycle {
    ($type:ty, $field:tt) => {
        impl ExecutorService for $type {
            fn shutdown(&self) {
                self.$field.shutdown();
            }

            fn shutdown_now(&self) -> Vec<Task> {
                self.$field.shutdown_now()
            }

            fn await_termination(&self, limit: Duration) -> bool {
                self.$field.await_termination(limit)
            }

            fn state(&self) -> RunState {
                self.$field.lock().run_state()
            }
        }
    };
}

service_of_lifecycle!(InlineExecutor, 0);
service_of_lifecycle!(ManualExecutor, lifecycle);
