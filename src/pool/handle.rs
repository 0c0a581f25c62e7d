//! The main methods of `PoolHandle`: submitting to a pool, watching it and changing it.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::host::{Hosted, Shared, Sizes};
use super::notes::Marks;
use super::{Admission, Histograms, Options, Policy, PoolHandle, Terminated, context};
use crate::engine::{Awaited, Help, Helping, RunState, Sizing, Stats, Submission};
use crate::error::{BuildError, Invalid, Reason, Rejected};
use crate::platform::{StdPlatform, deadline_after};
use crate::queue::{Kept, Rank};
use crate::task::{Task, TaskHandle, block_on};

impl PoolHandle {
    /// The pool that this thread is a worker of.
    pub fn current() -> Option<Self> {
        context::with_worker(|worker| worker.map(|worker| Self { shared: Arc::clone(&worker.pool) }))
    }

    /// Runs `closure` on the pool. On a bounded queue, one of up to 48 bytes costs no allocation
    /// and no lock.
    ///
    /// If it panics, the panic goes to [`on_panic`](crate::Builder::on_panic) and a fresh thread
    /// replaces the worker.
    ///
    /// # Errors
    ///
    /// If the pool cannot take the task and its [`Policy`] gives it back.
    #[inline]
    pub fn execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.dispatch_plainly(&mut Task::new(closure))
    }

    /// Runs a task, such as a [`Job`](crate::Job) or one that a pool gave back.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    // Inlining this would copy the task.
    #[inline(never)]
    pub fn execute_task(&self, mut task: Task) -> Result<(), Rejected> {
        if task.has_notes() || task.stub().is_some() {
            return self.options().execute_task(task);
        }
        self.dispatch_plainly(&mut task)
    }

    /// Runs `closure` on the pool, and returns a handle to its value or panic.
    ///
    /// For async code use [`spawn_future`](Self::spawn_future): `submit(|| async { .. })` makes a future
    /// and never polls it.
    ///
    /// ```compile_fail
    /// #![deny(unused_must_use)]
    /// let pool = ctlpool::ThreadPool::single();
    /// pool.submit(|| async { println!("never printed") }).unwrap().join().unwrap();
    /// ```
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
        let (mut task, handle) = TaskHandle::new(&self.shared, closure);
        self.dispatch_plainly(&mut task).map(|()| handle)
    }

    /// As [`execute`](Self::execute), but waits for room without blocking the thread.
    pub fn execute_async(&self, closure: impl FnOnce() + Send + 'static) -> Admission<'_, ()> {
        self.options().execute_async(closure)
    }

    /// As [`submit`](Self::submit), but waits for room without blocking the thread.
    ///
    /// ```
    /// # async fn handler(pool: ctlpool::PoolHandle) -> Result<u32, Box<dyn std::error::Error>> {
    /// let task = pool.submit_async(|| 6 * 7).await?;
    /// Ok(task.cancel_on_drop().await?)
    /// # }
    /// ```
    pub fn submit_async<F, T>(&self, closure: F) -> Admission<'_, TaskHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.options().submit_async(closure)
    }

    /// Settings for one submission.
    pub fn options(&self) -> Options<'_> {
        Options::new(self)
    }

    fn dispatch_plainly(&self, task: &mut Task) -> Result<(), Rejected> {
        self.annotate(task, &Rank::DEFAULT, const { &Marks::NONE });
        self.dispatch(task, &Rank::DEFAULT, None)
    }

    /// Admits a task that is bound to this pool, or applies `policy`, or else the pool's.
    #[inline(always)]
    pub(super) fn dispatch(
        &self,
        task: &mut Task,
        rank: &Rank,
        policy: Option<&Policy>,
    ) -> Result<(), Rejected> {
        context::with_submission(
            &self.shared,
            rank,
            #[inline(always)]
            |submission| {
                // Each arm is compiled for its own kind of submitter.
                let admitted = match submission.local {
                    Some(_) => self.shared.admit(task, submission),
                    None => self.shared.admit(task, Submission::new(rank, None)),
                };
                admitted.or_else(|reason| self.refuse(reason, task, submission, policy))
            },
        )
    }

    #[inline(never)]
    fn refuse(
        &self,
        reason: Reason,
        task: &mut Task,
        submission: Submission<'_, Hosted>,
        own: Option<&Policy>,
    ) -> Result<(), Rejected> {
        let slot = &self.shared.host.policy;
        match own.or_else(|| slot.first()) {
            Some(policy) => policy.apply(reason, task, submission, self),
            None => slot.with_current(|policy| self.refuse(reason, task, submission, Some(policy))),
        }
    }

    /// Refuses new tasks, and lets the accepted ones finish. It does not wait.
    pub fn shutdown(&self) {
        if self.shared.host.launcher.is_forked() {
            return;
        }
        self.shared.shutdown();
        self.keep_after_shutdown(|_| ());
    }

    /// Refuses new tasks, tells the running ones to stop through [`current`](crate::current), and
    /// returns the queued ones in the order in which they would have left the queue. It does not wait.
    ///
    /// Tasks that wait for their key come last, each key's in order. A future that has started is
    /// dropped at its next suspension.
    #[doc(alias = "shutdownNow")]
    pub fn shutdown_now(&self) -> Vec<Task> {
        if self.shared.host.launcher.is_forked() {
            return Vec::new();
        }
        self.shared
            .host
            .store
            .timers()
            .inspect(|timers| _ = timers.narrow(Kept { periodic: false, ..Kept::ALL }));
        let mut unstarted = Vec::new();
        self.shared.stop(|task| unstarted.push(task));
        unstarted
    }

    /// Shuts down, lets the accepted tasks run for at most `limit`, then stops the pool as
    /// [`shutdown_now`](Self::shutdown_now) does and returns what is left. It never waits longer,
    /// so tasks may still be running.
    ///
    /// Called from one of the pool's tasks, it waits for the other workers.
    pub fn shutdown_within(&self, limit: Duration) -> Vec<Task> {
        self.shutdown();
        context::with_worker_of(&self.shared, |worker| match worker {
            Some(worker) => {
                let deadline = deadline_after(&StdPlatform, limit);
                worker.wait_for(&mut OtherWorkers(&self.shared), Helping::Never { deadline })
            }
            None => self.has_terminated_within(limit),
        });
        self.shutdown_now()
    }

    /// A future that is ready once the pool has terminated. It starts no shutdown.
    pub fn terminated(&self) -> Terminated {
        Terminated::new(self.clone())
    }

    pub(super) fn has_terminated_within(&self, limit: Duration) -> bool {
        let mut terminated = self.terminated();
        !context::is_part_of(&self.shared)
            && block_on(deadline_after(&StdPlatform, limit), |waker| terminated.poll_with(waker)).is_some()
    }

    /// Waits at most `limit` for the pool to terminate, and returns whether it has. If so, every
    /// thread that it started has exited and has run its thread-local destructors.
    ///
    /// Once the pool has terminated, its threads get 100 ms to exit even if `limit` is shorter. That
    /// time counts from the first such call.
    ///
    /// On one of the pool's own threads it returns false at once.
    #[doc(alias = "awaitTermination")]
    pub fn await_termination(&self, limit: Duration) -> bool {
        let deadline = deadline_after(&StdPlatform, limit);
        self.has_terminated_within(limit) && self.shared.host.launcher.join_all(deadline)
    }

    /// Waits until no task is queued or running, and every future has ended.
    ///
    /// # Panics
    ///
    /// On one of the pool's own threads, where it would wait for ever.
    #[track_caller]
    pub fn wait_idle(&self) {
        self.wait_idle_timeout(Duration::MAX);
    }

    /// As [`wait_idle`](Self::wait_idle), for at most `limit`. Returns whether the pool was idle in that time.
    ///
    /// # Panics
    ///
    /// On one of the pool's own threads.
    #[track_caller]
    pub fn wait_idle_timeout(&self, limit: Duration) -> bool {
        if self.shared.host.launcher.is_forked() {
            return true;
        }
        assert!(
            !context::is_part_of(&self.shared),
            "`wait_idle` on one of the pool's own threads would deadlock"
        );
        self.shared.wait_idle_until(deadline_after(&StdPlatform, limit))
    }

    /// Where the pool is in its life.
    pub fn state(&self) -> RunState {
        self.shared.state()
    }

    /// The pool's gauges, counters and limits. Reading them takes no lock.
    #[inline]
    pub fn stats(&self) -> Stats {
        Stats { timed_out: self.shared.host.watchdog.timed_out(), ..self.shared.stats() }
    }

    /// How long tasks have waited and run, if the pool [records that](crate::Builder::histograms).
    pub fn histograms(&self) -> Option<Histograms> {
        self.shared.host.hooks.recorders.as_ref().map(|recorders| recorders.read())
    }

    /// Starts one core thread ahead of its first task. Returns false if they are all running.
    #[doc(alias = "prestartCoreThread")]
    pub fn prestart_core_thread(&self) -> bool {
        self.shared.prestart()
    }

    /// Starts the core threads ahead of their first tasks, and returns how many it started.
    #[doc(alias = "prestartAllCoreThreads")]
    pub fn prestart_core_threads(&self) -> usize {
        // With a tiny keep-alive, threads could retire as fast as they start.
        (0..self.stats().core_threads).take_while(|_| self.prestart_core_thread()).count()
    }

    /// Changes the core and maximum number of threads, both or neither.
    ///
    /// A larger core starts threads for the tasks that are queued. Threads above a smaller maximum
    /// retire after their current task, and those above a smaller core after a keep-alive.
    ///
    /// # Errors
    ///
    /// If the builder would refuse these sizes, or the pool is a [`single`](crate::ThreadPool::single).
    #[doc(alias("setCorePoolSize", "setMaximumPoolSize"))]
    pub fn resize(&self, core: usize, max: usize) -> Result<(), BuildError> {
        self.check_resizable()?;
        self.reconfigure(|sizing| (sizing.core, sizing.max) = (core, max))
    }

    pub(super) fn check_resizable(&self) -> Result<(), BuildError> {
        if self.shared.host.sizes == Sizes::Single {
            return Err(BuildError(Invalid::Conflict(
                "a single-threaded pool cannot be resized: max_threads is always 1",
            )));
        }
        Ok(())
    }

    /// Changes the keep-alive. A shorter one applies to idle threads from now.
    ///
    /// # Errors
    ///
    /// If it is zero while core threads may time out.
    #[doc(alias = "setKeepAliveTime")]
    pub fn set_keep_alive(&self, keep_alive: Duration) -> Result<(), BuildError> {
        self.reconfigure(|sizing| sizing.keep_alive = keep_alive)
    }

    /// Changes whether core threads retire after a keep-alive.
    ///
    /// # Errors
    ///
    /// If that is allowed while the keep-alive is zero.
    #[doc(alias = "allowCoreThreadTimeOut")]
    pub fn set_core_timeout(&self, allow: bool) -> Result<(), BuildError> {
        self.reconfigure(|sizing| sizing.core_times_out = allow)
    }

    /// Changes the policy, from the next rejection on.
    ///
    /// # Errors
    ///
    /// For [`Policy::DiscardOldest`] on a hand-off pool, and for any but [`Policy::Abort`] on a
    /// scheduled one.
    #[doc(alias = "setRejectedExecutionHandler")]
    pub fn set_policy(&self, policy: Policy) -> Result<(), BuildError> {
        let host = &self.shared.host;
        policy.check_for(host.queue)?;
        drop(self.shared.between_reconfigurations(|| host.policy.replace(policy)));
        Ok(())
    }

    /// Changes how many tasks may wait. Tasks beyond a lower limit stay queued.
    ///
    /// # Errors
    ///
    /// If it is 0, or above the capacity that a bounded queue was built with, or the pool has a
    /// hand-off queue.
    pub fn set_queue_limit(&self, limit: usize) -> Result<(), BuildError> {
        let host = &self.shared.host;
        let limit = host.queue.check_new_limit(limit)?;
        self.shared.between_reconfigurations(|| host.store.set_limit(limit));
        self.shared.after_limit_change();
        Ok(())
    }

    fn reconfigure(&self, change: impl FnOnce(&mut Sizing)) -> Result<(), BuildError> {
        self.shared.reconfigure(change, |sizing| self.shared.host.choose_deques(sizing.max))
    }
}

/// The other workers of a pool that is shut down. They leave once they have run what was queued,
/// and each that leaves wakes the waiting ones.
struct OtherWorkers<'a>(&'a Shared);

impl Awaited for OtherWorkers<'_> {
    fn poll(&mut self, _: &Waker) -> Poll<()> {
        if self.0.has_one_worker() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn is_in_pool(&mut self) -> bool {
        true
    }

    fn help(&mut self) -> Help {
        Help::NothingQueued
    }
}

impl fmt::Debug for PoolHandle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("PoolHandle")
            .field("state", &self.state())
            .field("stats", &self.stats())
            .finish()
    }
}
