//! `StaticPool` through its public API, a topic to a module. `.ci/firmware` runs it on bare metal.

#[path = "../common/mod.rs"]
mod common;

mod cancelling;
mod lent;
mod mock;
mod policies;
mod priority;
mod replies;
mod started;
mod timers;

/// Runs every task that is ready, and returns how many there were.
macro_rules! run_all {
    ($pool:expr) => {
        std::iter::repeat_with(|| $pool.run_one()).take_while(|&step| step == Step::Ran).count()
    };
}
use run_all;
