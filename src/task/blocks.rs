//! Memory for closures that do not fit a slot, in a few sizes that are used again.

#![allow(unsafe_code)]

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::depot::Depot;
use crate::sync::prefetch;

/// Blocks come in this many sizes, each twice the last. Larger values go to the allocator.
const SIZES: usize = 5;
const SMALLEST: usize = 64;
const ALIGNMENT: usize = 16;
/// How many blocks ahead to fetch. The last thread to have them was another.
const PREFETCH_AHEAD: usize = 2;

/// A block that holds no value.
struct Spare {
    block: NonNull<u8>,
    size: usize,
}

// SAFETY: it owns its block.
unsafe impl Send for Spare {}

impl Drop for Spare {
    fn drop(&mut self) {
        // SAFETY: the block was allocated with this layout.
        unsafe { dealloc(self.block.as_ptr(), layout_of(self.size)) };
    }
}

thread_local! {
    static STOCKS: RefCell<[Vec<Spare>; SIZES]> = const { RefCell::new([const { Vec::new() }; SIZES]) };
}

/// Each has room for what a queue of the default size frees at once.
static DEPOTS: [Depot<Spare>; SIZES] = [const { Depot::new(32, 40) }; SIZES];

const fn layout_of(size: usize) -> Layout {
    let Ok(layout) = Layout::from_size_align(SMALLEST << size, ALIGNMENT) else { unreachable!() };
    layout
}

/// The size that a `T` is kept in, if any, and the layout that it is allocated with.
const fn block_for<T>() -> (Option<usize>, Layout) {
    let bytes = if size_of::<T>() < SMALLEST { SMALLEST } else { size_of::<T>() };
    let size = (bytes.next_power_of_two() / SMALLEST).ilog2() as usize;
    if size < SIZES && align_of::<T>() <= ALIGNMENT {
        return (Some(size), layout_of(size));
    }
    let Ok(layout) = Layout::from_size_align(bytes, align_of::<T>()) else {
        panic!("this task is too large to allocate")
    };
    (None, layout)
}

/// A block, and the address of the one that is due a few submissions later.
#[inline]
fn take(size: usize) -> Option<(NonNull<u8>, usize)> {
    let take = move |stocks: &RefCell<[Vec<Spare>; SIZES]>| {
        let stock = &mut stocks.borrow_mut()[size];
        let (spare, later) = DEPOTS[size].take(stock, PREFETCH_AHEAD)?;
        Some((ManuallyDrop::new(spare).block, later.map_or(0, |later| later.block.addr().get())))
    };
    STOCKS.try_with(take).ok()?
}

#[inline]
fn keep(spare: Spare) {
    let _ =
        STOCKS.try_with(move |stocks| DEPOTS[spare.size].keep(&mut stocks.borrow_mut()[spare.size], spare));
}

/// Gives the blocks of this thread and of the depots back to the allocator.
pub(super) fn release() {
    let _ = STOCKS.try_with(RefCell::take);
    DEPOTS.iter().for_each(Depot::release);
}

/// Like a `Box`, but dropping it leaks the value.
pub(super) struct Block<T> {
    value: NonNull<T>,
    /// The address of a block that the submitter was to use soon after this one. It is only prefetched.
    later: usize,
}

/// Fetches every cache line of the `T` at `address`, unless that is zero.
#[inline]
fn prefetch_whole<T>(address: usize) {
    const LINE: usize = 64;
    if address != 0 {
        let offsets = (0..size_of::<T>()).step_by(LINE).chain([size_of::<T>().saturating_sub(1)]);
        offsets.for_each(|offset| prefetch(std::ptr::without_provenance::<u8>(address + offset)));
    }
}

impl<T> Block<T> {
    #[inline]
    pub(super) fn new(value: T) -> Self {
        // Nothing here unwinds. A value that needs no drop can be built in the block, without a copy.
        let value = ManuallyDrop::new(value);
        let (size, layout) = const { block_for::<T>() };
        // SAFETY: the layout is not empty.
        let allocate =
            || NonNull::new(unsafe { alloc(layout) }).unwrap_or_else(|| handle_alloc_error(layout));
        let (block, later) = size.and_then(take).unwrap_or_else(|| (allocate(), 0));
        prefetch_whole::<T>(later);
        let block = block.cast();
        // SAFETY: the block is ours, and is large and aligned enough.
        unsafe { block.write(ManuallyDrop::into_inner(value)) };
        Self { value: block, later }
    }

    #[inline]
    pub(super) fn as_ptr(&self) -> *const T {
        self.value.as_ptr()
    }

    #[inline]
    pub(super) fn into_inner(self) -> T {
        let (size, layout) = const { block_for::<T>() };
        prefetch_whole::<T>(self.later);
        // SAFETY: the block holds our value, and is not used again.
        let value = unsafe { self.value.read() };
        match size {
            Some(size) => keep(Spare { block: self.value.cast(), size }),
            // SAFETY: the block is ours, and was allocated with this layout.
            None => unsafe { dealloc(self.value.as_ptr().cast(), layout) },
        }
        value
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
