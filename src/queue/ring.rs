//! The lock-free FIFO ring. `slot.rs` has the states of a slot.
//!
//! No thread ever waits for another. A slot that a stalled thread holds is skipped on every lap,
//! and a claim that a stalled submitter has not published is abandoned once it is in the way.

#![allow(unsafe_code)]

#[cfg(feature = "std")]
mod deadlines;

use super::places::{Intake, Places};
use super::slot::State::{Held, Open, Ready, Vacant};
use super::slot::{Lap, Slot, Stamp};
use super::{Effort, FIRST_COUNT, Took};
use crate::sync::{AcqRel, Acquire, AtomicUsize, CachePadded, Relaxed, back_off, const_fn, fence_after_rmw};
use crate::task::{Location, Task};

#[cfg(feature = "std")]
pub(super) use deadlines::HeapSlots;

/// Slots for each place. The spare ones make up for those that stalled threads hold, and for the
/// tombstones of cancelled tasks.
pub(crate) const SLOTS_PER_PLACE: usize = 2;

/// How far back from the tail a submitter looks for tombstones to reclaim, when the tail has come
/// round to a task that is still queued.
const RECLAIM_REACH: usize = 1024;

/// A lap and an index. It moves in steps that leave the low bits free for a state.
type Position = usize;
const STEP: usize = Stamp::STATES;

/// The memory of a ring: the same slots at every call.
pub(crate) trait Slots {
    /// How many there are, if the type says so.
    const COUNT: Option<usize> = None;

    fn slots(&self) -> &[Slot];

    /// The start deadlines of the tasks in the slots, if they are being kept.
    #[cfg(feature = "std")]
    fn deadlines(&self) -> Option<&deadlines::Table> {
        None
    }

    /// As `deadlines`, and begins to keep them if it can. Otherwise only workers find expired tasks.
    #[cfg(feature = "std")]
    fn allocate_deadlines(&self) -> Option<&deadlines::Table> {
        None
    }
}

struct Back {
    tail: AtomicUsize,
    intake: Intake,
}

struct Front {
    head: AtomicUsize,
    freed: AtomicUsize,
}

pub(crate) struct Ring<S: Slots> {
    back: CachePadded<Back>,
    front: CachePadded<Front>,
    /// The distance between laps: a power of two, so that positions wrap cleanly. Left at zero if
    /// it is a constant, so that a ring in a `static` needs no initial value.
    lap_length: usize,
    slots: S,
}

const fn lap_length(slot_count: usize) -> usize {
    slot_count.next_power_of_two() * STEP
}

impl<S: Slots> Ring<S> {
    const_fn! {
        /// A ring over `slot_count` new slots, at least one, behind a gate of `limit` places.
        pub(crate) fn new(slots: S, slot_count: usize, limit: usize) -> Self {
            Self {
                back: CachePadded::new(Back { tail: AtomicUsize::new(FIRST_COUNT), intake: Intake::new(limit) }),
                front: CachePadded::new(Front {
                    head: AtomicUsize::new(FIRST_COUNT),
                    freed: AtomicUsize::new(FIRST_COUNT),
                }),
                lap_length: if S::COUNT.is_some() { 0 } else { lap_length(slot_count) },
                slots,
            }
        }
    }

    #[inline]
    pub(crate) fn places(&self) -> Places<'_> {
        Places { intake: &self.back.intake, freed: &self.front.freed }
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(super) fn slot_count(&self) -> usize {
        self.slots.slots().len()
    }

    /// Appends `task` and passes a full barrier, or returns false if no slot is to be had.
    #[cfg_attr(feature = "std", inline(always))]
    pub(crate) fn push_from(&self, task: &mut Task) -> bool {
        let tail = self.back.tail.load(Acquire);
        let (slot, lap) = self.locate(tail);
        let is_claimed = slot.stamp() == Stamp::new(lap, Open) && self.advance(&self.back.tail, tail);
        // SAFETY: we claimed the slot.
        (is_claimed && unsafe { self.publish(tail, (slot, lap), task) }) || self.push_with_care(task)
    }

    #[cold]
    fn push_with_care(&self, task: &mut Task) -> bool {
        // SAFETY: we claimed the slot.
        core::iter::from_fn(|| self.claim())
            .any(|position| unsafe { self.publish(position, self.locate(position), task) })
    }

    /// Returns false, and leaves the task with the caller, if the claim was abandoned.
    ///
    /// # Safety
    ///
    /// The caller has claimed the slot at `position`.
    #[cfg_attr(feature = "std", inline(always))]
    unsafe fn publish(&self, position: Position, located: (&Slot, Lap), task: &mut Task) -> bool {
        // Setting the task's location makes this test anyway, so a plain task pays nothing for it.
        #[cfg(feature = "std")]
        if task.has_notes() {
            // SAFETY: the caller's promise.
            return unsafe { self.publish_noted(position, task) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.fill(position, located, task) }
    }

    /// # Safety
    ///
    /// As for `publish`.
    #[cfg(feature = "std")]
    #[cold]
    unsafe fn publish_noted(&self, position: Position, task: &mut Task) -> bool {
        let (index, deadline) = (self.index(position), super::deadline::deadline_of(task));
        let table = task.deadline().and_then(|_| self.slots.allocate_deadlines());
        table.inspect(|table| table.record(index, position, deadline));
        // SAFETY: the caller's promise.
        let is_published = unsafe { self.fill(position, self.locate(position), task) };
        table.inspect(|table| table.announce(index, deadline));
        is_published
    }

    /// # Safety
    ///
    /// As for `publish`.
    #[cfg_attr(feature = "std", inline(always))]
    unsafe fn fill(&self, position: Position, (slot, lap): (&Slot, Lap), task: &mut Task) -> bool {
        task.set_location(Location::Ring(position));
        // SAFETY: the slot is ours, and an open one is empty.
        unsafe { slot.write(task) };
        self.freeze_point();
        let is_published = slot.change(Stamp::new(lap, Open), Stamp::new(lap, Ready));
        if is_published {
            fence_after_rmw();
        } else {
            // SAFETY: an abandoned slot is still ours, and holds our task.
            unsafe { slot.read(task) };
            slot.release(self.lap_length());
        }
        is_published
    }

    /// Takes ownership of an empty slot that comes after every task.
    fn claim(&self) -> Option<Position> {
        loop {
            let tail = self.back.tail.load(Acquire);
            let (slot, lap) = self.locate(tail);
            let stamp = slot.stamp();
            if stamp == Stamp::new(lap, Open) {
                if self.advance(&self.back.tail, tail) {
                    return Some(tail);
                }
                back_off();
            } else if stamp.lap() != self.lap_before(lap) {
                // The position is taken or skipped, and whoever did that may be stalled.
                self.advance(&self.back.tail, tail);
            } else if stamp.state() == Held {
                slot.change(stamp, Stamp::new(lap, Held));
            } else if self.is_clogged(slot, stamp) {
                // Only handles leave tombstones, and those need `std`.
                let reclaimed = if cfg!(feature = "std") { self.reclaim() } else { None };
                // The head may have passed the vacant slots meanwhile, and then this one too.
                if reclaimed.is_some() || slot.stamp() == stamp {
                    return reclaimed;
                }
            }
        }
    }

    /// Whether `slot`, which blocks the tail, still does once the head has passed all slots without a task.
    #[cold]
    fn is_clogged(&self, slot: &Slot, stamp: Stamp) -> bool {
        self.first();
        slot.stamp() == stamp
    }

    /// Claims the first of the vacant slots that end the queue.
    #[cold]
    fn reclaim(&self) -> Option<Position> {
        loop {
            let tail = self.back.tail.load(Acquire);
            let position = core::iter::successors(Some(tail), |&position| Some(self.before(position)))
                .skip(1)
                .take(RECLAIM_REACH)
                .take_while(|&position| {
                    let (slot, lap) = self.locate(position);
                    slot.stamp() == Stamp::new(lap, Vacant)
                })
                .last()?;
            let (slot, lap) = self.locate(position);
            if slot.change(Stamp::new(lap, Vacant), Stamp::new(lap, Open)) {
                return Some(position);
            }
        }
    }

    /// Moves the oldest task `into` an empty one. The caller frees its place.
    #[cfg_attr(feature = "std", inline(always))]
    pub(crate) fn pop_into(&self, into: &mut Task, effort: Effort) -> Took {
        let head = self.front.head.load(Acquire);
        let (slot, lap) = self.locate(head);
        let stamp = slot.stamp();
        if stamp == Stamp::new(lap, Ready) && self.take_ready(head, (slot, lap), into) {
            Took::Task
        } else if stamp == Stamp::new(lap, Open) && effort != Effort::Thorough {
            Took::Nothing
        } else {
            if effort == Effort::Quick && matches!(stamp.state(), Ready | Held) && stamp.lap() == lap {
                // Another worker is taking this very task.
                back_off();
            }
            self.pop_with_care(into, effort)
        }
    }

    pub(crate) fn pop(&self, effort: Effort) -> Option<Task> {
        Task::filled(|into| self.pop_with_care(into, effort))
    }

    #[inline(never)]
    fn pop_with_care(&self, into: &mut Task, effort: Effort) -> Took {
        loop {
            let (head, stamp) = self.first();
            let (slot, lap) = self.locate(head);
            if stamp == Stamp::new(lap, Ready) {
                if self.take_ready(head, (slot, lap), into) {
                    return Took::Task;
                }
            } else if effort == Effort::Thorough
                && stamp == Stamp::new(lap, Open)
                && self.has_ready_from(head)
            {
                // Only a claim that holds up a task is abandoned. Doing so eagerly would livelock.
                slot.change(stamp, Stamp::new(lap, Held));
            } else {
                return Took::Nothing;
            }
        }
    }

    /// Takes the task at `position` if it is still ready, and moves the head on if it is there.
    #[cfg_attr(feature = "std", inline(always))]
    fn take_ready(&self, position: Position, (slot, lap): (&Slot, Lap), into: &mut Task) -> bool {
        let is_ours = slot.change(Stamp::new(lap, Ready), Stamp::new(lap, Held));
        if is_ours {
            self.advance(&self.front.head, position);
            // SAFETY: we took a ready slot.
            unsafe { slot.read(into) };
            self.freeze_point();
            slot.release(self.lap_length());
        }
        is_ours
    }

    /// Moves the head past tombstones and skipped slots, to a slot that is ready, open, or not reached by the tail.
    #[inline]
    fn first(&self) -> (Position, Stamp) {
        loop {
            let head = self.front.head.load(Acquire);
            let (slot, lap) = self.locate(head);
            let stamp = slot.stamp();
            if stamp == Stamp::new(lap, Ready)
                || stamp == Stamp::new(lap, Open)
                || !self.pass_slot(head, stamp)
            {
                return (head, stamp);
            }
        }
    }

    /// Takes one step past a slot without a task. Returns false if there is none, because the ring is empty.
    #[cold]
    fn pass_slot(&self, head: Position, stamp: Stamp) -> bool {
        let (slot, lap) = self.locate(head);
        if stamp.lap() == self.lap_before(lap) || self.back.tail.load(Acquire) == head {
            return false;
        }
        if cfg!(feature = "std") && stamp == Stamp::new(lap, Vacant) {
            slot.change(stamp, Stamp::new(Lap(lap.0.wrapping_add(self.lap_length())), Open));
        } else {
            self.advance(&self.front.head, head);
        }
        true
    }

    /// Takes the task at `position` out of turn, if it is still there. The caller frees its place.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn withdraw(&self, position: Position, into: &mut Task) -> Took {
        let (slot, lap) = self.locate(position);
        let open = Stamp::new(lap, Open);
        if !slot.change(Stamp::new(lap, Ready), open) {
            return Took::Nothing;
        }
        // SAFETY: we took a ready slot.
        unsafe { slot.read(into) };
        let may_reclaim =
            self.slots.deadlines().is_none_or(|table| table.clear(self.index(position), position));
        if !may_reclaim {
            // This fails only if a worker has abandoned the slot, which leaves it held too.
            slot.change(open, Stamp::new(lap, Held));
        }
        if !may_reclaim || !slot.change(open, Stamp::new(lap, Vacant)) {
            slot.release(self.lap_length());
        }
        Took::Task
    }

    /// Whether a task is ready. A quick look stops at a slot that is claimed but not yet published:
    /// its submitter will wake a worker.
    #[inline]
    pub(crate) fn has_ready(&self, effort: Effort) -> bool {
        let (head, stamp) = self.first();
        stamp.state() == Ready || (effort == Effort::Thorough && self.has_ready_from(head))
    }

    fn has_ready_from(&self, head: Position) -> bool {
        let tail = self.back.tail.load(Acquire);
        core::iter::successors(Some(head), |&position| Some(self.after(position)))
            .take(self.slots.slots().len())
            .take_while(|&position| position != tail)
            .any(|position| self.locate(position).0.stamp().state() == Ready)
    }

    /// Moves `cursor` on by one slot if it is still at `from`. Whoever acquires the new value also sees
    /// the stamp that we saw in the slot at `from`.
    #[inline]
    fn advance(&self, cursor: &AtomicUsize, from: Position) -> bool {
        cursor.compare_exchange(from, self.after(from), AcqRel, Relaxed).is_ok()
    }

    #[cfg_attr(feature = "std", inline(always))]
    fn lap_length(&self) -> usize {
        match S::COUNT {
            Some(count) => lap_length(count),
            None => self.lap_length,
        }
    }

    /// The ring's tests can freeze a thread wherever it asks for the slots, and want to here too.
    #[inline(always)]
    fn freeze_point(&self) {
        #[cfg(test)]
        self.slots.slots();
    }

    #[inline]
    fn index(&self, position: Position) -> usize {
        (position & (self.lap_length() - 1)) / STEP
    }

    #[cfg_attr(feature = "std", inline(always))]
    fn locate(&self, position: Position) -> (&Slot, Lap) {
        (&self.slots.slots()[self.index(position)], Lap(position & !(self.lap_length() - 1)))
    }

    #[inline]
    fn lap_before(&self, lap: Lap) -> Lap {
        Lap(lap.0.wrapping_sub(self.lap_length()))
    }

    #[inline]
    fn after(&self, position: Position) -> Position {
        if self.index(position) + 1 < self.slots.slots().len() {
            position + STEP
        } else {
            (position | (self.lap_length() - 1)).wrapping_add(1)
        }
    }

    fn before(&self, position: Position) -> Position {
        if self.index(position) > 0 {
            position - STEP
        } else {
            position.wrapping_sub(self.lap_length()) + (self.slots.slots().len() - 1) * STEP
        }
    }
}

impl<S: Slots> Drop for Ring<S> {
    fn drop(&mut self) {
        let drop_tasks = || while self.pop(Effort::Thorough).is_some() {};
        let _even_after_a_panic = scopeguard::guard((), |()| drop_tasks());
        drop_tasks();
    }
}

#[cfg(all(test, feature = "std", not(ctlpool_loom)))]
mod tests;
