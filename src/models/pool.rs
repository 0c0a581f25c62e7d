//! The real engine and store, on loom's threads.

use std::cell::RefCell;
use std::ops::{Deref, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;

use loom::thread::JoinHandle;

use super::{Count, settled};
use crate::engine::{
    Awaited, Dispatch, Ending, Engine, Fallback, Help, Helping, Host, Poller, RowOf, SeatId, Sizing,
    Submission, Ticket, Trigger,
};
use crate::platform::StdPlatform;
use crate::queue::{HeapStore, Layout, LocalQueue, Rank, UNLIMITED};
use crate::task::{Hold, Home, PanicHook, Parker, Receipt, Stub, Task, TaskHandle, Waitlist, Whereabouts};
use crate::{JoinError, Reason, RunState};

/// With a keep-alive like this, a surplus worker times out at any moment that it is idle.
pub(super) const BRIEF: Duration = Duration::from_secs(1);

const SEATS: usize = 2;

pub(super) struct Plan {
    pub(super) core: usize,
    pub(super) max: usize,
    pub(super) keep_alive: Duration,
    pub(super) core_times_out: bool,
    pub(super) layout: Layout,
    pub(super) capacity: usize,
    pub(super) dispatch: Dispatch,
    /// Which attempts to start a thread fail.
    pub(super) failing_starts: Range<usize>,
}

impl Plan {
    pub(super) fn threads(core: usize, max: usize) -> Self {
        Self {
            core,
            max,
            keep_alive: Duration::MAX,
            core_times_out: false,
            layout: Layout::Ring,
            capacity: 2,
            dispatch: Dispatch::QueueFirst,
            failing_starts: 0..0,
        }
    }

    pub(super) fn handoff(max: usize) -> Self {
        Self {
            layout: Layout::Linked,
            capacity: UNLIMITED,
            dispatch: Dispatch::Handoff,
            ..Self::threads(0, max)
        }
    }

    pub(super) fn build(self) -> Pool {
        let Self { core, max, keep_alive, core_times_out, dispatch, failing_starts, .. } = self;
        let store = HeapStore::new(self.layout, self.capacity).unwrap();
        store.set_uses_deques(dispatch != Dispatch::Handoff);
        // Loom cannot see a new local being published, so they are all made here.
        let locals: Vec<_> = (0..=max).map(|_| store.adopt_local_queue()).collect();
        locals.into_iter().for_each(|local| store.disown_local_queue(local));
        Pool(Arc::new_cyclic(|this| {
            let host = Modelled {
                this: this.clone(),
                store,
                rows: RowOf::new(),
                dispatch,
                failing_starts,
                starts: Count::default(),
                tidyings: Count::default(),
                threads: Mutex::default(),
                room_waiters: OnceLock::new(),
            };
            Engine::new(host, Sizing { core, max, keep_alive, core_times_out }, dispatch)
        }))
    }

    /// A pool whose core workers are on their way to sleep.
    pub(super) fn prestarted(self) -> Pool {
        let core = self.core;
        let pool = self.build();
        (0..core).for_each(|_| assert!(pool.prestart()));
        pool
    }

    /// A pool whose core workers are asleep.
    pub(super) fn asleep(self) -> Pool {
        settled(|| self.prestarted())
    }
}

pub(super) struct Modelled {
    this: Weak<Engine<Self>>,
    store: HeapStore,
    rows: RowOf<SEATS>,
    dispatch: Dispatch,
    failing_starts: Range<usize>,
    starts: Count,
    tidyings: Count,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// Only the models that need it pay for its steps.
    pub(super) room_waiters: OnceLock<Waitlist>,
}

struct Worker {
    pool: Pool,
    seat: SeatId,
    local: LocalQueue,
}

loom::thread_local!(static WORKER: RefCell<Option<Rc<Worker>>> = RefCell::new(None));

impl Modelled {
    /// The worker on this thread, if it is one of this pool's.
    fn worker(&self) -> Option<Rc<Worker>> {
        WORKER.with(|worker| worker.borrow().clone()).filter(|worker| std::ptr::eq(&worker.pool.host, self))
    }
}

fn work(pool: Pool, ticket: Ticket) {
    let worker = Rc::new(Worker { seat: ticket.seat, local: pool.host.store.adopt_local_queue(), pool });
    WORKER.with(|current| current.replace(Some(Rc::clone(&worker))));
    worker.pool.run_worker(ticket, &worker.local);
    WORKER.with(RefCell::take);
    let Worker { pool, local, .. } = Rc::into_inner(worker).unwrap();
    pool.host.store.disown_local_queue(local);
}

/// The payload of the one panic that is not a model's failure.
struct Crash;

/// A task that panics.
pub(super) fn crash() -> Task {
    Task::new(|| std::panic::resume_unwind(Box::new(Crash)))
}

impl Host for Modelled {
    type Platform = StdPlatform;
    type Store = HeapStore;
    type Rows = RowOf<SEATS>;
    type Receipt = Option<Receipt>;

    fn platform(&self) -> &StdPlatform {
        &StdPlatform
    }

    fn store(&self) -> &HeapStore {
        &self.store
    }

    fn rows(&self) -> &Self::Rows {
        &self.rows
    }

    fn start_thread(&self, ticket: Ticket) -> bool {
        if self.failing_starts.contains(&self.starts.add()) {
            return false;
        }
        let pool = Pool(self.this.upgrade().unwrap());
        let thread = loom::thread::spawn(move || work(pool, ticket));
        self.threads.lock().unwrap().push(thread);
        true
    }

    fn run(&self, task: &mut Task) -> (Ending, Option<Receipt>) {
        let task = task.take();
        assert_eq!(self.tidyings.get(), 0, "the pool has ended under a task");
        if task.is_future() {
            let worker = self.worker().unwrap();
            let poller = Poller {
                seat: worker.seat,
                local: &worker.local,
                after_yield: Trigger::Event,
                on_panic: None,
            };
            return worker.pool.run_step(
                task.into_stub().unwrap(),
                poller,
                |future| future.poll(None),
                || true,
            );
        }
        match task.into_stub().map(|stub| stub.claim()) {
            Ok(Some(claim)) => (Ending::Returned, Some(claim.run())),
            Ok(None) => (Ending::Skipped, None),
            Err(task) => match catch_unwind(AssertUnwindSafe(|| task.run())) {
                Ok(()) => (Ending::Returned, None),
                Err(payload) if payload.is::<Crash>() => (Ending::Crashed, None),
                Err(failure) => std::panic::resume_unwind(failure),
            },
        }
    }

    fn run_inline(&self, run: impl FnOnce()) -> bool {
        run();
        true
    }

    fn on_room(&self) {
        self.room_waiters.get().and_then(Waitlist::first).into_iter().for_each(Waker::wake);
    }

    fn on_close(&self) {
        self.room_waiters.get().into_iter().flat_map(Waitlist::all).for_each(Waker::wake);
    }

    fn on_tidying(&self) {
        self.tidyings.add();
    }
}

impl Modelled {
    fn withdraw_cancelled(&self, task: &Hold) -> Option<Task> {
        let worker = self.worker();
        let withdraw =
            |into: &mut Task| self.store.withdraw(task, worker.as_ref().map(|worker| &worker.local), into);
        (self.dispatch != Dispatch::Handoff).then(|| Task::filled(withdraw))?
    }
}

impl Home for Engine<Modelled> {
    fn cancel(&self, task: &Hold) {
        self.count_cancelled();
        self.host.withdraw_cancelled(task).inspect(|task| self.after_cancelled_removal(task));
    }

    fn cancel_future(&self, future: &Hold) -> bool {
        self.end_future(future, || self.host.withdraw_cancelled(future))
    }

    fn resume(&self, step: Stub) {
        self.queue_poll(step, None, Trigger::Event);
    }

    fn panic_hook(&self) -> Option<PanicHook> {
        None
    }
}

#[derive(Clone)]
pub(super) struct Pool(pub(super) Arc<Engine<Modelled>>);

impl Deref for Pool {
    type Target = Engine<Modelled>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Pool {
    pub(super) fn execute_or(&self, fallback: Fallback, mut task: Task) -> Result<(), Reason> {
        let worker = self.host.worker();
        let submission = Submission::new(&Rank::DEFAULT, worker.as_ref().map(|worker| &worker.local));
        self.admit_or(&mut task, submission, fallback).map_err(|rejected| rejected.reason())
    }

    pub(super) fn execute(&self, task: Task) -> Result<(), Reason> {
        self.execute_or(Fallback::Abort, task)
    }

    pub(super) fn submit<T: Send + 'static>(
        &self,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> TaskHandle<T> {
        let (task, handle) = TaskHandle::new(&self.0, body);
        self.execute(task).unwrap();
        handle
    }

    /// For a worker.
    pub(super) fn with_local(&self, use_local: impl FnOnce(&LocalQueue)) {
        use_local(&self.host.worker().expect("on a worker").local);
    }

    /// A task that is given this pool.
    pub(super) fn task(&self, body: impl FnOnce(&Self) + Send + 'static) -> Task {
        let pool = self.clone();
        Task::new(move || body(&pool))
    }

    /// Runs `there` on a new thread while this one runs `here`.
    pub(super) fn race<A, B: 'static>(
        &self,
        here: impl FnOnce(&Self) -> A,
        there: impl FnOnce(&Self) -> B + 'static,
    ) -> (A, B) {
        let pool = self.clone();
        super::race(|| here(self), move || there(&pool))
    }

    /// On a worker, runs the task first if it is still queued.
    pub(super) fn join<T>(&self, handle: TaskHandle<T>) -> Result<T, JoinError> {
        self.join_helping(handle, Helping::AtOnce)
    }

    pub(super) fn join_helping<T>(
        &self,
        mut handle: TaskHandle<T>,
        helping: Helping,
    ) -> Result<T, JoinError> {
        let Some(worker) = self.host.worker() else { return handle.wait(None).unwrap() };
        let mut joining = Joining { worker: &worker, handle };
        if helping != Helping::AtOnce
            || joining.handle.hold().may_wait_outside_queue()
            || joining.help() != Help::Ran
        {
            self.wait_on_worker(worker.seat, Parker::new(None), helping, &mut joining);
        }
        joining.handle.try_collect().unwrap_or(Err(JoinError::CANCELLED))
    }

    /// Lets the pool run out of work, without the many schedules of a thread that waits for that.
    pub(super) fn drain_and_expect(&self, tasks: u64) {
        self.drain();
        self.await_end();
        assert_eq!(self.stats().completed, tasks);
    }

    /// Waits for every thread to leave of its own accord.
    pub(super) fn join_threads(&self) {
        let next = || self.host.threads.lock().unwrap().pop();
        std::iter::from_fn(next).for_each(|thread| thread.join().unwrap());
    }

    /// Waits for the end of a pool that has been told to end.
    pub(super) fn await_end(&self) {
        self.join_threads();
        let stats = self.stats();
        assert_eq!((self.state(), self.host.tidyings.get()), (RunState::Terminated, 1));
        assert_eq!((stats.threads, stats.queued), (0, 0));
        assert!(crate::queue::Store::places(&self.host.store).is_balanced());
    }

    /// Ends a model whose question is answered, along one schedule.
    pub(super) fn clean_up(&self) {
        loom::stop_exploring();
        self.shutdown();
        self.await_end();
    }
}

/// What `pool::join` is to a `ThreadPool`.
struct Joining<'a, T> {
    worker: &'a Worker,
    handle: TaskHandle<T>,
}

impl<T> Awaited for Joining<'_, T> {
    fn poll(&mut self, waker: &Waker) -> Poll<()> {
        let pool = &self.worker.pool;
        let is_handed_back = pool.state() >= RunState::Stop
            && self.handle.hold().whereabouts(&*pool.0) == Whereabouts::InNoPool;
        if is_handed_back { Poll::Ready(()) } else { self.handle.poll_finished(waker) }
    }

    fn is_in_pool(&mut self) -> bool {
        self.handle.hold().whereabouts(&*self.worker.pool.0) == Whereabouts::InPool
    }

    fn cell_with_steps(&self) -> Option<usize> {
        let task = self.handle.hold();
        task.may_wait_outside_queue().then(|| task.address())
    }

    fn help(&mut self) -> Help {
        let Worker { pool, seat, local } = self.worker;
        let withdraw = |hold: &Hold| Task::filled(|into| pool.host.store.withdraw(hold, Some(local), into));
        let Some(mut task) = self.handle.hold().while_pending_in(&*pool.0, withdraw) else {
            return if self.handle.hold().may_wait_outside_queue() {
                Help::Indirect
            } else {
                Help::NothingQueued
            };
        };
        pool.after_removal();
        pool.run_nested(*seat, || pool.host.run(&mut task));
        Help::Ran
    }
}
