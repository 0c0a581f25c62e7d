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
//! # Where to look
//!
//! A `ThreadPool` has every method of [`PoolHandle`]. The [`guides`] explain them by topic.
//!
//! | To | Use | Guide |
//! |---|---|---|
//! | Run a closure, or get its result | [`execute`](PoolHandle::execute), [`submit`](PoolHandle::submit) | [Pools](guides::pools) |
//! | Shed load, or wait for room | [`Policy`], [`submit_async`](PoolHandle::submit_async) | [Servers](guides::servers) |
//! | Recurse, or borrow local data | [`scope`](PoolHandle::scope), [`join`](PoolHandle::join) | [Parallel work](guides::parallel) |
//! | Stream items through, in order | [`map`](PoolHandle::map) | [Parallel work](guides::parallel) |
//! | Give each worker a connection | [`with_state`](PoolHandle::with_state) | [Parallel work](guides::parallel) |
//! | Chain steps, or retry | [`spawn_future`](PoolHandle::spawn_future) | [Steps](guides::steps) |
//! | Keep order or a limit for each account | [`keyed`](PoolHandle::keyed) | [Steps](guides::steps) |
//! | Finish up before exiting | [`drain`](PoolHandle::drain) | [Steps](guides::steps) |
//! | Give up on late or slow work | [`start_deadline`](Builder::start_deadline), [`time_limit`](Builder::time_limit), [`current`] | [Operating](guides::operating) |
//! | Carry a request's context into its tasks | [`context`](Builder::context) | [Operating](guides::operating) |
//! | See load, or what is stuck | [`stats`](PoolHandle::stats), [`running`](PoolHandle::running) | [Operating](guides::operating) |
//! | Test code that takes an [`Executor`] | [`InlineExecutor`], [`ManualExecutor`] | [Operating](guides::operating) |
//! | Run later, or periodically | [`ScheduledHandle`] | [Scheduling](guides::scheduling) |
//! | Run with no allocator | [`static_pool`] | [Embedded](guides::embedded) |
//! | Port a Java program | The JDK's names, which this site's search knows | [Coming from Java](guides::from_java) |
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
// This page links to much that needs `std`.
#![cfg_attr(not(feature = "std"), allow(rustdoc::broken_intra_doc_links))]
#![deny(unsafe_code)]
#![warn(missing_debug_implementations, clippy::missing_errors_doc)]

mod engine;
mod error;
#[cfg(all(any(doc, doctest), feature = "std"))]
pub mod guides;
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
    Histograms, InlineExecutor, InvokeError, Keyed, KeyedOptions, ManualExecutor, Map, Options, Policy,
    PoolHandle, Queue, RunningTask, Scope, ScopedHandle, Stateful, StatefulOptions, TaskInfo, Terminated,
    ThreadFactory, ThreadPool, Worker, current,
};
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
