//! Blocking a thread on something that wakes a `Waker`.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use crate::platform::{Platform, StdPlatform, WaitWord, has_passed};
use crate::sync::Release;

/// Counts wake-ups, so that none is missed between a poll and the sleep after it.
pub(crate) struct Parker {
    wakes: WaitWord,
    /// Whose clock deadlines are on, if not the system's.
    platform: Option<Arc<dyn Platform>>,
}

impl Parker {
    pub(crate) fn new(platform: Option<Arc<dyn Platform>>) -> Arc<Self> {
        thread_local!(static OF_THREAD: Arc<Parker> = Parker::fresh(None));
        // Sharing one saves an allocation, and a wake-up that was meant for an earlier wait only causes
        // another poll. Loom's threads share the real thread's locals.
        let may_share = platform.is_none() && !cfg!(ctlpool_loom);
        let shared = may_share.then(|| OF_THREAD.try_with(Arc::clone).ok()).flatten();
        shared.unwrap_or_else(|| Self::fresh(platform))
    }

    fn fresh(platform: Option<Arc<dyn Platform>>) -> Arc<Self> {
        Arc::new(Self { wakes: WaitWord::new(), platform })
    }

    /// How often it has been woken. Read this before the poll that a `park` follows.
    pub(crate) fn wakes(&self) -> u32 {
        self.wakes.load()
    }

    /// Sleeps unless it has been woken since `wakes` was read. Returns false, and does not sleep, if
    /// the deadline has passed.
    pub(crate) fn park(&self, wakes: u32, deadline: Option<Duration>) -> bool {
        let has_time = !has_passed(self.platform(), deadline);
        if has_time {
            self.platform().wait(&self.wakes, wakes, deadline);
        }
        has_time
    }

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
pub(crate) fn block_on<T>(deadline: Option<Duration>, mut poll: impl FnMut(&Waker) -> Poll<T>) -> Option<T> {
    let parker = Parker::new(None);
    let waker = Waker::from(Arc::clone(&parker));
    loop {
        let wakes = parker.wakes();
        if let Poll::Ready(answer) = poll(&waker) {
            return Some(answer);
        } else if !parker.park(wakes, deadline) {
            return None;
        }
    }
}
