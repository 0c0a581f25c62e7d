//! Taking the errors apart, and converting them.

use std::io;

use ctlpool::{
    ExecutorService, InlineExecutor, InvokeError, JoinError, ManualExecutor, Reason, Rejected, ScheduleError,
    Task, ThreadPool,
};

use crate::common::*;

fn panicked() -> JoinError {
    InlineExecutor::new().submit(boom).unwrap().join().unwrap_err()
}

fn rejected(reason: Reason) -> Rejected {
    Rejected::new(reason, Task::new(|| ()))
}

#[test]
fn try_into_panic_gives_the_payload_or_the_error_back() {
    assert_eq!(message(&*panicked().try_into_panic().unwrap()), "boom");
    let (_, dropped) = Task::with_handle(|| ());
    assert!(dropped.join().unwrap_err().try_into_panic().unwrap_err().is_discarded());
}

#[test]
fn submitting_and_joining_share_one_error_type() {
    let probe = Probe::default();
    let run = || -> Result<(), JoinError> { ManualExecutor::bounded(0).submit(probe.task())?.join() };
    let error = run().unwrap_err();
    assert_eq!((error.is_discarded(), error.rejection()), (true, Some(Reason::Full)));
    assert_eq!(error.to_string(), rejected(Reason::Full).to_string());
    assert_eq!(panicked().rejection(), None);
    probe.assert_dropped_unrun(1);
}

#[test]
fn errors_convert_to_those_that_wrap_them() {
    assert!(matches!(InvokeError::<()>::from(rejected(Reason::Full)), InvokeError::Rejected(_)));
    assert!(matches!(InvokeError::<()>::from(panicked()), InvokeError::Aborted(_)));
    assert!(matches!(rejected(Reason::Full).into(), ScheduleError::Rejected(_)));
}

#[test]
fn errors_convert_to_io_errors_and_back() {
    for (reason, kind) in [
        (Reason::Full, io::ErrorKind::ResourceBusy),
        (Reason::TimedOut, io::ErrorKind::TimedOut),
        (Reason::WouldDeadlock, io::ErrorKind::Deadlock),
        (Reason::Shutdown, io::ErrorKind::Other),
    ] {
        let error = io::Error::from(rejected(reason));
        assert_eq!((error.kind(), error.downcast::<Rejected>().unwrap().reason()), (kind, reason));
    }
    assert!(io::Error::from(panicked()).downcast::<JoinError>().unwrap().is_panic());
    assert_eq!(io::Error::from(ThreadPool::fixed(0).unwrap_err()).kind(), io::ErrorKind::InvalidInput);
    assert_eq!(io::Error::from(ScheduleError::ZeroPeriod).kind(), io::ErrorKind::InvalidInput);
    assert_eq!(
        io::Error::from(ScheduleError::from(rejected(Reason::Full))).kind(),
        io::ErrorKind::ResourceBusy
    );
}

#[test]
fn an_invoke_error_has_the_source_of_the_error_that_it_wraps() {
    let pool = ThreadPool::builder().thread_factory(|_| Err(io::Error::other("no threads"))).build().unwrap();
    let error = pool.invoke_any([|| Ok::<(), String>(())]).unwrap_err();
    assert_eq!(std::error::Error::source(&error).unwrap().to_string(), "no threads");
}
