//! Memory for closures that do not fit a slot, passed back from workers to submitters in batches.
//!
//! Such a closure is allocated on one thread and freed on another, which general allocators serve
//! slowly, under a lock for each block. Here a thread gathers the blocks that it frees, and hands
//! over a batch at a time.

#![allow(unsafe_code)]

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::Mutex;

use crate::sync::prefetch;

/// Blocks come in this many sizes, each twice the last. Larger values go to the allocator.
const SIZES: usize = 5;
const SMALLEST: usize = 64;
const ALIGNMENT: usize = 16;
const BATCH_LEN: usize = 32;
/// Enough for what a queue of the default size frees at once.
const MOST_BATCHES: usize = 40;
/// How many blocks ahead to fetch. The last thread to have them was another.
const PREFETCH_AHEAD: usize = 2;

/// Free blocks of one size.
struct Batch {
    layout: Layout,
    blocks: Vec<NonNull<u8>>,
}

// SAFETY: a batch owns its blocks, and they hold no value.
unsafe impl Send for Batch {}

impl Drop for Batch {
    fn drop(&mut self) {
        // SAFETY: each block was allocated with this layout.
        self.blocks.iter().for_each(|block| unsafe { dealloc(block.as_ptr(), self.layout) });
    }
}

thread_local! {
    static IN_HAND: RefCell<[Option<Batch>; SIZES]> = const { RefCell::new([const { None }; SIZES]) };
}

/// Full batches. Its locks are only ever tried, so that nobody waits here for a stalled thread.
static DEPOT: [Mutex<Vec<Batch>>; SIZES] = [const { Mutex::new(Vec::new()) }; SIZES];

/// The size that a `T` is kept in, if any, and the layout that it is allocated with.
const fn block_for<T>() -> (Option<usize>, Layout) {
    let bytes = if size_of::<T>() < SMALLEST { SMALLEST } else { size_of::<T>() };
    let size = (bytes.next_power_of_two() / SMALLEST).ilog2() as usize;
    let is_kept = size < SIZES && align_of::<T>() <= ALIGNMENT;
    let layout = if is_kept {
        Layout::from_size_align(SMALLEST << size, ALIGNMENT)
    } else {
        Layout::from_size_align(bytes, align_of::<T>())
    };
    let Ok(layout) = layout else { panic!("this task is too large to allocate") };
    (if is_kept { Some(size) } else { None }, layout)
}

fn take(size: usize, bytes_used: usize) -> Option<NonNull<u8>> {
    let take = |in_hand: &RefCell<[Option<Batch>; SIZES]>| {
        let batch = &mut in_hand.borrow_mut()[size];
        if batch.as_ref().is_none_or(|batch| batch.blocks.is_empty()) {
            *batch = Some(DEPOT[size].try_lock().ok()?.pop()?);
        }
        let blocks = &mut batch.as_mut()?.blocks;
        if let Some(later) = blocks.get(blocks.len().wrapping_sub(1 + PREFETCH_AHEAD)) {
            (0..bytes_used)
                .step_by(SMALLEST)
                .for_each(|offset| prefetch(later.as_ptr().wrapping_add(offset)));
        }
        blocks.pop()
    };
    IN_HAND.try_with(take).ok()?
}

/// Returns false if the block is still the caller's.
fn keep(block: NonNull<u8>, size: usize, layout: Layout) -> bool {
    let keep = |in_hand: &RefCell<[Option<Batch>; SIZES]>| {
        let batch = &mut in_hand.borrow_mut()[size];
        if batch.as_ref().is_some_and(|batch| batch.blocks.len() == BATCH_LEN) {
            let mut depot = DEPOT[size].try_lock().ok().filter(|depot| depot.len() < MOST_BATCHES)?;
            depot.try_reserve(1).ok()?;
            depot.extend(batch.take());
        }
        let blocks = &mut batch.get_or_insert_with(|| Batch { layout, blocks: Vec::new() }).blocks;
        blocks.try_reserve_exact(BATCH_LEN - blocks.len()).ok().map(|()| blocks.push(block))
    };
    IN_HAND.try_with(keep).is_ok_and(|kept| kept.is_some())
}

/// Gives the blocks of this thread and of the depot back to the allocator.
pub(super) fn release() {
    let _ = IN_HAND.try_with(RefCell::take);
    DEPOT.iter().filter_map(|depot| depot.try_lock().ok()).for_each(|mut depot| *depot = Vec::new());
}

/// Like a `Box`, but dropping it leaks the value.
pub(super) struct Block<T>(NonNull<T>);

impl<T> Block<T> {
    #[inline]
    pub(super) fn new(value: T) -> Self {
        let (size, layout) = const { block_for::<T>() };
        // SAFETY: the layout is not empty.
        let allocate =
            || NonNull::new(unsafe { alloc(layout) }).unwrap_or_else(|| handle_alloc_error(layout));
        let block = size.and_then(|size| take(size, size_of::<T>())).unwrap_or_else(allocate).cast();
        // SAFETY: the block is ours, and is large and aligned enough.
        unsafe { block.write(value) };
        Self(block)
    }

    #[inline]
    pub(super) fn as_ptr(&self) -> *const T {
        self.0.as_ptr()
    }

    #[inline]
    pub(super) fn into_inner(self) -> T {
        let (size, layout) = const { block_for::<T>() };
        // SAFETY: the block holds our value, and is not used again.
        let value = unsafe { self.0.read() };
        if !size.is_some_and(|size| keep(self.0.cast(), size, layout)) {
            // SAFETY: the block is still ours, and was allocated with this layout.
            unsafe { dealloc(self.0.as_ptr().cast(), layout) };
        }
        value
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
