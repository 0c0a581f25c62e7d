//! What the pool keeps for each worker, in rows that never move.

use super::idle::WakeWord;
use crate::sync::{Acquire, AtomicU32, AtomicUsize, CachePadded, Counter, Lock, Relaxed, Release, const_fn};
use crate::task::Task;

/// One bit of a word for each seat.
pub(crate) const SEATS_PER_ROW: usize = u32::BITS as usize;

/// The rows of a pool. All but the last have `SEATS_PER_ROW` seats.
pub(crate) trait Rows {
    fn row(&self, index: usize) -> Option<&Row>;

    /// Adds a row. Fixed rows have a seat for every worker that can be counted, and are never asked.
    fn grow(&self) {}
}

pub(crate) struct Row<S: ?Sized = [CachePadded<Seat>]> {
    /// Whose worker is asleep, or woken but not yet running.
    pub(super) asleep: AtomicU32,
    /// Which seats have a worker. Written under the roster's lock.
    pub(super) taken: AtomicU32,
    pub(super) seats: S,
}

impl Row {
    /// The seats whose worker is not asleep. The cost does not grow with the number of sleepers.
    pub(super) fn awake_seats(&self) -> impl Iterator<Item = &Seat> {
        self.seats_in(self.taken.load(Relaxed) & !self.asleep.load(Relaxed))
    }

    /// The seats whose bits are set, lowest first.
    pub(super) fn seats_in(&self, mut bits: u32) -> impl Iterator<Item = &Seat> {
        core::iter::from_fn(move || {
            let seat = self.seats.get(bits.trailing_zeros() as usize)?;
            bits &= bits - 1;
            Some(&**seat)
        })
    }
}

/// A row of `N` seats, at most `SEATS_PER_ROW`.
pub(crate) type RowOf<const N: usize> = Row<[CachePadded<Seat>; N]>;

impl<const N: usize> RowOf<N> {
    const_fn! {
        pub(crate) fn new() -> Self {
            #[cfg(not(ctlpool_loom))]
            let seats = [const { CachePadded::new(Seat::new()) }; N];
            #[cfg(ctlpool_loom)]
            let seats = core::array::from_fn(|_| CachePadded::new(Seat::new()));
            Self { asleep: AtomicU32::new(0), taken: AtomicU32::new(0), seats }
        }
    }
}

impl<const N: usize> Rows for RowOf<N> {
    fn row(&self, index: usize) -> Option<&Row> {
        (index == 0).then_some(self)
    }
}

/// The number of a seat among all rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SeatId(pub(super) usize);

impl SeatId {
    pub(crate) fn index(self) -> usize {
        self.0
    }
}

/// A seat and its row.
#[derive(Clone, Copy)]
pub(super) struct SeatRef<'a> {
    pub(super) id: SeatId,
    pub(super) row: &'a Row,
    seat: &'a Seat,
}

impl<'a> SeatRef<'a> {
    pub(super) fn find(rows: &'a impl Rows, id: SeatId) -> Option<Self> {
        let row = rows.row(id.0 / SEATS_PER_ROW)?;
        Some(Self { id, row, seat: row.seats.get(id.0 % SEATS_PER_ROW)? })
    }

    pub(super) fn bit(self) -> u32 {
        1 << (self.id.0 % SEATS_PER_ROW)
    }
}

impl core::ops::Deref for SeatRef<'_> {
    type Target = Seat;

    #[inline]
    fn deref(&self) -> &Seat {
        self.seat
    }
}

pub(super) fn each_row(rows: &impl Rows) -> impl Iterator<Item = &Row> {
    (0..).map_while(|index| rows.row(index))
}

pub(super) fn each_seat(rows: &impl Rows) -> impl Iterator<Item = &Seat> {
    each_row(rows).flat_map(|row| row.seats.iter().map(|seat| &**seat))
}

/// A seat outlives its workers, so its counters never need merging.
pub(crate) struct Seat {
    pub(super) wake: WakeWord,
    pub(super) progress: Progress,
    pub(super) completed: Counter,
    pub(super) panicked: Counter,
    /// Counts the workers that have been live here. Written under the roster's lock.
    pub(super) generation: AtomicUsize,
    pub(super) first_task: Lock<Option<Task>>,
    /// How many futures the worker is polling, one inside another. Only it writes this.
    #[cfg(feature = "std")]
    pub(super) polls: AtomicUsize,
}

impl Seat {
    const_fn! {
        fn new() -> Self {
            Self {
                wake: WakeWord::new(),
                progress: Progress(AtomicUsize::new(0)),
                completed: Counter::new(),
                panicked: Counter::new(),
                generation: AtomicUsize::new(0),
                first_task: Lock::new(None),
                #[cfg(feature = "std")]
                polls: AtomicUsize::new(0),
            }
        }
    }
}

/// How far a worker is with its task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// It has none.
    Free,
    Running,
    /// The task is counted, but its handle may not know yet.
    Resolving,
}

/// A stage, above which a count makes every change visible. Only the seat's worker writes it.
pub(super) struct Progress(AtomicUsize);

impl Progress {
    const STAGES: usize = 4;

    /// Releases the task's effects to `read`.
    #[inline]
    pub(super) fn enter(&self, stage: Stage) {
        let next = (self.0.load(Relaxed) | (Self::STAGES - 1)).wrapping_add(1);
        self.0.store(next | stage as usize, Release);
    }

    /// The stage, and a number that rises with each change.
    #[inline]
    pub(super) fn read(&self) -> (Stage, usize) {
        let word = self.0.load(Acquire);
        let stage = match word % Self::STAGES {
            0 => Stage::Free,
            1 => Stage::Running,
            _ => Stage::Resolving,
        };
        (stage, word)
    }
}
