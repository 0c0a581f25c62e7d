//! A clock that tests move by hand.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Platform, WaitWord};

/// A [`Platform`] whose time stands still until it is advanced. Clones share one clock.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use std::time::Duration;
/// use ctlpool::{ManualClock, ScheduledPool};
///
/// let clock = ManualClock::new();
/// let pool = ScheduledPool::builder().platform(clock.clone()).build()?;
/// let tomorrow = pool.schedule(Duration::from_secs(86_400), || "good morning")?;
/// clock.advance(Duration::from_secs(86_400));
/// assert_eq!(tomorrow.join()?, "good morning");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    now: Mutex<Duration>,
    changed: Condvar,
}

impl ManualClock {
    /// A clock at zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the time on, and wakes the workers. It does not wait for the tasks that fall due.
    pub fn advance(&self, by: Duration) {
        let mut now = self.lock();
        *now = now.saturating_add(by);
        self.0.changed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, Duration> {
        self.0.now.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Platform for ManualClock {
    fn now(&self) -> Duration {
        *self.lock()
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        let sleeps_on =
            |now: &mut Duration| word.load() == expected && deadline.is_none_or(|deadline| *now < deadline);
        drop(self.0.changed.wait_while(self.lock(), sleeps_on));
    }

    fn wake_all(&self, _: &WaitWord) {
        self.advance(Duration::ZERO);
    }

    fn yield_now(&self) {
        std::thread::yield_now();
    }
}
