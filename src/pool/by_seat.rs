//! A value for each worker's seat, which any thread can read without a lock.

use crossbeam_utils::CachePadded;

use crate::engine::SeatId;

/// Like the seats, the values outlive their workers and never move.
pub(super) struct BySeat<T>(boxcar::Vec<Box<CachePadded<T>>>);

impl<T> BySeat<T> {
    pub(super) fn new() -> Self {
        Self(boxcar::Vec::new())
    }

    /// Sees that `seat` has a value. A new worker calls this, so that its tasks allocate nothing.
    pub(super) fn provide(&self, seat: SeatId, new: impl Fn() -> T) {
        while self.get(seat).is_none() {
            self.0.push(Box::new(CachePadded::new(new())));
        }
    }

    #[inline]
    pub(super) fn get(&self, seat: SeatId) -> Option<&T> {
        Some(self.0.get(seat.index())?)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| &***value)
    }
}
