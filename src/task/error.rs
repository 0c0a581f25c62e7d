//! Why a task gave no value, and where panics go.

use std::any::Any;
use std::error::Error;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use crate::error::{Reason, Rejected};

pub(crate) type Payload = Box<dyn Any + Send>;
pub(crate) type PanicHook = Arc<dyn Fn(&(dyn Any + Send)) + Send + Sync>;

/// Shows a panic to the hook and drops it. Neither step can unwind into the caller.
#[cold]
pub(crate) fn report_panic(hook: Option<&PanicHook>, payload: Payload) {
    show_panic(hook, &payload);
    drop_payload(payload);
}

/// Runs user code. Its panic goes to `hook` and no further.
#[inline]
pub(crate) fn contain<R>(hook: Option<&PanicHook>, user_code: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(user_code)).map_err(|payload| report_panic(hook, payload)).ok()
}

fn show_panic(hook: Option<&PanicHook>, payload: &Payload) {
    if let Some(hook) = hook
        && let Err(from_hook) = catch_unwind(AssertUnwindSafe(|| hook(&**payload)))
    {
        drop_payload(from_hook);
    }
}

/// A payload that the hook has seen, to unwind with in its place.
pub(crate) struct Reported(Payload);

impl Reported {
    pub(crate) fn to(hook: Option<&PanicHook>, payload: Payload) -> Self {
        show_panic(hook, &payload);
        Self(payload)
    }
}

fn drop_payload(payload: Payload) {
    // A payload's destructor may panic with another such payload, without end. Leak the third.
    let try_drop = |payload| catch_unwind(AssertUnwindSafe(|| drop::<Payload>(payload))).err();
    std::mem::forget(try_drop(payload).and_then(try_drop));
}

/// A panic on its way to a handle. If it never gets there, it goes to the pool's hook.
pub(super) struct Panic {
    payload: Option<Payload>,
    hook: Option<PanicHook>,
}

impl Panic {
    pub(super) fn new(payload: Payload, hook: Option<PanicHook>) -> Self {
        match payload.downcast::<Reported>() {
            Ok(reported) => Self { payload: Some(reported.0), hook: None },
            Err(payload) => Self { payload: Some(payload), hook },
        }
    }
}

impl Drop for Panic {
    fn drop(&mut self) {
        if let Some(payload) = self.payload.take() {
            report_panic(self.hook.as_ref(), payload);
        }
    }
}

pub(crate) type InitError = Box<dyn Error + Send + Sync>;

/// The error of a worker's state, on its way to a handle. If it never gets there, the pool's hook is told,
/// or it is printed if there is none.
pub(crate) struct Failure {
    error: Option<InitError>,
    hook: Option<PanicHook>,
}

impl Failure {
    pub(crate) fn new(error: InitError, hook: Option<PanicHook>) -> Self {
        Self { error: Some(error), hook }
    }
}

impl Drop for Failure {
    fn drop(&mut self) {
        if let Some(error) = self.error.take() {
            let message = JoinError(Cause::Init(Box::new(AssertUnwindSafe(error)))).to_string();
            match &self.hook {
                Some(hook) => report_panic(Some(hook), Box::new(message)),
                // A real panic has been printed by now. `eprintln!` would panic if the stream is closed.
                None => _ = writeln!(io::stderr(), "ctlpool: {message}"),
            }
        }
    }
}

impl From<Failure> for JoinError {
    fn from(mut failure: Failure) -> Self {
        let error = failure.error.take().expect("a failure keeps its error until it is consumed");
        Self(Cause::Init(Box::new(AssertUnwindSafe(error))))
    }
}

/// Why a task gave no value.
#[doc(alias("ExecutionException", "CancellationException"))]
pub struct JoinError(Cause);

enum Cause {
    Panic(Box<Caught>),
    Cancelled,
    Discarded,
    Expired,
    TimedOut,
    Rejected(Reason),
    /// Boxed again, to keep the error two words long.
    Init(Box<AssertUnwindSafe<InitError>>),
}

struct Caught {
    /// Copied out, because the payload is not `Sync` and must not be touched through `&self`.
    message: Option<String>,
    payload: Mutex<Payload>,
}

impl From<Panic> for JoinError {
    fn from(mut panic: Panic) -> Self {
        let payload = panic.payload.take().expect("a panic keeps its payload until it is consumed");
        let literal = payload.downcast_ref::<&str>().map(|&message| message.to_owned());
        let message = literal.or_else(|| payload.downcast_ref::<String>().cloned());
        Self(Cause::Panic(Box::new(Caught { message, payload: Mutex::new(payload) })))
    }
}

/// Drops the task, which counts as discarded. It lets `pool.submit(work)?.join()` have one error type.
impl From<Rejected> for JoinError {
    fn from(rejected: Rejected) -> Self {
        Self(Cause::Rejected(rejected.reason()))
    }
}

impl JoinError {
    pub(crate) const CANCELLED: Self = Self(Cause::Cancelled);
    pub(super) const DISCARDED: Self = Self(Cause::Discarded);
    pub(super) const EXPIRED: Self = Self(Cause::Expired);
    pub(super) const TIMED_OUT: Self = Self(Cause::TimedOut);

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0, Cause::Panic(_))
    }

    /// Whether the task was cancelled: before it started, between the runs of a series, or by the
    /// time limit of [`invoke_all_timeout`](crate::PoolHandle::invoke_all_timeout).
    pub fn is_cancelled(&self) -> bool {
        matches!(self.0, Cause::Cancelled | Cause::TimedOut)
    }

    /// Whether the task was a future that was cancelled by its [time limit](crate::Builder::time_limit).
    /// A closure is only told of its limit, so its handle has whatever it then returns.
    pub fn is_timed_out(&self) -> bool {
        matches!(self.0, Cause::TimedOut)
    }

    /// Whether the task was dropped without being run or cancelled, or was a future that nothing could wake.
    pub fn is_discarded(&self) -> bool {
        matches!(self.0, Cause::Discarded | Cause::Expired | Cause::Rejected(_))
    }

    /// Whether the task was discarded because it had waited past its start deadline.
    pub fn is_expired(&self) -> bool {
        matches!(self.0, Cause::Expired)
    }

    /// The error of [`init`](crate::PoolHandle::with_state), if the task did not run because that failed.
    /// It is also the [`source`](Error::source).
    pub fn init_error(&self) -> Option<&(dyn Error + Send + Sync + 'static)> {
        if let Cause::Init(error) = &self.0 { Some(&*error.0) } else { None }
    }

    /// Why the task was refused, if this error was made from a [`Rejected`].
    pub fn rejection(&self) -> Option<Reason> {
        match self.0 {
            Cause::Rejected(reason) => Some(reason),
            _ => None,
        }
    }

    /// The panic's payload, as [`std::panic::resume_unwind`] takes it.
    ///
    /// # Panics
    ///
    /// If the task did not panic.
    #[track_caller]
    pub fn into_panic(self) -> Box<dyn Any + Send> {
        match self.try_into_panic() {
            Ok(payload) => payload,
            Err(error) => panic!("`into_panic` on an error that is no panic: {error}"),
        }
    }

    /// The panic's payload, as [`std::panic::resume_unwind`] takes it.
    ///
    /// # Errors
    ///
    /// Returns the error if the task did not panic.
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send>, Self> {
        match self.0 {
            Cause::Panic(caught) => Ok(caught.payload.into_inner().unwrap_or_else(PoisonError::into_inner)),
            _ => Err(self),
        }
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Panic(caught) => match &caught.message {
                Some(message) => write!(formatter, "the task panicked: {message}"),
                None => formatter.write_str("the task panicked"),
            },
            Cause::Rejected(reason) => write!(formatter, "task rejected: {reason}"),
            Cause::Init(error) => write!(formatter, "the worker's state could not be made: {}", error.0),
            Cause::Cancelled => formatter.write_str("the task was cancelled"),
            Cause::TimedOut => formatter.write_str("the task was cancelled: it reached its time limit"),
            Cause::Discarded => formatter
                .write_str("the task was discarded: it never ran, or was a future that nothing could wake"),
            Cause::Expired => {
                formatter.write_str("the task was discarded: it waited past its start deadline")
            }
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "JoinError({self})")
    }
}

impl Error for JoinError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.init_error().map(|error| error as _)
    }
}

impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        let is_late = error.is_expired() || error.is_timed_out();
        Self::new(if is_late { io::ErrorKind::TimedOut } else { io::ErrorKind::Other }, error)
    }
}
