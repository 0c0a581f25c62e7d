//! Which sleeping worker wakes for the next timer.

use core::time::Duration;

use super::seat::SeatId;
use crate::sync::{Lock, const_fn};

/// The earliest deadline that a sleeping worker has promised to wake at. The others sleep on.
///
/// A new one is all zeroes, which an `Option` around the `Duration` would not be.
pub(super) struct Alarm(Lock<(Option<SeatId>, Duration)>);

impl Alarm {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(Lock::new((None, Duration::ZERO)))
        }
    }

    /// Whether a worker will wake by `due`.
    pub(super) fn covers(&self, due: Duration) -> bool {
        matches!(*self.0.lock(), (Some(_), rings) if rings <= due)
    }

    /// Returns true if the worker at `seat` is now the one to wake at `due`.
    pub(super) fn set(&self, seat: SeatId, due: Duration) -> bool {
        let mut alarm = self.0.lock();
        let is_earliest = !matches!(*alarm, (Some(_), rings) if rings <= due);
        if is_earliest {
            *alarm = (Some(seat), due);
        }
        is_earliest
    }

    pub(super) fn clear(&self, seat: SeatId) {
        self.0.lock().0.take_if(|keeper| *keeper == seat);
    }
}
