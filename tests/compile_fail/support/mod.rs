//! A platform that exists with and without `std`.

pub use core::time::Duration;

pub use ctlpool::static_pool::*;
use ctlpool::{Platform, WaitWord};

/// How far a program oversteps its limit.
pub const EXCESS: usize = if cfg!(within_limits) { 0 } else { 1 };

pub struct Inert;

impl Platform for Inert {
    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn wait(&self, _: &WaitWord, _: u32, _: Option<Duration>) {}

    fn wake_all(&self, _: &WaitWord) {}
}
