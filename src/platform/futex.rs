//! Waiting on a word where the system has a futex with a time-out.
//!
//! `atomic-wait` has no timed wait, so that one is the system's own call. It must be the call that
//! `atomic-wait` pairs its wakes with: a private `FUTEX_WAIT` on Linux and Android, and
//! `WaitOnAddress` on Windows.
//!
//! Every way for a wait to end (a changed word, a signal, a time-out) means "look again". Callers
//! do that, and read the clock too, so a wait that times out early does no harm.

#![cfg_attr(windows, allow(unsafe_code))]

use super::{Duration, Instant, WaitWord};

pub(super) fn wait(word: &WaitWord, expected: u32, deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => wait_for(word, expected, deadline.saturating_duration_since(Instant::now())),
        None => atomic_wait::wait(&word.0, expected),
    }
}

pub(super) fn wake_one(word: &WaitWord) {
    atomic_wait::wake_one(&word.0);
}

pub(super) fn wake_all(word: &WaitWord) {
    atomic_wait::wake_all(&word.0);
}

#[cfg(not(windows))]
fn wait_for(word: &WaitWord, expected: u32, limit: Duration) {
    use rustix::thread::futex::{self, Flags, Timespec};

    let _ = futex::wait(&word.0, Flags::PRIVATE, expected, Timespec::try_from(limit).ok().as_ref());
}

#[cfg(windows)]
fn wait_for(word: &WaitWord, expected: u32, limit: Duration) {
    use windows_sys::Win32::System::Threading::WaitOnAddress;

    /// About 49 days. One more would mean for ever.
    const MOST_MILLIS: u32 = u32::MAX - 1;
    // Rounding down would turn the last millisecond of every wait into a busy loop.
    let millis = limit.as_nanos().div_ceil(1_000_000).min(MOST_MILLIS.into()) as u32;
    // SAFETY: both pointers are to a `u32` that outlives the call.
    unsafe { WaitOnAddress(word.0.as_ptr().cast(), (&raw const expected).cast(), size_of::<u32>(), millis) };
}
