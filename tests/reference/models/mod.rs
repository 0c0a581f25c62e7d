//! Sequences of operations, each checked against a plain model of what the pool should do.
//!
//! This is both a module of the seeded tests and the library of the fuzz targets in `fuzz/`. Set
//! `CTLPOOL_TRACE` to print each operation.

mod closures;
mod dice;
mod payload;
mod pool;
mod pool_model;
mod stage;
mod steps;
mod steps_model;
mod timers;

pub use closures::closures;
pub use dice::Dice;
pub use pool::{pool, queues};
pub use steps::steps;
pub use timers::timers;
