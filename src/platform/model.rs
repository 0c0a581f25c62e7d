//! The futex as loom sees it. A missed wake-up shows as a deadlock.

use std::collections::VecDeque;
use std::time::Duration;

use loom::sync::{Condvar, Mutex};

use super::{Platform, WaitWord};
use crate::sync::Relaxed;

/// Stands in for the system. A wait with a deadline jumps the clock there and returns at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct StdPlatform;

#[derive(Default)]
struct Kernel {
    sleepers: Mutex<VecDeque<(usize, loom::thread::ThreadId)>>,
    woken: Condvar,
    clock: std::sync::Mutex<Duration>,
}

loom::lazy_static! {
    static ref KERNEL: Kernel = Kernel::default();
}

fn key(word: &WaitWord) -> usize {
    core::ptr::from_ref(word).addr()
}

impl StdPlatform {
    /// Call before a model spawns threads, so that the first use does not order them.
    pub(crate) fn boot() {
        Self.now();
    }

    fn wake(word: &WaitWord, mut count: usize) {
        KERNEL.sleepers.lock().unwrap().retain(|&(on, _)| {
            let wakes = on == key(word) && count > 0;
            count -= usize::from(wakes);
            !wakes
        });
        KERNEL.woken.notify_all();
    }
}

impl Platform for StdPlatform {
    fn now(&self) -> Duration {
        *KERNEL.clock.lock().unwrap()
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        if let Some(deadline) = deadline {
            let mut clock = KERNEL.clock.lock().unwrap();
            *clock = deadline.max(*clock);
            return;
        }
        let me = (key(word), loom::thread::current().id());
        let mut sleepers = KERNEL.sleepers.lock().unwrap();
        if word.0.load(Relaxed) == expected {
            sleepers.push_back(me);
            while sleepers.contains(&me) {
                sleepers = KERNEL.woken.wait(sleepers).unwrap();
            }
        }
    }

    fn wake_all(&self, word: &WaitWord) {
        Self::wake(word, usize::MAX);
    }

    fn wake_one(&self, word: &WaitWord) {
        Self::wake(word, 1);
    }

    fn yield_now(&self) {
        loom::thread::yield_now();
    }
}
