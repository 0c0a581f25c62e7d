//! A callback for the moment at which a running task is told to stop.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};
use std::thread::{self, ThreadId};
use std::{fmt, mem};

use crate::task::interrupt::Listener;
use crate::task::{Home, PanicHook, contain};

/// Keeps the callback of [`current::on_cancel`](crate::current::on_cancel) registered.
///
/// Once this has been dropped, the callback is not running and never will. So the drop waits for a
/// callback that another thread is in, and must not be made under a lock that the callback takes.
#[must_use = "the callback is unregistered when this is dropped"]
pub struct OnCancel {
    callback: Arc<Callback>,
    _listener: Listener,
}

struct Callback {
    stage: Mutex<Stage>,
    returned: Condvar,
    on_panic: Option<PanicHook>,
}

enum Stage {
    Registered(Box<dyn FnOnce() + Send>),
    RunningOn(ThreadId),
    Over,
}

impl OnCancel {
    /// Registers `callback` for the task on this thread, which belongs to `pools`.
    pub(super) fn new(pools: [Option<&dyn Home>; 2], callback: Box<dyn FnOnce() + Send>) -> Self {
        let callback = Arc::new(Callback {
            stage: Mutex::new(Stage::Registered(callback)),
            returned: Condvar::new(),
            on_panic: pools.iter().flatten().find_map(|pool| pool.panic_hook()),
        });
        Self { _listener: Listener::new(pools, &Waker::from(Arc::clone(&callback))), callback }
    }

    /// Runs the callback, unless it has been run.
    pub(super) fn call(&self) {
        self.callback.wake_by_ref();
    }
}

impl Callback {
    fn stage(&self) -> MutexGuard<'_, Stage> {
        self.stage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for Callback {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut stage = self.stage();
        match mem::replace(&mut *stage, Stage::RunningOn(thread::current().id())) {
            Stage::Registered(callback) => {
                drop(stage);
                contain(self.on_panic.as_ref(), callback);
                *self.stage() = Stage::Over;
                self.returned.notify_all();
            }
            later => *stage = later,
        }
    }
}

impl Drop for OnCancel {
    fn drop(&mut self) {
        let runs_elsewhere =
            |stage: &mut Stage| matches!(*stage, Stage::RunningOn(id) if id != thread::current().id());
        let stage = self.callback.returned.wait_while(self.callback.stage(), runs_elsewhere);
        let unrun = mem::replace(&mut *stage.unwrap_or_else(PoisonError::into_inner), Stage::Over);
        // The lock has been released, as it must be before the user's captures are dropped.
        drop(unrun);
    }
}

impl fmt::Debug for OnCancel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("OnCancel").finish_non_exhaustive()
    }
}
