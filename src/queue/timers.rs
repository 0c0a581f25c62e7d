//! The queue of a scheduled pool: a timer wheel, a clock, and which timers it still takes.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::lists::Link;
use super::wheel::{Nanos, Timer, Wheel};
use super::{Queued, Rank, Refusal, Took};
use crate::platform::Platform;
use crate::sync::{AtomicBool, Lock, Relaxed, SeqCst, fence};
use crate::task::{Cell, Task};

/// Which timers a queue keeps. One that is due, and runs once, is always kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kept {
    pub(crate) delayed: bool,
    pub(crate) periodic: bool,
}

impl Kept {
    pub(crate) const ALL: Self = Self { delayed: true, periodic: true };
    pub(crate) const DUE: Self = Self { delayed: false, periodic: false };

    fn keeps(self, timer: Timer, now: impl FnOnce() -> Nanos) -> bool {
        if timer.is_periodic { self.periodic } else { self.delayed || timer.due <= now() }
    }
}

/// A periodic task's rank among timers that are due at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Serial(u64);

pub(crate) struct TimerQueue {
    clock: Arc<dyn Platform>,
    /// Written under the lock, so that idle workers can poll without it.
    has_timers: AtomicBool,
    pending: CachePadded<Lock<Pending>>,
}

struct Pending {
    wheel: Wheel,
    last_serial: u64,
    /// Checked under the lock, so that no timer slips in behind a sweep.
    kept: Kept,
}

impl Pending {
    fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }
}

fn nanos(time: Duration) -> Nanos {
    time.as_secs().saturating_mul(1_000_000_000).saturating_add(time.subsec_nanos().into())
}

impl TimerQueue {
    pub(super) fn new(clock: Arc<dyn Platform>) -> Self {
        let pending = Pending { wheel: Wheel::new(), last_serial: 0, kept: Kept::ALL };
        Self { clock, has_timers: AtomicBool::new(false), pending: CachePadded::new(Lock::new(pending)) }
    }

    pub(crate) fn next_serial(&self) -> Serial {
        Serial(self.pending.lock().next_serial())
    }

    #[inline]
    pub(super) fn push(&self, task: &mut Task, rank: &Rank) -> Result<Queued, Refusal> {
        let (due, serial) = match *rank {
            Rank::Due(due) => (due, None),
            Rank::Periodic(due, Serial(serial)) => (due, Some(serial)),
            _ => (self.clock.now(), None),
        };
        let mut pending = self.pending.lock();
        let is_periodic = serial.is_some();
        let timer =
            Timer { due: nanos(due), serial: serial.unwrap_or_else(|| pending.next_serial()), is_periodic };
        // The next run of a series can be cancelled before it gets here, and must not then wait.
        let is_cancelled = is_periodic && task.stub().is_some_and(|stub| !stub.is_pending());
        if is_cancelled || !pending.kept.keeps(timer, || self.now()) {
            return Err(Refusal::Closed);
        }
        let earliest = pending.wheel.earliest();
        if !pending.wheel.insert(timer, task) {
            return Err(Refusal::NoSlot);
        }
        if earliest.is_some_and(|earliest| earliest <= timer.due) {
            return Ok(Queued::Later);
        }
        self.has_timers.store(true, Relaxed);
        drop(pending);
        fence(SeqCst);
        Ok(Queued::Earliest(Duration::from_nanos(timer.due)))
    }

    pub(super) fn pop_due(&self, into: &mut Task) -> Took {
        if !self.has_timers.load(Relaxed) {
            return Took::Nothing;
        }
        let now = self.now();
        self.remove(into, |wheel| wheel.first_due(now))
    }

    pub(super) fn pop_any(&self, into: &mut Task) -> Took {
        self.remove(into, |wheel| wheel.first_due(Nanos::MAX))
    }

    pub(super) fn next_due(&self) -> Option<Duration> {
        self.pending.lock().wheel.earliest().map(Duration::from_nanos)
    }

    pub(crate) fn due_of(&self, cell: &Cell) -> Option<Duration> {
        self.pending.lock().wheel.find(cell).map(|(_, timer)| Duration::from_nanos(timer.due))
    }

    #[inline]
    pub(super) fn withdraw(&self, cell: &Cell, into: &mut Task) -> Took {
        self.remove(into, |wheel| Some(wheel.find(cell)?.0))
    }

    /// Refuses from now on the timers that are not `kept`.
    pub(crate) fn narrow(&self, kept: Kept) -> Kept {
        let now_kept = &mut self.pending.lock().kept;
        now_kept.delayed &= kept.delayed;
        now_kept.periodic &= kept.periodic;
        *now_kept
    }

    /// Takes out the timers that are not `kept`, and refuses such ones from now on.
    pub(super) fn sweep(&self, kept: Kept) -> Vec<Task> {
        let kept = self.narrow(kept);
        // A timer that comes in from here on is judged by `push`, at a later time than ours.
        let last_serial = self.pending.lock().last_serial;
        let now = self.now();
        self.take_out(|wheel| {
            wheel.remove_all(|timer| timer.serial <= last_serial && !kept.keeps(timer, || now))
        })
    }

    fn now(&self) -> Nanos {
        // The last instant stands for never.
        nanos(self.clock.now()).min(Nanos::MAX - 1)
    }

    #[inline]
    fn remove(&self, into: &mut Task, choose: impl FnOnce(&mut Wheel) -> Option<Link>) -> Took {
        self.take_out(|wheel| {
            let Some(link) = choose(wheel) else { return Took::Nothing };
            wheel.remove(link, into);
            Took::Task
        })
    }

    #[inline]
    fn take_out<R>(&self, take: impl FnOnce(&mut Wheel) -> R) -> R {
        let wheel = &mut self.pending.lock().wheel;
        let taken = take(wheel);
        if wheel.is_empty() {
            self.has_timers.store(false, Relaxed);
        }
        taken
    }
}
