//! Blocking a thread on something that wakes a `Waker`.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use crate::platform::{Platform, StdPlatform, WaitWord, has_passed};
use crate::sync::Release;

/// Counts wake-ups, so that none is missed between a poll and the sleep after it.
struct Parker {
    wakes: WaitWord,
    platform: Option<Arc<dyn Platform>>,
}

impl Parker {
    fn platform(&self) -> &dyn Platform {
        self.platform.as_deref().unwrap_or(&StdPlatform)
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wakes.0.fetch_add(1, Release);
        self.platform().wake_one(&self.wakes);
    }
}

/// Polls after each wake-up until the answer is ready, or returns `None` at the deadline.
pub(crate) fn block_on<T>(deadline: Option<Duration>, poll: impl FnMut(&Waker) -> Poll<T>) -> Option<T> {
    block_on_platform(None, deadline, poll)
}

/// As `block_on`, with the deadline on the clock of `platform`, if that is given.
pub(crate) fn block_on_platform<T>(
    platform: Option<Arc<dyn Platform>>,
    deadline: Option<Duration>,
    mut poll: impl FnMut(&Waker) -> Poll<T>,
) -> Option<T> {
    let parker = Arc::new(Parker { wakes: WaitWord::new(), platform });
    let waker = Waker::from(Arc::clone(&parker));
    loop {
        let wakes = parker.wakes.load();
        match poll(&waker) {
            Poll::Ready(answer) => return Some(answer),
            Poll::Pending if has_passed(parker.platform(), deadline) => return None,
            Poll::Pending => parker.platform().wait(&parker.wakes, wakes, deadline),
        }
    }
}
