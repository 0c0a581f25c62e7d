//! Some of a view's keys behind one lock, and what happens when a task of theirs ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Waker;

use crossbeam_utils::atomic::AtomicCell;
use hashbrown::HashTable;

use super::line::{Line, Ticket, Waiter};
use crate::engine::{Engine, Host, ThreadMark, Trigger, TurnHolder, WaitingRoom};
use crate::queue::{NEVER, Nanos, Origin, Rank, deadline_of};
use crate::sync::Lock;
use crate::task::{Hold, Home, Task};

#[repr(C)]
pub(super) struct Shard<K, H> {
    next_serial: AtomicCell<u64>,
    pub(super) lines: Lock<Lines<K>>,
    pub(super) pool: Arc<Engine<H>>,
}

#[repr(C)]
pub(super) struct Lines<K> {
    pub(super) table: HashTable<Line<K>>,
    /// The submitters that wait for their key to have room, by line and ticket. One that is taken off
    /// this list has been counted as entering.
    pub(super) blocked: BTreeMap<(Ticket, Ticket), Option<Waker>>,
    pub(super) deadlines: Deadlines,
    /// Whether the pool knows of this shard.
    pub(super) is_listed: bool,
}

/// The start deadlines of the tasks that wait in a shard's lines, so that expiry need not search those.
#[derive(Default)]
pub(super) struct Deadlines(BTreeSet<(Nanos, Ticket)>);

impl Deadlines {
    pub(super) fn insert(&mut self, ticket: Ticket, deadline: Nanos) {
        if deadline != NEVER {
            self.0.insert((deadline, ticket));
        }
    }

    #[inline]
    fn remove(&mut self, ticket: Ticket, task: &Task) {
        if !self.0.is_empty() {
            self.0.remove(&(deadline_of(task), ticket));
        }
    }

    fn earliest(&self) -> Nanos {
        self.0.first().map_or(NEVER, |&(deadline, _)| deadline)
    }

    fn pop_before(&mut self, now: Nanos) -> Option<Ticket> {
        (self.earliest() < now).then(|| self.0.pop_first())?.map(|(_, ticket)| ticket)
    }
}

/// What is left to do once the lock has been released, after a task or a submitter has left a line.
#[must_use]
pub(super) struct Sequel<K> {
    next: Option<Waiter>,
    unblocked: Option<Waker>,
    idle: Option<Line<K>>,
}

impl<K> Lines<K> {
    /// The line `id`, and `is_listed`.
    #[inline]
    pub(super) fn line(&mut self, id: Ticket) -> (&mut Line<K>, &mut bool) {
        let line = self.table.find_mut(id.hash(), |line| line.id == id);
        (line.expect("a line lasts while it has a submitter"), &mut self.is_listed)
    }

    /// Lets `leave` take one task or submitter out of the line that `is_wanted`, and passes on what it had.
    #[inline]
    pub(super) fn leave<R>(
        &mut self,
        hash: u64,
        is_wanted: impl Fn(&Line<K>) -> bool,
        leave: impl FnOnce(&mut Line<K>) -> R,
    ) -> Option<(R, Sequel<K>)> {
        let mut entry = self.table.find_entry(hash, is_wanted).ok()?;
        let line = entry.get_mut();
        let left = leave(line);
        let mut sequel = Sequel { next: line.pass_turn(), unblocked: None, idle: None };
        if let Some(next) = &sequel.next {
            self.deadlines.remove(next.ticket, &next.task);
        }
        if !self.blocked.is_empty()
            && line.has_room()
            && let Some((&first, _)) =
                self.blocked.range((line.id, Ticket::FIRST)..=(line.id, Ticket::LAST)).next()
        {
            line.entering += 1;
            sequel.unblocked = self.blocked.remove(&first).flatten();
        }
        if line.is_idle() {
            sequel.idle = Some(entry.remove().0);
            if let Some(capacity) = super::smaller_capacity(self.table.len(), self.table.capacity()) {
                self.table.shrink_to(capacity, |line| line.id.hash());
            }
        }
        Some((left, sequel))
    }

    fn waiter(&mut self, ticket: Ticket) -> Option<&mut Waiter> {
        self.table.find_mut(ticket.hash(), |line| line.contains(ticket))?.waiter(ticket)
    }

    /// Takes the task of `ticket`, if it waits here. It keeps its position.
    pub(super) fn take(&mut self, ticket: Ticket) -> Option<Task> {
        let task = Some(self.waiter(ticket)?.task.take()).filter(|task| !task.is_empty());
        task.inspect(|task| self.deadlines.remove(ticket, task))
    }
}

impl<K, H: Host> Shard<K, H>
where
    Engine<H>: Home,
{
    pub(super) fn new(pool: &Arc<Engine<H>>) -> Self {
        let lines = Lines {
            table: HashTable::new(),
            blocked: BTreeMap::new(),
            deadlines: Deadlines::default(),
            is_listed: false,
        };
        Self { next_serial: AtomicCell::new(0), lines: Lock::new(lines), pool: Arc::clone(pool) }
    }

    #[inline]
    pub(super) fn next_ticket(&self, key_hash: u64) -> Ticket {
        Ticket::new(self.next_serial.fetch_add(1), key_hash)
    }

    /// Notes that this thread has begun to run the closure of `ticket`.
    #[inline]
    fn begin_running(&self, ticket: Ticket) {
        if !self.pool.host.is_forked() {
            let mut lines = self.lines.lock();
            let mut same_hash = lines.table.iter_hash_mut(ticket.hash());
            if let Some(holder) = same_hash.find_map(|line| line.turns.get_mut(ticket)) {
                *holder = TurnHolder::Running(ThreadMark::current());
            }
        }
    }

    /// Takes the task of `ticket` out of its line, if it is in one.
    #[inline]
    pub(super) fn remove(&self, ticket: Ticket) {
        if self.pool.host.is_forked() {
            // The lock may be held by a thread that is not in this process.
            return;
        }
        let mut lines = self.lines.lock();
        let left = lines.leave(ticket.hash(), |line| line.contains(ticket), |line| line.remove(ticket));
        let Some((cancelled, sequel)) = left else { return };
        cancelled.iter().for_each(|task| lines.deadlines.remove(ticket, task));
        drop(lines);
        // A task that was still waiting has been cancelled. No turn has come free, so nothing is queued.
        if let Some(task) = cancelled {
            self.pool.release_place();
            self.contain(|| drop(task));
        }
        self.follow(sequel);
    }

    #[inline]
    pub(super) fn follow(&self, Sequel { next, unblocked, idle }: Sequel<K>) {
        // This comes before any user code, since a thread that is stopping the pool waits for the task.
        if let Some(Waiter { mut task, priority, .. }) = next
            && !task.is_empty()
            && self.pool.queue_step(&mut task, &Rank::Priority(priority), None, Trigger::Event).is_err()
        {
            self.pool.discard(&mut task);
        }
        if let Some(waker) = unblocked {
            self.contain(|| waker.wake());
        }
        self.contain(|| drop(idle));
    }

    /// Runs user code. Its panic goes to the pool's hook and no further.
    #[inline]
    pub(super) fn contain(&self, user_code: impl FnOnce()) {
        if let Err(payload) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(user_code)) {
            crate::task::report_panic(self.pool.panic_hook().as_ref(), payload);
        }
    }

    /// Runs a task that kept its position while a handler had it. If that is still behind others, the
    /// task goes back there instead, past the limit.
    pub(super) fn run_in_order(&self, ticket: Ticket, mut task: Task, is_on_worker: bool) {
        if !self.pool.host.is_forked() {
            let mut lines = self.lines.lock();
            if lines.waiter(ticket).is_some() && self.hold_place_again(is_on_worker) {
                ticket.write_to(&task);
                lines.deadlines.insert(ticket, deadline_of(&task));
                return lines.waiter(ticket).expect("the lock is still held").task.fill_from(&mut task);
            }
        }
        task.run();
    }

    /// Call under the lock, which whoever stops the pool takes afterwards.
    fn hold_place_again(&self, is_on_worker: bool) -> bool {
        // What a worker runs has been admitted, so a shutdown does not refuse it.
        if is_on_worker && !self.pool.is_stopped() {
            self.pool.hold_place_for_next_step();
            return true;
        }
        self.pool.hold_place_past_limit(Origin::Worker).is_ok()
    }
}

impl<K: Send, H> WaitingRoom for Shard<K, H>
where
    Engine<H>: Home,
{
    fn take_all(&self, into: &mut Vec<Task>) {
        let mut lines = self.lines.lock();
        into.extend(lines.table.iter_mut().flat_map(Line::with_tasks).map(|waiter| waiter.task.take()));
        lines.deadlines = Deadlines::default();
    }

    fn take_expired(&self, now: Nanos, into: &mut Vec<Task>) {
        let mut lines = self.lines.lock();
        while let Some(ticket) = lines.deadlines.pop_before(now) {
            into.extend(lines.take(ticket));
        }
    }

    fn earliest_deadline(&self) -> Nanos {
        self.lines.lock().deadlines.earliest()
    }

    fn holders_before(&self, task: &Hold) -> Option<Vec<TurnHolder>> {
        let (low_bits, lines) = (Ticket::read_from(task)?, self.lines.lock());
        let line = lines.table.find(low_bits.hash(), |line| line.has_waiting(task, low_bits))?;
        Some(line.turns.holders().cloned().collect())
    }

    fn count_behind(&self, is_stuck: &dyn Fn(&TurnHolder) -> bool) -> usize {
        let mut lines = self.lines.lock();
        let stuck = lines.table.iter_mut().filter(|line| line.turns.holders().all(is_stuck));
        stuck.flat_map(Line::with_tasks).count()
    }

    fn take_wakers(&self, into: &mut Vec<Waker>) {
        into.extend(self.lines.lock().blocked.values_mut().filter_map(Option::take));
    }
}

/// A task's part in its key's line. Dropping it lets the key's next task go.
pub(crate) struct Turn<K, H: Host>
where
    Engine<H>: Home,
{
    shard: Arc<Shard<K, H>>,
    ticket: Ticket,
}

impl<K, H: Host> Turn<K, H>
where
    Engine<H>: Home,
{
    #[inline]
    pub(super) fn new(shard: &Arc<Shard<K, H>>, ticket: Ticket) -> Self {
        Self { shard: Arc::clone(shard), ticket }
    }

    /// A closure that keeps the turn until `closure` has run and its captures have been dropped.
    #[inline]
    pub(crate) fn around<T>(self, closure: impl FnOnce() -> T) -> impl FnOnce() -> T {
        // A tuple drops its fields in order, also if this never runs. A closure's captures have no order.
        let in_order = (closure, self);
        move || {
            // This makes the closure capture the tuple, and not each of its fields.
            let whole = in_order;
            let (closure, turn) = whole;
            turn.shard.begin_running(turn.ticket);
            closure()
        }
    }
}

impl<K, H: Host> Drop for Turn<K, H>
where
    Engine<H>: Home,
{
    #[inline]
    fn drop(&mut self) {
        self.shard.remove(self.ticket);
    }
}
