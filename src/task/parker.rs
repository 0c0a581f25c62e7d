//! Blocking a thread on something that wakes a `Waker`.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use crate::platform::{Platform, StdPlatform, WaitWord, has_passed};
use crate::sync::Release;

/// Counts wake-ups, so that none is missed between a poll and the sleep after it.
struct Parker(WaitWord);

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.0.fetch_add(1, Release);
        StdPlatform.wake_one(&self.0);
    }
}

/// Polls after each wake-up until the answer is ready, or returns `None` at the deadline.
pub(crate) fn block_on<T>(deadline: Option<Duration>, mut poll: impl FnMut(&Waker) -> Poll<T>) -> Option<T> {
    let parker = Arc::new(Parker(WaitWord::new()));
    let waker = Waker::from(Arc::clone(&parker));
    loop {
        let wakes = parker.0.load();
        match poll(&waker) {
            Poll::Ready(answer) => return Some(answer),
            Poll::Pending if has_passed(&StdPlatform, deadline) => return None,
            Poll::Pending => StdPlatform.wait(&parker.0, wakes, deadline),
        }
    }
}
