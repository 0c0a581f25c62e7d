//! The errors of building a pool and of submitting to it.

#![forbid(unsafe_code)]

use core::error::Error;
use core::fmt;

use crate::task::Task;

/// Why a pool did not take a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The queue is full and no thread can be added.
    Full,
    /// The pool has been shut down.
    Shutdown,
    /// The pool has no worker and could not start one.
    NoThread,
    /// The pool stayed full for as long as the submitter would wait.
    TimedOut,
    /// One of the pool's own workers would have had to wait for room.
    WouldDeadlock,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Full => "the pool is full",
            Self::Shutdown => "the pool is shut down",
            Self::NoThread => "the pool has no thread and could not start one",
            Self::TimedOut => "timed out waiting for room in the pool",
            Self::WouldDeadlock => "the pool is full, and waiting on one of its own workers could deadlock",
        })
    }
}

/// A task that a pool did not take, and why.
#[doc(alias = "RejectedExecutionException")]
#[derive(Debug)]
pub struct Rejected {
    reason: Reason,
    priority: i64,
    task: Task,
}

impl Rejected {
    /// Leaves `task` empty.
    #[inline(always)]
    pub(crate) fn new(reason: Reason, task: &mut Task, priority: i64) -> Self {
        let mut rejected = Self { reason, priority, task: Task::empty() };
        rejected.task.fill_from(task);
        rejected
    }

    /// Why the task was not taken.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The priority that the task was submitted with.
    pub fn priority(&self) -> i64 {
        self.priority
    }

    /// The task, which has not run.
    pub fn into_task(self) -> Task {
        self.task
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "task rejected: {}", self.reason)
    }
}

impl Error for Rejected {}

/// A setting that a pool cannot have. The message names the setting and its limit.
#[doc(alias = "IllegalArgumentException")]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildError(pub(crate) Invalid);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Invalid {
    Zero {
        setting: &'static str,
    },
    TooLarge {
        setting: &'static str,
        value: usize,
        limit: usize,
    },
    CoreAboveMax {
        core: usize,
        max: usize,
    },
    #[cfg(feature = "std")]
    NoMemory {
        capacity: usize,
    },
    Conflict(&'static str),
}

impl fmt::Display for BuildError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Invalid::Zero { setting } => write!(formatter, "{setting} is 0, but must be at least 1"),
            Invalid::TooLarge { setting, value, limit } => {
                write!(formatter, "{setting} is {value}, but must be at most {limit}")
            }
            Invalid::CoreAboveMax { core, max } => {
                write!(formatter, "core_threads is {core}, but must be at most max_threads, which is {max}")
            }
            #[cfg(feature = "std")]
            Invalid::NoMemory { capacity } => {
                write!(
                    formatter,
                    "queue capacity is {capacity}, but the memory for it (128 bytes a place) could not be allocated"
                )
            }
            Invalid::Conflict(rule) => formatter.write_str(rule),
        }
    }
}

impl Error for BuildError {}
