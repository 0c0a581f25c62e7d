//! How a worker waits for tasks of its own pool without deadlocking it.
//!
//! Joins, batches and scopes all wait here. A waiting worker sleeps until it is woken, and may run
//! a task that it waits for. Where it may not do so at once, it does so as the *last resort*: when every
//! worker is *stalled*, asleep in such a wait, and no more can be started. It then also runs what that
//! task depends on.
//!
//! The waiters are listed under one lock, so the last worker to stall sees that all have. It tries
//! its own tasks, and if none is queued it wakes a waiter that has not tried yet, which is then the
//! last to stall. A waiter stops counting as stalled in the instant that it is woken, because its
//! parker counts wake-ups. So a worker that finishes another's task never takes that one for stalled.
//!
//! What a future or a keyed task needs may be queued at any time, by a thread that knows nothing of
//! the waiter. So once all have tried in vain, the waiters *watch the queue*: they count as a sleeper,
//! try once more, and are then woken by the next task. A worker that joins such a task is also woken for
//! that task's own steps, since the other workers may be blocked where the pool cannot see it.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use super::ctl::Phase;
use super::{Ending, Engine, Host, Local, SeatId};
use crate::platform::without_timer_slack;
use crate::queue::{Effort, Store, Took};
use crate::sync::{Acquire, AtomicBool, AtomicUsize, Lock, Relaxed, SeqCst, const_fn, fence};
use crate::task::{Cell, Parker, Task};

/// What a worker waits for.
pub(crate) trait Awaited {
    /// Whether the wait is over. If not, `waker` is woken when it may be.
    fn poll(&mut self, waker: &Waker) -> Poll<()>;

    /// Whether it depends on a task of the worker's own pool.
    fn is_in_pool(&mut self) -> bool;

    /// Takes such a task out of the queue and runs it, if one is there.
    fn help(&mut self) -> Help;

    /// The address of its cell, if it is one task whose steps may be queued during the wait.
    fn cell_with_steps(&self) -> Option<usize> {
        None
    }

    /// As `help`, when all workers are stalled. It also runs the tasks that those depend on.
    fn help_as_last_resort(&mut self) -> Help {
        self.help()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Help {
    Ran,
    NothingQueued,
    /// It is not queued itself, and may depend on other tasks of the pool.
    Indirect,
    /// It is a future that has had a time slice of polls, and is to let what it depends on have a turn.
    Yielded,
    /// There is a timer, which is due at this time on the pool's clock.
    NotBefore(Duration),
}

impl Help {
    /// What two attempts come to, where neither is to be followed by a last resort.
    pub(crate) fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Ran | Self::Yielded, _) | (_, Self::Ran | Self::Yielded) => Self::Ran,
            (Self::NotBefore(first), Self::NotBefore(second)) => Self::NotBefore(first.min(second)),
            (Self::NotBefore(due), _) | (_, Self::NotBefore(due)) => Self::NotBefore(due),
            _ => Self::NothingQueued,
        }
    }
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
}

struct Waiter {
    parker: Arc<Parker>,
    /// The status holds only while the parker's count is still this.
    wakes: u32,
    status: Status,
    /// The address of the cell whose steps it runs at once.
    runs_steps_of: Option<usize>,
}

impl Waiter {
    fn is_stalled(&self) -> bool {
        self.status != Status::NotStalled && self.parker.wakes() == self.wakes
    }
}

pub(super) struct Waiters {
    /// The workers that are waiting, by the index of their seat.
    by_seat: Lock<Vec<Option<Waiter>>>,
    /// They count as a sleeper, and the next task wakes them all. Written under the lock.
    are_watching_queue: AtomicBool,
    /// Has the `filter_bit` of each waiter's `runs_steps_of`, so that most steps need not take the lock.
    /// Written under the lock.
    step_filter: AtomicUsize,
    /// The workers that wait in a drain for all the others, and so count as stalled.
    draining: AtomicUsize,
}

fn filter_bit(cell: usize) -> usize {
    // The low bits of the addresses are all the same. Loom needs every run to take the same branches.
    if cfg!(ctlpool_loom) { 1 } else { 1 << (cell / size_of::<Cell>() % usize::BITS as usize) }
}

impl Waiters {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { by_seat: Lock::new(Vec::new()), are_watching_queue: AtomicBool::new(false), step_filter: AtomicUsize::new(0), draining: AtomicUsize::new(0) }
        }
    }

    /// Call after a full barrier.
    #[inline]
    pub(super) fn are_watching_queue(&self) -> bool {
        self.are_watching_queue.load(Acquire)
    }
}

impl<H: Host> Engine<H> {
    /// Lists a worker that is awake, and about to look at what it waits for.
    fn list_waiter(&self, seat: SeatId, waiter: Waiter) {
        let mut waiters = self.waiters.by_seat.lock();
        if waiters.len() <= seat.index() {
            waiters.resize_with(seat.index() + 1, || None);
        }
        if let Some(cell) = waiter.runs_steps_of {
            self.waiters.step_filter.fetch_or(filter_bit(cell), Relaxed);
            // Its partner is the barrier that comes before `wake_joiner_of`.
            fence(SeqCst);
        }
        waiters[seat.index()] = Some(waiter);
    }

    /// Takes a worker off the list. What it has run, or is about to, may change what the others depend on.
    /// Since they no longer watch the queue, they will all try again when it next stalls in vain.
    fn unlist_waiter(&self, seat: SeatId) {
        let mut waiters = self.waiters.by_seat.lock();
        self.stop_watching_queue();
        let left = waiters.get_mut(seat.index()).and_then(Option::take);
        if left.is_some_and(|waiter| waiter.runs_steps_of.is_some()) {
            let cells = waiters.iter().flatten().filter_map(|waiter| waiter.runs_steps_of);
            self.waiters.step_filter.store(cells.fold(0, |bits, cell| bits | filter_bit(cell)), Relaxed);
        }
    }

    /// Call under the waiters' lock.
    fn stop_watching_queue(&self) {
        if self.waiters.are_watching_queue() {
            self.waiters.are_watching_queue.store(false, Relaxed);
            self.idle.remove_waiter();
        }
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
        let _leave = scopeguard::guard((), |()| self.unlist_waiter(seat));
        // One attempt, so that threads that start and then fail cannot keep this going.
        let mut may_add_worker = true;
        let mut has_yielded = false;
        let runs_steps_of = awaited.cell_with_steps().filter(|_| helping == Helping::AtOnce);
        loop {
            // Listed before it looks, the worker is woken for any change that the look misses.
            let wakes = parker.wakes();
            let status = Status::NotStalled;
            self.list_waiter(seat, Waiter { parker: Arc::clone(&parker), wakes, status, runs_steps_of });
            if awaited.poll(&waker).is_ready() {
                return true;
            }
            let has_step_queued = std::mem::take(&mut has_yielded);
            let at_once = match helping {
                Helping::Never { deadline } if parker.park(wakes, deadline) => continue,
                Helping::Never { .. } => return false,
                _ if !awaited.is_in_pool() => {
                    parker.park(wakes, None);
                    continue;
                }
                Helping::AtOnce if !has_step_queued => awaited.help(),
                _ => Help::Indirect,
            };
            let needs_last_resort =
                at_once == Help::Indirect || (at_once == Help::NothingQueued && self.is_handoff());
            let help = if !needs_last_resort {
                at_once
            } else if !self.stall(seat, Status::Stalled) {
                // The other workers may be blocked, so a future that has yielded is not left to them.
                if !has_step_queued {
                    parker.park(wakes, None);
                }
                continue;
            } else if std::mem::take(&mut may_add_worker) && self.add_worker_up_to_max() {
                continue;
            } else if self.is_handoff() {
                // A hand-off gives no task back to its waiter. Yet one can be left without a worker, if it
                // has overflowed or a step has taken the worker that it was promised.
                self.host.run_next_nested()
            } else {
                awaited.help_as_last_resort()
            };
            if matches!(help, Help::Ran | Help::Yielded) {
                has_yielded = help == Help::Yielded;
                self.unlist_waiter(seat);
                continue;
            }
            self.stall(seat, Status::Helpless);
            match help {
                Help::NotBefore(due) => without_timer_slack(|| parker.park(wakes, Some(due))),
                _ => parker.park(wakes, None),
            };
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
        if stalled().count() + self.waiters.draining.load(Relaxed) < self.ctl.load().workers() {
            return false;
        } else if status == Status::Stalled {
            set_status(&mut waiters, Status::NotStalled);
            return true;
        }
        let parker_of = |waiter: &Waiter| Arc::clone(&waiter.parker);
        let mut next: Vec<_> =
            stalled().find(|waiter| waiter.status == Status::Stalled).map(parker_of).into_iter().collect();
        if next.is_empty() && !self.waiters.are_watching_queue() {
            self.waiters.are_watching_queue.store(true, Relaxed);
            self.idle.add_waiter();
            // A task that was queued before that barrier has woken nobody.
            next.extend(stalled().map(parker_of));
        }
        drop(waiters);
        next.into_iter().for_each(Wake::wake);
        false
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
        let waiters = self.waiters.by_seat.lock();
        self.stop_watching_queue();
        let parkers: Vec<_> = waiters.iter().flatten().map(|waiter| Arc::clone(&waiter.parker)).collect();
        drop(waiters);
        parkers.into_iter().for_each(Wake::wake);
    }

    /// Counts this worker as stalled while it is in `wait`, where it runs no task.
    pub(super) fn while_draining(&self, wait: impl FnOnce()) {
        self.waiters.draining.fetch_add(1, Relaxed);
        // This takes the lock, so a worker that stalls either is woken or sees the count.
        self.wake_waiting_workers();
        wait();
        self.waiters.draining.fetch_sub(1, Relaxed);
    }

    /// Wakes the worker that joins the task of `cell`, whose step has been queued. Call after a full barrier.
    #[inline]
    pub(super) fn wake_joiner_of(&self, cell: usize) {
        if self.waiters.step_filter.load(Relaxed) & filter_bit(cell) != 0 {
            let waiters = self.waiters.by_seat.lock();
            let joiner = waiters.iter().flatten().find(|waiter| waiter.runs_steps_of == Some(cell));
            let parker = joiner.map(|waiter| Arc::clone(&waiter.parker));
            drop(waiters);
            parker.into_iter().for_each(Wake::wake);
        }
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
