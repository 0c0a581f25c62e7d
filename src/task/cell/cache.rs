//! Where cells come from, and where they go when they are done.
//!
//! A thread that is the last to drop a handle keeps the cell for its next submission. That spares it
//! the allocator, and tells it which cells a batch will use next, so that they can be prefetched.

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::Cell;
use crate::tuning::{CACHED_CELLS, CELL_PREFETCH};

/// Asking an allocator for more than its usual alignment is several times slower than asking for
/// enough bytes to align a cell in.
const LAYOUT: Layout = {
    const USUAL: usize = 16;
    let Ok(layout) = Layout::from_size_align(size_of::<Cell>() + align_of::<Cell>() - USUAL, USUAL) else {
        unreachable!()
    };
    layout
};

thread_local! {
    static CACHE: RefCell<Vec<CellBox>> = const { RefCell::new(Vec::new()) };
}

/// How many bytes of its allocation come before a cell, to align it.
pub(super) struct Lead(u8);

/// Like a `Box<Cell>`.
pub(super) struct CellBox(NonNull<Cell>);

// SAFETY: it owns its cell, and all that a cell holds is `Send`.
unsafe impl Send for CellBox {}

impl CellBox {
    /// # Safety
    ///
    /// `make` puts the lead that it is given in the cell.
    #[inline]
    pub(super) unsafe fn new(make: impl FnOnce(Lead) -> Cell) -> Self {
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc(LAYOUT) }).unwrap_or_else(|| handle_alloc_error(LAYOUT));
        let lead = start.addr().get().wrapping_neg() % align_of::<Cell>();
        debug_assert!(lead + size_of::<Cell>() <= LAYOUT.size());
        // SAFETY: the layout has room for the longest lead, which aligns the cell.
        unsafe {
            let cell = start.add(lead).cast();
            cell.write(make(Lead(lead as u8)));
            Self(cell)
        }
    }

    /// A cached cell, and the address of the one that is due a few submissions later.
    #[inline]
    pub(super) fn cached() -> (Option<Self>, usize) {
        let take = |cache: &RefCell<Vec<Self>>| {
            let mut cache = cache.borrow_mut();
            let later = cache.get(cache.len().wrapping_sub(1 + CELL_PREFETCH));
            let later = later.map_or(0, |later| later.0.addr().get());
            (cache.pop(), later)
        };
        CACHE.try_with(take).unwrap_or_default()
    }

    /// Caches the cell, or frees it if the cache is full. It must hold no value and no waker.
    #[inline]
    pub(super) fn keep(self) {
        let _ = CACHE.try_with(|cache| {
            let mut cache = cache.borrow_mut();
            // Loom's cells must not outlive their run.
            if cache.len() < CACHED_CELLS && !cfg!(ctlpool_loom) && cache.try_reserve(1).is_ok() {
                cache.push(self);
            }
        });
    }

    #[inline]
    pub(super) fn into_raw(self) -> NonNull<Cell> {
        ManuallyDrop::new(self).0
    }

    /// # Safety
    ///
    /// The pointer is from `into_raw`, and nobody else uses it any more.
    #[inline]
    pub(super) unsafe fn from_raw(cell: NonNull<Cell>) -> Self {
        Self(cell)
    }
}

impl Deref for CellBox {
    type Target = Cell;

    #[inline]
    fn deref(&self) -> &Cell {
        // SAFETY: the cell is ours.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for CellBox {
    #[inline]
    fn deref_mut(&mut self) -> &mut Cell {
        // SAFETY: the cell is ours.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for CellBox {
    fn drop(&mut self) {
        // SAFETY: the cell is ours, and its lead goes back to the start of its allocation.
        unsafe {
            let start = self.0.cast::<u8>().sub(self.lead.0.into());
            self.0.drop_in_place();
            dealloc(start.as_ptr(), LAYOUT);
        }
    }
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
