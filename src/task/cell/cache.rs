//! The cells that a thread keeps for its next submissions.
//!
//! A thread that is the last to drop a handle keeps the cell. A batch of submissions and joins then
//! needs no allocator, which would more than double its cost. The cells are the thread's own, so
//! there is no lock, and dropping one pool does not touch those of another.

use std::cell::RefCell;

use super::Cell;
use crate::tuning::CACHED_CELLS;

thread_local! {
    #[expect(clippy::vec_box, reason = "the allocations are what is kept")]
    static CACHE: RefCell<Vec<Box<Cell>>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub(super) fn take() -> Option<Box<Cell>> {
    CACHE.try_with(|cache| cache.borrow_mut().pop()).ok()?
}

/// Caches the cell, or frees it if the cache is full. It must hold no value and no waker.
#[inline]
pub(super) fn keep(cell: Box<Cell>) {
    let _ = CACHE.try_with(|cache| {
        let mut cache = cache.borrow_mut();
        // Loom's cells must not outlive their run.
        if cache.len() < CACHED_CELLS && !cfg!(ctlpool_loom) && cache.try_reserve(1).is_ok() {
            cache.push(cell);
        }
    });
}

/// Frees the cells that this thread last used for `pool`.
pub(crate) fn release_cached_cells<H>(pool: &H) {
    let _ = CACHE.try_with(|cache| {
        let mut cache = cache.borrow_mut();
        // SAFETY: a cached cell belongs to this thread alone.
        cache.retain(|cell| !unsafe { cell.has_home(pool) });
        cache.shrink_to_fit();
    });
}
