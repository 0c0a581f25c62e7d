//! The tasks of a scope that give results: `Scope::map` and `Scope::submit`.
//!
//! Their results borrow too, and a `Map` or a handle may be dropped or forgotten at any time. So the
//! scope keeps a reference to the calls of each, and takes whatever results are left before it ends.

#![allow(unsafe_code)]

use std::fmt;
use std::sync::Arc;

use super::batch::Work;
use super::calls::SharedCalls;
use super::open_calls::AnyCalls;
use super::{Map, Scope};
use crate::task::JoinError;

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
