//! The futex as loom sees it. A missed wake-up shows as a deadlock.

use std::sync::Mutex;
use std::time::Duration;

use loom::thread::{self, Thread};

use super::{Platform, WaitWord};
use crate::sync::Relaxed;

/// Stands in for the system. A wait with a deadline jumps the clock there and returns at once,
/// unless the deadline is an hour or more on that clock: such a wait lasts until it is woken.
#[derive(Clone, Copy, Debug, Default)]
pub struct StdPlatform;

const OUT_OF_REACH: Duration = Duration::from_secs(3600);

/// Its locks are not loom's, so that using them orders no threads.
#[derive(Default)]
struct Kernel {
    sleepers: Mutex<Vec<(usize, Thread)>>,
    clock: Mutex<Duration>,
}

loom::lazy_static! {
    static ref KERNEL: Kernel = Kernel::default();
}

fn key(word: &WaitWord) -> usize {
    core::ptr::from_ref(word).addr()
}

/// Lets loom switch threads, and reads the newest value without acquiring anything.
fn enter_kernel(word: &WaitWord) -> u32 {
    let (Ok(value) | Err(value)) = word.0.compare_exchange(u32::MAX, u32::MAX, Relaxed, Relaxed);
    value
}

impl StdPlatform {
    /// Call before a model spawns threads, so that the first use does not order them.
    #[cfg(test)]
    pub(crate) fn boot() {
        Self.now();
    }

    fn wake(word: &WaitWord, count: usize) {
        enter_kernel(word);
        let mut sleepers = KERNEL.sleepers.lock().unwrap();
        sleepers
            .extract_if(.., |(on, _)| *on == key(word))
            .take(count)
            .for_each(|(_, thread)| thread.unpark());
    }
}

impl Platform for StdPlatform {
    fn now(&self) -> Duration {
        *KERNEL.clock.lock().unwrap()
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        match deadline.filter(|&deadline| deadline < OUT_OF_REACH) {
            Some(deadline) if deadline <= self.now() => thread::yield_now(),
            Some(deadline) => *KERNEL.clock.lock().unwrap() = deadline,
            None if enter_kernel(word) == expected => {
                KERNEL.sleepers.lock().unwrap().push((key(word), thread::current()));
                thread::park();
            }
            None => {}
        }
    }

    fn wake_all(&self, word: &WaitWord) {
        Self::wake(word, usize::MAX);
    }

    fn wake_one(&self, word: &WaitWord) {
        Self::wake(word, 1);
    }

    fn yield_now(&self) {
        thread::yield_now();
    }
}
