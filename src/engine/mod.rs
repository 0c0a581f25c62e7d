//! Admission, the worker loop and termination, written once for every kind of pool.
//!
//! The engine uses only `core`. A [`Host`] gives it storage, threads and a way to run a task.

#![forbid(unsafe_code)]

mod admission;
mod alarm;
#[cfg(feature = "std")]
mod blocking;
mod ctl;
#[cfg(feature = "std")]
mod forks;
mod free_workers;
mod handoff;
mod idle;
mod launch;
mod lending;
mod limits;
#[cfg(feature = "std")]
mod polling;
mod rejection;
mod roster;
mod seat;
mod stats;
#[cfg(feature = "std")]
mod steps;
mod termination;
mod timers;
#[cfg(feature = "std")]
mod waiting;
#[cfg(feature = "std")]
mod waiting_rooms;
mod worker;

use crate::platform::{Platform, Signal};
use crate::queue::{Effort, Store};
use crate::sync::{AtomicUsize, Lock, const_fn};
use crate::task::Task;
use crate::tuning::{MOST_WAKING, TASKS_PER_WAKE};
use alarm::Alarm;
use ctl::{Ctl, Phase};
use free_workers::FreeWorkers;
use idle::{Idle, Wake};
use limits::Limits;
use stats::PoolCounters;

pub(crate) use admission::Submission;
pub use ctl::RunState;
pub use lending::Step;
pub use limits::Growth;
pub use stats::Stats;
#[cfg(feature = "std")]
pub(crate) use {
    blocking::RoomWait,
    ctl::MOST_THREADS,
    polling::Poller,
    seat::{Row, SeatId},
    steps::{Entrance, Trigger},
    waiting::{Awaited, Help, Helping},
    waiting_rooms::{ThreadMark, TurnHolder, WaitingRoom},
};
pub(crate) use {
    launch::Launch,
    limits::{Dispatch, Sizing},
    rejection::{Fallback, MOST_INLINE_DEPTH},
    roster::Ticket,
    seat::{RowOf, Rows, SEATS_PER_ROW},
    worker::Ending,
};

/// What a worker of host `H` keeps for itself.
pub(crate) type Local<H> = <<H as Host>::Store as Store>::Local;

/// What one kind of pool supplies to the engine. No method may unwind, except the two that run a task on
/// its submitter's thread.
pub(crate) trait Host: Sized {
    type Platform: Platform + ?Sized;
    type Store: Store;
    type Rows: Rows;
    /// What `run` leaves for `resolve`.
    type Receipt;

    /// False where workers are only ever lent, which compiles starting and retiring them away.
    const STARTS_THREADS: bool = true;
    /// False where the store has no timers, which compiles waiting for them away.
    const HAS_TIMERS: bool = true;
    /// True where every task is a timer, so the engine calls `start_worker_for_timers` before each.
    /// Elsewhere a timer's own closure calls it, which spares the other tasks the check.
    const HAS_ONLY_TIMERS: bool = false;

    fn platform(&self) -> &Self::Platform;

    /// What threads wait on for the pool to be idle or to end. A clock that a test moves must not
    /// hold up their time limits.
    #[inline]
    fn real_time(&self) -> &Self::Platform {
        self.platform()
    }

    /// The time by which a woken worker is found to be late. There is none where a submitter may be an
    /// interrupt, which must not read a clock.
    #[cfg(feature = "std")]
    #[inline]
    fn wake_clock(&self) -> Option<core::time::Duration> {
        None
    }

    fn store(&self) -> &Self::Store;

    fn rows(&self) -> &Self::Rows;

    /// Starts a thread that will call [`Engine::run_worker`], or else [`Engine::abandon`].
    fn start_thread(&self, ticket: Ticket) -> bool;

    /// How many workers may spin at once. With none, submitters do not spin either.
    #[cfg(feature = "std")]
    fn most_spinners(&self) -> usize {
        0
    }

    /// Whether this thread is inside `start_thread`, and so must not wait for a start.
    fn is_starting_thread(&self) -> bool {
        false
    }

    /// Whether queued tasks may be unable to start until this thread moves on, although it is no worker.
    /// It must then not wait for room.
    #[cfg(feature = "std")]
    fn is_waiting_for_this_thread(&self) -> bool {
        self.is_starting_thread()
    }

    /// Whether the pool's threads are in a process that this one was forked from.
    #[inline]
    fn is_forked(&self) -> bool {
        false
    }

    /// Why `start_thread` last failed.
    #[cfg(feature = "std")]
    fn start_error(&self) -> Option<std::sync::Arc<std::io::Error>> {
        None
    }

    /// Runs a task on a worker, and leaves it empty.
    fn run(&self, task: &mut Task) -> (Ending, Self::Receipt);

    /// Tells the task's handle how it ended.
    fn resolve(&self, _receipt: Self::Receipt) {}

    /// Calls `run` on the submitter's thread, or returns false if that is nested too deeply.
    #[must_use]
    fn run_inline(&self, run: impl FnOnce()) -> bool;

    /// Runs a task on its submitter's thread, and leaves it empty. This may unwind.
    #[inline]
    fn run_on_caller(&self, task: &mut Task) {
        task.run_in_place();
    }

    /// Drops a task that will not run, and leaves it empty.
    fn discard(&self, task: &mut Task) {
        task.clear();
    }

    /// Drops the queued tasks that are past their start deadline. Returns whether a submitter that
    /// found the queue full should try again.
    #[inline]
    fn drop_expired(_engine: &Engine<Self>) -> bool {
        false
    }

    /// When `drop_expired` may next find a task.
    #[cfg(feature = "std")]
    fn next_expiry(_engine: &Engine<Self>) -> Option<core::time::Duration> {
        None
    }

    /// Runs the next queued task on this worker, which is waiting inside another.
    #[cfg(feature = "std")]
    fn run_next_nested(&self) -> Help {
        Help::NothingQueued
    }

    /// There may be room for a task. Called after a full barrier.
    #[inline]
    fn on_room(&self) {}

    /// The worker on this thread has found no task, and is about to sleep.
    #[inline]
    fn on_sleep(&self) {}

    /// The pool has begun to refuse tasks.
    fn on_close(&self) {}

    /// Running tasks should stop.
    fn on_stop(&self) {}

    /// The pool has no task and no worker left.
    fn on_tidying(&self) {}

    fn on_terminated(&self) {}
}

pub(crate) struct Engine<H> {
    ctl: Ctl,
    limits: Limits,
    dispatch: Dispatch,
    idle: Idle,
    free_workers: FreeWorkers,
    alarm: Alarm,
    /// Held to change who the workers are, or the limits on them.
    roster: Lock<()>,
    /// The workers that did start. Written under the roster's lock.
    live_workers: AtomicUsize,
    /// Odd while a worker is retiring. It also changes with the limits.
    retirements: AtomicUsize,
    /// Submitters wait here for room.
    room: Signal,
    /// Submitters to a hand-off pool wait here for workers to pick up their tasks.
    pickups: Signal,
    #[cfg(feature = "std")]
    waiters: waiting::Waiters,
    #[cfg(feature = "std")]
    suspended: crate::task::SuspendedFutures,
    #[cfg(feature = "std")]
    waiting_rooms: waiting_rooms::WaitingRooms,
    /// Threads wait here for a worker to start, for a task to arrive in a stopped pool, or for the pool
    /// to be idle or terminated.
    changes: Signal,
    idle_waits: termination::IdleWaits,
    /// How many threads have something to drop, after their worker has left, before the pool terminates.
    #[cfg(feature = "std")]
    termination_delays: AtomicUsize,
    counters: PoolCounters,
    pub(crate) host: H,
}

impl<H: Host> Engine<H> {
    const_fn! {
            /// If the host starts threads, its store must be dormant.
            pub(crate) fn new(host: H, sizing: Sizing, dispatch: Dispatch) -> Self {
                Self {
                    ctl: Ctl::new(),
                    limits: Limits::new(sizing),
                    dispatch,
                    idle: Idle::new(),
                    free_workers: FreeWorkers::new(),
                    alarm: Alarm::new(),
                    roster: Lock::new(()),
                    live_workers: AtomicUsize::new(0),
                    retirements: AtomicUsize::new(0),
                    room: Signal::new(),
                    pickups: Signal::new(),
                    #[cfg(feature = "std")]
                    waiters: waiting::Waiters::new(),
                    #[cfg(feature = "std")]
                    suspended: crate::task::SuspendedFutures::new(),
                #[cfg(feature = "std")]
                waiting_rooms: waiting_rooms::WaitingRooms::new(),
                    changes: Signal::new(),
                    idle_waits: termination::IdleWaits::new(),
    #[cfg(feature = "std")]
    termination_delays: AtomicUsize::new(0),
                    counters: PoolCounters::new(),
                    host,
                }
            }
        }

    pub(crate) fn state(&self) -> RunState {
        if self.host.is_forked() { RunState::Terminated } else { self.ctl.load().phase().into() }
    }

    #[inline]
    fn store(&self) -> &H::Store {
        self.host.store()
    }

    #[inline]
    fn platform(&self) -> &H::Platform {
        self.host.platform()
    }

    #[inline]
    fn counts_free_workers(&self) -> bool {
        H::STARTS_THREADS && self.dispatch != Dispatch::QueueFirst
    }

    #[inline]
    fn is_handoff(&self) -> bool {
        H::STARTS_THREADS && self.dispatch == Dispatch::Handoff
    }

    /// Call after a full barrier.
    #[inline]
    fn wake(&self, wake: Wake) {
        self.idle.wake(&self.host, wake);
        #[cfg(feature = "std")]
        if H::STARTS_THREADS && self.waiters.are_watching_queue() {
            self.wake_waiting_workers();
        }
    }

    /// Wakes workers if tasks or a timer have none. Call after a full barrier.
    #[inline]
    pub(crate) fn wake_if_needed(&self) {
        let has_unwatched_timer =
            || H::HAS_TIMERS && self.store().next_due().is_some_and(|due| !self.alarm.covers(due));
        if !self.idle.has_sleepers() {
            return;
        }
        if self.store().has_ready(Effort::Quick) {
            // If the tasks block, each needs a worker, and waking those one by one is slow. If they
            // are short, they are gone before most could wake. One for every few is a hedge.
            self.wake(Wake::UnlessSearching(
                self.store().places().held().div_ceil(TASKS_PER_WAKE).min(MOST_WAKING),
            ));
        } else if has_unwatched_timer() {
            self.wake(Wake::ONE);
        }
    }

    /// Lets one waiting submitter try again. Call after a full barrier.
    #[inline]
    fn announce_room(&self) {
        // Without `std` no policy waits for room.
        if cfg!(feature = "std") {
            self.room.notify_one(self.platform());
        }
        self.announce_pickup();
        self.host.on_room();
    }

    /// Lets all waiting submitters try again. Call after a full barrier.
    pub(crate) fn announce_room_to_all(&self) {
        if cfg!(feature = "std") {
            self.room.notify_all(self.platform());
        }
        self.host.on_room();
    }

    /// Raises the balance of free workers over queued tasks: a worker is free again, or a task has
    /// left the queue without taking one.
    #[inline]
    fn give_free_worker(&self) {
        if self.counts_free_workers() {
            self.free_workers.give();
            self.announce_room();
        }
    }

    /// Does what must follow when a task leaves the queue other than through a worker's take.
    pub(crate) fn after_removal(&self) {
        self.give_free_worker();
        self.announce_room();
        self.after_place_freed();
    }

    /// As `after_removal`, for a task that was withdrawn or evicted and will not run.
    pub(crate) fn after_cancelled_removal(&self, _task: &Task) {
        // The store has left a future its place.
        #[cfg(feature = "std")]
        if _task.is_future() {
            self.store().places().free();
        }
        self.after_removal();
    }

    /// As `after_removal`, when a running worker has taken a task from its own deque and kept the place.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn after_nested_take(&self) {
        self.give_free_worker();
        self.announce_room();
        self.tell_stopper();
    }

    /// Tells those who may have missed a task while its worker had it off the deque for a moment. Call
    /// after a full barrier.
    #[cfg(feature = "std")]
    pub(crate) fn after_put_back(&self) {
        self.wake_if_needed();
        self.tell_stopper();
    }

    /// Does what must follow when a place is freed, other than telling submitters.
    fn after_place_freed(&self) {
        // While the task was being removed, a searcher may have mistaken its slot for the end of the queue.
        if self.idle.has_sleepers() && self.store().has_ready(Effort::Quick) {
            self.wake(Wake::ONE);
        }
        self.wake_if_overdue();
        self.check_for_idleness();
    }

    /// Wakes a surplus worker, which may have outstayed its keep-alive for a task that is gone.
    fn wake_if_overdue(&self) {
        if H::STARTS_THREADS
            && self.idle.has_sleepers()
            && self.live_workers() > self.limits.floor()
            && self.store().len() == 0
        {
            self.wake(Wake::ONE);
        }
    }

    /// Called whenever the pool may have run out of work. Call after a full barrier.
    #[inline]
    fn check_for_idleness(&self) {
        if self.changes.has_waiters() || self.ctl.load().has_reached(Phase::Draining) {
            self.try_terminate();
        }
    }
}

#[cfg(all(test, feature = "std", not(ctlpool_loom)))]
mod tests;
