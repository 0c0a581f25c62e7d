//! Running a task between its hooks, with every panic contained.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::engine::Ending;
use crate::task::{PanicHook, Receipt, Task, report_panic};

/// What a hook is told about the task that it runs around.
#[derive(Clone, Copy, Debug, Default)]
pub struct TaskInfo<'a> {
    panic: Option<&'a (dyn Any + Send)>,
}

impl TaskInfo<'_> {
    /// In the after-hook, the panic of a task that has no handle to take it.
    pub fn panic(&self) -> Option<&(dyn Any + Send)> {
        self.panic
    }
}

type TaskHook = Box<dyn Fn(&TaskInfo<'_>) + Send + Sync>;

#[derive(Default)]
pub(super) struct Hooks {
    pub(super) before_task: Option<TaskHook>,
    pub(super) after_task: Option<TaskHook>,
    pub(super) on_panic: Option<PanicHook>,
    pub(super) on_terminated: Option<Box<dyn Fn() + Send + Sync>>,
}

impl Hooks {
    /// Runs user code. Its panic goes to `on_panic` and no further.
    #[inline]
    pub(super) fn contain<R>(&self, user_code: impl FnOnce() -> R) -> Option<R> {
        catch_unwind(AssertUnwindSafe(user_code))
            .map_err(|payload| report_panic(self.on_panic.as_ref(), payload))
            .ok()
    }

    #[inline]
    fn call(&self, hook: Option<&TaskHook>, info: TaskInfo<'_>) {
        if let Some(hook) = hook {
            self.contain(|| hook(&info));
        }
    }

    #[inline]
    pub(super) fn run(&self, task: Task) -> (Ending, Option<Receipt>) {
        let info = TaskInfo::default();
        match task.into_stub() {
            Ok(stub) => {
                let Some(Some(claim)) = self.contain(|| stub.claim()) else { return (Ending::Skipped, None) };
                self.call(self.before_task.as_ref(), info);
                let receipt = claim.run();
                self.call(self.after_task.as_ref(), info);
                (if receipt.is_panic() { Ending::Panicked } else { Ending::Returned }, Some(receipt))
            }
            Err(task) => {
                self.call(self.before_task.as_ref(), info);
                let panic = catch_unwind(AssertUnwindSafe(|| task.run())).err();
                self.call(self.after_task.as_ref(), TaskInfo { panic: panic.as_deref() });
                let Some(payload) = panic else { return (Ending::Returned, None) };
                report_panic(self.on_panic.as_ref(), payload);
                (Ending::Crashed, None)
            }
        }
    }

    pub(super) fn terminated(&self) {
        if let Some(hook) = &self.on_terminated {
            self.contain(hook);
        }
    }
}
