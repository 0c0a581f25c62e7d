//! The store of a `ThreadPool`: a shared queue and the workers' deques, under one capacity.

use std::collections::TryReserveError;
use std::time::Duration;

use super::lanes::{LaneOwner, Lanes};
use super::shared::{Layout, SharedQueue};
use super::timers::{Kept, TimerQueue};
use super::turn::Source;
use super::{Bound, Effort, Grant, Origin, Places, Queued, Rank, Refusal, Store, Took, Victim};
use crate::platform::Platform;
use crate::sync::{AtomicBool, Relaxed};
use crate::task::{Hold, Location, Task};

pub(crate) struct HeapStore {
    shared: SharedQueue,
    lanes: Lanes,
    /// Whether a worker's own submissions may go to its deque.
    uses_lanes: AtomicBool,
}

impl HeapStore {
    /// The gate starts dormant.
    pub(crate) fn new(layout: Layout, limit: usize) -> Result<Self, TryReserveError> {
        let shared = SharedQueue::new(layout, limit)?;
        shared.places().make_dormant();
        Ok(Self { shared, lanes: Lanes::new(), uses_lanes: AtomicBool::new(false) })
    }

    pub(crate) fn set_uses_lanes(&self, uses_lanes: bool) {
        self.uses_lanes.store(uses_lanes, Relaxed);
    }

    pub(crate) fn set_limit(&self, limit: usize) {
        self.places().set_limit(limit);
        while self.places().is_over_limit() && self.lanes.spend_any() {
            self.places().free();
        }
    }

    pub(crate) fn adopt_lane(&self) -> LaneOwner {
        self.lanes.adopt()
    }

    pub(crate) fn disown_lane(&self, lane: LaneOwner) {
        self.lanes.disown(lane);
    }

    /// Moves the task of `hold` `into` an empty one and frees its place, if it is still queued.
    #[inline]
    pub(crate) fn withdraw(&self, hold: &Hold, local: Option<&LaneOwner>, into: &mut Task) -> Took {
        if hold.location() != Location::Lane {
            return self.places().free_if(self.shared.withdraw(hold, into), || ());
        } else if !hold.leave_lane(Location::Husk) {
            return Took::Nothing;
        }
        // A deque cannot give up a task from its middle, so a husk stays behind.
        into.fill_from(&mut Task::from_stub(hold.new_stub()));
        match local.filter(|local| local.is_open()) {
            Some(local) => {
                local.credit().earn();
                // Husks on top would fill the deque of a worker that never gets to pop.
                local.drop_husks();
            }
            None => self.places().free(),
        }
        Took::Task
    }

    /// Takes a task that `is_wanted` from a deque, and frees its place. Others that were looked at
    /// are in the worker's own deque afterwards.
    #[inline(always)]
    pub(crate) fn pick(
        &self,
        into: &mut Task,
        local: &LaneOwner,
        effort: Effort,
        is_wanted: impl Fn(&Task) -> bool,
    ) -> Took {
        if local.pick(into, &is_wanted) {
            local.credit().earn();
            return Took::Task;
        }
        Took::moving(self.places().freeing(self.lanes.pick_from_others(local, effort, is_wanted)), into)
    }

    #[inline]
    pub(crate) fn timers(&self) -> Option<&TimerQueue> {
        self.shared.timers()
    }

    #[inline]
    pub(crate) fn has_had_deadlines(&self) -> bool {
        self.shared.has_had_deadlines()
    }

    pub(crate) fn next_expiry(&self) -> Option<Duration> {
        self.shared.next_expiry()
    }

    /// A task with a deadline never goes to a deque, so only the shared queue has any.
    pub(crate) fn remove_expired(&self, now: Duration, expire: impl FnMut(Task)) -> Bound {
        self.shared.remove_expired(now, expire)
    }

    /// Queues the next run of a series, past the gate and the limit. The caller is a worker.
    pub(crate) fn rearm(&self, mut task: Task, rank: Rank) -> Result<Queued, Task> {
        self.places().force();
        self.shared
            .push(&mut task, &rank, Grant::Ordinary)
            .map_err(|_| task)
            .inspect_err(|_| self.places().free())
    }

    /// Takes out the timers that are not `kept`, and refuses such ones from now on.
    pub(crate) fn sweep(&self, kept: Kept) -> Vec<Task> {
        let swept = self.timers().map(|timers| timers.sweep(kept)).unwrap_or_default();
        swept.iter().for_each(|_| self.places().free());
        swept
    }

    #[inline(always)]
    fn reserve(&self, local: Option<&LaneOwner>) -> Result<Grant, Refusal> {
        let origin = if local.is_some() { Origin::Worker } else { Origin::Outside };
        if local.is_some_and(|local| local.credit().spend()) && self.keep_within_limit() {
            return self.pass_gate(origin);
        }
        if let Some(grant) = self.places().reserve_quickly(self.places().limit()) {
            return Ok(grant);
        }
        let closings = self.lanes.closings();
        if self.places().is_full() && self.lanes.have_stayed_closed(closings) {
            return Err(Refusal::Full);
        }
        self.reserve_with_care(origin)
    }

    /// Full means that at one instant there was no place, not even one that a worker had kept.
    #[inline(never)]
    fn reserve_with_care(&self, origin: Origin) -> Result<Grant, Refusal> {
        let reserve_free = || self.places().reserve(|| self.places().limit(), origin);
        match reserve_free() {
            Err(Refusal::Full) => {}
            reserved => return reserved,
        }
        loop {
            let gains = self.lanes.gains();
            if self.lanes.any_open() && self.lanes.spend_any() {
                if self.keep_within_limit() {
                    return self.pass_gate(origin);
                }
                continue;
            }
            match reserve_free() {
                Err(Refusal::Full) if self.lanes.gains() != gains => {}
                reserved => return reserved,
            }
        }
    }

    /// Whether a kept place that was just spent may be used. One beyond a lowered limit is freed.
    #[inline]
    fn keep_within_limit(&self) -> bool {
        let is_over_limit = self.places().is_over_limit();
        if is_over_limit {
            self.places().free();
        }
        !is_over_limit
    }

    /// A kept place did not come through the gate just now, so check it after taking the place.
    #[inline]
    fn pass_gate(&self, origin: Origin) -> Result<Grant, Refusal> {
        self.places().check(origin).map(|()| Grant::Ordinary).inspect_err(|_| self.places().free())
    }

    /// Takes from the shared queue or the far end of a deque, whichever's turn it is.
    #[cold]
    fn take_in_turn(&self, local: &LaneOwner) -> Option<Task> {
        match local.turns.next() {
            (Source::Shared, turn) => turn.take(|| local.len(), || self.shared.pop(Effort::Thorough)),
            (Source::Deques, turn) => turn.take(|| local.len(), || self.lanes.steal(Some(local))),
        }
    }

    /// `take`, while some deque is in use.
    #[inline(always)]
    fn take_with_lanes(&self, into: &mut Task, local: &LaneOwner, on_taken: impl FnOnce()) -> Took {
        let is_taken = local.turns.tick() && Took::moving(self.take_in_turn(local), into) == Took::Task;
        if !is_taken && local.pop_into(into) {
            on_taken();
            local.credit().earn();
            return Took::Task;
        }
        self.places()
            .free_if(if is_taken { Took::Task } else { self.take_from_others(into, local) }, on_taken)
    }

    #[inline(never)]
    fn take_from_others(&self, into: &mut Task, local: &LaneOwner) -> Took {
        local.turns.settle();
        match self.shared.pop_into(into, Effort::Thorough) {
            Took::Task => Took::Task,
            _ => Took::moving(self.lanes.steal(Some(local)), into),
        }
    }
}

impl Store for HeapStore {
    type Local = LaneOwner;

    #[inline]
    fn places(&self) -> Places<'_> {
        self.shared.places()
    }

    #[inline(always)]
    fn offer(&self, task: &mut Task, rank: &Rank, local: Option<&LaneOwner>) -> Result<Queued, Refusal> {
        let grant = self.reserve(local)?;
        // Notes would stay behind with the husk of a task that is joined in a deque.
        let may_use_lane =
            || matches!(rank, Rank::Scoped) || (self.uses_lanes.load(Relaxed) && !task.has_notes());
        if let Some(local) = local.filter(|_| may_use_lane()) {
            if local.has_room() {
                self.lanes.push(local, task);
                return Ok(Queued::Ready(grant));
            }
            local.turns.overflow();
        }
        self.shared.push(task, rank, grant).inspect_err(|_| self.places().free())
    }

    #[inline(always)]
    fn take(
        &self,
        into: &mut Task,
        local: &LaneOwner,
        effort: Effort,
        _: &(impl Platform + ?Sized),
        on_taken: impl FnOnce(),
    ) -> Took {
        if self.lanes.any_open() {
            return self.take_with_lanes(into, local, on_taken);
        }
        self.places().free_if(self.shared.pop_into(into, effort), on_taken)
    }

    fn remove(&self) -> Option<Task> {
        self.places().freeing(self.shared.pop_any().or_else(|| self.lanes.steal(None)))
    }

    fn remove_and_unlock<Guard>(&self, lock: Guard) -> Option<Task> {
        self.places().freeing(self.shared.pop_any().or_else(|| self.lanes.steal_and_unlock(lock)))
    }

    #[inline]
    fn evict(&self, newcomer: &Rank, into: &mut Task) -> Victim {
        let took = match self.shared.evict(newcomer, into) {
            Victim::Queued => Took::Task,
            Victim::Nobody => Took::moving(self.lanes.steal(None), into),
            Victim::Newcomer => return Victim::Newcomer,
        };
        self.places().free_if(took, || ()).into()
    }

    #[inline]
    fn has_ready(&self, effort: Effort) -> bool {
        self.shared.has_ready(effort) || (self.lanes.any_open() && self.lanes.has_tasks())
    }

    #[inline]
    fn next_due(&self) -> Option<Duration> {
        self.timers()?.next_due()
    }

    #[inline]
    fn rest(&self, local: &LaneOwner) -> bool {
        let mut freed_any = false;
        if local.is_open() {
            // One at a time, so that a thread that stalls here hides only one place.
            while local.credit().spend() {
                self.places().free();
                freed_any = true;
            }
            self.lanes.close(local);
        }
        freed_any
    }

    #[inline]
    fn len(&self) -> usize {
        if !self.lanes.any_open() {
            return self.places().held();
        }
        // Read what lowers the count before what raises it.
        let earned = self.lanes.earned();
        let held = self.places().held();
        held.wrapping_add(self.lanes.spent()).wrapping_sub(earned)
    }
}
