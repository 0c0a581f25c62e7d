//! The workers' local queues. Each has three deques, and the queue places that its worker has kept.
//!
//! One deque is for the tasks that the worker submits. One is for the tasks of the scopes that it has
//! open, so that it finds those on top when it waits for them. The third is for the forks of its joins,
//! which thieves treat as scoped tasks too.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::Effort;
use super::credit::Credit;
use super::deque::{self, Capacity, Deque, Entry, FarEnd};
use super::fairness::{Fairness, Pick};
use crate::platform::real_time;
use crate::sync::{AcqRel, Acquire, AtomicBool, AtomicUsize, Lock, Relaxed, Release, SeqCst, fence};
use crate::task::{Fork, Location, Task};
use crate::tuning::{DEEPEST_RECURSION, MOST_PATIENCE, NEGLECT};

/// A local queue as other threads see it.
struct Remote {
    submitted: Arc<FarEnd>,
    scoped: ScopedEnds,
    /// Set before the queue gets a task or a place, and cleared once it has neither.
    is_open: AtomicBool,
    /// When its worker last looked for a task, in wrapping milliseconds of the coarse clock. It is
    /// only a hint, so loom need not see it.
    last_take: std::sync::atomic::AtomicU32,
    /// When a thief last chose its deque of scoped tasks, in the same way.
    last_chosen: std::sync::atomic::AtomicU32,
    /// Between the submitted and the scoped tasks.
    turns: Turns,
    credit: CachePadded<Credit>,
}

/// The thieves' ends of the deques of scoped tasks and of forks.
struct ScopedEnds {
    members: Arc<FarEnd>,
    forks: Arc<FarEnd<Option<Fork>>>,
    turns: Turns,
}

impl ScopedEnds {
    fn len(&self) -> usize {
        self.members.len() + self.forks.len()
    }

    fn is_empty(&self) -> bool {
        self.members.is_empty() && self.forks.is_empty()
    }

    fn steal(&self) -> Option<Task> {
        self.turns.steal(
            (&|| self.members.steal(), &|| self.members.is_empty()),
            (&|| self.forks.steal().flatten().map(Fork::into_task), &|| self.forks.is_empty()),
        )
    }
}

/// How to steal from a deque, and whether it is empty.
type Victim<'a> = (&'a dyn Fn() -> Option<Task>, &'a dyn Fn() -> bool);

/// Whether thieves try the second of two deques first. It is only a hint, so loom need not see it.
#[derive(Default)]
struct Turns(std::sync::atomic::AtomicBool);

impl Turns {
    /// The two take turns while both have tasks.
    #[inline]
    fn steal(&self, first: Victim<'_>, second: Victim<'_>) -> Option<Task> {
        let is_swapped = self.0.load(Relaxed);
        let ((steal, _), (steal_other, other_is_empty)) =
            if is_swapped { (second, first) } else { (first, second) };
        let Some(entry) = steal() else { return steal_other() };
        if !other_is_empty() {
            self.0.store(!is_swapped, Relaxed);
        }
        Some(entry)
    }
}

/// A local queue as its worker sees it. It passes from a worker that leaves to a new one.
pub(crate) struct LocalQueue {
    pub(super) submitted: Deque,
    pub(super) scoped: Deque,
    pub(super) forks: Deque<Option<Fork>>,
    remote: Arc<Remote>,
    index: usize,
    /// The queue to steal from first. It stays at one that has tasks, so that a thief need not
    /// search for each, and moves on with the clock, so that all get their turn.
    victim: Cell<usize>,
    pub(super) fairness: Fairness,
}

pub(super) struct LocalQueues {
    /// How often queues have opened and closed. While the two agree, nobody needs to look at them.
    opened: AtomicUsize,
    closed: AtomicUsize,
    all: boxcar::Vec<Arc<Remote>>,
    unowned: Lock<Vec<LocalQueue>>,
    capacity: Capacity,
}

/// Whether an entry that came out of a deque is to be run. A tombstone is dropped and left empty.
#[inline(always)]
fn is_live(entry: &mut Task) -> bool {
    let is_live = entry.stub().is_none_or(|stub| stub.leave_deque(Location::Nowhere));
    if !is_live {
        entry.clear_tombstone();
    }
    is_live
}

fn steal_live(mut steal: impl FnMut() -> Option<Task>) -> Option<Task> {
    std::iter::from_fn(&mut steal).find_map(|mut entry| is_live(&mut entry).then_some(entry))
}

fn wrapping_millis(time: Duration) -> u32 {
    time.as_millis() as u32
}

/// Takes the scoped task that is likely to be the largest: the oldest of the longest deque, since a
/// recursion leaves one task there at each level. Its owner may later have to wait for the thief, so
/// the fewer steals the better. A deque that has been passed over for long goes first, however short.
fn steal_largest<'a, I: Iterator<Item = &'a Remote>>(candidates: impl Fn() -> I) -> Option<Task> {
    let now = wrapping_millis(real_time::coarse());
    let rank = |remote: &'a Remote| {
        let len = Some(remote.scoped.len()).filter(|&len| len > 0)?;
        // A time that was written after we read the clock gives a negative age.
        let age = |time: &std::sync::atomic::AtomicU32| now.wrapping_sub(time.load(Acquire)).cast_signed();
        let passed_over = age(&remote.last_take).min(age(&remote.last_chosen));
        Some(((passed_over.max(wrapping_millis(MOST_PATIENCE).cast_signed()), len), remote))
    };
    loop {
        let (_, victim) = candidates().filter_map(rank).max_by_key(|&(rank, _)| rank)?;
        if let Some(task) = victim.scoped.steal() {
            victim.last_chosen.store(now, Release);
            return Some(task);
        }
    }
}

impl Remote {
    fn has_tasks(&self) -> bool {
        self.is_open.load(Acquire) && !(self.submitted.is_empty() && self.scoped.is_empty())
    }

    /// Takes an oldest entry, which may be a tombstone.
    fn steal_entry(&self) -> Option<Task> {
        self.steal_entry_with(|| self.scoped.steal())
    }

    /// `steal_scoped` acts for the deques of scoped tasks.
    fn steal_entry_with(&self, steal_scoped: impl Fn() -> Option<Task>) -> Option<Task> {
        if !self.is_open.load(Acquire) {
            return None;
        }
        self.turns.steal(
            (&|| self.submitted.steal(), &|| self.submitted.is_empty()),
            (&steal_scoped, &|| self.scoped.is_empty()),
        )
    }
}

impl LocalQueue {
    /// Its number among the pool's local queues.
    #[inline]
    pub(crate) fn index(&self) -> usize {
        self.index
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.remote.is_open.load(Acquire)
    }

    #[inline]
    pub(super) fn credit(&self) -> &Credit {
        &self.remote.credit
    }

    /// Notes the time, for the rules of fairness and for the other workers.
    #[inline(always)]
    pub(super) fn begin_take(&self) {
        let now = real_time::coarse();
        if self.fairness.begin_take(now) {
            self.remote.last_take.store(wrapping_millis(now), Release);
            self.victim.set(self.victim.get() + 1);
        }
    }

    /// Makes room for one fork. Returns false if memory cannot be had.
    #[inline(always)]
    pub(crate) fn reserve_fork(&self) -> bool {
        self.forks.reserve()
    }

    /// Takes back the newest fork, as `Deque::pop_if` does.
    #[inline(always)]
    pub(crate) fn pop_fork(&self, is_wanted: impl Fn(&Fork) -> bool) -> Option<Fork> {
        let mut fork = None;
        self.forks.pop_if(&mut fork, |fork| fork.as_ref().is_some_and(&is_wanted));
        fork
    }

    /// Moves the newest submitted task `into` an empty one.
    #[inline(always)]
    fn pop_newest(&self, into: &mut Task) -> bool {
        while self.submitted.pop(into) {
            if is_live(into) {
                return true;
            }
        }
        false
    }

    /// Clears the top of the deque of tombstones, and passes a full barrier. They would otherwise
    /// pile up under a worker that submits and joins without ever coming back for a task.
    pub(super) fn drop_tombstones(&self) {
        let mut entry = Task::empty();
        while self.submitted.pop(&mut entry) {
            if !entry.is_tombstone() {
                self.submitted.push(&mut entry);
                break;
            }
            entry.clear_tombstone();
        }
        fence(SeqCst);
    }
}

/// Whose deque a task came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Own,
    Other,
}

impl LocalQueues {
    /// `capacity` is that of each deque of submitted tasks.
    pub(super) fn new(capacity: Capacity) -> Self {
        Self {
            opened: AtomicUsize::new(0),
            closed: AtomicUsize::new(0),
            all: boxcar::Vec::new(),
            unowned: Lock::new(Vec::new()),
            capacity,
        }
    }

    /// Finds a queue for the worker on this thread.
    pub(super) fn adopt(&self) -> LocalQueue {
        deque::prepare_thread();
        let now = wrapping_millis(real_time::coarse());
        let unowned = self.unowned.lock().pop();
        unowned.unwrap_or_else(|| {
            let (submitted, scoped) = (Deque::new(self.capacity), Deque::new(Capacity::Growing));
            let forks = Deque::new(Capacity::Growing);
            let remote = Arc::new(Remote {
                submitted: Arc::clone(submitted.far_end()),
                scoped: ScopedEnds {
                    members: Arc::clone(scoped.far_end()),
                    forks: Arc::clone(forks.far_end()),
                    turns: Turns::default(),
                },
                is_open: AtomicBool::new(false),
                last_take: now.into(),
                last_chosen: now.into(),
                turns: Turns::default(),
                credit: CachePadded::new(Credit::new()),
            });
            let index = self.all.push(Arc::clone(&remote));
            LocalQueue {
                submitted,
                scoped,
                forks,
                remote,
                index,
                victim: Cell::new(index),
                fairness: Fairness::new(),
            }
        })
    }

    /// Takes a queue back. Tasks that are left in it can still be stolen.
    pub(super) fn disown(&self, local: LocalQueue) {
        self.unowned.lock().push(local);
    }

    /// Pushes a task that has a place on a `deque` of `local` that has room, and passes a full barrier.
    #[inline(always)]
    pub(super) fn push(&self, local: &LocalQueue, deque: &Deque, task: &mut Task) {
        task.set_location(Location::Deque);
        self.push_entry(local, deque, task);
    }

    /// As `push`, for an entry of any kind.
    #[inline(always)]
    pub(super) fn push_entry<T: Entry>(&self, local: &LocalQueue, deque: &Deque<T>, entry: &mut T) {
        if !local.is_open() {
            local.remote.is_open.store(true, Release);
            self.opened.fetch_add(1, AcqRel);
        }
        deque.push(entry);
        fence(SeqCst);
    }

    /// Closes an open queue whose credit is spent, if it is empty.
    pub(super) fn close(&self, local: &LocalQueue) {
        if local.submitted.len() + local.scoped.len() + local.forks.len() == 0 {
            local.remote.is_open.store(false, Release);
            self.closed.fetch_add(1, AcqRel);
        }
    }

    #[inline]
    pub(super) fn any_open(&self) -> bool {
        !self.have_stayed_closed(self.closings())
    }

    #[inline]
    pub(super) fn closings(&self) -> usize {
        self.closed.load(Acquire)
    }

    /// Whether no queue has been open since `closings` was read.
    #[inline]
    pub(super) fn have_stayed_closed(&self, closings: usize) -> bool {
        self.opened.load(Acquire) == closings
    }

    fn remotes(&self) -> impl Iterator<Item = &Remote> {
        self.all.iter().map(|(_, remote)| &**remote)
    }

    /// Moves the task that the rules of fairness pick `into` an empty one. `len` is that of the
    /// worker's deque of submitted tasks.
    #[inline(always)]
    pub(super) fn take_fairly(&self, into: &mut Task, local: &LocalQueue, len: usize) -> Option<Source> {
        match local.fairness.pick(len) {
            Pick::OwnNewest => local.pop_newest(into).then_some(Source::Own),
            oldest => self.take_oldest(oldest, into, local, len),
        }
    }

    #[inline(never)]
    fn take_oldest(&self, pick: Pick, into: &mut Task, local: &LocalQueue, len: usize) -> Option<Source> {
        if pick == Pick::OwnOldest {
            into.fill_from(&mut steal_live(|| local.remote.submitted.steal())?);
            return Some(Source::Own);
        }
        let now = wrapping_millis(real_time::coarse());
        let is_neglected =
            |remote: &Remote| now.wrapping_sub(remote.last_take.load(Acquire)) >= wrapping_millis(NEGLECT);
        let Some(mut task) = self.steal_where(local, is_neglected) else {
            local.fairness.found_no_neglect();
            return self.take_fairly(into, local, len);
        };
        local.fairness.took_neglected(len);
        into.fill_from(&mut task);
        Some(Source::Other)
    }

    /// Takes an oldest task of some queue, for a worker that has nothing else to do.
    ///
    /// A quick look leaves a lone submitted task. That is often the next link of a chain, which its own
    /// worker is about to run, and stealing each link would move the chain's data from core to core.
    /// If that worker blocks instead, the thorough look before a sleep takes the task.
    pub(super) fn steal_for(&self, thief: &LocalQueue, effort: Effort) -> Option<Task> {
        let has_spare = |remote: &Remote| remote.submitted.len() > 1 || !remote.scoped.is_empty();
        self.steal_where(thief, |remote| effort == Effort::Thorough || has_spare(remote))
    }

    fn steal_where(&self, thief: &LocalQueue, is_victim: impl Fn(&Remote) -> bool) -> Option<Task> {
        let steal = |index: usize, remote: &Remote| {
            let steal_entry = || remote.steal_entry_with(|| self.steal_scoped_near(remote));
            let task = is_victim(remote).then(|| steal_live(steal_entry))??;
            thief.victim.set(index);
            Some(task)
        };
        let first = thief.victim.get() % self.all.count();
        self.all.get(first).and_then(|remote| steal(first, remote)).or_else(|| {
            let open = || self.all.iter().filter(|(_, remote)| remote.is_open.load(Acquire));
            let later = open().skip_while(|&(index, _)| index <= first);
            let earlier = open().take_while(|&(index, _)| index < first);
            later.chain(earlier).find_map(|(index, remote)| steal(index, remote))
        })
    }

    /// Takes an oldest task of some queue, for a thread that is no worker.
    pub(super) fn steal(&self) -> Option<Task> {
        self.remotes().find_map(|remote| steal_live(|| remote.steal_entry()))
    }

    /// Takes one entry of some queue. If that is a tombstone, `lock` is dropped before it.
    pub(super) fn steal_and_unlock<Guard>(&self, lock: Guard) -> Option<Task> {
        let mut entry = self.remotes().find_map(Remote::steal_entry)?;
        drop(lock);
        is_live(&mut entry).then_some(entry)
    }

    /// Takes a scoped task for a thief that has come upon `victim`.
    fn steal_scoped_near(&self, victim: &Remote) -> Option<Task> {
        match victim.scoped.len() {
            0 => None,
            // These are the tasks of a loop. They are alike, and too many to compare queues for each.
            len if len > DEEPEST_RECURSION as usize => victim.scoped.steal(),
            _ => steal_largest(|| self.remotes().filter(|remote| remote.is_open.load(Acquire))),
        }
    }

    /// Takes an oldest task of the scopes that the owners of the queues at `indexes` have open.
    pub(super) fn steal_scoped<I: Iterator<Item = usize>>(&self, indexes: impl Fn() -> I) -> Option<Task> {
        steal_largest(|| indexes().filter_map(|index| self.all.get(index)).map(|remote| &**remote))
    }

    pub(super) fn has_tasks(&self) -> bool {
        self.remotes().any(Remote::has_tasks)
    }

    /// Takes a place that any worker has kept.
    pub(super) fn spend_any(&self) -> bool {
        self.remotes().any(|remote| remote.credit.spend())
    }

    /// A reading that changes whenever a place is kept, and is cheap while all queues are closed.
    pub(super) fn gains(&self) -> (usize, Option<usize>) {
        (self.opened.load(Acquire), self.any_open().then(|| self.earned()))
    }

    pub(super) fn earned(&self) -> usize {
        self.remotes().fold(0, |sum, remote| sum.wrapping_add(remote.credit.earned()))
    }

    pub(super) fn spent(&self) -> usize {
        self.remotes().fold(0, |sum, remote| sum.wrapping_add(remote.credit.spent()))
    }
}
