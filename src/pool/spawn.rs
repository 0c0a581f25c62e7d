//! Futures as tasks: spawning one, and polling it on a worker.

use super::context::{self, WorkerContext};
use super::hooks::Nesting;
use super::host::{Hosted, Shared};
use super::{Admission, PoolHandle, TaskInfo, boards};
use crate::engine::{Ending, Poller, Trigger};
use crate::error::Rejected;
use crate::platform::real_time;
use crate::task::interrupt::{self, Watch};
use crate::task::{Polled, Polling, Receipt, Record, Stub, Task, TaskHandle};
use crate::tuning::YIELD_GRACE;

impl PoolHandle {
    /// Polls `future` on the workers, starting at once, and returns a handle to its value or panic.
    ///
    /// The future keeps one queue place until it ends. So the queue's limit bounds the live futures,
    /// and a wake is never refused. It holds a thread only while it is polled, and the task hooks run
    /// around each poll. The pool has no I/O reactor or timer of its own: `docs/steps.md` shows how to
    /// use one beside it.
    ///
    /// [`cancel`](TaskHandle::cancel) and [`shutdown_now`](Self::shutdown_now) drop a future that has
    /// started at its next suspension. Every other way of ending the pool waits for it. A future that is
    /// suspended with no waker left can never go on, and is discarded.
    ///
    /// A task that the future submits is new work, and can be refused. Give it
    /// [`Policy::Overflow`](crate::Policy::Overflow) if it must get in. If the future awaits the timers of a
    /// scheduler, declare that before this pool, so that it is dropped last.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = ctlpool::ThreadPool::single();
    /// let (six, seven) = (pool.submit(|| 6)?, pool.submit(|| 7)?);
    /// let product = pool.spawn_future(async { six.await.unwrap() * seven.await.unwrap() })?;
    /// assert_eq!(product.join()?, 42);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute). Running the task that comes back blocks until the future ends.
    #[doc(alias("CompletableFuture", "supplyAsync", "spawn"))]
    #[inline]
    pub fn spawn_future<F>(&self, future: F) -> Result<TaskHandle<F::Output>, Rejected>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.options().spawn_future(future)
    }

    /// As [`spawn_future`](Self::spawn_future), but waits for room without blocking the thread.
    pub fn spawn_future_async<F>(&self, future: F) -> Admission<'_, TaskHandle<F::Output>>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.options().spawn_future_async(future)
    }
}

impl Hosted {
    /// Polls the future of `task` once, on the worker that has taken it.
    #[inline]
    pub(super) fn run_step(&self, mut task: Task, nesting: Nesting) -> (Ending, Option<Receipt>) {
        // Only the first step has notes. The future keeps them from then on.
        let mut first = None;
        if task.has_notes() {
            let notes;
            (notes, task) = task.split_notes();
            first = notes.map(Record::new);
        }
        let step = task.take_stub().expect("a future has a handle");
        context::with_worker(|worker| {
            let worker = worker.expect("only a worker takes a step");
            let after_yield = if nesting == Nesting::TopLevel { Trigger::Yield } else { Trigger::Event };
            let on_panic = self.hooks.on_panic.as_ref();
            let poller = Poller { seat: worker.seat, local: &worker.local, after_yield, on_panic };
            let poll = |mut future: Polling| match first.take().or_else(|| future.record().take()) {
                Some(record) => self.poll_noted(worker, future, record, nesting),
                None => self.poll_plain(worker, future, nesting),
            };
            // Where order is strict, a future that yields always goes to the back of the queue. The
            // first poll is not timed, but the coarse clock shows whether it was long.
            let (began, mut first_yield) = (real_time::coarse(), None);
            let may_go_on = || {
                self.store.uses_deques() && real_time::coarse() == began && {
                    let now = real_time::precise();
                    now - *first_yield.get_or_insert(now) < YIELD_GRACE
                }
            };
            worker.pool.run_step(step, poller, poll, may_go_on)
        })
    }

    #[inline]
    fn poll_plain(&self, worker: &WorkerContext, future: Polling, nesting: Nesting) -> Polled {
        if nesting == Nesting::TopLevel && boards::was_post_due() {
            worker.post_plain(None, self.platform.now());
        }
        // The time limit of an outer task is not this one's.
        interrupt::while_watched(None, || self.hooks.poll(future, nesting.into(), || false))
    }

    /// The histograms get a future's wait for its first poll, and the sum of its polls when it ends. Its
    /// time limit runs from that first poll, whether it is being polled or not.
    #[inline(never)]
    fn poll_noted(
        &self,
        worker: &WorkerContext,
        future: Polling,
        mut record: Box<Record>,
        nesting: Nesting,
    ) -> Polled {
        let (Record { notes, wait, busy, watch, alarm }, start) = (&mut *record, self.platform.now());
        let recorders = self.hooks.recorders.as_ref();
        let _nested_post = worker.post_label(notes.label.clone(), start, nesting);
        let wait = *wait.get_or_insert(start.saturating_sub(notes.since));
        if future.is_new() {
            if notes.deadline.is_some_and(|deadline| start > deadline) {
                recorders.inspect(|recorders| recorders.record_expiry(wait));
                return Polled::Ready(notes.context.enter(|| future.expire(self.hooks.on_panic.as_ref())));
            }
            recorders.inspect(|recorders| recorders.record_wait(worker.seat, wait));
            *watch = Watch {
                label: notes.label.clone(),
                limit: self.start_time_limit(notes.time_limit, start),
                ..Watch::default()
            };
            *alarm = future.wake_at_limit(watch);
        }
        let mut polled = notes.context.enter(|| {
            let info = TaskInfo::noted(watch.label.as_ref(), wait, nesting);
            interrupt::while_watched(Some(watch), || self.hooks.poll(future, info, || watch.is_timed_out()))
        });
        if recorders.is_some() {
            *busy += self.platform.now().saturating_sub(start);
        }
        match &mut polled {
            Polled::Pending(future) => *future.record() = Some(record),
            Polled::Ready(_) => _ = recorders.inspect(|recorders| recorders.record_run(worker.seat, *busy)),
        }
        polled
    }
}

/// Queues the step of a future that has been woken, if this thread is a worker of its pool.
#[inline]
pub(super) fn resume_on_worker(step: Stub) -> Result<(), Stub> {
    context::with_worker(|worker| match worker {
        Some(worker) if step.is_step_in::<Shared>(&worker.pool) => {
            worker.pool.queue_poll(step, Some(&worker.local), Trigger::Event);
            Ok(())
        }
        _ => Err(step),
    })
}
