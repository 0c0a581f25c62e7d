//! The workers' deques. A lane is a deque and the places that its owner has kept.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use crossbeam_deque::{Steal, Stealer, Worker};
use crossbeam_utils::CachePadded;

use super::Effort;
use super::credit::Credit;
use super::turn::Turns;
use crate::sync::{AcqRel, Acquire, AtomicBool, AtomicUsize, Lock, Release, SeqCst, fence};
use crate::task::{Location, Stub, Task};

/// What a deque holds without growing, which would allocate.
const DEQUE_CAPACITY: usize = 64;

struct Lane {
    stealer: Stealer<Task>,
    /// Set before the lane gets a task or a place, and cleared once it has neither.
    is_open: AtomicBool,
    credit: CachePadded<Credit>,
}

/// The right to push to a lane and pop from it. It passes from a worker that leaves to a new one.
pub(crate) struct LaneOwner {
    deque: Worker<Task>,
    lane: Arc<Lane>,
    /// The lane to steal from first.
    next_victim: Cell<usize>,
    /// Empty except during a `pick`.
    passed_over: RefCell<Vec<Task>>,
    pub(super) turns: Turns,
}

pub(super) struct Lanes {
    /// How often lanes have opened and closed. While the two agree, nobody needs to look at them.
    opened: AtomicUsize,
    closed: AtomicUsize,
    all: boxcar::Vec<Arc<Lane>>,
    unowned: Lock<Vec<LaneOwner>>,
}

/// Whether a task that came out of a deque is to be run. If it is only a husk, it is left empty.
#[inline(always)]
fn is_live(task: &mut Task) -> bool {
    let is_live = task.stub().is_none_or(|stub| stub.leave_lane(Location::Nowhere));
    if !is_live {
        drop_husk(task);
    }
    is_live
}

#[cold]
fn drop_husk(husk: &mut Task) {
    husk.take_stub().into_iter().for_each(Stub::drop_husk);
}

impl LaneOwner {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.deque.len()
    }

    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.len() < DEQUE_CAPACITY
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.lane.is_open.load(Acquire)
    }

    #[inline]
    pub(super) fn credit(&self) -> &Credit {
        &self.lane.credit
    }

    /// Moves the newest task `into` an empty one.
    #[inline(always)]
    pub(super) fn pop_into(&self, into: &mut Task) -> bool {
        while self.pop_entry(into) {
            if is_live(into) {
                return true;
            }
        }
        false
    }

    /// As `pop_into`, for an entry that may be a husk.
    #[inline(always)]
    fn pop_entry(&self, into: &mut Task) -> bool {
        ManuallyDrop::new(self.deque.pop()).as_mut().map(|task| into.fill_from(task)).is_some()
    }

    /// Clears the top of the deque of husks, and passes a full barrier.
    pub(super) fn drop_husks(&self) {
        while let Some(mut task) = self.deque.pop() {
            if task.stub().is_none_or(|stub| stub.location() != Location::Husk) {
                self.deque.push(task);
                break;
            }
            drop_husk(&mut task);
        }
        fence(SeqCst);
    }

    /// Moves the newest task that `is_wanted` `into` an empty one. It must not have a handle.
    #[inline(always)]
    pub(super) fn pick(&self, into: &mut Task, is_wanted: &impl Fn(&Task) -> bool) -> bool {
        self.pop_entry(into) && (is_wanted(into) || self.pick_below(into, is_wanted))
    }

    /// Looks under the task in `into`, and puts that back.
    #[cold]
    fn pick_below(&self, into: &mut Task, is_wanted: &impl Fn(&Task) -> bool) -> bool {
        let mut passed_over = self.passed_over.borrow_mut();
        while !into.is_empty() && !is_wanted(into) {
            passed_over.push(into.take());
            self.pop_entry(into);
        }
        passed_over.drain(..).rev().for_each(|task| self.deque.push(task));
        fence(SeqCst);
        !into.is_empty()
    }
}

impl Lane {
    /// Takes the oldest entry, which may be a husk.
    fn steal_entry(&self) -> Option<Task> {
        while self.is_open.load(Acquire) && !self.stealer.is_empty() {
            if let Steal::Success(task) = self.stealer.steal() {
                return Some(task);
            }
        }
        None
    }

    fn steal(&self) -> Option<Task> {
        std::iter::from_fn(|| self.steal_entry()).find_map(|mut task| is_live(&mut task).then_some(task))
    }
}

impl Lanes {
    pub(super) fn new() -> Self {
        Self {
            opened: AtomicUsize::new(0),
            closed: AtomicUsize::new(0),
            all: boxcar::Vec::new(),
            unowned: Lock::new(Vec::new()),
        }
    }

    /// Finds a lane for the worker on this thread.
    pub(super) fn adopt(&self) -> LaneOwner {
        // A thread's first steal allocates its epoch record. Do that now, and not under load.
        let _ = Worker::<()>::new_lifo().stealer().steal();
        let unowned = self.unowned.lock().pop();
        unowned.unwrap_or_else(|| {
            let deque = Worker::new_lifo();
            let credit = CachePadded::new(Credit::new());
            let lane = Arc::new(Lane { stealer: deque.stealer(), is_open: AtomicBool::new(false), credit });
            let next_victim = Cell::new(self.all.push(Arc::clone(&lane)));
            LaneOwner { deque, lane, next_victim, passed_over: RefCell::default(), turns: Turns::new() }
        })
    }

    /// Takes a lane back. Tasks that are left in it can still be stolen.
    pub(super) fn disown(&self, owner: LaneOwner) {
        self.unowned.lock().push(owner);
    }

    /// Queues a task that has a place, and passes a full barrier.
    #[inline(always)]
    pub(super) fn push(&self, owner: &LaneOwner, task: &mut Task) {
        task.set_location(Location::Lane);
        self.push_entry(owner, task);
    }

    #[inline(always)]
    fn push_entry(&self, owner: &LaneOwner, task: &mut Task) {
        if !owner.is_open() {
            owner.lane.is_open.store(true, Release);
            self.opened.fetch_add(1, AcqRel);
        }
        owner.deque.push(task.take());
        fence(SeqCst);
    }

    /// Closes an open lane whose credit is spent, if it is empty.
    pub(super) fn close(&self, owner: &LaneOwner) {
        if owner.deque.is_empty() {
            owner.lane.is_open.store(false, Release);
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

    /// Whether no lane has been open since `closings` was read.
    #[inline]
    pub(super) fn have_stayed_closed(&self, closings: usize) -> bool {
        self.opened.load(Acquire) == closings
    }

    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.all.iter().map(|(_, lane)| &**lane)
    }

    /// Takes the oldest task of some lane. A worker goes round the lanes, its own included.
    pub(super) fn steal(&self, thief: Option<&LaneOwner>) -> Option<Task> {
        let first = thief.map_or(0, |thief| thief.next_victim.get());
        let open = || self.all.iter().filter(|(_, lane)| lane.is_open.load(Acquire));
        let mut victims =
            open().filter(|&(index, _)| index >= first).chain(open().take_while(|&(index, _)| index < first));
        let (index, task) = victims.find_map(|(index, lane)| Some((index, lane.steal()?)))?;
        if let Some(thief) = thief {
            thief.next_victim.set(index + 1);
        }
        Some(task)
    }

    /// Takes one entry of some lane. If that is a husk, `lock` is dropped before it.
    pub(super) fn steal_and_unlock<Guard>(&self, lock: Guard) -> Option<Task> {
        let mut entry = self.lanes().find_map(Lane::steal_entry)?;
        drop(lock);
        is_live(&mut entry).then_some(entry)
    }

    /// Steals until a task `is_wanted`, which must not be one with a handle. A deque can only be
    /// looked into by taking from it, so the rest move to the thief's. Only a thorough look lets
    /// that outgrow its capacity.
    pub(super) fn pick_from_others(
        &self,
        thief: &LaneOwner,
        effort: Effort,
        is_wanted: impl Fn(&Task) -> bool,
    ) -> Option<Task> {
        let others = self.lanes().filter(|&lane| !std::ptr::eq(lane, &*thief.lane));
        for mut task in others
            .take_while(|_| effort == Effort::Thorough || thief.has_room())
            .filter_map(Lane::steal_entry)
        {
            if is_wanted(&task) {
                return Some(task);
            }
            self.push_entry(thief, &mut task);
        }
        None
    }

    pub(super) fn has_tasks(&self) -> bool {
        self.lanes().any(|lane| lane.is_open.load(Acquire) && !lane.stealer.is_empty())
    }

    /// Takes a place that any worker has kept.
    pub(super) fn spend_any(&self) -> bool {
        self.lanes().any(|lane| lane.credit.spend())
    }

    /// A reading that changes whenever a place is kept, and is cheap while all lanes are closed.
    pub(super) fn gains(&self) -> (usize, Option<usize>) {
        (self.opened.load(Acquire), self.any_open().then(|| self.earned()))
    }

    pub(super) fn earned(&self) -> usize {
        self.lanes().fold(0, |sum, lane| sum.wrapping_add(lane.credit.earned()))
    }

    pub(super) fn spent(&self) -> usize {
        self.lanes().fold(0, |sum, lane| sum.wrapping_add(lane.credit.spent()))
    }
}
