//! The clocks that fairness is measured on.
//!
//! They are the system's, whatever a pool's `Platform` is: a manual clock that stands still must
//! not starve a task. Under loom they do stand still, since a model has to be repeatable.

use std::time::Duration;

use super::{Platform, StdPlatform};

#[inline]
pub(crate) fn precise() -> Duration {
    if cfg!(ctlpool_loom) { Duration::ZERO } else { StdPlatform.now() }
}

/// A clock that is cheap enough to read for each task, and may move only every few milliseconds.
/// It has an origin of its own.
///
/// Only Linux has one that is fine enough. The tick count of Windows moves every 15.6 ms, which is
/// longer than the spans that are measured on this clock.
#[inline]
pub(crate) fn coarse() -> Duration {
    #[cfg(all(target_os = "linux", not(ctlpool_loom)))]
    {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
    #[cfg(not(all(target_os = "linux", not(ctlpool_loom))))]
    precise()
}
