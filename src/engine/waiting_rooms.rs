//! Finding the tasks that hold a place while they wait outside the queue, as they do for a key.
//!
//! A room is listed before a task in it takes its place, and both happen under the room's lock. Whoever
//! closes the gate and then goes through the rooms therefore finds every task that got in.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use super::{Engine, Host};
use crate::queue::{Bound, Earliest, NEVER, Nanos, nanos};
use crate::sync::{Lock, SeqCst, const_fn, fence};
use crate::task::{Hold, Location, Observer, Task, interrupt};

/// A task that has one of its key's turns, and so holds up those that wait.
pub(crate) enum TurnHolder {
    /// It has a handle. It is a future, or has not started.
    Tracked(Observer),
    /// It has no handle and has not started, or a policy has taken it outside the pool.
    Queued,
    Running(ThreadMark),
}

impl TurnHolder {
    /// For a task that has not started.
    #[inline]
    pub(crate) fn of(task: &Task) -> Self {
        task.stub().map_or(Self::Queued, |stub| Self::Tracked(stub.observe()))
    }

    fn is(&self, task: &Hold) -> bool {
        matches!(self, Self::Tracked(holder) if holder.address() == task.address())
    }
}

impl Clone for TurnHolder {
    fn clone(&self) -> Self {
        match self {
            Self::Tracked(task) => Self::Tracked(task.observe()),
            Self::Queued => Self::Queued,
            Self::Running(thread) => Self::Running(*thread),
        }
    }
}

/// Tells a thread from the others that are alive. Unlike a `ThreadId`, it costs no count of references.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ThreadMark(usize);

impl ThreadMark {
    #[inline]
    pub(crate) fn current() -> Self {
        thread_local!(static MARK: u8 = const { 0 });
        Self(MARK.with(|mark| std::ptr::from_ref(mark).addr()))
    }
}

/// Somewhere that tasks wait. The caller frees the places of those that it takes.
pub(crate) trait WaitingRoom: Send + Sync {
    /// Takes every task, each key's in order.
    fn take_all(&self, into: &mut Vec<Task>);

    /// Takes the tasks whose start deadlines are before `now`.
    fn take_expired(&self, now: Nanos, into: &mut Vec<Task>);

    /// No task here has an earlier start deadline.
    fn earliest_deadline(&self) -> Nanos;

    /// The tasks that have the turns for which `task` waits, if it waits here.
    fn holders_before(&self, task: &Hold) -> Option<Vec<TurnHolder>>;

    /// How many tasks wait for a key whose every turn has a holder that `is_stuck`.
    fn count_behind(&self, is_stuck: &dyn Fn(&TurnHolder) -> bool) -> usize;

    /// Takes the wakers of the submitters that wait to get in.
    fn take_wakers(&self, into: &mut Vec<Waker>);
}

pub(super) struct WaitingRooms {
    rooms: Lock<Vec<Weak<dyn WaitingRoom>>>,
    earliest_deadline: Earliest,
}

impl WaitingRooms {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { rooms: Lock::new(Vec::new()), earliest_deadline: Earliest::new() }
        }
    }

    /// A copy of the list, since a room's lock comes before the list's.
    fn all(&self) -> Vec<Arc<dyn WaitingRoom>> {
        self.rooms.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// How many tasks cannot start before `task` has ended.
    pub(super) fn count_behind(&self, task: &Hold) -> usize {
        self.all().iter().map(|room| room.count_behind(&|holder| holder.is(task))).sum()
    }

    /// How many tasks cannot start before one that this thread is running has ended.
    pub(super) fn count_behind_this_thread(&self) -> usize {
        let is_here = |holder: &TurnHolder| match holder {
            TurnHolder::Running(thread) => *thread == ThreadMark::current(),
            _ => interrupt::with_running(|running| running.is_some_and(|task| holder.is(task))),
        };
        self.all().iter().map(|room| room.count_behind(&is_here)).sum()
    }

    pub(super) fn take_all(&self) -> Vec<Task> {
        let mut tasks = Vec::new();
        self.all().iter().for_each(|room| room.take_all(&mut tasks));
        tasks
    }
}

impl<H: Host> Engine<H> {
    pub(crate) fn list_waiting_room(&self, room: Weak<dyn WaitingRoom>) {
        let mut rooms = self.waiting_rooms.rooms.lock();
        if rooms.len() == rooms.capacity() {
            rooms.retain(|room| room.strong_count() > 0);
            let live = rooms.len();
            rooms.reserve(live);
        }
        rooms.push(room);
    }

    /// The tasks that have the turns for which `task` waits. There are none unless it waits for a key.
    pub(crate) fn turn_holders_before(&self, task: &Hold) -> Vec<TurnHolder> {
        let may_wait = matches!(task.location(), Location::Line(_)) && task.is_pending();
        let rooms = if may_wait { self.waiting_rooms.all() } else { Vec::new() };
        rooms.iter().find_map(|room| room.holders_before(task)).unwrap_or_default()
    }

    /// The wakers of the submitters that wait to get into a room, for a pool that has closed.
    pub(crate) fn take_waiting_room_wakers(&self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        self.waiting_rooms.all().iter().for_each(|room| room.take_wakers(&mut wakers));
        wakers
    }

    /// Allows for the start deadline of a task that has begun to wait in a room.
    pub(crate) fn note_waiting_deadline(&self, deadline: Nanos) {
        fence(SeqCst);
        if self.waiting_rooms.earliest_deadline.include(deadline) == Bound::Lowered {
            // Blocked submitters sleep until the next task expires, which is now sooner than they think.
            self.room.notify_all(self.platform());
        }
    }

    /// No task in a room expires before this time. It takes no lock.
    #[inline]
    pub(crate) fn next_waiting_expiry(&self) -> Option<Duration> {
        self.waiting_rooms.earliest_deadline.get().checked_add(1).map(Duration::from_nanos)
    }

    /// Takes the tasks in rooms whose deadlines are before `now`, and frees their places.
    pub(crate) fn take_expired_from_rooms(&self, now: Duration) -> Vec<Task> {
        let mut tasks = Vec::new();
        if self.next_waiting_expiry().is_some_and(|expiry| now >= expiry) {
            let rooms = &self.waiting_rooms;
            rooms.all().iter().for_each(|room| room.take_expired(nanos(now), &mut tasks));
            let earliest = || rooms.all().iter().map(|room| room.earliest_deadline()).min().unwrap_or(NEVER);
            if rooms.earliest_deadline.refresh(earliest) == Bound::Lowered {
                self.room.notify_all(self.platform());
            }
            tasks.iter().for_each(|_| self.release_place());
        }
        tasks
    }
}
