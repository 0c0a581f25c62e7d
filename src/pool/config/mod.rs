//! `Config`: the settings of a pool that are data.

mod key;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Policy, Queue};
use crate::engine::{Growth, Sizing};
use crate::error::{BuildError, Invalid};

/// The settings of a pool that can be written in a file.
///
/// It can [`build`](Self::build) a pool, and be [applied](crate::PoolHandle::apply) to a running one.
/// Each key is the [`Builder`](crate::Builder) method of the same name, and one that is left out
/// changes nothing. A duration is text, such as `"250ms"` or `"1m 30s"`. An unknown key or a bad value
/// is an error that names the key.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use ctlpool::Config;
///
/// let config: Config = toml::from_str(r#"
///     threads = 2
///     queue = { bounded = 100 }
///     policy = { block_for = "250ms" }
/// "#)?;
/// let pool = config.build()?;
///
/// pool.apply(&toml::from_str("threads = 4")?)?;
/// assert_eq!(pool.stats().max_threads, 4);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Both `core_threads` and `max_threads`, where those are left out.
    #[serde(deserialize_with = "key::threads")]
    pub threads: Option<usize>,
    /// Below this many threads, each task starts another.
    #[serde(deserialize_with = "key::core_threads")]
    pub core_threads: Option<usize>,
    /// The most threads.
    #[serde(deserialize_with = "key::max_threads")]
    pub max_threads: Option<usize>,
    /// How long a thread beyond the core stays idle before it retires.
    #[serde(deserialize_with = "key::keep_alive", serialize_with = "humantime_serde::serialize")]
    pub keep_alive: Option<Duration>,
    /// Whether core threads retire too.
    #[serde(deserialize_with = "key::allow_core_timeout")]
    pub allow_core_timeout: Option<bool>,
    /// `{ bounded = 100 }`, `{ linked = 100 }`, `{ priority = 100 }`, `"unbounded"`,
    /// `"priority_unbounded"` or `"handoff"`. In a running pool only the number can change, and that
    /// of a bounded queue only up to what it was built with.
    #[serde(deserialize_with = "key::queue")]
    pub queue: Option<Queue>,
    /// How many tasks may wait, in place of the number in `queue`. With it, a bounded queue can be
    /// built with room for a higher limit later.
    #[serde(deserialize_with = "key::queue_limit")]
    pub queue_limit: Option<usize>,
    /// The name of a [`Policy`], such as `"caller_runs"`, or `{ block_for = "250ms" }`.
    #[serde(deserialize_with = "key::policy")]
    pub policy: Option<Policy>,
    /// `"queue_first"` or `"threads_first"`. Fixed once the pool is built.
    #[serde(deserialize_with = "key::growth")]
    pub growth: Option<Growth>,
    /// Whether what workers submit goes through the FIFO queue too. Fixed once the pool is built.
    #[serde(deserialize_with = "key::strict_fifo")]
    pub strict_fifo: Option<bool>,
    /// Whether a worker that joins a queued task runs it on the spot. Fixed once the pool is built.
    #[serde(deserialize_with = "key::run_on_join")]
    pub run_on_join: Option<bool>,
    /// Whether a waiting thread may spin before it sleeps. Fixed once the pool is built.
    #[serde(deserialize_with = "key::spin")]
    pub spin: Option<bool>,
    /// How long a task may wait before it is dropped unrun. Not zero. Fixed once the pool is built.
    #[serde(deserialize_with = "key::start_deadline", serialize_with = "humantime_serde::serialize")]
    pub start_deadline: Option<Duration>,
    /// How long a task may run before it is told to stop. Not zero. Fixed once the pool is built.
    #[serde(deserialize_with = "key::time_limit", serialize_with = "humantime_serde::serialize")]
    pub time_limit: Option<Duration>,
    /// Whether to record how long tasks wait and run. Fixed once the pool is built.
    #[serde(deserialize_with = "key::histograms")]
    pub histograms: Option<bool>,
    /// What the threads' names begin with. Fixed once the pool is built.
    #[serde(deserialize_with = "key::name")]
    pub name: Option<String>,
    /// The size of each thread's stack in bytes, raised to at least 64 KiB. Fixed once the pool is built.
    #[serde(deserialize_with = "key::stack_size")]
    pub stack_size: Option<usize>,
}

impl Config {
    /// The core and maximum number of threads, as far as they are given.
    pub(super) fn sizes(&self) -> Result<(Option<usize>, Option<usize>), BuildError> {
        if let Some(threads) = self.threads {
            let sizing = Sizing { core: threads, max: threads, ..Sizing::LENT };
            sizing.check().map_err(|error| error.of_key("threads"))?;
        }
        Ok((self.core_threads.or(self.threads), self.max_threads.or(self.threads)))
    }

    /// Refuses a time of zero, which in a file is usually meant as "off" and would do the opposite.
    pub(super) fn check_times(&self) -> Result<(), BuildError> {
        let rule = if self.start_deadline == Some(Duration::ZERO) {
            "start_deadline is 0, which would drop every task; to have no deadline, leave the key out"
        } else if self.time_limit == Some(Duration::ZERO) {
            "time_limit is 0, which would cancel every task; to have no limit, leave the key out"
        } else {
            return Ok(());
        };
        Err(BuildError(Invalid::Conflict(rule)))
    }

    /// The limit that these settings give to the queue of a pool that was `built` with that one.
    pub(super) fn limit_for(&self, built: Queue) -> Result<Option<usize>, BuildError> {
        let check =
            |queue: Queue, key, limit| queue.check_new_limit(limit).map_err(|error| error.of_key(key));
        let queue = self.queue.unwrap_or(built);
        if !queue.is_same_kind(built) {
            return Err(BuildError(Invalid::Fixed { setting: "the kind of queue" }));
        }
        let of_queue =
            self.queue.and_then(Queue::limit).map(|limit| check(built, "queue", limit)).transpose()?;
        match self.queue_limit {
            None => Ok(of_queue),
            Some(0) if queue.is_handoff() => Ok(None),
            Some(value) if queue.is_handoff() => {
                Err(BuildError(Invalid::TooLarge { setting: "queue_limit", value, limit: 0 }))
            }
            Some(limit) => check(queue, "queue_limit", limit).map(Some),
        }
    }
}

impl BuildError {
    /// Makes an error about a number name the key that the number was written under.
    fn of_key(mut self, key: &'static str) -> Self {
        if let Invalid::Zero { setting } | Invalid::TooLarge { setting, .. } = &mut self.0 {
            *setting = key;
        }
        self
    }
}
