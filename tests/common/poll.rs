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

/// Wakes its task and is pending, once.
pub async fn yield_now() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Keeps the futures that wait for it pending until it is opened.
#[derive(Clone, Default)]
pub struct Latch(Arc<std::sync::Mutex<(bool, Vec<Waker>)>>);

impl Latch {
    pub fn wait(&self) -> impl Future<Output = ()> + Send + use<> {
        let latch = self.clone();
        std::future::poll_fn(move |context| {
            let (is_open, wakers) = &mut *latch.0.lock().unwrap();
            if *is_open {
                return Poll::Ready(());
            }
            wakers.push(context.waker().clone());
            Poll::Pending
        })
    }

    pub fn open(&self) {
        self.0.lock().unwrap().0 = true;
        self.take_wakers().into_iter().for_each(Waker::wake);
    }

    pub fn take_wakers(&self) -> Vec<Waker> {
        std::mem::take(&mut self.0.lock().unwrap().1)
    }

    /// Waits until `count` polls have found it shut.
    #[track_caller]
    pub fn await_waiters(&self, count: usize) {
        assert!(holds_in_time(|| self.0.lock().unwrap().1.len() >= count), "the futures were never polled");
    }
}
