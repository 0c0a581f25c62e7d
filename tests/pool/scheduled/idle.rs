//! A pool that waits for a timer costs nothing.

use std::sync::{Arc, Mutex, MutexGuard};

use ctlpool::{StdPlatform, WaitWord};

use super::*;

/// The system's platform, with a record of who sleeps on it.
#[derive(Clone, Default)]
struct Counting(Arc<Mutex<Sleeps>>);

#[derive(Default)]
struct Sleeps {
    wakeups: usize,
    /// The words of the threads that nobody has woken, and that are not about to time out.
    at_rest: Vec<usize>,
}

impl Platform for Counting {
    fn now(&self) -> Duration {
        StdPlatform.now()
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        let mut sleeps = self.0.lock().unwrap();
        if word.load() == expected && deadline.is_none_or(|deadline| deadline > self.now() + HOUR / 2) {
            sleeps.at_rest.push(address(word));
        }
        drop(sleeps);
        StdPlatform.wait(word, expected, deadline);
        self.rouse(word).wakeups += 1;
    }

    fn wake_all(&self, word: &WaitWord) {
        let _sleeps = self.rouse(word);
        StdPlatform.wake_all(word);
    }

    fn yield_now(&self) {
        StdPlatform.yield_now();
    }
}

fn address(word: &WaitWord) -> usize {
    std::ptr::from_ref(word).addr()
}

impl Counting {
    fn rouse(&self, word: &WaitWord) -> MutexGuard<'_, Sleeps> {
        let mut sleeps = self.0.lock().unwrap();
        sleeps.at_rest.retain(|&sleeper| sleeper != address(word));
        sleeps
    }

    fn wakeups(&self) -> usize {
        self.0.lock().unwrap().wakeups
    }

    /// Does `meanwhile` while `threads` sleep, and checks that they go on sleeping.
    /// Threads that polled would never come to rest.
    #[track_caller]
    fn assert_sleeps_through(&self, threads: usize, meanwhile: impl FnOnce()) {
        eventually(|| self.0.lock().unwrap().at_rest.len() == threads);
        let before = self.wakeups();
        meanwhile();
        stays(|| self.wakeups() == before);
    }
}

#[test]
fn a_timer_an_hour_away_causes_no_wakeups() {
    for core in cases([0, 1, 4]) {
        let platform = Counting::default();
        let pool = threads(core).platform(platform.clone()).build().unwrap();
        pool.prestart_core_threads();
        pool.schedule(HOUR, || ()).unwrap();
        platform.assert_sleeps_through(core.max(1), || ());
    }
}

#[test]
fn later_timers_come_and_go_without_waking_anybody() {
    let platform = Counting::default();
    let pool = threads(2).platform(platform.clone()).build().unwrap();
    pool.prestart_core_threads();
    pool.schedule(HOUR, || ()).unwrap();
    platform.assert_sleeps_through(2, || {
        assert!((0..1000).all(|_| pool.schedule(HOUR, || ()).unwrap().cancel()));
    });
}

#[test]
fn with_no_core_and_no_keep_alive_the_longest_delay_causes_no_spinning() {
    let platform = Counting::default();
    let pool = threads(0).keep_alive(Duration::ZERO).platform(platform.clone()).build().unwrap();
    let never = pool.schedule(Duration::MAX, || ()).unwrap();
    takes_at_least(MOMENT, || resolve(pool.schedule(MOMENT, || ()).unwrap())).unwrap();
    platform.assert_sleeps_through(1, || ());
    assert!(never.cancel());
    eventually(|| pool.stats().threads == 0);
}
