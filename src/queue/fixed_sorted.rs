//! The store of a `StaticPool` with priorities or timers: an array in running order, under a lock.

use core::num::NonZeroU64;
use core::time::Duration;

use heapless::{Deque, Vec};

use super::places::Intake;
use super::{Effort, Origin, Places, Queued, Rank, Refusal, Store, Took, Victim};
use crate::platform::Platform;
use crate::sync::{AtomicUsize, Lock, SeqCst, const_fn, fence};
use crate::task::Task;

/// Names a timer of a [`StaticPool`](crate::StaticPool), which can then cancel or move it.
///
/// It is not given out again, so one whose timer has ended names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimerId(NonZeroU64);

/// What the store is told of a task besides its rank.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub(crate) tenure: Tenure,
    pub(crate) id: Option<TimerId>,
}

/// What became of a timer that was cancelled.
pub(crate) enum Cancelled {
    /// It was taken out of the queue, and its place is free.
    Queued(Task),
    /// It is a series that is running, and its next run will be refused.
    Running,
}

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
    terms: Terms,
    task: Task,
}

struct Entries<const CAPACITY: usize> {
    /// The next to run is at the front. Appending is cheap, and is what ties and most timers do.
    queue: Deque<Entry, CAPACITY>,
    /// Bookings, and the queued tasks that have none.
    occupied: usize,
    /// The series that have an id, queued or running, until they end or are cancelled.
    live_series: Vec<TimerId, CAPACITY>,
    ids_given: u64,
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
        let Entry { rank, terms: Terms { tenure, .. }, .. } = entry;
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
        self.occupied -= usize::from(entry.terms.tenure == Tenure::Once);
        Some(entry.task)
    }

    fn find(&self, id: TimerId) -> Option<(usize, Terms)> {
        self.queue.iter().map(|entry| entry.terms).enumerate().find(|(_, terms)| terms.id == Some(id))
    }

    /// Returns whether the series was live.
    fn end_series(&mut self, id: TimerId) -> bool {
        let index = self.live_series.iter().position(|&live| live == id);
        index.map(|index| self.live_series.swap_remove(index)).is_some()
    }

    fn is_cancelled(&self, terms: Terms) -> bool {
        terms.tenure == Tenure::Booked && terms.id.is_some_and(|id| !self.live_series.contains(&id))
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
            let entries = Lock::new(Entries { queue: Deque::new(), occupied: 0, live_series: Vec::new(), ids_given: 0 });
            Self { intake: Intake::new(0), freed: AtomicUsize::new(super::FIRST_COUNT), entries }
        }
    }

    pub(crate) fn new_id(&self) -> TimerId {
        // Counting from the store's address keeps the ids of different pools far apart.
        let first = (core::ptr::from_ref(self).addr() as u64) << 32;
        let mut entries = self.entries.lock();
        entries.ids_given += 1;
        TimerId(NonZeroU64::MIN.saturating_add(first.wrapping_add(entries.ids_given)))
    }

    /// Sets room aside for a series, if there is any.
    #[must_use]
    pub(crate) fn book(&self, id: Option<TimerId>) -> bool {
        let mut entries = self.entries.lock();
        let has_room =
            entries.occupied < CAPACITY && id.is_none_or(|id| entries.live_series.push(id).is_ok());
        entries.occupied += usize::from(has_room);
        has_room
    }

    pub(crate) fn unbook(&self, id: Option<TimerId>) {
        let mut entries = self.entries.lock();
        entries.occupied -= 1;
        if let Some(id) = id {
            entries.end_series(id);
        }
    }

    pub(crate) fn is_cancelled(&self, terms: Terms) -> bool {
        self.entries.lock().is_cancelled(terms)
    }

    /// Returns `None` if no run of this timer is still to come.
    pub(crate) fn cancel(&self, id: TimerId) -> Option<Cancelled> {
        let mut entries = self.entries.lock();
        let is_series = entries.end_series(id);
        match entries.find(id) {
            Some((index, _)) => self.places().freeing(entries.remove(index)).map(Cancelled::Queued),
            None => is_series.then_some(Cancelled::Running),
        }
    }

    /// Gives a queued timer a new due time, and passes a full barrier. It keeps its place throughout.
    pub(crate) fn reschedule(&self, id: TimerId, due: Duration) -> Option<Queued> {
        let mut entries = self.entries.lock();
        let (index, terms) = entries.find(id)?;
        let task = entries.remove(index)?;
        let index = entries.insert(Entry { rank: Rank::Due(due), terms, task }).ok()?;
        drop(entries);
        fence(SeqCst);
        Some(if index == 0 { Queued::Earliest(due) } else { Queued::Later })
    }

    pub(crate) fn due_of(&self, id: TimerId) -> Option<Duration> {
        let entries = self.entries.lock();
        entries.queue.get(entries.find(id)?.0)?.rank.due()
    }

    /// Takes out the queued run of some series.
    pub(crate) fn remove_booked(&self) -> Option<Task> {
        let mut entries = self.entries.lock();
        let index = entries.queue.iter().position(|entry| entry.terms.tenure == Tenure::Booked)?;
        self.places().freeing(entries.remove(index))
    }

    /// Spares idle workers the lock while nothing is queued.
    fn first_rank(&self) -> Option<Rank> {
        (self.len() > 0).then(|| self.entries.lock().first_rank())?
    }
}

impl<const CAPACITY: usize> Store for FixedSorted<CAPACITY> {
    type Local = Terms;

    fn places(&self) -> Places<'_> {
        Places { intake: &self.intake, freed: &self.freed }
    }

    fn offer(&self, task: &mut Task, &rank: &Rank, terms: Option<&Terms>) -> Result<Queued, Refusal> {
        let terms = terms.copied().unwrap_or_default();
        let mut entries = self.entries.lock();
        if entries.is_cancelled(terms) {
            return Err(Refusal::Closed);
        }
        // Going through the gate even without room tells a closed pool from a full one.
        let limit = if terms.tenure == Tenure::Booked || entries.occupied < CAPACITY { CAPACITY } else { 0 };
        let grant = self.places().reserve(|| limit, Origin::Outside)?;
        let index = entries.insert(Entry { rank, terms, task: task.take() }).map_err(|refused| {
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
        _: &Terms,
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
        let victim = match backwards.find(|(_, entry)| entry.terms.tenure == Tenure::Once) {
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
