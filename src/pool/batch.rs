//! Quick items of a map that share one task, and can be parted again if one turns out to be slow.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::platform::SPINNER;
use crate::sync::Lock;

/// What one task of a map is given.
pub(super) enum Work<T, U> {
    Item(T),
    Batch(Arc<Batch<T, U>>),
}

impl<T, U> Work<T, U> {
    /// Returns the last result. A batch keeps the earlier ones.
    pub(super) fn run(self, function: &impl Fn(T) -> U) -> Option<U> {
        match self {
            Self::Item(item) => Some(function(item)),
            Self::Batch(batch) => batch.run(function),
        }
    }
}

/// A batch is queued with its first item, and takes more until a worker starts it. So no item is ever
/// held back from the pool, even if the read of the next one blocks.
#[repr(C)]
pub(super) struct Batch<T, U> {
    /// Whether more items may be about to come. It is a hint, for which a worker waits a moment.
    is_filling: AtomicBool,
    /// Keeps that worker's looks off the cache line that is being filled.
    gap: [u8; 64],
    content: Lock<Content<T, U>>,
}

pub(super) struct Content<T, U> {
    pub(super) unstarted: VecDeque<T>,
    pub(super) results: VecDeque<U>,
    is_started: bool,
}

impl<T, U> Batch<T, U> {
    pub(super) fn new(first: T, capacity: usize, may_spin: bool) -> Arc<Self> {
        let (mut unstarted, results) = (VecDeque::with_capacity(capacity), VecDeque::with_capacity(capacity));
        unstarted.push_back(first);
        let content = Lock::new(Content { unstarted, results, is_started: false });
        Arc::new(Self { is_filling: AtomicBool::new(may_spin), gap: [0; 64], content })
    }

    /// Gives the item back if the batch has started.
    #[inline]
    pub(super) fn add(&self, item: T) -> Result<(), T> {
        let mut content = self.content.lock();
        if content.is_started {
            return Err(item);
        }
        content.unstarted.push_back(item);
        Ok(())
    }

    pub(super) fn end_filling(&self) {
        self.is_filling.store(false, Relaxed);
    }

    /// Takes out all that it has. The item that is running, if any, is then its task's last.
    pub(super) fn take(&self) -> Content<T, U> {
        let empty = Content { unstarted: VecDeque::new(), results: VecDeque::new(), is_started: true };
        std::mem::replace(&mut self.content.lock(), empty)
    }

    fn run(&self, function: &impl Fn(T) -> U) -> Option<U> {
        if self.is_filling.load(Relaxed) {
            SPINNER.with(|spinner| spinner.spin(|| (!self.is_filling.load(Relaxed)).then_some(())));
        }
        let mut last = None;
        loop {
            let mut content = self.content.lock();
            content.is_started = true;
            let Some(item) = content.unstarted.pop_front() else { return last };
            if let Some(result) = last.take() {
                content.results.push_back(result);
            }
            drop(content);
            last = Some(function(item));
        }
    }
}
