//! The settings that the engine reads while it runs.

use core::time::Duration;

use super::ctl::MOST_THREADS;
use crate::error::{BuildError, Invalid};
use crate::sync::{AtomicBool, AtomicU32, AtomicUsize, Relaxed, const_fn};

/// When a pool that has its core threads starts another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize, serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Growth {
    /// Only when the queue is full, as in the JDK. With an unbounded queue that is never, so the
    /// maximum has no effect.
    #[default]
    QueueFirst,
    /// Whenever no worker is idle. Tasks queue once the pool is at its maximum.
    ThreadsFirst,
}

/// What a task that finds the core threads started tries next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dispatch {
    QueueFirst,
    ThreadsFirst,
    /// As `ThreadsFirst`, but the queue only carries tasks to workers that are free for them.
    Handoff,
}

impl Growth {
    pub(crate) const fn dispatch(self) -> Dispatch {
        match self {
            Self::QueueFirst => Dispatch::QueueFirst,
            Self::ThreadsFirst => Dispatch::ThreadsFirst,
        }
    }
}

/// How many threads a pool keeps, and for how long.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizing {
    pub(crate) core: usize,
    pub(crate) max: usize,
    pub(crate) keep_alive: Duration,
    pub(crate) core_times_out: bool,
}

impl Sizing {
    /// For a pool that starts no threads, and so never reads its sizes. They are zeroes because a
    /// `static` that is all zeroes takes no space in a firmware image.
    pub(crate) const LENT: Self = Self { core: 0, max: 0, keep_alive: Duration::ZERO, core_times_out: false };

    pub(crate) const fn check(self) -> Result<Self, BuildError> {
        let Self { core, max, .. } = self;
        Err(BuildError(if core > MOST_THREADS {
            Invalid::TooLarge { setting: "core_threads", value: core, limit: MOST_THREADS }
        } else if max > MOST_THREADS {
            Invalid::TooLarge { setting: "max_threads", value: max, limit: MOST_THREADS }
        } else if max == 0 {
            Invalid::Zero { setting: "max_threads" }
        } else if core > max {
            Invalid::CoreAboveMax { core, max }
        } else if self.core_times_out && self.keep_alive.is_zero() {
            Invalid::Conflict("allow_core_timeout needs a keep_alive above 0")
        } else {
            return Ok(self);
        }))
    }
}

/// A `Sizing` that is read without a lock. A reader may see half of a change, but every worker is
/// woken after it to read again.
pub(super) struct Limits {
    core: AtomicUsize,
    max: AtomicUsize,
    /// `u32::MAX` is for ever.
    keep_alive_secs: AtomicU32,
    keep_alive_nanos: AtomicU32,
    core_times_out: AtomicBool,
}

const fn saturating_secs(duration: Duration) -> u32 {
    if duration.as_secs() < u32::MAX as u64 { duration.as_secs() as u32 } else { u32::MAX }
}

impl Limits {
    const_fn! {
        pub(super) fn new(sizing: Sizing) -> Self {
            Self {
                core: AtomicUsize::new(sizing.core),
                max: AtomicUsize::new(sizing.max),
                keep_alive_secs: AtomicU32::new(saturating_secs(sizing.keep_alive)),
                keep_alive_nanos: AtomicU32::new(sizing.keep_alive.subsec_nanos()),
                core_times_out: AtomicBool::new(sizing.core_times_out),
            }
        }
    }

    #[inline]
    pub(super) fn core(&self) -> usize {
        self.core.load(Relaxed)
    }

    #[inline]
    pub(super) fn max(&self) -> usize {
        self.max.load(Relaxed)
    }

    /// How many workers never time out.
    pub(super) fn floor(&self) -> usize {
        if self.core_times_out.load(Relaxed) { 0 } else { self.core() }
    }

    #[inline]
    pub(super) fn keep_alive(&self) -> Duration {
        match self.keep_alive_secs.load(Relaxed) {
            u32::MAX => Duration::MAX,
            secs => Duration::new(secs.into(), self.keep_alive_nanos.load(Relaxed)),
        }
    }

    #[inline]
    pub(super) fn get(&self) -> Sizing {
        let max = self.max();
        Sizing {
            core: self.core().min(max),
            max,
            keep_alive: self.keep_alive(),
            core_times_out: self.core_times_out.load(Relaxed),
        }
    }

    #[cfg(feature = "std")]
    pub(super) fn set(&self, sizing: Sizing) {
        self.core.store(sizing.core, Relaxed);
        self.max.store(sizing.max, Relaxed);
        self.keep_alive_secs.store(saturating_secs(sizing.keep_alive), Relaxed);
        self.keep_alive_nanos.store(sizing.keep_alive.subsec_nanos(), Relaxed);
        self.core_times_out.store(sizing.core_times_out, Relaxed);
    }
}
