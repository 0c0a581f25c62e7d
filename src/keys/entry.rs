//! One submission's way into its key's line.
//!
//! It needs room in the line, and then room in the pool. It waits for the two in different places, so
//! that a submitter whose key is full holds up nobody who waits for the pool.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::line::{KeyLimits, Line, Ticket};
use super::shard::{Lines, Shard};
use crate::engine::{Engine, Entrance, Host, Submission};
use crate::error::Reason;
use crate::queue::{NEVER, Origin, Standing, deadline_of};
use crate::sync::Guard;
use crate::task::{Home, Task};

/// An entrance with a limit of its own.
pub(crate) trait KeyEntrance<H: Host>: Entrance<H> {
    /// Whether the last attempt was refused because the key, not the pool, was full.
    fn is_key_full(&self) -> bool;

    /// Is ready once the key has room, which it then keeps for this submission, or the pool has closed.
    fn poll_room(&self, waker: &Waker) -> Poll<()>;

    /// Gives the task a turn without queueing it, if one is free.
    fn try_take_turn(&self) -> bool;

    /// Gives the task a position in the line while somebody else has it. It is replaced by a task that
    /// does not run it out of turn. `is_worker` tells whether the thread that calls it is one of the pool's.
    fn keep_position(&self, task: &mut Task, priority: i64, is_worker: fn(&Engine<H>) -> bool);

    /// Takes the oldest task that waits for this key, and frees its place.
    fn evict(&self) -> Option<Task>;

    /// Takes the task out of the line for good, because it goes back to its submitter.
    fn withdraw(&self);
}

/// How far a submission has got. Each stage but the last names its line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It does not count against the key's limits.
    Outside,
    /// It has been listed as waiting for room in this line.
    Blocked(Ticket),
    /// It counts as entering this line.
    Entering(Ticket),
    /// The task is in the line, and leaves it by dropping its turn.
    Joined,
}

pub(crate) struct Entry<'a, K, H: Host>
where
    Engine<H>: Home,
{
    shard: &'a Arc<Shard<K, H>>,
    ticket: Ticket,
    limits: KeyLimits,
    /// It moves into the line, if this submission begins one.
    key: Cell<Option<K>>,
    stage: Cell<Stage>,
}

impl<'a, K: Eq + Send + 'static, H: Host + 'static> Entry<'a, K, H>
where
    Engine<H>: Home,
{
    #[inline]
    pub(super) fn new(shard: &'a Arc<Shard<K, H>>, ticket: Ticket, key: K, limits: KeyLimits) -> Self {
        Self { shard, ticket, limits, key: Cell::new(Some(key)), stage: Cell::new(Stage::Outside) }
    }

    /// Locks the shard, and names the key's line. A line that this begins has room.
    #[inline]
    fn lock(&self) -> (Guard<'a, Lines<K>>, Ticket) {
        let mut lines = self.shard.lines.lock();
        match self.stage.get() {
            Stage::Blocked(id) if !lines.blocked.contains_key(&(id, self.ticket)) => {
                self.stage.set(Stage::Entering(id));
                return (lines, id);
            }
            Stage::Blocked(id) | Stage::Entering(id) => return (lines, id),
            Stage::Outside | Stage::Joined => {}
        }
        let (key, hash) = (self.key.take().expect("a submission joins its line once"), self.ticket.hash());
        let find =
            || lines.table.find(hash, |line| line.id.hash() == hash && line.key == key).map(|line| line.id);
        match catch_unwind(AssertUnwindSafe(find)) {
            Ok(Some(id)) => {
                self.key.set(Some(key));
                (lines, id)
            }
            Ok(None) => {
                lines
                    .table
                    .insert_unique(hash, Line::new(key, self.ticket, self.limits), |line| line.id.hash());
                (lines, self.ticket)
            }
            Err(panic) => {
                drop(lines);
                self.key.set(Some(key));
                resume_unwind(panic)
            }
        }
    }

    /// Counts the submission as entering, if the line has room or it may pass the limit.
    #[inline]
    fn enter(&self, line: &mut Line<K>, standing: Standing) -> bool {
        if self.stage.get() == Stage::Outside && (line.has_room() || standing == Standing::PastLimit) {
            line.entering += 1;
            self.stage.set(Stage::Entering(line.id));
        }
        matches!(self.stage.get(), Stage::Entering(_))
    }

    /// For a submission that was entering, and whose task is now in the line.
    #[inline]
    fn join(&self, line: &mut Line<K>) {
        line.entering -= 1;
        self.stage.set(Stage::Joined);
    }

    /// Takes a turn for a task that its submitter or a handler has. The pool cannot tell what a future
    /// waits for there, so the line is not given its cell, and a joiner runs whatever is queued.
    fn try_take_turn_outside_pool(&self, line: &mut Line<K>) -> bool {
        line.try_take_turn(self.ticket, &Task::empty())
    }

    /// Makes sure that the pool can find what waits in this shard.
    #[inline]
    fn list(&self, is_listed: &mut bool) {
        if !std::mem::replace(is_listed, true) {
            self.shard.pool.list_waiting_room(Arc::downgrade(self.shard) as _);
        }
    }

    /// Admits a task that has been given a turn in the line `id`, or else takes the turn back.
    #[inline]
    fn admit_with_turn(
        &self,
        id: Ticket,
        task: &mut Task,
        submission: Submission<'_, H>,
    ) -> Result<(), Reason> {
        let pool = &self.shard.pool;
        let admitted = match submission.standing {
            Standing::PastLimit => pool.admit_past_limit(task, submission),
            _ => pool.admit(task, submission),
        };
        admitted.inspect_err(|_| {
            self.stage.set(Stage::Entering(id));
            let step_back = |line: &mut Line<K>| {
                line.entering += 1;
                line.remove(self.ticket)
            };
            let left = self.shard.lines.lock().leave(id.hash(), |line| line.id == id, step_back);
            left.into_iter().for_each(|(_, sequel)| self.shard.follow(sequel));
        })
    }
}

impl<K: Eq + Send + 'static, H: Host + 'static> Entrance<H> for Entry<'_, K, H>
where
    Engine<H>: Home,
{
    fn admit(&self, task: &mut Task, submission: Submission<'_, H>) -> Result<(), Reason> {
        let pool = &self.shard.pool;
        loop {
            pool.check_open(submission.origin())?;
            let (mut lines, id) = self.lock();
            let (line, is_listed) = lines.line(id);
            if !self.enter(line, submission.standing) {
                return Err(Reason::Full);
            } else if line.try_take_turn(self.ticket, task) {
                self.join(line);
                drop(lines);
                return self.admit_with_turn(id, task, submission);
            }
            self.list(is_listed);
            if let Err(refusal) = pool.hold_place(submission) {
                drop(lines);
                pool.explain(refusal, submission.origin()).map_or(Ok(()), Err)?;
                continue;
            }
            let deadline = deadline_of(task);
            self.ticket.write_to(task);
            line.wait(self.ticket, submission.rank.priority(), task.take());
            self.join(line);
            if deadline != NEVER {
                lines.deadlines.insert(self.ticket, deadline);
                drop(lines);
                pool.note_waiting_deadline(deadline);
            }
            return Ok(());
        }
    }
}

impl<K: Eq + Send + 'static, H: Host + 'static> KeyEntrance<H> for Entry<'_, K, H>
where
    Engine<H>: Home,
{
    fn is_key_full(&self) -> bool {
        matches!(self.stage.get(), Stage::Outside | Stage::Blocked(_))
    }

    fn poll_room(&self, waker: &Waker) -> Poll<()> {
        if !self.is_key_full() || self.shard.pool.host.is_forked() {
            return Poll::Ready(());
        }
        // A waker is user code, so it is cloned and dropped outside the lock.
        let waker = waker.clone();
        let (mut lines, id) = self.lock();
        let (line, is_listed) = lines.line(id);
        if self.enter(line, Standing::Ordinary) {
            drop(lines);
            return Poll::Ready(());
        }
        self.list(is_listed);
        self.stage.set(Stage::Blocked(id));
        let old_waker = lines.blocked.insert((id, self.ticket), Some(waker));
        drop((lines, old_waker));
        // Whoever closes the pool takes the lock afterwards, so it finds the waker or we see the change.
        if self.shard.pool.check_open(Origin::Outside).is_ok() { Poll::Pending } else { Poll::Ready(()) }
    }

    fn try_take_turn(&self) -> bool {
        let (mut lines, id) = self.lock();
        let line = lines.line(id).0;
        let has_turn = self.try_take_turn_outside_pool(line);
        if has_turn {
            self.enter(line, Standing::PastLimit);
            self.join(line);
        }
        has_turn
    }

    fn keep_position(&self, task: &mut Task, priority: i64, is_worker: fn(&Engine<H>) -> bool) {
        let (mut lines, id) = self.lock();
        let (line, is_listed) = lines.line(id);
        self.enter(line, Standing::PastLimit);
        self.join(line);
        if !self.try_take_turn_outside_pool(line) {
            self.list(is_listed);
            line.wait(self.ticket, priority, Task::empty());
            let (shard, ticket, inner) = (Arc::clone(self.shard), self.ticket, task.take());
            *task = Task::new(move || shard.run_in_order(ticket, inner, is_worker(&shard.pool)));
        }
    }

    fn evict(&self) -> Option<Task> {
        let (mut lines, id) = self.lock();
        let line = lines.line(id).0;
        // A line that was begun just now must not stay empty.
        let was_full = self.is_key_full();
        let oldest =
            if self.enter(line, Standing::Ordinary) && was_full { None } else { line.with_tasks().next() };
        let oldest = oldest.map(|waiter| waiter.ticket).and_then(|ticket| lines.take(ticket));
        drop(lines);
        oldest.inspect(|_| self.shard.pool.release_place())
    }

    fn withdraw(&self) {
        if self.stage.get() == Stage::Joined {
            self.shard.remove(self.ticket);
        }
    }
}

impl<K, H: Host> Drop for Entry<'_, K, H>
where
    Engine<H>: Home,
{
    #[inline]
    fn drop(&mut self) {
        if let Stage::Blocked(id) | Stage::Entering(id) = self.stage.get() {
            let mut lines = self.shard.lines.lock();
            let waker = lines.blocked.remove(&(id, self.ticket));
            let leave = || lines.leave(id.hash(), |line| line.id == id, |line| line.entering -= 1);
            let left = waker.is_none().then(leave).flatten();
            drop(lines);
            left.into_iter().for_each(|((), sequel)| self.shard.follow(sequel));
        }
        self.shard.contain(|| drop(self.key.take()));
    }
}
