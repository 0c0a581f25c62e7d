//! A thread pool with the semantics of Java's `ThreadPoolExecutor`, on a lock-free, work-stealing,
//! `no_std` engine.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use ctlpool::{Policy, Queue, ThreadPool};
//!
//! let pool = ThreadPool::builder()
//!     .core_threads(2)
//!     .max_threads(4)
//!     .queue(Queue::bounded(100))
//!     .policy(Policy::Block)
//!     .build()?;
//! pool.execute(|| println!("hello"))?;
//! assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
//! # Ok(()) }
//! ```
//!
//! | Pool | For |
//! |---|---|
//! | [`ThreadPool`] | Closures and their results, on threads that come and go with the load |
//! | [`ScheduledPool`] | Delayed and periodic tasks |
//! | [`StaticPool`] | Firmware, and programs that must not allocate |
//!
//! A task gets a new thread while the pool is below its core size, else a place in the queue, else
//! a new thread while the pool is below its maximum. Failing that it goes to the [`Policy`].
//!
//! Every task has exactly one fate. It runs once, comes back in a [`Rejected`] or from
//! `shutdown_now`, is cancelled, or is discarded and counted.
//!
//! The guides, such as "Coming from Java", are in the `docs` folder of the crate's source.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `std` (default) | `ThreadPool`, `ScheduledPool` and a [`Platform`] for the operating system |
//! | `tracing` | The submitter's span is entered around its task |
//! | `serde` | `Config`: settings from a file, to build a pool or to change a running one |
//! | `prometheus` | `PoolCollector`: the metrics of pools, for `prometheus-client` |
//! | `futures-task`, `hyper` | A [`PoolHandle`] is a `futures_task::Spawn`, or hyper's `Executor` |
//! | `portable-atomic` | Support for chips without compare-and-swap |

#![cfg_attr(not(feature = "std"), no_std)]
#![deny(unsafe_code)]

mod engine;
mod error;
#[cfg(feature = "std")]
mod keys;
#[cfg(all(test, ctlpool_loom))]
mod models;
mod platform;
#[cfg(all(feature = "std", not(ctlpool_loom)))]
mod pool;
#[cfg(all(feature = "prometheus", not(ctlpool_loom)))]
mod prometheus;
mod queue;
#[cfg(all(feature = "std", not(ctlpool_loom)))]
mod scheduled;
#[cfg(not(ctlpool_loom))]
mod series;
#[cfg(not(ctlpool_loom))]
pub mod static_pool;
mod sync;
mod task;
mod tuning;

pub use engine::{Growth, RunState, Stats};
pub use error::{BuildError, Reason, Rejected};
pub use platform::{Platform, WaitWord};
#[cfg(all(feature = "serde", not(ctlpool_loom)))]
pub use pool::Config;
#[cfg(all(feature = "std", not(ctlpool_loom)))]
pub use pool::{
    Admission, Builder, CancelOnDrop, Completions, Drain, Executor, ExecutorService, Handler, Histogram,
    Histograms, InvokeError, Keyed, KeyedOptions, Map, Options, Policy, PoolHandle, Queue, RunningTask,
    Scope, ScopedHandle, Stateful, StatefulOptions, TaskInfo, Terminated, ThreadFactory, ThreadPool, Worker,
    current,
};
#[cfg(all(feature = "std", not(ctlpool_loom)))]
pub use pool::{InlineExecutor, ManualExecutor};
#[cfg(all(feature = "prometheus", not(ctlpool_loom)))]
pub use prometheus::PoolCollector;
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

/// Compiles the snippets of the guides. `.ci/snippets` checks that no page is missing.
#[cfg(all(doctest, feature = "std"))]
mod guides {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/pools.md")]
    struct Pools;
    #[doc = include_str!("../docs/from-java.md")]
    struct FromJava;
    #[doc = include_str!("../docs/scheduling.md")]
    struct Scheduling;
    #[doc = include_str!("../docs/servers.md")]
    struct Servers;
    #[doc = include_str!("../docs/steps.md")]
    struct Steps;
    #[cfg(all(feature = "prometheus", feature = "serde"))]
    #[doc = include_str!("../docs/operating.md")]
    struct Operating;
    #[doc = include_str!("../docs/embedded.md")]
    struct Embedded;
}
