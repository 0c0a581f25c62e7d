//! The time limits of running tasks.
//!
//! A task that asks whether it has been cancelled compares its limit with the clock. The limits are
//! also kept in lists, so that a watchdog can count and wake the tasks that do not ask.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::listeners::{Source, notify};
use crate::platform::Platform;
use crate::sync::{Counter, Lock};

/// Some of the limits of one pool. Its workers use different lists, so as not to contend.
#[repr(align(128))]
pub(crate) struct LimitList {
    /// No other list of the process has this number.
    number: usize,
    clock: Arc<dyn Platform>,
    pending: Lock<Pending>,
    /// Written under the lock, so a task has been counted by the time that it leaves the list.
    exceeded: Counter,
}

#[derive(Default)]
struct Pending {
    entries: BTreeSet<Entry>,
    last_serial: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    end: Duration,
    serial: u64,
}

/// The limit of a task that has started. Dropping it finishes it.
pub(crate) struct TimeLimit {
    end: LimitEnd,
    is_finished: AtomicBool,
}

/// When a limit is reached. It may outlive the task.
#[derive(Clone)]
pub(crate) struct LimitEnd {
    list: Arc<LimitList>,
    entry: Entry,
}

impl LimitList {
    pub(crate) fn new(clock: Arc<dyn Platform>) -> Arc<Self> {
        static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(0);
        let number = NEXT_NUMBER.fetch_add(1, Relaxed);
        Arc::new(Self { number, clock, pending: Lock::new(Pending::default()), exceeded: Counter::new() })
    }

    pub(crate) fn add(self: &Arc<Self>, end: Duration) -> TimeLimit {
        let mut pending = self.pending.lock();
        pending.last_serial += 1;
        let entry = Entry { end, serial: pending.last_serial };
        pending.entries.insert(entry);
        TimeLimit { end: LimitEnd { list: Arc::clone(self), entry }, is_finished: AtomicBool::new(false) }
    }

    pub(crate) fn earliest_end(&self) -> Option<Duration> {
        self.pending.lock().entries.first().map(|entry| entry.end)
    }

    /// How many tasks have reached their limit.
    pub(crate) fn exceeded(&self) -> u64 {
        self.exceeded.get()
    }

    /// Counts and interrupts the tasks that have reached their limit by `now`.
    pub(crate) fn interrupt_overdue(&self, now: Duration) {
        while let Some(entry) = self.take_overdue(now) {
            notify(self.source_of(entry));
        }
    }

    fn take_overdue(&self, now: Duration) -> Option<Entry> {
        let mut pending = self.pending.lock();
        pending.entries.first().filter(|entry| entry.end <= now)?;
        self.exceeded.increment_alone();
        pending.entries.pop_first()
    }

    fn source_of(&self, entry: Entry) -> Source {
        Source::TimeLimit { list: self.number, serial: entry.serial }
    }
}

impl LimitEnd {
    pub(crate) fn is_reached(&self) -> bool {
        self.list.clock.now() >= self.entry.end
    }

    /// What interrupts the task at its limit.
    pub(crate) fn source(&self) -> Source {
        self.list.source_of(self.entry)
    }
}

impl std::ops::Deref for TimeLimit {
    type Target = LimitEnd;

    fn deref(&self) -> &LimitEnd {
        &self.end
    }
}

impl TimeLimit {
    /// Ends the limit of a task that has ended, and returns whether it was reached. If so, the task
    /// has been counted. Call it once.
    pub(crate) fn finish(&self) -> bool {
        self.is_finished.store(true, Relaxed);
        let is_reached = self.is_reached();
        let mut pending = self.list.pending.lock();
        let was_listed = pending.entries.remove(&self.entry);
        if was_listed && is_reached {
            self.list.exceeded.increment_alone();
        }
        is_reached || !was_listed
    }
}

impl Drop for TimeLimit {
    fn drop(&mut self) {
        if !*self.is_finished.get_mut() {
            self.finish();
        }
    }
}
