//! The platform of programs that have `std`.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::{Platform, StaticWorker, WaitWord};

/// The operating system's clock and scheduler.
///
/// On Linux, Android and Windows, threads sleep on a futex, so waking one takes no lock and nothing
/// allocates. Elsewhere they sleep in `parking_lot_core`, which does both.
///
/// Windows ends a timed wait on a tick of its timer, by default every 15.6 ms. Timers and time-outs
/// may be that much late there, but are never early.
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

#[cfg_attr(
    all(any(target_os = "linux", target_os = "android", windows), not(ctlpool_portable)),
    path = "futex.rs"
)]
#[cfg_attr(
    any(not(any(target_os = "linux", target_os = "android", windows)), ctlpool_portable),
    path = "portable.rs"
)]
mod system;
