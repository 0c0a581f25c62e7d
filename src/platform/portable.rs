//! Waiting on a word where there is no futex with a time-out.

#![allow(unsafe_code)]

use parking_lot_core::{DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN, park, unpark_all, unpark_one};

use super::{Instant, WaitWord};

fn key(word: &WaitWord) -> usize {
    core::ptr::from_ref(word).addr()
}

pub(super) fn wait(word: &WaitWord, expected: u32, deadline: Option<Instant>) {
    let unchanged = || word.load() == expected;
    // SAFETY: the key is the address of our own word, and no callback panics or parks.
    unsafe { park(key(word), unchanged, || (), |_, _| (), DEFAULT_PARK_TOKEN, deadline) };
}

pub(super) fn wake_one(word: &WaitWord) {
    // SAFETY: as in `wait`.
    unsafe { unpark_one(key(word), |_| DEFAULT_UNPARK_TOKEN) };
}

pub(super) fn wake_all(word: &WaitWord) {
    // SAFETY: as in `wait`.
    unsafe { unpark_all(key(word), DEFAULT_UNPARK_TOKEN) };
}
