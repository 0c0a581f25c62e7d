//! `ThreadPool`: the engine with heap storage and operating system threads.

mod affinity;
#[cfg(feature = "serde")]
mod apply;
mod batch;
mod boards;
mod builder;
mod by_seat;
mod calls;
mod cancel_on_drop;
mod completions;
#[cfg(feature = "serde")]
mod config;
mod context;
pub mod current;
mod dependencies;
mod drain;
mod executor;
mod expiry;
mod factory;
mod fork;
mod fork_join;
mod futures;
mod handle;
mod histogram;
mod home;
mod hooks;
mod host;
mod host_impl;
mod identity;
mod invoke;
mod join;
mod key_policy;
mod keyed;
mod map;
mod nested;
mod note_stock;
mod notes;
mod on_cancel;
mod open_calls;
mod options;
mod pace;
mod policy;
mod presets;
mod queue;
mod refusal;
mod running;
#[cfg(any(feature = "futures-task", feature = "hyper"))]
mod runtimes;
mod scope;
mod scoped_calls;
mod spawn;
mod stack;
mod stateful;
mod states;
mod thread_pool;
mod threadless;
mod threads;
mod time_limits;
mod timers;
mod watchdog;

pub use boards::RunningTask;
pub use builder::Builder;
pub use completions::Completions;
#[cfg(feature = "serde")]
pub use config::Config;
pub use drain::Drain;
pub use executor::{Executor, ExecutorService};
pub use factory::{ThreadFactory, Worker};
pub use hooks::TaskInfo;
pub use host::PoolHandle;
pub use invoke::InvokeError;
pub use keyed::{Keyed, KeyedOptions};
pub use options::Options;
pub use policy::{Handler, Policy};
pub use queue::Queue;
pub use thread_pool::ThreadPool;
pub use threadless::{InlineExecutor, ManualExecutor};
pub use {
    cancel_on_drop::CancelOnDrop,
    futures::{Admission, Terminated},
    histogram::{Histogram, Histograms},
    map::Map,
    scope::Scope,
    scoped_calls::ScopedHandle,
    stateful::{Stateful, StatefulOptions},
};
pub(crate) use {
    current::watch_for_stop,
    executor::forward_executor,
    identity::PoolId,
    timers::{PeriodicTimer, Timers},
};
