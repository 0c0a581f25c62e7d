//! A `Config` for a scheduled pool.

use super::ScheduledHandle;
use crate::error::Invalid;
use crate::{BuildError, Config};

impl ScheduledHandle {
    /// See [`PoolHandle::apply`](crate::PoolHandle::apply).
    ///
    /// # Errors
    ///
    /// As there, and for a key that [a scheduled pool lacks](crate::ScheduledBuilder::build_with).
    pub fn apply(&self, config: &Config) -> Result<(), BuildError> {
        self.timers.pool().apply(&for_timers(config)?)
    }
}

/// The settings of the `ThreadPool` under a scheduled pool that has `config`.
pub(super) fn for_timers(config: &Config) -> Result<Config, BuildError> {
    macro_rules! refuse {
        ($($key:ident),*) => {$(
            if config.$key.is_some() {
                let rule = concat!(stringify!($key), " is not a setting of a scheduled pool");
                return Err(BuildError(Invalid::Conflict(rule)));
            }
        )*};
    }
    refuse!(max_threads, queue, policy, growth, strict_fifo, start_deadline);
    // With no core thread, one still runs while a timer is pending.
    let core = config.core_threads.or(config.threads);
    Ok(Config {
        threads: config.threads.filter(|&threads| threads > 0),
        core_threads: core,
        max_threads: core.map(|core| core.max(1)),
        ..config.clone()
    })
}
