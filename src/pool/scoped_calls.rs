//! The tasks of a scope that give results: `Scope::map` and `Scope::submit`.
//!
//! Their results borrow too, and a `Map` or a handle may be dropped or forgotten at any time. So the
//! scope keeps a reference to the calls of each, and takes whatever results are left before it ends.

#![allow(unsafe_code)]

use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::panic::resume_unwind;
use std::sync::Arc;

use super::batch::Work;
use super::calls::SharedCalls;
use super::{Map, Scope};
use crate::sync::Lock;
use crate::task::{Group, JoinError, report_panic};

impl<'scope> Scope<'scope, '_> {
    /// As [`PoolHandle::map`](crate::PoolHandle::map), for items, results and a function that borrow.
    ///
    /// ```
    /// # fn main() -> Result<(), ctlpool::BuildError> {
    /// let pool = ctlpool::ThreadPool::fixed(2)?;
    /// let text = String::from("one two\nthree four");
    /// let firsts: Vec<_> = pool.scope(|scope| scope.map(text.lines(), |line| &line[..3]).collect());
    /// assert_eq!(firsts, ["one", "thr"]);
    /// # Ok(()) }
    /// ```
    pub fn map<I, U>(
        &'scope self,
        items: I,
        function: impl Fn(I::Item) -> U + Send + Sync + 'scope,
    ) -> Map<'scope, I::IntoIter, U>
    where
        I: IntoIterator<Item: Send + 'scope>,
        U: Send + 'scope,
    {
        Map::new(items.into_iter(), self.open_calls(move |work: Work<_, _>| work.run(&function)))
    }

    /// As [`spawn`](Self::spawn), and returns a handle to the closure's value or panic.
    ///
    /// If the handle is never joined, the task still runs, and the scope resumes its panic.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = ctlpool::ThreadPool::fixed(2)?;
    /// let words = vec!["pool", "scope"];
    /// let longest = pool.scope(|scope| scope.submit(|| words.iter().max_by_key(|word| word.len())).join())?;
    /// assert_eq!(longest, Some(&"scope"));
    /// # Ok(()) }
    /// ```
    pub fn submit<T: Send + 'scope>(
        &'scope self,
        closure: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedHandle<'scope, T> {
        let calls = self.open_calls(|closure: Closure<'scope, T>| closure());
        calls.lock().start(0, Box::new(closure));
        ScopedHandle(calls)
    }

    fn open_calls<T: Send + 'scope, U: Send + 'scope>(
        &'scope self,
        function: impl Fn(T) -> U + Send + Sync + 'scope,
    ) -> Arc<SharedCalls<'scope, T, U>> {
        // SAFETY: the scope finishes all its open calls before it ends, even after a panic.
        let calls = unsafe { SharedCalls::new(self.pool, function) };
        self.open_calls.add(calls.clone(), &self.group);
        calls
    }
}

type Closure<'scope, T> = Box<dyn FnOnce() -> T + Send + 'scope>;

/// The result of a task of [`Scope::submit`].
pub struct ScopedHandle<'scope, T>(Arc<SharedCalls<'scope, Closure<'scope, T>, T>>);

impl<T: Send> ScopedHandle<'_, T> {
    /// Waits for the task and returns its value. On a worker this may run the task, as
    /// [`TaskHandle::join`](crate::TaskHandle::join) does.
    ///
    /// # Errors
    ///
    /// If the task panicked. The scope then does not resume that panic.
    pub fn join(self) -> Result<T, JoinError> {
        self.0.take_oldest().expect("only the handle takes the result while the scope is open")
    }

    /// Whether the task has left the pool, so that joining it will wait for no other thread.
    pub fn is_finished(&self) -> bool {
        self.0.are_finished()
    }
}

impl<T> fmt::Debug for ScopedHandle<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ScopedHandle").finish_non_exhaustive()
    }
}

impl<T: Send, U: Send> SharedCalls<'_, T, U> {
    fn take_oldest(&self) -> Option<Result<U, JoinError>> {
        let mut calls = self.lock();
        if calls.len() > 0 && !calls.is_finished(0) && !calls.try_help() {
            calls.wait(0..1, None);
        }
        calls.first_finished(1).map(|oldest| calls.take(oldest))
    }
}

/// Calls, whatever their types.
trait AnyCalls: Send + Sync {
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

    fn add(&self, calls: Arc<dyn AnyCalls + 'scope>, group: &Group) {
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
