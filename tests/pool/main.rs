//! `ThreadPool` and `ScheduledPool` through their public API, a topic to a module.

#[path = "../common/mod.rs"]
mod common;

mod admission;
mod blocking;
mod builder;
mod cancel;
mod counters;
mod dropping;
mod executor;
mod factory;
mod fates;
mod handles;
mod hooks;
mod invoke;
mod ordering;
mod panics;
mod presets;
mod reconfigure;
mod rejection;
mod scheduled;
mod self_waits;
mod shutdown;
mod stealing;
#[cfg(target_os = "linux")]
mod wakeups;
mod workers;
