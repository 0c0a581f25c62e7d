//! How a worker waits for tasks of its own pool without deadlocking it.
//!
//! Joins, batches and scopes all wait here. A waiting worker sleeps until it is woken, and may run
//! a task that it waits for, but never any other. Where it may not do so at once, it does so as the
//! *last resort*: when every worker is *stalled*, asleep in such a wait, and no more can be started.
//!
//! The waiters are listed under one lock, so the last worker to stall sees that all have. It tries
//! its own tasks, and if none is queued it wakes a waiter that has not tried yet, which is then the
//! last to stall. A waiter stops counting as stalled in the instant that it is woken, because its
//! parker counts wake-ups. So a worker that finishes another's task never takes that one for stalled.
//!
//! A future or a keyed task can depend on tasks that its waiter cannot name. When every worker is
//! stalled and has tried its own tasks, a worker that waits for one of those takes whatever is next.
//! If nothing is, it counts as a sleeper, so that the next task wakes it.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use super::ctl::Phase;
use super::{Ending, Engine, Host, Local, SeatId};
use crate::platform::without_timer_slack;
use crate::queue::{Effort, Store, Took};
use crate::sync::{Acquire, AtomicBool, Lock, Relaxed, const_fn};
use crate::task::{Parker, Task};

/// What a worker waits for.
pub(crate) trait Awaited {
    /// Whether the wait is over. If not, `waker` is woken when it may be.
    fn poll(&mut self, waker: &Waker) -> Poll<()>;

    /// Whether it depends on a task of the worker's own pool.
    fn is_in_pool(&mut self) -> bool;

    /// Takes such a task out of the queue and runs it, if one is there.
    fn help(&mut self) -> Help;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Help {
    Ran,
    NothingQueued,
    /// It is not queued itself, and may depend on any task of the pool.
    Indirect,
    /// It is a future that has had a time slice of polls, and is to let other tasks have a turn.
    Yielded,
    /// There is a timer, which is due at this time on the pool's clock.
    NotBefore(Duration),
}

/// When a waiting worker runs what it waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Helping {
    AtOnce,
    LastResort,
    /// The wait ends by itself at this time on the parker's clock, if any.
    Never {
        deadline: Option<Duration>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    /// It is awake, or waits for something that does not need this pool.
    NotStalled,
    Stalled,
    /// It is stalled, and has found nothing of its own to run.
    Helpless,
    /// The same, and what it waits for may depend on any task.
    WantsAnyTask,
}

struct Waiter {
    parker: Arc<Parker>,
    /// The status holds only while the parker's count is still this.
    wakes: u32,
    status: Status,
}

impl Waiter {
    fn is_stalled(&self) -> bool {
        self.status != Status::NotStalled && self.parker.wakes() == self.wakes
    }
}

pub(super) struct Waiters {
    /// The workers that are waiting, by the index of their seat.
    by_seat: Lock<Vec<Option<Waiter>>>,
    /// All workers are stalled, one would take any task, and it counts as a sleeper. Written under the lock.
    want_any_task: AtomicBool,
}

impl Waiters {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { by_seat: Lock::new(Vec::new()), want_any_task: AtomicBool::new(false) }
        }
    }

    /// Call after a full barrier.
    #[inline]
    pub(super) fn want_any_task(&self) -> bool {
        self.want_any_task.load(Acquire)
    }
}

impl<H: Host> Engine<H> {
    /// Lists a worker that is awake, or takes it off the list.
    fn set_waiter(&self, seat: SeatId, waiter: Option<Waiter>) {
        let mut waiters = self.waiters.by_seat.lock();
        if self.waiters.want_any_task() {
            self.waiters.want_any_task.store(false, Relaxed);
            self.idle.remove_waiter();
        }
        if waiters.len() <= seat.index() {
            waiters.resize_with(seat.index() + 1, || None);
        }
        waiters[seat.index()] = waiter;
    }

    /// Makes the worker at `seat` wait for `awaited`. Returns false if the deadline came first.
    pub(crate) fn wait_on_worker(
        &self,
        seat: SeatId,
        parker: Arc<Parker>,
        helping: Helping,
        awaited: &mut dyn Awaited,
    ) -> bool {
        let waker = Waker::from(Arc::clone(&parker));
        let _leave = scopeguard::guard((), |()| self.set_waiter(seat, None));
        // One attempt, so that threads that start and then fail cannot keep this going.
        let mut may_add_worker = true;
        let mut has_yielded = false;
        loop {
            // Listed before it looks, the worker is woken for any change that the look misses.
            let wakes = parker.wakes();
            self.set_waiter(
                seat,
                Some(Waiter { parker: Arc::clone(&parker), wakes, status: Status::NotStalled }),
            );
            if awaited.poll(&waker).is_ready() {
                return true;
            }
            let help = match helping {
                Helping::Never { deadline } if parker.park(wakes, deadline) => continue,
                Helping::Never { .. } => return false,
                _ if !awaited.is_in_pool() => None,
                _ if std::mem::take(&mut has_yielded) => Some(Help::Indirect),
                Helping::AtOnce => Some(awaited.help()),
                Helping::LastResort if !self.stall(seat, Status::Stalled) => None,
                Helping::LastResort if std::mem::take(&mut may_add_worker) && self.add_worker_up_to_max() => {
                    continue;
                }
                Helping::LastResort => Some(awaited.help()),
            };
            // A hand-off gives no task back to its waiter. Yet one can be left without a worker, if it
            // has overflowed or a step has taken the worker that it was promised.
            let help = match help {
                Some(Help::NothingQueued) if self.is_handoff() => Some(Help::Indirect),
                help => help,
            };
            if matches!(help, Some(Help::NothingQueued | Help::NotBefore(_))) {
                self.stall(seat, Status::Helpless);
            }
            match help {
                Some(Help::Ran) => {}
                Some(Help::Yielded) => has_yielded = true,
                Some(Help::Indirect) if !self.stall(seat, Status::WantsAnyTask) => {
                    _ = parker.park(wakes, None)
                }
                Some(Help::Indirect)
                    if std::mem::take(&mut may_add_worker) && self.add_worker_up_to_max() => {}
                Some(Help::Indirect) => {
                    self.set_waiter(seat, None);
                    self.host.run_next_nested();
                }
                Some(Help::NotBefore(due)) => _ = without_timer_slack(|| parker.park(wakes, Some(due))),
                Some(Help::NothingQueued) | None => _ = parker.park(wakes, None),
            }
        }
    }

    /// Notes that the worker at `seat` is about to sleep. If that stalls every worker, one that has
    /// not tried to help yet is to do so now. Returns true if that is this one.
    fn stall(&self, seat: SeatId, status: Status) -> bool {
        let mut waiters = self.waiters.by_seat.lock();
        let set_status = |waiters: &mut [Option<Waiter>], status| {
            waiters[seat.index()].as_mut().expect("a waiting worker is listed").status = status;
        };
        set_status(&mut waiters, status);
        let stalled = || waiters.iter().flatten().filter(|waiter| waiter.is_stalled());
        if stalled().count() < self.ctl.load().workers() {
            return false;
        } else if status == Status::Stalled {
            set_status(&mut waiters, Status::NotStalled);
            return true;
        }
        let find =
            |status| stalled().find(|waiter| waiter.status == status).map(|next| Arc::clone(&next.parker));
        let mut next = find(Status::Stalled);
        if next.is_none()
            && let Some(taker) = find(Status::WantsAnyTask)
            && self.has_task_for_waiter()
        {
            if status == Status::WantsAnyTask {
                set_status(&mut waiters, Status::NotStalled);
                return true;
            }
            next = Some(taker);
        }
        drop(waiters);
        next.into_iter().for_each(Wake::wake);
        false
    }

    /// Whether a task is queued. If not, the next one wakes the waiters. Call under their lock.
    fn has_task_for_waiter(&self) -> bool {
        if !self.waiters.want_any_task() {
            self.waiters.want_any_task.store(true, Relaxed);
            self.idle.add_waiter();
        }
        self.may_take_nested() && self.store().has_ready(Effort::Thorough)
    }

    /// A stopped pool starts no task, other than those that were handed off.
    fn may_take_nested(&self) -> bool {
        !self.ctl.load().has_reached(Phase::Stop) || self.is_handoff()
    }

    /// Moves the next task `into` an empty one, for a worker that waits inside another.
    pub(crate) fn take_nested(&self, local: &Local<H>, into: &mut Task) -> Took {
        if !self.may_take_nested()
            || self.store().take(into, local, Effort::Thorough, self.platform(), || ()) == Took::Nothing
        {
            return Took::Nothing;
        }
        self.after_removal();
        Took::Task
    }

    /// Makes every waiting worker look again. Call after a change that the tasks that they wait for
    /// do not tell them of: a worker has left, a task has come from elsewhere, or the pool has stopped.
    pub(crate) fn wake_waiting_workers(&self) {
        let parkers: Vec<_> =
            self.waiters.by_seat.lock().iter().flatten().map(|waiter| Arc::clone(&waiter.parker)).collect();
        parkers.into_iter().for_each(Wake::wake);
    }

    /// Runs and counts a task that the worker at `seat` has taken while it waits inside another.
    #[inline]
    pub(crate) fn run_nested(&self, seat: SeatId, run: impl FnOnce() -> (Ending, H::Receipt)) {
        let (ending, receipt) = run();
        self.count(&self.seat(seat), ending);
        self.host.resolve(receipt);
    }

    /// Whether the calling worker is the only one.
    pub(crate) fn has_one_worker(&self) -> bool {
        self.ctl.load().workers() <= 1
    }
}
