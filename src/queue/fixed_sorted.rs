//! The store of a `StaticPool` with priorities or timers: an array in running order, under a lock.

use core::time::Duration;

use heapless::Deque;

use super::places::Intake;
use super::{Effort, Origin, Places, Queued, Rank, Refusal, Store, Took, Victim};
use crate::platform::Platform;
use crate::sync::{AtomicUsize, Lock, SeqCst, const_fn, fence};
use crate::task::Task;

/// How a task comes by its room.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Tenure {
    /// It finds room, and gives it up when it leaves the queue.
    #[default]
    Once,
    /// It is one run of a series, whose room was booked for all its runs.
    Booked,
}

struct Entry {
    rank: Rank,
    tenure: Tenure,
    task: Task,
}

struct Entries<const CAPACITY: usize> {
    /// The next to run is at the front. Appending is cheap, and is what ties and most timers do.
    queue: Deque<Entry, CAPACITY>,
    /// Bookings, and the queued tasks that have none.
    occupied: usize,
}

fn precedes(rank: Rank, other: Rank) -> bool {
    match (rank, other) {
        (Rank::Due(due), Rank::Due(other)) => due < other,
        _ => rank.priority() > other.priority(),
    }
}

impl<const CAPACITY: usize> Entries<CAPACITY> {
    /// Returns the entry's index.
    fn insert(&mut self, entry: Entry) -> Result<usize, Task> {
        let Entry { rank, tenure, .. } = entry;
        let mut index = self.queue.len();
        self.queue.push_back(entry).map_err(|entry| entry.task)?;
        self.occupied += usize::from(tenure == Tenure::Once);
        while index > 0 && self.queue.get(index - 1).is_some_and(|earlier| precedes(rank, earlier.rank)) {
            self.queue.swap(index - 1, index);
            index -= 1;
        }
        Ok(index)
    }

    fn remove(&mut self, index: usize) -> Option<Task> {
        (0..index).rev().for_each(|earlier| self.queue.swap(earlier, earlier + 1));
        let entry = self.queue.pop_front()?;
        self.occupied -= usize::from(entry.tenure == Tenure::Once);
        Some(entry.task)
    }

    fn first_rank(&self) -> Option<Rank> {
        self.queue.front().map(|entry| entry.rank)
    }
}

/// Places are taken and freed under the lock, so the gate is never full while there is room here.
pub(crate) struct FixedSorted<const CAPACITY: usize> {
    intake: Intake,
    freed: AtomicUsize,
    entries: Lock<Entries<CAPACITY>>,
}

impl<const CAPACITY: usize> FixedSorted<CAPACITY> {
    const_fn! {
        pub(crate) fn new() -> Self {
            let entries = Lock::new(Entries { queue: Deque::new(), occupied: 0 });
            Self { intake: Intake::new(0), freed: AtomicUsize::new(super::FIRST_COUNT), entries }
        }
    }

    /// Sets room aside for a series, if there is any.
    #[must_use]
    pub(crate) fn book(&self) -> bool {
        let mut entries = self.entries.lock();
        let has_room = entries.occupied < CAPACITY;
        entries.occupied += usize::from(has_room);
        has_room
    }

    pub(crate) fn unbook(&self) {
        self.entries.lock().occupied -= 1;
    }

    /// Takes out the queued run of some series.
    pub(crate) fn remove_booked(&self) -> Option<Task> {
        let mut entries = self.entries.lock();
        let index = entries.queue.iter().position(|entry| entry.tenure == Tenure::Booked)?;
        self.places().freeing(entries.remove(index))
    }

    /// Spares idle workers the lock while nothing is queued.
    fn first_rank(&self) -> Option<Rank> {
        (self.len() > 0).then(|| self.entries.lock().first_rank())?
    }
}

impl<const CAPACITY: usize> Store for FixedSorted<CAPACITY> {
    type Local = Tenure;

    fn places(&self) -> Places<'_> {
        Places { intake: &self.intake, freed: &self.freed }
    }

    fn offer(&self, task: &mut Task, &rank: &Rank, tenure: Option<&Tenure>) -> Result<Queued, Refusal> {
        let tenure = tenure.copied().unwrap_or_default();
        let mut entries = self.entries.lock();
        // Going through the gate even without room tells a closed pool from a full one.
        let limit = if tenure == Tenure::Booked || entries.occupied < CAPACITY { CAPACITY } else { 0 };
        let grant = self.places().reserve(|| limit, Origin::Outside)?;
        let index = entries.insert(Entry { rank, tenure, task: task.take() }).map_err(|refused| {
            *task = refused;
            self.places().free();
            Refusal::NoSlot
        })?;
        drop(entries);
        fence(SeqCst);
        Ok(match rank.due() {
            None => Queued::Ready(grant),
            Some(due) if index == 0 => Queued::Earliest(due),
            Some(_) => Queued::Later,
        })
    }

    fn take(
        &self,
        into: &mut Task,
        _: &Tenure,
        _: Effort,
        clock: &(impl Platform + ?Sized),
        on_taken: impl FnOnce(),
    ) -> Took {
        // The clock is the user's code, so it is read outside the lock.
        let now = self.next_due().map(|_| clock.now());
        let mut entries = self.entries.lock();
        let is_ready = entries.first_rank().is_some_and(|rank| rank.due() <= now);
        self.places().free_if(Took::moving(is_ready.then(|| entries.remove(0)).flatten(), into), on_taken)
    }

    fn remove(&self) -> Option<Task> {
        let mut entries = self.entries.lock();
        self.places().freeing(entries.remove(0))
    }

    /// The victim is the task that would run last. A series is never one.
    fn evict(&self, &newcomer: &Rank, into: &mut Task) -> Victim {
        let mut entries = self.entries.lock();
        let mut backwards = (0..entries.queue.len()).rev().zip(entries.queue.iter().rev());
        let victim = match backwards.find(|(_, entry)| entry.tenure == Tenure::Once) {
            Some((index, last)) if precedes(newcomer, last.rank) => entries.remove(index),
            Some(_) => return Victim::Newcomer,
            None => None,
        };
        Took::moving(self.places().freeing(victim), into).into()
    }

    fn has_ready(&self, _: Effort) -> bool {
        matches!(self.first_rank(), Some(Rank::Priority(_)))
    }

    fn next_due(&self) -> Option<Duration> {
        self.first_rank()?.due()
    }
}
