//! `ThreadPool`: the engine with heap storage and operating system threads.

#![forbid(unsafe_code)]

mod builder;
mod completions;
mod context;
pub mod current;
mod executor;
mod factory;
mod handle;
mod hooks;
mod host;
mod invoke;
mod join;
mod options;
mod policy;
mod queue;
mod thread_pool;
mod threads;

pub use builder::Builder;
pub use completions::Completions;
pub use executor::{Executor, ExecutorService};
pub use factory::{ThreadFactory, Worker};
pub use handle::PoolHandle;
pub use hooks::TaskInfo;
pub use invoke::InvokeError;
pub use options::Options;
pub use policy::{Handler, Policy};
pub use queue::Queue;
pub use thread_pool::ThreadPool;
