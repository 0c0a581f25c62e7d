//! `ThreadPool` and `ScheduledPool` through their public API, a topic to a module.

#[path = "../common/mod.rs"]
mod common;

mod admission;
mod awaiting;
mod blocking;
mod builder;
mod cancel;
mod completions;
#[cfg(feature = "serde")]
mod config;
mod context;
mod counters;
mod deadlines;
mod dependencies;
mod draining;
mod dropping;
mod errors;
mod executor;
mod factory;
mod fairness;
mod fates;
mod fork_join;
mod futures;
mod handles;
mod hooks;
mod invoke;
mod keyed;
mod map;
mod observing;
mod ordering;
mod panics;
mod presets;
#[cfg(feature = "prometheus")]
mod prometheus;
mod reconfigure;
mod rejection;
mod run_on_join;
mod running;
mod scheduled;
mod scope;
mod self_waits;
mod shutdown;
mod stalled_waker;
mod stateful;
mod stealing;
mod time_limits;
mod traits;
mod waiting;
// Only Linux counts how often a thread sleeps, in `/proc`.
#[cfg(target_os = "linux")]
mod wakeups;
mod workers;
