//! `Keyed`: a view of a pool that runs the tasks of each key in order.

use std::borrow::Cow;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::host::Hosted;
use super::{Admission, Options, Policy, PoolHandle};
use crate::error::{BuildError, Invalid, Rejected};
use crate::keys::{KeyLimits, Keys, Turn};
use crate::task::{Task, TaskHandle};

/// A view of a pool in which the tasks of one key run one at a time, in the order of submission, and
/// different keys take turns. Clones share their keys; two calls of [`PoolHandle::keyed`] do not.
///
/// A task that waits for its key holds a queue place and no thread, and an idle key takes no memory. A
/// task that panics, expires or is cancelled lets the next one go. On a hand-off pool, which has no
/// places, as many tasks may wait as the pool has threads to spare below its maximum.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let pool = ctlpool::ThreadPool::fixed(4)?;
/// let accounts = pool.keyed::<u32>();
/// accounts.execute(7, || println!("open"))?;
/// let closed = accounts.submit(7, || println!("close"))?;
/// closed.join()?;
/// # Ok(()) }
/// ```
///
/// # Policies
///
/// The pool's [`Policy`] applies when the pool is full, and when a key has its
/// [limit of waiting tasks](Self::max_waiting). None breaks a key's order:
///
/// - `CallerRuns` runs a task only if its key is free. Otherwise it waits for room. Where that could
///   deadlock, on a worker or inside another caller-runs task, it overflows.
/// - `DiscardOldest` drops the key's own oldest waiting task if the key is full or nothing else is queued.
/// - A [custom](Policy::custom) handler gets a task that keeps its position until it is run, dropped or
///   returned in an error. Run before its turn, it goes back to wait for it, past the limits.
///
/// The key's later tasks wait for a caller-runs task or a handler, and may fill the queue. So like a worker,
/// these get [`WouldDeadlock`](crate::Reason::WouldDeadlock) instead of waiting for room in the pool.
///
/// A task that comes back in an error or from `shutdown_now` no longer belongs to its key.
///
/// # Panics
///
/// A panic in the key's `Hash` or `Eq` reaches the submitter, and the task is dropped. One in its `Drop`
/// goes to [`on_panic`](crate::Builder::on_panic). `Eq` runs under a lock, and must not use the pool.
#[doc(alias("SerialExecutor", "strand", "bulkhead"))]
#[must_use = "a view does nothing until a task is submitted through it"]
pub struct Keyed<K> {
    pool: PoolHandle,
    keys: Arc<Keys<K, Hosted>>,
    limits: KeyLimits,
}

// A panic in user code never leaves a key half changed.
impl<K> std::panic::UnwindSafe for Keyed<K> {}
impl<K> std::panic::RefUnwindSafe for Keyed<K> {}

impl PoolHandle {
    /// A new view of the pool, in which tasks are ordered by a key. It does not keep the pool running.
    pub fn keyed<K: Eq + Hash + Clone + Send + 'static>(&self) -> Keyed<K> {
        Keyed { pool: self.clone(), keys: Arc::new(Keys::new(&self.shared)), limits: KeyLimits::IN_ORDER }
    }
}

fn check_limit(setting: &'static str, limit: usize) -> Result<u32, BuildError> {
    if limit == 0 {
        Err(BuildError(Invalid::Zero { setting }))
    } else {
        Ok(limit.try_into().unwrap_or(u32::MAX))
    }
}

impl<K: Eq + Hash + Clone + Send + 'static> Keyed<K> {
    /// Lets `limit` tasks of one key be running or in the pool's queue at once. They leave their key's line
    /// in order, and may overlap. The default is 1.
    ///
    /// A key keeps the limits of the view through which it last ceased to be idle.
    ///
    /// # Errors
    ///
    /// If `limit` is 0.
    pub fn max_running(mut self, limit: usize) -> Result<Self, BuildError> {
        self.limits.running = check_limit("max_running", limit)?;
        Ok(self)
    }

    /// Lets `limit` tasks of one key wait behind those. One more is [`Full`](crate::Reason::Full), and goes
    /// to the policy. By default only the pool's queue limits them, so one key can take all its places.
    ///
    /// # Errors
    ///
    /// If `limit` is 0.
    pub fn max_waiting(mut self, limit: usize) -> Result<Self, BuildError> {
        self.limits.waiting = check_limit("max_waiting", limit)?;
        Ok(self)
    }

    /// Runs `closure` after the earlier tasks of `key`.
    ///
    /// # Errors
    ///
    /// If the pool or the key cannot take the task, and the policy gives it back.
    #[inline]
    pub fn execute(&self, key: K, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.options().execute(key, closure)
    }

    /// As [`execute`](Self::execute), and returns a handle to the closure's value or panic.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    #[inline]
    pub fn submit<F, T>(&self, key: K, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.options().submit(key, closure)
    }

    /// As [`PoolHandle::spawn_future`], after the earlier tasks of `key`. The future holds its key until it ends.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    #[inline]
    pub fn spawn_future<F>(&self, key: K, future: F) -> Result<TaskHandle<F::Output>, Rejected>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.options().spawn_future(key, future)
    }

    /// As [`execute`](Self::execute), but waits for room in the key and the pool without blocking the
    /// thread. To keep a key's order, await each admission before making the next.
    pub fn execute_async(&self, key: K, closure: impl FnOnce() + Send + 'static) -> Admission<'_, ()> {
        self.options().execute_async(key, closure)
    }

    /// As [`submit`](Self::submit), but waits as [`execute_async`](Self::execute_async) does.
    pub fn submit_async<F, T>(&self, key: K, closure: F) -> Admission<'_, TaskHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.options().submit_async(key, closure)
    }

    /// As [`spawn_future`](Self::spawn_future), but waits as [`execute_async`](Self::execute_async) does.
    pub fn spawn_future_async<F>(&self, key: K, future: F) -> Admission<'_, TaskHandle<F::Output>>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.options().spawn_future_async(key, future)
    }

    /// Settings for one submission.
    #[inline]
    pub fn options(&self) -> KeyedOptions<'_, K> {
        KeyedOptions { view: self, options: self.pool.options() }
    }
}

impl<K> Clone for Keyed<K> {
    fn clone(&self) -> Self {
        Self { pool: self.pool.clone(), keys: Arc::clone(&self.keys), limits: self.limits }
    }
}

impl<K> fmt::Debug for Keyed<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Keyed").field("limits", &self.limits).finish_non_exhaustive()
    }
}

/// The settings of one keyed submission. They are those of [`Options`].
#[derive(Clone, Debug)]
#[must_use = "options do nothing until a task is submitted with them"]
pub struct KeyedOptions<'a, K> {
    view: &'a Keyed<K>,
    options: Options<'a>,
}

impl<'a, K: Eq + Hash + Clone + Send + 'static> KeyedOptions<'a, K> {
    /// See [`Options::priority`]. It orders keys, and lets no task overtake one of its own key.
    pub fn priority(self, priority: i64) -> Self {
        Self { options: self.options.priority(priority), ..self }
    }

    /// See [`Options::policy`].
    pub fn policy(self, policy: Policy) -> Self {
        Self { options: self.options.policy(policy), ..self }
    }

    /// See [`Options::label`].
    pub fn label(self, label: impl Into<Cow<'static, str>>) -> Self {
        Self { options: self.options.label(label), ..self }
    }

    /// See [`Options::time_limit`].
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { options: self.options.time_limit(limit), ..self }
    }

    /// See [`Options::start_deadline`]. Time spent waiting for the key counts.
    pub fn start_deadline(self, limit: Duration) -> Self {
        Self { options: self.options.start_deadline(limit), ..self }
    }

    /// [`Keyed::execute`] with these settings.
    ///
    /// # Errors
    ///
    /// If the pool or the key cannot take the task, and the policy gives it back.
    #[inline]
    pub fn execute(&self, key: K, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.dispatch(key, |turn| (Task::new(turn.around(closure)), ()))
    }

    /// [`Keyed::submit`] with these settings.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    #[inline]
    pub fn submit<F, T>(&self, key: K, closure: F) -> Result<TaskHandle<T>, Rejected>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.dispatch(key, |turn| TaskHandle::of_keyed(&self.view.pool.shared, turn.around(closure)))
    }

    /// [`Keyed::spawn_future`] with these settings.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    #[inline]
    pub fn spawn_future<F>(&self, key: K, future: F) -> Result<TaskHandle<F::Output>, Rejected>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.dispatch(key, |turn| self.options.future_task(future, turn))
    }

    /// [`Keyed::execute_async`] with these settings, other than the policy.
    pub fn execute_async(&self, key: K, closure: impl FnOnce() + Send + 'static) -> Admission<'a, ()> {
        self.admission(key, |turn| (Task::new(turn.around(closure)), ()))
    }

    /// [`Keyed::submit_async`] with these settings, other than the policy.
    pub fn submit_async<F, T>(&self, key: K, closure: F) -> Admission<'a, TaskHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.admission(key, |turn| TaskHandle::of_keyed(&self.view.pool.shared, turn.around(closure)))
    }

    /// [`Keyed::spawn_future_async`] with these settings, other than the policy.
    pub fn spawn_future_async<F>(&self, key: K, future: F) -> Admission<'a, TaskHandle<F::Output>>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.admission(key, |turn| self.options.future_task(future, turn))
    }

    #[inline]
    fn dispatch<R>(&self, key: K, make: impl FnOnce(Turn<K, Hosted>) -> (Task, R)) -> Result<R, Rejected> {
        let (entry, turn) = self.view.keys.begin(key, self.view.limits);
        let (mut task, output) = make(turn);
        self.options.dispatch_keyed(&mut task, &entry).map(|()| output)
    }

    fn admission<R>(&self, key: K, make: impl FnOnce(Turn<K, Hosted>) -> (Task, R)) -> Admission<'a, R> {
        let (entry, turn) = self.view.keys.begin(key, self.view.limits);
        let (task, output) = make(turn);
        self.options.admission(task, output).through(Box::new(entry))
    }
}
