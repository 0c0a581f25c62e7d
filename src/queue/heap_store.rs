//! The store of a `ThreadPool`: a shared queue and the workers' deques, under one capacity.

use std::cmp::Ordering;
use std::collections::TryReserveError;
use std::time::Duration;

use super::deque::{Capacity, Deque};
use super::local::{LocalQueue, LocalQueues, Source};
use super::shared::{Layout, SharedQueue};
use super::timers::{Kept, TimerQueue};
use super::{Bound, Effort, Grant, Origin, Places, Queued, Rank, Refusal, Standing, Store, Took, Victim};
use crate::platform::{Platform, real_time};
use crate::sync::{AtomicBool, Relaxed};
use crate::task::{Fork, Hold, Location, Task};

pub(crate) struct HeapStore {
    shared: SharedQueue,
    locals: LocalQueues,
    /// Whether a worker's own submissions may go to its deque.
    uses_deques: AtomicBool,
}

impl HeapStore {
    /// The gate starts dormant.
    pub(crate) fn new(layout: Layout, limit: usize) -> Result<Self, TryReserveError> {
        let deques = if matches!(layout, Layout::Ring) { Capacity::Fixed(limit) } else { Capacity::Growing };
        let shared = SharedQueue::new(layout, limit)?;
        shared.places().make_dormant();
        Ok(Self { shared, locals: LocalQueues::new(deques), uses_deques: AtomicBool::new(false) })
    }

    pub(crate) fn set_uses_deques(&self, uses_deques: bool) {
        self.uses_deques.store(uses_deques, Relaxed);
    }

    #[inline]
    pub(crate) fn uses_deques(&self) -> bool {
        self.uses_deques.load(Relaxed)
    }

    pub(crate) fn set_limit(&self, limit: usize) {
        self.places().set_limit(limit);
        while self.places().is_over(limit) && self.locals.spend_any() {
            self.places().free();
        }
    }

    pub(crate) fn adopt_local_queue(&self) -> LocalQueue {
        self.locals.adopt()
    }

    pub(crate) fn disown_local_queue(&self, local: LocalQueue) {
        self.locals.disown(local);
    }

    /// Moves the task of `hold` `into` an empty one and frees its place, if it is still queued. A future
    /// keeps its place.
    #[inline]
    pub(crate) fn withdraw(&self, hold: &Hold, local: Option<&LocalQueue>, into: &mut Task) -> Took {
        if hold.location() != Location::Deque {
            return self.places().free_unless_kept(self.shared.withdraw(hold, into), into, || ());
        } else if !hold.leave_deque(Location::Tombstone) {
            return Took::Nothing;
        }
        // A deque cannot give up a task from its middle, so the old stub stays there as a tombstone.
        into.fill_from(&mut Task::from_stub(hold.new_stub()));
        match local.filter(|local| local.is_open()) {
            Some(local) => {
                local.credit().earn(into);
                local.drop_tombstones();
            }
            None => _ = self.places().free_unless_kept(Took::Task, into, || ()),
        }
        Took::Task
    }

    /// Moves the newest task of the worker's open scopes `into` an empty one, if it `is_wanted`.
    /// Either way it passes a full barrier, and the task was out of sight for a moment.
    #[inline(always)]
    pub(crate) fn pop_scoped(
        &self,
        into: &mut Task,
        local: &LocalQueue,
        is_wanted: impl Fn(&Task) -> bool,
    ) -> Took {
        if !local.scoped.pop_if(into, is_wanted) {
            return Took::Nothing;
        }
        local.credit().earn(into);
        Took::Task
    }

    /// Pushes a fork, for which the worker has reserved room, and passes a full barrier.
    #[inline(always)]
    pub(crate) fn push_fork(&self, fork: Fork, local: &LocalQueue) {
        self.locals.push_entry(local, &local.forks, &mut Some(fork));
    }

    /// Gives a stolen task a place if it has none, so that its thief frees one as for any other.
    fn place_stolen(&self, task: &Task) {
        if task.is_fork() {
            self.places().force();
        }
    }

    fn placed(&self, stolen: Option<Task>) -> Option<Task> {
        stolen.inspect(|task| self.place_stolen(task))
    }

    /// Takes an oldest task of the open scopes of the workers whose local queues are at `indexes`.
    pub(crate) fn steal_scoped<I: Iterator<Item = usize>>(&self, indexes: impl Fn() -> I) -> Option<Task> {
        self.places().freeing(self.placed(self.locals.steal_scoped(indexes)))
    }

    #[inline]
    pub(crate) fn timers(&self) -> Option<&TimerQueue> {
        self.shared.timers()
    }

    #[inline]
    pub(crate) fn has_had_deadlines(&self) -> bool {
        self.shared.has_had_deadlines()
    }

    /// Allocates now what the first task with a deadline would.
    pub(crate) fn prepare_for_deadlines(&self) {
        self.shared.prepare_for_deadlines();
    }

    pub(crate) fn next_expiry(&self) -> Option<Duration> {
        self.shared.next_expiry()
    }

    /// A task with a deadline never goes to a deque, so only the shared queue has any.
    pub(crate) fn remove_expired(&self, now: Duration, expire: impl FnMut(Task)) -> Bound {
        self.shared.remove_expired(now, expire)
    }

    /// Takes out the timers that are not `kept`, and refuses such ones from now on.
    pub(crate) fn sweep(&self, kept: Kept) -> Vec<Task> {
        let swept = self.timers().map(|timers| timers.sweep(kept)).unwrap_or_default();
        swept.iter().for_each(|_| self.places().free());
        swept
    }

    #[inline(always)]
    fn reserve(&self, local: Option<&LocalQueue>, standing: Standing) -> Result<Grant, Refusal> {
        let origin = if local.is_some() { Origin::Worker } else { Origin::Outside };
        if local.is_some_and(|local| local.credit().spend()) && self.keep_within(self.places().limit()) {
            return self.pass_gate(origin);
        }
        let limit = self.limit_for(standing);
        if let Some(grant) = self.places().reserve_quickly(limit) {
            return Ok(grant);
        }
        let closings = self.locals.closings();
        if self.places().is_full(limit) && self.locals.have_stayed_closed(closings) {
            return Err(Refusal::Full);
        }
        self.reserve_with_care(origin, standing)
    }

    #[inline(always)]
    fn limit_for(&self, standing: Standing) -> usize {
        self.places().limit().saturating_sub(self.places().booked_from(standing))
    }

    /// Full means that at one instant there was no place, not even one that a worker had kept.
    #[inline(never)]
    fn reserve_with_care(&self, origin: Origin, standing: Standing) -> Result<Grant, Refusal> {
        let reserve_free = || self.places().reserve(|| self.limit_for(standing), origin);
        match reserve_free() {
            Err(Refusal::Full) => {}
            reserved => return reserved,
        }
        loop {
            let gains = self.locals.gains();
            if self.locals.any_open() && self.locals.spend_any() {
                if self.keep_within(self.limit_for(standing)) {
                    return self.pass_gate(origin);
                }
                continue;
            }
            match reserve_free() {
                Err(Refusal::Full) if self.locals.gains() != gains => {}
                reserved => return reserved,
            }
        }
    }

    /// Whether a kept place that was just spent may be used. One beyond `limit` is freed.
    #[inline]
    fn keep_within(&self, limit: usize) -> bool {
        let is_over_limit = self.places().is_over(limit);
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

    /// The deque that a worker's submission goes to, unless that is full.
    #[inline(always)]
    fn deque_for<'a>(&self, task: &Task, rank: &Rank, local: &'a LocalQueue) -> Option<&'a Deque> {
        match rank {
            Rank::OwnScope => Some(&local.scoped),
            Rank::Scoped => Some(&local.submitted),
            // A task that is withdrawn from a deque would leave its notes behind with the tombstone.
            _ => (self.uses_deques.load(Relaxed) && !task.has_notes()).then_some(&local.submitted),
        }
    }

    /// Whether the worker should try the shared queue before the deques.
    #[inline(always)]
    fn is_shared_first(&self, local: &LocalQueue, deque_len: usize) -> bool {
        // Tasks in deques have priority 0.
        match self.shared.urgency() {
            Some(Ordering::Greater) => true,
            Some(Ordering::Less) => false,
            _ if self.shared.has_ready(Effort::Thorough) || self.timers().is_some() => {
                local.fairness.is_shared_turn(deque_len, real_time::precise)
            }
            _ => {
                local.fairness.end_contest();
                false
            }
        }
    }

    /// `take`, while some deque is in use.
    #[inline(always)]
    fn take_with_deques(
        &self,
        into: &mut Task,
        local: &LocalQueue,
        effort: Effort,
        on_taken: impl FnOnce(),
    ) -> Took {
        local.begin_take();
        let len = local.submitted.len();
        let took = if self.is_shared_first(local, len) && self.pop_shared(into) == Took::Task {
            Took::Task
        } else {
            match self.locals.take_fairly(into, local, len) {
                Some(Source::Own) => {
                    on_taken();
                    local.credit().earn(into);
                    return Took::Task;
                }
                Some(Source::Other) => {
                    self.place_stolen(into);
                    Took::Task
                }
                None => self.take_any(into, local, effort),
            }
        };
        self.places().free_unless_kept(took, into, on_taken)
    }

    #[inline(never)]
    fn pop_shared(&self, into: &mut Task) -> Took {
        self.shared.pop_into(into, Effort::Thorough)
    }

    /// For a worker whose own deque is empty.
    #[inline(never)]
    fn take_any(&self, into: &mut Task, local: &LocalQueue, effort: Effort) -> Took {
        let deques_outrank_queue = self.shared.urgency() == Some(Ordering::Less);
        if !deques_outrank_queue && self.pop_shared(into) == Took::Task {
            return Took::Task;
        }
        // No task of a deque may be left for one that is less urgent.
        let effort = if deques_outrank_queue { Effort::Thorough } else { effort };
        match Took::moving(self.placed(self.locals.steal_for(local, effort)), into) {
            Took::Nothing if deques_outrank_queue => self.pop_shared(into),
            took => took,
        }
    }

    #[inline(always)]
    fn push_shared(&self, task: &mut Task, rank: &Rank, grant: Grant) -> Result<Queued, Refusal> {
        self.shared.push(task, rank, grant).inspect_err(|_| self.places().free())
    }
}

impl Store for HeapStore {
    type Local = LocalQueue;

    #[inline]
    fn places(&self) -> Places<'_> {
        self.shared.places()
    }

    #[inline(always)]
    fn offer(&self, task: &mut Task, rank: &Rank, local: Option<&LocalQueue>) -> Result<Queued, Refusal> {
        let grant = self.reserve(local, Standing::Ordinary)?;
        if let Some(local) = local
            && let Some(deque) = self.deque_for(task, rank, local)
        {
            if deque.reserve() {
                self.locals.push(local, deque, task);
                return Ok(Queued::Ready(grant));
            } else if *rank == Rank::OwnScope {
                // The scope's worker would not find the task anywhere else.
                self.places().free();
                return Err(Refusal::NoSlot);
            }
        }
        self.push_shared(task, rank, grant)
    }

    fn offer_booked(&self, task: &mut Task, rank: &Rank) -> Result<Queued, Refusal> {
        self.push_shared(task, rank, self.reserve(None, Standing::Booked)?)
    }

    const GROWS: bool = true;

    #[inline]
    fn reserve_place(&self, local: Option<&LocalQueue>, standing: Standing) -> Result<(), Refusal> {
        self.reserve(local, standing).map(drop)
    }

    #[inline]
    fn push_held(&self, task: &mut Task, rank: &Rank, local: Option<&LocalQueue>) -> Result<Queued, Refusal> {
        if let Some(local) = local
            && let Some(deque) = self.deque_for(task, rank, local).filter(|deque| deque.reserve())
        {
            self.locals.push(local, deque, task);
            return Ok(Queued::Ready(Grant::Ordinary));
        }
        self.shared.push(task, rank, Grant::Ordinary)
    }

    #[inline(always)]
    fn take(
        &self,
        into: &mut Task,
        local: &LocalQueue,
        effort: Effort,
        _: &(impl Platform + ?Sized),
        on_taken: impl FnOnce(),
    ) -> Took {
        if self.locals.any_open() {
            return self.take_with_deques(into, local, effort, on_taken);
        }
        local.fairness.end_contest();
        self.places().free_unless_kept(self.shared.pop_into(into, effort), into, on_taken)
    }

    fn remove(&self) -> Option<Task> {
        self.places().freeing(self.shared.pop_any().or_else(|| self.placed(self.locals.steal())))
    }

    fn remove_and_unlock<Guard>(&self, lock: Guard) -> Option<Task> {
        self.places()
            .freeing(self.shared.pop_any().or_else(|| self.placed(self.locals.steal_and_unlock(lock))))
    }

    #[inline]
    fn evict(&self, newcomer: &Rank, into: &mut Task) -> Victim {
        let took = match self.shared.evict(newcomer, into) {
            Victim::Queued => Took::Task,
            Victim::Nobody => Took::moving(self.placed(self.locals.steal()), into),
            Victim::Newcomer => return Victim::Newcomer,
        };
        self.places().free_unless_kept(took, into, || ()).into()
    }

    #[inline]
    fn has_ready(&self, effort: Effort) -> bool {
        self.shared.has_ready(effort) || (self.locals.any_open() && self.locals.has_tasks())
    }

    #[inline]
    fn next_due(&self) -> Option<Duration> {
        self.timers()?.next_due()
    }

    #[inline]
    fn rest(&self, local: &LocalQueue) -> bool {
        let mut freed_any = false;
        if local.is_open() {
            // One at a time, so that a thread that stalls here hides only one place.
            while local.credit().spend() {
                self.places().free();
                freed_any = true;
            }
            self.locals.close(local);
        }
        freed_any
    }

    #[inline]
    fn len(&self) -> usize {
        if !self.locals.any_open() {
            return self.places().held();
        }
        // Read what lowers the count before what raises it.
        let earned = self.locals.earned();
        let held = self.places().held();
        held.wrapping_add(self.locals.spent()).wrapping_sub(earned)
    }
}
