//! Running a task between its hooks, with every panic contained.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::histogram::Recorders;
use crate::engine::Ending;
use crate::task::{Label, PanicHook, Polled, Polling, Receipt, Task, contain, report_panic};

/// What a hook is told about the task that it runs around.
#[derive(Clone, Copy, Debug, Default)]
pub struct TaskInfo<'a> {
    label: Option<&'a Label>,
    wait: Option<Duration>,
    panic: Option<&'a (dyn Any + Send)>,
    nesting: Nesting,
    is_timed_out: bool,
}

/// Whether a worker runs a task from its loop, or while it waits inside another task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Nesting {
    #[default]
    TopLevel,
    Nested,
}

impl From<Nesting> for TaskInfo<'_> {
    #[inline]
    fn from(nesting: Nesting) -> Self {
        Self { nesting, ..Self::default() }
    }
}

impl<'a> TaskInfo<'a> {
    #[inline]
    pub(super) fn noted(label: Option<&'a Label>, wait: Duration, nesting: Nesting) -> Self {
        Self { label, wait: Some(wait), ..nesting.into() }
    }

    /// The [label](crate::Options::label) that the task was submitted with, if that was a `&'static str`.
    /// Those are few, so they suit as keys of metrics. [`label_text`](Self::label_text) has any label.
    pub fn label(&self) -> Option<&'static str> {
        self.label?.as_static()
    }

    /// The task's label, whether it was a `&'static str` or a `String`.
    pub fn label_text(&self) -> Option<&'a str> {
        self.label.map(Label::as_str)
    }

    /// In the after-hook, whether the task was still running at its [time limit](crate::Builder::time_limit).
    pub fn is_timed_out(&self) -> bool {
        self.is_timed_out
    }

    /// How long the task waited for its worker. It is measured for a task that has a label, a
    /// start deadline, a time limit or a context, and for every task of a pool with [histograms](crate::Builder::histograms).
    pub fn wait(&self) -> Option<Duration> {
        self.wait
    }

    /// Whether the task runs inside another on the same worker, which waits for it. A hook that sets
    /// or clears per-thread state should then leave it as the outer task needs it.
    ///
    /// With [`run_on_join`](crate::Builder::run_on_join) off, as it is by default in a pool with
    /// hooks, this happens only when all the workers are waiting.
    pub fn is_nested(&self) -> bool {
        self.nesting == Nesting::Nested
    }

    /// In the after-hook, the panic of a task that has no handle to take it.
    pub fn panic(&self) -> Option<&(dyn Any + Send)> {
        self.panic
    }
}

type TaskHook = Box<dyn Fn(&TaskInfo<'_>) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(super) before_task: Option<TaskHook>,
    pub(super) after_task: Option<TaskHook>,
    pub(crate) on_panic: Option<PanicHook>,
    pub(super) on_terminated: Option<Box<dyn Fn() + Send + Sync>>,
    pub(super) recorders: Option<Box<Recorders>>,
}

impl Hooks {
    /// Runs user code. Its panic goes to `on_panic` and no further.
    #[inline]
    pub(super) fn contain<R>(&self, user_code: impl FnOnce() -> R) -> Option<R> {
        contain(self.on_panic.as_ref(), user_code)
    }

    #[inline]
    fn call(&self, hook: Option<&TaskHook>, info: TaskInfo<'_>) {
        if let Some(hook) = hook {
            self.contain(|| hook(&info));
        }
    }

    /// Runs a task that has no notes, and leaves it empty.
    #[inline(always)]
    pub(super) fn run(&self, task: &mut Task, info: TaskInfo<'_>) -> (Ending, Option<Receipt>) {
        self.run_limited(task, info, || false)
    }

    /// As `run`. Once the task has run, `end_limit` says whether it has reached its time limit.
    #[inline(always)]
    pub(super) fn run_limited(
        &self,
        task: &mut Task,
        info: TaskInfo<'_>,
        end_limit: impl FnOnce() -> bool,
    ) -> (Ending, Option<Receipt>) {
        if let Some(stub) = task.take_stub() {
            let Some(Some(claim)) = self.contain(|| stub.claim()) else { return (Ending::Skipped, None) };
            self.call(self.before_task.as_ref(), info);
            let receipt = claim.run();
            self.call(self.after_task.as_ref(), TaskInfo { is_timed_out: end_limit(), ..info });
            return (if receipt.is_panic() { Ending::Panicked } else { Ending::Returned }, Some(receipt));
        }
        self.call(self.before_task.as_ref(), info);
        let panic = catch_unwind(AssertUnwindSafe(|| task.run_in_place())).err();
        let info = TaskInfo { panic: panic.as_deref(), is_timed_out: end_limit(), ..info };
        self.call(self.after_task.as_ref(), info);
        let Some(payload) = panic else { return (Ending::Returned, None) };
        report_panic(self.on_panic.as_ref(), payload);
        (Ending::Crashed, None)
    }

    /// Polls a future once.
    #[inline]
    pub(super) fn poll(
        &self,
        future: Polling,
        info: TaskInfo<'_>,
        is_timed_out: impl FnOnce() -> bool,
    ) -> Polled {
        self.call(self.before_task.as_ref(), info);
        let polled = future.poll(self.on_panic.as_ref());
        if self.after_task.is_some() {
            self.call(self.after_task.as_ref(), TaskInfo { is_timed_out: is_timed_out(), ..info });
        }
        polled
    }

    /// Drops a task that has waited past its start deadline.
    pub(super) fn expire(&self, task: Task) -> (Ending, Option<Receipt>) {
        match task.into_stub() {
            Ok(stub) => match self.contain(|| stub.claim()).flatten() {
                Some(claim) => (Ending::Expired, Some(claim.expire(self.on_panic.as_ref()))),
                None => (Ending::Skipped, None),
            },
            Err(task) => {
                self.contain(|| drop(task));
                (Ending::Expired, None)
            }
        }
    }

    pub(super) fn terminated(&self) {
        if let Some(hook) = &self.on_terminated {
            self.contain(hook);
        }
    }
}
