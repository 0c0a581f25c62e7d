//! Platforms that a test controls.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use ctlpool::static_pool::StaticWorker;
use ctlpool::{Platform, StdPlatform, WaitWord};

thread_local! {
    /// The core that this thread plays.
    pub static CORE: Cell<usize> = const { Cell::new(0) };
    static IN_INTERRUPT: Cell<bool> = const { Cell::new(false) };
}

/// Runs `handler` as an interrupt, in which [`Chip`] allows nothing but waking.
pub fn interrupt<T>(handler: impl FnOnce() -> T) -> T {
    IN_INTERRUPT.set(true);
    let result = handler();
    IN_INTERRUPT.set(false);
    result
}

/// Two cores with one signal each, and a clock that moves only when told.
pub struct Chip {
    clock: Mutex<Duration>,
    /// The address of the word that each core sleeps on.
    sleeps_on: Mutex<[Option<usize>; 2]>,
    signals: [Condvar; 2],
}

fn address(word: &WaitWord) -> usize {
    std::ptr::from_ref(word).addr()
}

impl Chip {
    pub const fn new() -> Self {
        Self {
            clock: Mutex::new(Duration::ZERO),
            sleeps_on: Mutex::new([None; 2]),
            signals: [const { Condvar::new() }; 2],
        }
    }

    pub fn advance(&self, by: Duration) {
        *self.clock.lock().unwrap() += by;
    }

    pub fn is_asleep(&self, core: usize) -> bool {
        self.sleeps_on.lock().unwrap()[core].is_some()
    }
}

impl Platform for Chip {
    fn now(&self) -> Duration {
        assert!(!IN_INTERRUPT.get(), "read the clock in an interrupt");
        *self.clock.lock().unwrap()
    }

    fn wait(&self, word: &WaitWord, expected: u32, _: Option<Duration>) {
        assert!(!IN_INTERRUPT.get(), "waited in an interrupt");
        let mut sleeps_on = self.sleeps_on.lock().unwrap();
        if word.load() == expected {
            let core = CORE.get();
            sleeps_on[core] = Some(address(word));
            drop(self.signals[core].wait_while(sleeps_on, |sleeps_on| sleeps_on[core].is_some()));
        }
    }

    fn wake_all(&self, word: &WaitWord) {
        for (sleeps_on, signal) in self.sleeps_on.lock().unwrap().iter_mut().zip(&self.signals) {
            if sleeps_on.take_if(|on| *on == address(word)).is_some() {
                signal.notify_one();
            }
        }
    }

    fn yield_now(&self) {
        assert!(!IN_INTERRUPT.get(), "yielded in an interrupt");
    }
}

/// A kernel whose threads take one pointer, and which can run out of them.
pub struct Rtos {
    pub is_out_of_threads: AtomicBool,
    pub started: AtomicUsize,
}

impl Rtos {
    pub const fn new() -> Self {
        Self { is_out_of_threads: AtomicBool::new(false), started: AtomicUsize::new(0) }
    }
}

impl Platform for Rtos {
    fn now(&self) -> Duration {
        StdPlatform.now()
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        StdPlatform.wait(word, expected, deadline);
    }

    fn wake_all(&self, word: &WaitWord) {
        StdPlatform.wake_all(word);
    }

    fn start_thread(&self, worker: StaticWorker) -> bool {
        if self.is_out_of_threads.load(SeqCst) {
            return false;
        }
        self.started.fetch_add(1, SeqCst);
        let argument = std::sync::atomic::AtomicPtr::new(worker.into_raw());
        // SAFETY: the pointer came from `into_raw`.
        std::thread::spawn(move || unsafe { StaticWorker::from_raw(argument.into_inner()) }.run());
        true
    }
}
