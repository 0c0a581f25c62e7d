//! The queue of a scheduled pool: its timers, a clock, and which timers it still takes.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::deadline::{NEVER, Nanos, nanos};
use super::lists::Link;
use super::timer_heap::{Timer, TimerHeap};
use super::{Queued, Rank, Refusal, Took};
use crate::platform::Platform;
use crate::sync::{AtomicBool, Lock, Relaxed, SeqCst, fence};
use crate::task::{Cell, Task};

/// How many timers a sweep looks at each time that it holds the lock.
const SWEEP_BATCH: Link = 128;

/// Which timers a queue keeps. One that is due, and runs once, is always kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kept {
    pub(crate) delayed: bool,
    pub(crate) periodic: bool,
}

impl Kept {
    pub(crate) const ALL: Self = Self { delayed: true, periodic: true };
    pub(crate) const DUE: Self = Self { delayed: false, periodic: false };

    /// Without the time, only a timer that is kept at any time counts as kept.
    fn keeps(self, timer: Timer, now: Option<Nanos>) -> bool {
        if timer.is_periodic {
            self.periodic
        } else {
            self.delayed || now.is_some_and(|now| timer.due <= now)
        }
    }
}

/// A periodic task's rank among timers that are due at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Serial(u64);

pub(crate) struct TimerQueue {
    /// It may be the user's code, so it is never read under the lock.
    clock: Arc<dyn Platform>,
    /// Written under the lock, so that idle workers can poll without it.
    has_timers: AtomicBool,
    pending: CachePadded<Lock<Pending>>,
}

struct Pending {
    timers: TimerHeap,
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

impl TimerQueue {
    pub(super) fn new(clock: Arc<dyn Platform>) -> Self {
        let pending = Pending { timers: TimerHeap::new(), last_serial: 0, kept: Kept::ALL };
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
        let mut timer = Timer { due: nanos(due), serial: 0, is_periodic: serial.is_some() };
        let mut pending = self.pending.lock();
        if !pending.kept.keeps(timer, None) {
            drop(pending);
            let now = self.now();
            pending = self.pending.lock();
            if !pending.kept.keeps(timer, Some(now)) {
                return Err(Refusal::Closed);
            }
        }
        // The next run of a series can be cancelled before it gets here, and must not then wait.
        if timer.is_periodic && task.stub().is_some_and(|stub| !stub.is_pending()) {
            return Err(Refusal::Closed);
        }
        timer.serial = serial.unwrap_or_else(|| pending.next_serial());
        let earliest = pending.timers.earliest();
        if !pending.timers.insert(timer, task) {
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
        self.remove(into, |timers| timers.first_due(now))
    }

    pub(super) fn pop_any(&self, into: &mut Task) -> Took {
        self.remove(into, |timers| timers.first_due(NEVER))
    }

    pub(super) fn next_due(&self) -> Option<Duration> {
        self.pending.lock().timers.earliest().map(Duration::from_nanos)
    }

    pub(crate) fn due_of(&self, cell: &Cell) -> Option<Duration> {
        let timers = &self.pending.lock().timers;
        timers.find(cell).map(|link| Duration::from_nanos(timers.timer(link).due))
    }

    #[inline]
    pub(super) fn withdraw(&self, cell: &Cell, into: &mut Task) -> Took {
        self.remove(into, |timers| timers.find(cell))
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
        let is_swept = |timer: Timer| timer.serial <= last_serial && !kept.keeps(timer, Some(now));
        let (mut swept, mut batch) = (Vec::new(), Vec::new());
        // Other threads remove timers between the batches. That only moves a timer to a lower link,
        // so a sweep from the highest link down misses none.
        let mut end = Link::MAX;
        while end > 0 {
            end = self.take_out(|timers| {
                let end = end.min(timers.len());
                let start = end.saturating_sub(SWEEP_BATCH);
                for link in (start..end).rev() {
                    if is_swept(timers.timer(link)) {
                        batch.extend(Task::filled(|into| timers.remove(link, into)));
                    }
                }
                start
            });
            swept.append(&mut batch);
        }
        swept.reverse();
        swept
    }

    /// It stops short of `NEVER`, so that a timer that is due then does not fire.
    fn now(&self) -> Nanos {
        nanos(self.clock.now()).min(NEVER - 1)
    }

    #[inline]
    fn remove(&self, into: &mut Task, choose: impl FnOnce(&mut TimerHeap) -> Option<Link>) -> Took {
        self.take_out(|timers| {
            let Some(link) = choose(timers) else { return Took::Nothing };
            timers.remove(link, into);
            Took::Task
        })
    }

    #[inline]
    fn take_out<R>(&self, take: impl FnOnce(&mut TimerHeap) -> R) -> R {
        let timers = &mut self.pending.lock().timers;
        let taken = take(timers);
        if timers.is_empty() {
            self.has_timers.store(false, Relaxed);
        }
        taken
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
