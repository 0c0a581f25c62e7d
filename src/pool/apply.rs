//! Applying a `Config` to a running pool.

use super::{Config, PoolHandle};
use crate::engine::Sizing;
use crate::error::{BuildError, Invalid};

impl PoolHandle {
    /// Changes the settings that `config` has, all of them or none, and leaves the others as they are.
    ///
    /// Another `apply`, or a setter such as [`resize`](Self::resize), takes effect wholly before or
    /// wholly after this one. No task is lost: each change acts as its own setter does.
    ///
    /// # Errors
    ///
    /// If a value is out of range or at odds with another, or differs from one that is fixed once the
    /// pool is built. The message names the key.
    pub fn apply(&self, config: &Config) -> Result<(), BuildError> {
        let host = &self.shared.host;
        config.check_times()?;
        config.check_fixed(&host.built_with)?;
        let (core, max) = config.sizes()?;
        if [core, max].into_iter().flatten().any(|threads| threads != 1) {
            self.check_resizable()?;
        }
        let limit = config.limit_for(host.queue)?;
        config.policy.iter().try_for_each(|policy| policy.check_for(host.queue))?;

        // Only the sizes are checked against what other threads may change, so nothing fails after them.
        let resize = |sizing: &mut Sizing| {
            *sizing = Sizing {
                core: core.unwrap_or(sizing.core),
                max: max.unwrap_or(sizing.max),
                keep_alive: config.keep_alive.unwrap_or(sizing.keep_alive),
                core_times_out: config.allow_core_timeout.unwrap_or(sizing.core_times_out),
            };
        };
        // A handler's destructor is user code, so the old policy outlives the lock.
        let mut old_policy = None;
        self.shared.reconfigure(resize, |sizing| {
            host.choose_deques(sizing.max);
            limit.into_iter().for_each(|limit| host.store.set_limit(limit));
            old_policy = config.policy.clone().and_then(|policy| host.policy.replace(policy));
        })
    }
}

impl Config {
    /// Checks that each setting which cannot change is left out, or is as the pool was `built`.
    fn check_fixed(&self, built: &Self) -> Result<(), BuildError> {
        macro_rules! check {
            ($($key:ident),*) => {$(
                if self.$key.is_some() && self.$key != built.$key {
                    return Err(BuildError(Invalid::Fixed { setting: stringify!($key) }));
                }
            )*};
        }
        check!(growth, strict_fifo, run_on_join, spin, histograms, name, stack_size);
        check!(start_deadline, time_limit);
        Ok(())
    }
}
