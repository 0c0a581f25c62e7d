//! The queue that all of a pool's threads share, in each of its kinds.

use std::cmp::Ordering;
use std::collections::TryReserveError;
use std::sync::Arc;
use std::time::Duration;

use super::deadline::{Bound, Earliest, NEVER, deadline_of, nanos};
use super::priority::PriorityQueue;
use super::ring::{HeapSlots, Ring, SLOTS_PER_PLACE};
use super::slot::Slot;
use super::spill::Spill;
use super::timers::TimerQueue;
use super::{Effort, Grant, Places, Queued, Rank, Refusal, Took, Victim};
use crate::platform::Platform;
use crate::sync::{AtomicBool, Relaxed, SeqCst, fence};
use crate::task::{Cell, Location, Task};

pub(super) type HeapRing = Ring<HeapSlots>;

/// A linked queue is lock-free up to this backlog.
const LINKED_RING_SLOTS: usize = if cfg!(ctlpool_loom) { 2 } else { 1024 };

/// How a shared queue keeps its tasks.
pub(crate) enum Layout {
    Ring,
    Linked,
    Priority,
    Timers(Arc<dyn Platform>),
}

pub(super) struct SharedQueue {
    ring: HeapRing,
    kind: Kind,
    /// Whether a task with a start deadline has ever been queued.
    has_had_deadlines: AtomicBool,
    earliest_deadline: Earliest,
}

#[repr(u8)]
enum Kind {
    /// The spill of a bounded ring is used only while tombstones fill the slots behind a task that
    /// is still queued.
    Fifo(Spill),
    // These two keep no task in the ring, and use only its count of places.
    Priority(PriorityQueue),
    Timers(TimerQueue),
}

#[inline]
pub(super) fn withdraw_from_ring(ring: &HeapRing, cell: &Cell, into: &mut Task) -> Took {
    let Location::Ring(position) = cell.location() else { return Took::Nothing };
    ring.withdraw(position, into)
}

impl SharedQueue {
    pub(super) fn new(layout: Layout, limit: usize) -> Result<Self, TryReserveError> {
        let (slot_count, kind) = match layout {
            Layout::Ring => (limit * SLOTS_PER_PLACE, Kind::Fifo(Spill::new())),
            Layout::Linked => (LINKED_RING_SLOTS.min(limit * SLOTS_PER_PLACE), Kind::Fifo(Spill::new())),
            Layout::Priority => (1, Kind::Priority(PriorityQueue::new())),
            Layout::Timers(clock) => (1, Kind::Timers(TimerQueue::new(clock))),
        };
        let mut slots = Vec::new();
        slots.try_reserve_exact(slot_count)?;
        slots.resize_with(slot_count, Slot::new);
        Ok(Self {
            ring: Ring::new(slots.into(), slot_count, limit),
            kind,
            has_had_deadlines: AtomicBool::new(false),
            earliest_deadline: Earliest::new(),
        })
    }

    #[inline]
    pub(super) fn places(&self) -> Places<'_> {
        self.ring.places()
    }

    #[inline]
    pub(super) fn timers(&self) -> Option<&TimerQueue> {
        if let Kind::Timers(timers) = &self.kind { Some(timers) } else { None }
    }

    /// Queues a task that has a place, and passes a full barrier if it needs a worker.
    #[inline(always)]
    pub(super) fn push(&self, task: &mut Task, rank: &Rank, grant: Grant) -> Result<Queued, Refusal> {
        // Setting the task's location makes this test anyway, so a plain task pays nothing for it.
        if task.has_notes() { self.push_noted(task, rank, grant) } else { self.store(task, rank, grant) }
    }

    #[cold]
    fn push_noted(&self, task: &mut Task, rank: &Rank, grant: Grant) -> Result<Queued, Refusal> {
        let deadline = deadline_of(task);
        let queued = self.store(task, rank, grant)?;
        if deadline == NEVER || self.timers().is_some() {
            return Ok(queued);
        } else if !self.has_had_deadlines() {
            self.has_had_deadlines.store(true, Relaxed);
        }
        fence(SeqCst);
        Ok(match self.earliest_deadline.include(deadline) {
            Bound::Lowered => Queued::ExpiresFirst(grant),
            Bound::NotLowered => queued,
        })
    }

    #[inline(always)]
    fn store(&self, task: &mut Task, rank: &Rank, grant: Grant) -> Result<Queued, Refusal> {
        let is_pushed = (self.ends_in_ring() && self.ring.push_from(task))
            || match &self.kind {
                Kind::Fifo(spill) => spill.push(task),
                Kind::Priority(queue) => queue.push(task, rank.priority()),
                Kind::Timers(timers) => return timers.push(task, rank),
            };
        if is_pushed { Ok(Queued::Ready(grant)) } else { Err(Refusal::NoSlot) }
    }

    /// Whether all tasks are in the ring, and the next one goes there.
    #[inline(always)]
    fn ends_in_ring(&self) -> bool {
        matches!(&self.kind, Kind::Fifo(spill) if !spill.is_in_use())
    }

    #[inline(always)]
    pub(super) fn pop_into(&self, into: &mut Task, effort: Effort) -> Took {
        match self.ring.pop_into(into, effort) {
            Took::Nothing if !self.ends_in_ring() => self.pop_beyond_ring(into),
            took => took,
        }
    }

    #[inline(never)]
    fn pop_beyond_ring(&self, into: &mut Task) -> Took {
        match &self.kind {
            Kind::Fifo(spill) => spill.pop_into(&self.ring, into),
            Kind::Priority(queue) => queue.pop(into),
            Kind::Timers(timers) => timers.pop_due(into),
        }
    }

    #[inline(never)]
    pub(super) fn pop(&self, effort: Effort) -> Option<Task> {
        Task::filled(|into| self.pop_into(into, effort))
    }

    /// How the highest queued priority compares with zero, if this is a priority queue that has
    /// tasks. It takes no lock, so the answer may be a moment old.
    #[inline]
    pub(super) fn urgency(&self) -> Option<Ordering> {
        if let Kind::Priority(queue) = &self.kind { queue.urgency() } else { None }
    }

    /// Takes the next task, due or not.
    pub(super) fn pop_any(&self) -> Option<Task> {
        self.timers()
            .map_or_else(|| self.pop(Effort::Thorough), |timers| Task::filled(|into| timers.pop_any(into)))
    }

    #[inline]
    pub(super) fn evict(&self, newcomer: &Rank, into: &mut Task) -> Victim {
        match &self.kind {
            Kind::Priority(queue) => queue.evict(newcomer.priority(), into),
            _ => self.pop_into(into, Effort::Thorough).into(),
        }
    }

    #[inline]
    pub(super) fn withdraw(&self, cell: &Cell, into: &mut Task) -> Took {
        match &self.kind {
            Kind::Fifo(_) if withdraw_from_ring(&self.ring, cell, into) == Took::Task => Took::Task,
            Kind::Fifo(spill) => spill.withdraw(&self.ring, cell, into),
            Kind::Priority(queue) => queue.withdraw(cell, into),
            Kind::Timers(timers) => timers.withdraw(cell, into),
        }
    }

    #[inline]
    pub(super) fn has_had_deadlines(&self) -> bool {
        self.has_had_deadlines.load(Relaxed)
    }

    pub(super) fn prepare_for_deadlines(&self) {
        self.ring.prepare_for_deadlines();
    }

    /// No task expires before this time. It takes no lock.
    pub(super) fn next_expiry(&self) -> Option<Duration> {
        // A task may still start at the very instant of its deadline.
        self.earliest_deadline.get().checked_add(1).map(Duration::from_nanos)
    }

    /// Takes out the tasks whose deadlines are before `now`, and frees their places. Each then goes to
    /// `expire`, with no lock held.
    pub(super) fn remove_expired(&self, now: Duration, mut expire: impl FnMut(Task)) -> Bound {
        let now = nanos(now);
        let mut expired = Vec::new();
        // The place is freed at once, so that a submitter that has waited for the lock finds room.
        let collect = |task| {
            self.places().free();
            expired.push(task);
        };
        // Tasks move from the spill to the ring, so both searches here go in that order.
        match &self.kind {
            Kind::Fifo(spill) => spill.remove_expired(now, collect),
            Kind::Priority(queue) => queue.remove_expired(now, collect),
            Kind::Timers(_) => {}
        }
        expired.into_iter().for_each(&mut expire);
        self.ring.remove_expired(now, |mut task| {
            // Positions of 32 bits can wrap round to one whose deadline is long stale. The task that is
            // then taken by mistake loses its turn, but nothing else.
            let is_mistaken = usize::BITS < 64 && deadline_of(&task) >= now;
            if is_mistaken && self.push(&mut task, &Rank::DEFAULT, Grant::Ordinary).is_ok() {
                return;
            }
            self.places().free();
            expire(task);
        });
        self.earliest_deadline.refresh(|| match &self.kind {
            Kind::Fifo(spill) => spill.earliest_deadline().min(self.ring.earliest_deadline()),
            Kind::Priority(queue) => queue.earliest_deadline(),
            Kind::Timers(_) => NEVER,
        })
    }

    #[inline]
    pub(super) fn has_ready(&self, effort: Effort) -> bool {
        // Tasks move from the spill to the ring, so look in that order.
        match &self.kind {
            Kind::Fifo(spill) if spill.is_in_use() => true,
            Kind::Priority(queue) => queue.has_tasks(),
            _ => self.ring.has_ready(effort),
        }
    }
}
