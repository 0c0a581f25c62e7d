//! Values of many sizes and alignments, with and without a destructor, that check themselves.

use std::sync::{Mutex, MutexGuard};
use std::{mem, ptr, thread};

use ctlpool::Job;

use super::stage::panic_quietly;

/// All that a value can tell about itself, even if it has no size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag {
    size: usize,
    align: usize,
    pub has_destructor: bool,
    pub seed: u8,
}

impl Tag {
    pub fn panics_when_dropped(self) -> bool {
        self.has_destructor && self.seed % 8 == 7
    }
}

/// A static, because the values have no room for a reference. So one sequence runs at a time.
pub fn ledger() -> MutexGuard<'static, Ledger> {
    static LEDGER: Mutex<Ledger> =
        Mutex::new(Ledger { live: Vec::new(), ran: Vec::new(), faults: Vec::new() });
    LEDGER.lock().unwrap()
}

pub struct Ledger {
    /// The values that have a destructor, and have not been dropped.
    pub live: Vec<Tag>,
    pub ran: Vec<Tag>,
    /// Not panics, which the pool would catch.
    pub faults: Vec<(&'static str, Tag)>,
}

pub trait Payload: Job {
    fn new(seed: u8) -> Self;

    /// Checks the bytes and the address.
    fn tag(&self) -> Tag;

    fn note_run(&self) {
        let tag = self.tag();
        ledger().ran.push(tag);
    }
}

/// `N` bytes that count up from a seed, aligned like `A`.
pub struct Plain<A, const N: usize>([A; 0], [u8; N]);

impl<A: Send + 'static, const N: usize> Payload for Plain<A, N> {
    fn new(seed: u8) -> Self {
        Self([], std::array::from_fn(|index| seed.wrapping_add(index as u8)))
    }

    fn tag(&self) -> Tag {
        inspect(&self.1, std::hint::black_box(ptr::from_ref(self)).addr(), mem::align_of::<Self>())
    }
}

fn inspect(bytes: &[u8], address: usize, align: usize) -> Tag {
    let tag =
        Tag { size: bytes.len(), align, has_destructor: false, seed: bytes.first().copied().unwrap_or(0) };
    if !address.is_multiple_of(align) || bytes.windows(2).any(|pair| pair[1] != pair[0].wrapping_add(1)) {
        ledger().faults.push(("misaligned or overwritten", tag));
    }
    tag
}

impl<A: Send + 'static, const N: usize> Job for Plain<A, N> {
    fn run(self) {
        self.note_run();
    }
}

/// `P` with a destructor.
pub struct Owned<P: Payload>(P);

impl<P: Payload> Payload for Owned<P> {
    fn new(seed: u8) -> Self {
        let owned = Self(P::new(seed));
        let tag = owned.tag();
        ledger().live.push(tag);
        owned
    }

    fn tag(&self) -> Tag {
        Tag { has_destructor: true, ..self.0.tag() }
    }
}

impl<P: Payload> Job for Owned<P> {
    fn run(self) {
        self.note_run();
    }
}

impl<P: Payload> Drop for Owned<P> {
    fn drop(&mut self) {
        bury(self.tag());
    }
}

fn bury(tag: Tag) {
    let mut ledger = ledger();
    match ledger.live.iter().position(|&live| live == tag) {
        Some(index) => _ = ledger.live.swap_remove(index),
        None => ledger.faults.push(("dropped twice", tag)),
    }
    drop(ledger);
    if tag.panics_when_dropped() && !thread::panicking() {
        panic_quietly();
    }
}

#[repr(align(16))]
pub struct Align16;

#[repr(align(256))]
pub struct Align256;
