//! A condition that threads wait for, and that is announced without a lock.
//!
//! The waiter registers, passes a full barrier and tests the condition. The announcer makes the
//! condition true, passes a full barrier of its own and looks for waiters. One sees the other.

use core::time::Duration;

use super::{Platform, WaitWord, has_passed};
use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, Release, const_fn, fence_after_rmw};

pub(crate) struct Signal {
    /// Changes with each announcement, so that a thread about to sleep does not.
    sequence: WaitWord,
    waiters: AtomicUsize,
}

/// How many threads are registered, and at most how many of them nobody has woken yet.
#[derive(Clone, Copy)]
struct Waiters(usize);

impl Waiters {
    const REGISTERED: usize = 1 << (usize::BITS / 2);
    const UNWOKEN: usize = 1;

    fn unwoken(self) -> usize {
        self.0 % Self::REGISTERED
    }

    fn with_one_woken(self) -> Option<usize> {
        (self.unwoken() > 0).then(|| self.0 - Self::UNWOKEN)
    }

    /// The leaver cannot tell whether it was woken, so the second count only keeps its bound.
    fn with_one_gone(self) -> usize {
        let registered = self.0 / Self::REGISTERED - 1;
        registered * Self::REGISTERED + self.unwoken().min(registered)
    }
}

impl Signal {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { sequence: WaitWord::new(), waiters: AtomicUsize::new(0) }
        }
    }

    /// Waits until `condition` holds, or returns false at the deadline.
    pub(crate) fn wait_until(
        &self,
        platform: &(impl Platform + ?Sized),
        deadline: Option<Duration>,
        mut condition: impl FnMut() -> bool,
    ) -> bool {
        loop {
            if has_passed(platform, deadline) {
                return condition();
            }
            // Read first: an announcer that counts us as woken changes it after this.
            let sequence = self.sequence.load();
            self.waiters.fetch_add(Waiters::REGISTERED + Waiters::UNWOKEN, AcqRel);
            fence_after_rmw();
            let holds = condition();
            if !holds {
                platform.wait(&self.sequence, sequence, deadline);
            }
            let _ =
                self.waiters.fetch_update(Relaxed, Relaxed, |waiters| Some(Waiters(waiters).with_one_gone()));
            if holds || condition() {
                return true;
            }
        }
    }

    #[inline]
    pub(crate) fn has_waiters(&self) -> bool {
        self.waiters.load(Acquire) != 0
    }

    /// Wakes one waiter that is not already waking. Call after a full barrier.
    #[inline]
    pub(crate) fn notify_one(&self, platform: &(impl Platform + ?Sized)) {
        if Waiters(self.waiters.load(Acquire)).unwoken() > 0 {
            self.wake_one(platform);
        }
    }

    #[cold]
    fn wake_one(&self, platform: &(impl Platform + ?Sized)) {
        if self.waiters.fetch_update(Acquire, Relaxed, |waiters| Waiters(waiters).with_one_woken()).is_ok() {
            self.sequence.0.fetch_add(1, Release);
            platform.wake_one(&self.sequence);
        }
    }

    /// Wakes every waiter. Call after a full barrier.
    #[inline]
    pub(crate) fn notify_all(&self, platform: &(impl Platform + ?Sized)) {
        if self.has_waiters() {
            self.sequence.0.fetch_add(1, Release);
            platform.wake_all(&self.sequence);
        }
    }
}
