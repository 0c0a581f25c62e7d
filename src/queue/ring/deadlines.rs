//! The start deadlines of the tasks in a ring, so that expired ones can be taken out of turn.
//!
//! Only its owner may look at the task in a slot, so each deadline is copied to a table beside the
//! ring, with the task's position. Workers do not clear an entry: it is stale once the slot's stamp
//! is no longer ready at that position.
//!
//! That needs a position to mean one task. But the slot of a cancelled task can be reclaimed, which
//! gives its position to another. Two rules keep a thread from taking that other task by mistake:
//!
//! - A thread *pins* an entry before it trusts it. Cancelling clears the entry, and if it was pinned,
//!   retires the position instead of leaving it to be reclaimed.
//! - Taking an expired task always retires its position, which the task's handle may still hold.

use std::sync::OnceLock;

use super::{Position, Ring, Slots};
use crate::queue::deadline::{AtomicNanos, Earliest, NEVER, Nanos};
use crate::queue::slot::{Slot, Stamp, State};
use crate::sync::{AcqRel, Acquire, AtomicUsize, Release};
use crate::task::Task;

/// How many entries share a lower bound, which lets a search skip them all.
const BLOCK_LEN: usize = 128;

// Flags in the low bits of an entry's position.
const PINNED: usize = 1;
const CLEARED: usize = 2;

struct Entry {
    /// Written after `deadline`, and releases it.
    position: AtomicUsize,
    deadline: AtomicNanos,
}

pub(crate) struct Table {
    /// One for each slot.
    entries: Box<[Entry]>,
    blocks: Box<[Earliest]>,
}

fn try_boxed<T>(len: usize, item: impl FnMut() -> T) -> Option<Box<[T]>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).ok()?;
    items.resize_with(len, item);
    Some(items.into())
}

impl Table {
    fn new(slot_count: usize) -> Option<Self> {
        let entry = || Entry { position: AtomicUsize::new(CLEARED), deadline: AtomicNanos::new(NEVER) };
        let blocks = try_boxed(slot_count.div_ceil(BLOCK_LEN), Earliest::new)?;
        Some(Self { entries: try_boxed(slot_count, entry)?, blocks })
    }

    /// For the owner of the slot at `index`, before it publishes a task there.
    pub(super) fn record(&self, index: usize, position: Position, deadline: Nanos) {
        self.entries[index].deadline.store(deadline, Release);
        self.entries[index].position.swap(position, AcqRel);
    }

    /// For the same thread, once it has published the task and passed a full barrier.
    pub(super) fn announce(&self, index: usize, deadline: Nanos) {
        self.blocks[index / BLOCK_LEN].include(deadline);
    }

    /// For a thread that has withdrawn the task at `position`. Returns whether that may be reclaimed.
    pub(super) fn clear(&self, index: usize, position: Position) -> bool {
        self.entries[index].position.swap(CLEARED, AcqRel) != position | PINNED
    }
}

impl Entry {
    /// The position of a task that has expired by `now`. No other task will be given it.
    fn pin_if_expired(&self, now: Nanos) -> Option<Position> {
        let has_expired = || self.deadline.load(Acquire) < now;
        let position = has_expired().then(|| self.position.fetch_or(PINNED, AcqRel) & !PINNED)?;
        // The entry may have passed to another task before it was pinned.
        (position != CLEARED && has_expired()).then_some(position)
    }
}

/// Slots on the heap, with a table that is allocated for the first task that has a deadline.
pub(crate) struct HeapSlots {
    slots: Box<[Slot]>,
    table: OnceLock<Table>,
}

impl From<Vec<Slot>> for HeapSlots {
    fn from(slots: Vec<Slot>) -> Self {
        Self { slots: slots.into(), table: OnceLock::new() }
    }
}

impl Slots for HeapSlots {
    #[inline]
    fn slots(&self) -> &[Slot] {
        &self.slots
    }

    #[inline]
    fn deadlines(&self) -> Option<&Table> {
        self.table.get()
    }

    fn allocate_deadlines(&self) -> Option<&Table> {
        self.table.get().or_else(|| {
            // Threads that race here each make a table, so that none waits while another allocates.
            let table = Table::new(self.slots.len())?;
            Some(self.table.get_or_init(|| table))
        })
    }
}

impl Ring<HeapSlots> {
    pub(in crate::queue) fn prepare_for_deadlines(&self) {
        self.slots.allocate_deadlines();
    }

    /// Takes out the tasks whose deadlines are before `now`. The caller frees their places.
    pub(in crate::queue) fn remove_expired(&self, now: Nanos, mut receive: impl FnMut(Task)) {
        let Some(table) = self.slots.deadlines() else { return };
        let blocks = table.blocks.iter().zip(table.entries.chunks(BLOCK_LEN));
        for (earliest, entries) in blocks.filter(|(earliest, _)| earliest.get() < now) {
            let positions = entries.iter().filter_map(|entry| entry.pin_if_expired(now));
            for position in positions.filter(|&position| self.is_ready(position)) {
                let take = |into: &mut Task| self.take_ready(position, self.locate(position), into);
                if let Some(task) = Task::filled(take) {
                    // No worker may come by for a long time to move the head past the gaps.
                    self.first();
                    receive(task);
                }
            }
            earliest.refresh(|| {
                entries.iter().filter_map(|entry| self.live_deadline(entry)).min().unwrap_or(NEVER)
            });
        }
    }

    /// No task in the ring has a deadline before this.
    pub(in crate::queue) fn earliest_deadline(&self) -> Nanos {
        self.slots.deadlines().and_then(|table| table.blocks.iter().map(Earliest::get).min()).unwrap_or(NEVER)
    }

    fn live_deadline(&self, entry: &Entry) -> Option<Nanos> {
        let position = entry.position.load(Acquire) & !PINNED;
        (position != CLEARED && self.is_ready(position)).then(|| entry.deadline.load(Acquire))
    }

    fn is_ready(&self, position: Position) -> bool {
        let (slot, lap) = self.locate(position);
        slot.stamp() == Stamp::new(lap, State::Ready)
    }
}
