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
use crate::task::Task;

/// Somewhere that tasks wait. The caller frees the places of those that it takes.
pub(crate) trait WaitingRoom: Send + Sync {
    /// Takes every task, each key's in order.
    fn take_all(&self, into: &mut Vec<Task>);

    /// Takes the tasks whose start deadlines are before `now`.
    fn take_expired(&self, now: Nanos, into: &mut Vec<Task>);

    /// No task here has an earlier start deadline.
    fn earliest_deadline(&self) -> Nanos;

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
