//! The errors of building a pool and of submitting to it.

#![forbid(unsafe_code)]

use core::error::Error;
use core::fmt;

#[cfg(feature = "std")]
use std::{io, panic::AssertUnwindSafe, sync::Arc};

use crate::task::Task;

/// Why a pool did not take a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The queue is full and no thread can be added.
    Full,
    /// The pool has been shut down.
    Shutdown,
    /// The pool has no worker and could not start one. The [`source`](Error::source) of the
    /// [`Rejected`] is the thread factory's `io::Error`, unless the pool is a `StaticPool`.
    NoThread,
    /// The pool stayed full for as long as the submitter would wait.
    TimedOut,
    /// One of the pool's own workers, or a thread that holds one of its keys, would have had to wait for room.
    WouldDeadlock,
    /// The pool was built before a `fork`, and this is the child process, which has none of its threads.
    Forked,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Full => "the pool is full",
            Self::Shutdown => "the pool is shut down",
            Self::NoThread => "the pool has no thread and could not start one",
            Self::TimedOut => "timed out waiting for room in the pool",
            Self::WouldDeadlock => {
                "the pool is full, and waiting on one of its own workers could deadlock: \
                 submit with `Policy::Overflow`, or use `scope`"
            }
            Self::Forked => "the pool was built before a fork, and its threads are in the parent process",
        })
    }
}

/// A task that a pool did not take, and why.
#[doc(alias = "RejectedExecutionException")]
pub struct Rejected {
    details: Details,
    task: Task,
}

/// Only the rare rejection that has a source is boxed, so the others stay small and allocate nothing.
enum Details {
    Plain {
        reason: Reason,
        priority: i64,
    },
    #[cfg(feature = "std")]
    NoThread(Box<FailedStart>),
}

#[cfg(feature = "std")]
struct FailedStart {
    priority: i64,
    /// It is only ever read, so a panic cannot leave it half changed.
    error: AssertUnwindSafe<Arc<io::Error>>,
}

impl Rejected {
    /// The error with which an executor of your own gives `task` back. Its priority is 0.
    pub fn new(reason: Reason, mut task: Task) -> Self {
        Self::taking(reason, &mut task, 0)
    }

    /// Leaves `task` empty.
    #[inline(always)]
    pub(crate) fn taking(reason: Reason, task: &mut Task, priority: i64) -> Self {
        let mut rejected = Self { details: Details::Plain { reason, priority }, task: Task::empty() };
        rejected.task.fill_from(task);
        rejected
    }

    /// A rejection for [`Reason::NoThread`], with `error` as its source. Leaves `task` empty.
    #[cfg(feature = "std")]
    #[cold]
    pub(crate) fn no_thread(error: Arc<io::Error>, task: &mut Task, priority: i64) -> Self {
        let failure = Box::new(FailedStart { priority, error: AssertUnwindSafe(error) });
        Self { details: Details::NoThread(failure), task: task.take() }
    }

    /// Why the task was not taken.
    #[inline]
    pub fn reason(&self) -> Reason {
        match self.details {
            Details::Plain { reason, .. } => reason,
            #[cfg(feature = "std")]
            Details::NoThread(_) => Reason::NoThread,
        }
    }

    /// The priority that the task was submitted with.
    #[inline]
    pub fn priority(&self) -> i64 {
        match &self.details {
            Details::Plain { priority, .. } => *priority,
            #[cfg(feature = "std")]
            Details::NoThread(failure) => failure.priority,
        }
    }

    /// The task, which has not run.
    pub fn into_task(self) -> Task {
        self.task
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "task rejected: {}", self.reason())
    }
}

impl fmt::Debug for Rejected {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Rejected");
        fields.field("reason", &self.reason()).field("priority", &self.priority()).field("task", &self.task);
        if let Some(source) = self.source() {
            fields.field("source", &source);
        }
        fields.finish()
    }
}

impl Error for Rejected {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.details {
            Details::Plain { .. } => None,
            #[cfg(feature = "std")]
            Details::NoThread(failure) => Some(&*failure.error.0),
        }
    }
}

/// The `Rejected`, with its task, can be had again from `io::Error::downcast`.
#[cfg(feature = "std")]
impl From<Rejected> for io::Error {
    fn from(rejected: Rejected) -> Self {
        let kind = match rejected.reason() {
            Reason::Full => io::ErrorKind::ResourceBusy,
            Reason::TimedOut => io::ErrorKind::TimedOut,
            Reason::WouldDeadlock => io::ErrorKind::Deadlock,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, rejected)
    }
}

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
    #[cfg(feature = "serde")]
    Fixed {
        setting: &'static str,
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
            #[cfg(feature = "serde")]
            Invalid::Fixed { setting } => write!(formatter, "{setting} cannot change once the pool is built"),
            Invalid::Conflict(rule) => formatter.write_str(rule),
        }
    }
}

impl Error for BuildError {}

#[cfg(feature = "std")]
impl From<BuildError> for io::Error {
    fn from(error: BuildError) -> Self {
        Self::new(io::ErrorKind::InvalidInput, error)
    }
}
