//! Building a pool from a `Config`.

use super::{Builder, Order};
use crate::error::BuildError;
use crate::pool::{Config, ThreadPool};

impl Config {
    /// Makes a pool with these settings, and the defaults for the others.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`].
    pub fn build(&self) -> Result<ThreadPool, BuildError> {
        Builder::default().build_with(self)
    }
}

impl Builder {
    /// Makes the pool, with the settings that `config` has in place of this builder's. The builder
    /// thus gives the program's own defaults, and its hooks.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build).
    pub fn build_with(mut self, config: &Config) -> Result<ThreadPool, BuildError> {
        config.check_times()?;
        let (core, max) = config.sizes()?;
        (self.core_threads, self.max_threads) = (core.or(self.core_threads), max.or(self.max_threads));
        macro_rules! set {
            ($($key:ident),*) => {$(
                if let Some(value) = config.$key.clone() {
                    self = self.$key(value);
                }
            )*};
        }
        set!(keep_alive, allow_core_timeout, queue, policy, start_deadline, time_limit);
        set!(growth, strict_fifo, run_on_join, spin, histograms, name, stack_size);
        // This is checked first, because dropping a pool that was built would run its termination hook.
        let limit = config.limit_for(self.queue)?;
        let pool = self.build()?;
        limit.into_iter().for_each(|limit| pool.shared.host.store.set_limit(limit));
        Ok(pool)
    }

    /// The settings that cannot change once the pool is built.
    pub(super) fn fixed_settings(&self) -> Config {
        Config {
            growth: Some(self.growth),
            strict_fifo: Some(self.order == Order::Strict),
            run_on_join: Some(self.runs_on_join()),
            spin: Some(self.spins),
            start_deadline: self.start_deadline,
            time_limit: self.time_limit,
            histograms: Some(self.hooks.recorders.is_some()),
            name: self.launcher.name.clone(),
            stack_size: self.launcher.stack_size,
            ..Config::default()
        }
    }
}
