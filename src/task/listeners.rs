//! The wakers of those who want to know when a task is interrupted, by what can interrupt it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;

/// Something that can interrupt a task.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    /// The address of a cell or a pool.
    Address(usize),
    TimeLimit {
        list: usize,
        serial: u64,
    },
}

impl Source {
    pub(crate) fn at<T: ?Sized>(cell_or_pool: *const T) -> Self {
        Self::Address(cell_or_pool.addr())
    }
}

struct Listeners {
    /// By source, and the number of the listener.
    wakers: BTreeMap<(Source, u64), Waker>,
    last_number: u64,
}

fn listeners() -> MutexGuard<'static, Listeners> {
    static LISTENERS: Mutex<Listeners> = Mutex::new(Listeners { wakers: BTreeMap::new(), last_number: 0 });
    LISTENERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Wakes those who listen to `source`, which has just interrupted its tasks.
pub(crate) fn notify(source: Source) {
    let keys = (source, 0)..=(source, u64::MAX);
    // A waker may run a user's callback, so it is woken outside the lock.
    let wakers: Vec<_> = listeners().wakers.range(keys).map(|(_, waker)| waker.clone()).collect();
    wakers.into_iter().for_each(Waker::wake);
}

/// Keeps a waker under some sources, until this is dropped.
pub(super) struct Registration {
    sources: Vec<Source>,
    number: u64,
}

impl Registration {
    pub(super) fn new(sources: Vec<Source>, waker: &Waker) -> Self {
        let mut listeners = listeners();
        listeners.last_number += 1;
        let number = listeners.last_number;
        listeners.wakers.extend(sources.iter().map(|&source| ((source, number), waker.clone())));
        Self { sources, number }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut listeners = listeners();
        let wakers: Vec<_> =
            self.sources.iter().map(|&source| listeners.wakers.remove(&(source, self.number))).collect();
        drop(listeners);
        drop(wakers);
    }
}
