//! The calls of a scope's maps and handles, whose results the scope takes before it ends.

use std::mem::{self, ManuallyDrop};
use std::panic::resume_unwind;
use std::sync::Arc;

use super::calls::SharedCalls;
use crate::sync::Lock;
use crate::task::{Group, JoinError, report_panic};

impl<T: Send, U: Send> SharedCalls<'_, T, U> {
    pub(super) fn take_oldest(&self) -> Option<Result<U, JoinError>> {
        let mut calls = self.lock();
        if calls.len() > 0 && !calls.is_finished(0) && !calls.try_help() {
            calls.wait(0..1, None);
        }
        calls.first_finished(1).map(|oldest| calls.take(oldest))
    }
}

/// Calls, whatever their types.
pub(super) trait AnyCalls: Send + Sync {
    fn are_finished(&self) -> bool;

    /// Waits for the calls, and drops their results. It does not unwind, but leaves panics with `group`.
    fn finish(&self, group: &Group);
}

impl<T: Send, U: Send> AnyCalls for SharedCalls<'_, T, U> {
    fn are_finished(&self) -> bool {
        let calls = self.lock();
        (0..calls.len()).all(|index| calls.is_finished(index))
    }

    fn finish(&self, group: &Group) {
        while self.lock().len() > 0 {
            group.enter(|| {
                let Some(Err(Ok(panic))) =
                    self.take_oldest().map(|taken| taken.map_err(JoinError::try_into_panic))
                else {
                    return;
                };
                let calls = self.lock();
                if !calls.is_cancelled() {
                    resume_unwind(panic);
                }
                report_panic(calls.pool().shared.host.hooks.on_panic.as_ref(), panic);
            });
        }
    }
}

/// The calls that a scope has to finish. It empties the list before it ends, so this needs no destructor,
/// which a type that borrows for `'scope` cannot have.
pub(super) struct OpenCalls<'scope>(ManuallyDrop<Lock<List<'scope>>>);

#[derive(Default)]
struct List<'scope> {
    calls: Vec<Arc<dyn AnyCalls + 'scope>>,
    /// The length at which those that are done with are next dropped.
    prune_at: usize,
}

impl<'scope> OpenCalls<'scope> {
    #[inline]
    pub(super) fn new() -> Self {
        Self(ManuallyDrop::new(Lock::new(List::default())))
    }

    pub(super) fn add(&self, calls: Arc<dyn AnyCalls + 'scope>, group: &Group) {
        let mut list = self.0.lock();
        let mut done = Vec::new();
        if list.calls.len() >= list.prune_at {
            done.extend(
                list.calls.extract_if(.., |calls| Arc::strong_count(calls) == 1 && calls.are_finished()),
            );
            list.prune_at = 2 * list.calls.len();
        }
        list.calls.push(calls);
        drop(list);
        Self::finish_each(done, group);
    }

    /// Finishes the calls, once the scope's other tasks are finished. Returns whether there were any,
    /// since those may have added more of either kind.
    #[inline]
    pub(super) fn finish(&self, group: &Group) -> bool {
        let open = mem::take(&mut self.0.lock().calls);
        let has_any = !open.is_empty();
        Self::finish_each(open, group);
        has_any
    }

    fn finish_each(open: Vec<Arc<dyn AnyCalls + 'scope>>, group: &Group) {
        for calls in open {
            calls.finish(group);
            group.enter(|| drop(calls));
        }
    }
}
