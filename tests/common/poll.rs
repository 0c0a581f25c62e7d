//! Driving futures by hand, so that a missed wake-up is a failure.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use super::holds_in_time;

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// A future that has been polled and was not ready. Each poll uses a new waker.
pub struct Waiting<F> {
    pub future: F,
    woken: Arc<Woken>,
}

#[track_caller]
pub fn waiting<F: Future + Unpin>(future: F) -> Waiting<F> {
    let mut waiting = Waiting { future, woken: Arc::default() };
    assert!(waiting.poll().is_pending(), "the future was ready");
    waiting
}

/// Polls `future` now and after each wake-up, until it is ready.
#[track_caller]
pub fn block_on<F: Future + Unpin>(future: F) -> F::Output {
    Waiting { future, woken: Arc::new(Woken(true.into())) }.finish()
}

impl<F: Future + Unpin> Waiting<F> {
    pub fn poll(&mut self) -> Poll<F::Output> {
        self.woken = Arc::default();
        Pin::new(&mut self.future).poll(&mut Context::from_waker(&Waker::from(self.woken.clone())))
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(SeqCst)
    }

    /// Polls after each wake-up, and only then.
    #[track_caller]
    pub fn finish(mut self) -> F::Output {
        loop {
            assert!(holds_in_time(|| self.is_woken()), "the future was never woken");
            if let Poll::Ready(output) = self.poll() {
                return output;
            }
        }
    }
}
