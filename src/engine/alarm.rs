//! Which sleeping worker wakes for the next timer.

use core::time::Duration;

use super::seat::SeatId;
use crate::sync::{Lock, const_fn};

/// The earliest deadline that a sleeping worker has promised to wake at. The others sleep on.
pub(super) struct Alarm(Lock<Option<(SeatId, Duration)>>);

impl Alarm {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(Lock::new(None))
        }
    }

    /// Whether a worker will wake by `due`.
    pub(super) fn covers(&self, due: Duration) -> bool {
        self.0.lock().is_some_and(|(_, rings)| rings <= due)
    }

    /// Returns true if the worker at `seat` is now the one to wake at `due`.
    pub(super) fn set(&self, seat: SeatId, due: Duration) -> bool {
        let mut alarm = self.0.lock();
        let is_earliest = alarm.is_none_or(|(_, rings)| due < rings);
        if is_earliest {
            *alarm = Some((seat, due));
        }
        is_earliest
    }

    pub(super) fn clear(&self, seat: SeatId) {
        self.0.lock().take_if(|&mut (keeper, _)| keeper == seat);
    }
}
