//! A thread pool with the semantics of Java's `ThreadPoolExecutor`, on a lock-free, work-stealing,
//! `no_std` engine.

#![cfg_attr(not(feature = "std"), no_std)]
#![deny(unsafe_code)]

mod engine;
mod error;
#[cfg(all(test, ctlpool_loom))]
mod models;
mod platform;
#[cfg(all(feature = "std", not(ctlpool_loom)))]
mod pool;
mod queue;
#[cfg(all(feature = "std", not(ctlpool_loom)))]
mod scheduled;
#[cfg(not(ctlpool_loom))]
pub mod static_pool;
mod sync;
mod task;

pub use engine::{Growth, RunState, Stats};
pub use error::{BuildError, Reason, Rejected};
pub use platform::{Platform, WaitWord};
#[cfg(all(feature = "std", not(ctlpool_loom)))]
pub use pool::{
    Admission, Builder, CancelOnDrop, Completions, Executor, ExecutorService, Handler, Histogram, Histograms,
    InvokeError, Options, Policy, PoolHandle, Queue, Scope, TaskInfo, Terminated, ThreadFactory, ThreadPool,
    Worker, current,
};
#[cfg(all(feature = "std", not(ctlpool_loom)))]
pub use scheduled::{
    AfterPanic, MissedTicks, PeriodicHandle, ScheduleError, ScheduledBuilder, ScheduledHandle, ScheduledPool,
};
#[cfg(not(ctlpool_loom))]
pub use static_pool::StaticPool;
pub use task::{Job, Task};
#[cfg(feature = "std")]
pub use {
    platform::{ManualClock, StdPlatform},
    task::{JoinError, TaskHandle},
};

#[cfg(all(doctest, feature = "std"))]
#[doc = include_str!("../docs/servers.md")]
struct ServersGuide;
