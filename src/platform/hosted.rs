//! The platform of programs that have `std`.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::{Platform, StaticWorker, WaitWord};

/// The operating system's clock and scheduler, with futexes on Linux and `parking_lot_core`
/// elsewhere.
#[derive(Clone, Copy, Debug, Default)]
pub struct StdPlatform;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

impl Platform for StdPlatform {
    fn now(&self) -> Duration {
        EPOCH.elapsed()
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        let deadline = deadline.and_then(|deadline| EPOCH.checked_add(deadline));
        if deadline.is_none_or(|deadline| Instant::now() < deadline) {
            system::wait(word, expected, deadline);
        }
    }

    fn wake_all(&self, word: &WaitWord) {
        system::wake_all(word);
    }

    fn wake_one(&self, word: &WaitWord) {
        system::wake_one(word);
    }

    fn nap(&self) {
        std::thread::sleep(Duration::from_micros(50));
    }

    fn yield_now(&self) {
        std::thread::yield_now();
    }

    fn start_thread(&self, worker: StaticWorker) -> bool {
        std::thread::Builder::new().spawn(move || worker.run()).is_ok()
    }
}

// Every error here (a changed word, a signal, a time-out) means "look again", as callers do.
#[cfg(all(target_os = "linux", not(ctlpool_portable)))]
mod system {
    use rustix::thread::futex::{self, Flags, Timespec};

    use super::{Instant, WaitWord};

    pub(super) fn wait(word: &WaitWord, expected: u32, deadline: Option<Instant>) {
        let limit = deadline.and_then(|deadline| Timespec::try_from(deadline - Instant::now()).ok());
        let _ = futex::wait(&word.0, Flags::PRIVATE, expected, limit.as_ref());
    }

    pub(super) fn wake_one(word: &WaitWord) {
        let _ = futex::wake(&word.0, Flags::PRIVATE, 1);
    }

    pub(super) fn wake_all(word: &WaitWord) {
        let _ = futex::wake(&word.0, Flags::PRIVATE, i32::MAX.cast_unsigned());
    }
}

#[cfg(any(not(target_os = "linux"), ctlpool_portable))]
#[path = "portable.rs"]
mod system;
