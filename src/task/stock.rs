//! Memory that is allocated once, and lent out a block at a time without a lock.
//!
//! A [`Lease`] is like a `Box`. Its block is claimed by one compare-and-swap and given back by one
//! swap, both on the block's own cache line. The blocks are tried in order, which is also the order in
//! which a FIFO queue gives them back, so the first try nearly always succeeds.
//!
//! A lease may outlive its [`Stock`], as a task may outlive its pool. Counting every lease would make
//! all threads write to one word. So leases are counted only when the stock is dropped: it marks each
//! block that is still lent as orphaned, and leaves it a reference to the memory.

#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::sync::{AcqRel, Acquire, AtomicU32, Relaxed, UnsafeCell};
use crate::tuning::{STOCK_PREFETCH, STOCK_TRIES};

const FREE: u32 = 0;
const LENT: u32 = 1;
const ORPHANED: u32 = 2;

#[repr(C, align(64))]
struct Block<T> {
    state: AtomicU32,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: the state gives the value one owner at a time.
unsafe impl<T: Send> Sync for Block<T> {}

struct Memory<T> {
    /// The block to try first. It is only a hint, so loom need not see it.
    next: crossbeam_utils::CachePadded<std::sync::atomic::AtomicUsize>,
    blocks: Box<[Block<T>]>,
}

pub(crate) struct Stock<T>(Arc<Memory<T>>);

/// Owns a value in a block of a stock.
pub(crate) struct Lease<T> {
    block: NonNull<Block<T>>,
    /// From `Arc::as_ptr`. The lease owns a reference once its block is orphaned.
    memory: *const Memory<T>,
}

// SAFETY: a lease owns its value, and the memory is `Sync`.
unsafe impl<T: Send> Send for Lease<T> {}

impl<T> Stock<T> {
    /// A stock of `len` blocks, at least one, unless there is no memory for it.
    pub(crate) fn new(len: usize) -> Option<Self> {
        let mut blocks = Vec::new();
        blocks.try_reserve_exact(len).ok()?;
        blocks.resize_with(len, || Block {
            state: AtomicU32::new(FREE),
            value: UnsafeCell::new(MaybeUninit::uninit()),
        });
        Some(Self(Arc::new(Memory { next: Default::default(), blocks: blocks.into() })))
    }

    /// Moves `value` into a block, or gives it back if it finds none free.
    #[inline]
    pub(crate) fn lend(&self, value: T) -> Result<Lease<T>, T> {
        let Some(block) = self.claim() else { return Err(value) };
        // SAFETY: we have claimed the block.
        block.value.with_mut(|place| unsafe { place.cast::<T>().write(value) });
        Ok(Lease { block: block.into(), memory: Arc::as_ptr(&self.0) })
    }

    /// Tells how many references to the memory there are, even once the stock is gone.
    #[cfg(all(test, ctlpool_loom))]
    pub(crate) fn count_holders(&self) -> impl Fn() -> usize + use<T> {
        let memory = Arc::downgrade(&self.0);
        move || memory.strong_count()
    }

    #[inline]
    fn claim(&self) -> Option<&Block<T>> {
        let Memory { next, blocks } = &*self.0;
        let mut index = next.load(Relaxed);
        for tries in 0..STOCK_TRIES.min(blocks.len()) {
            // Acquires the last holder's reading of the value, from `into_inner`.
            if blocks[index].state.compare_exchange(FREE, LENT, Acquire, Relaxed).is_ok() {
                next.store(if index + 1 < blocks.len() { index + 1 } else { 0 }, Relaxed);
                prefetch(blocks.as_ptr().wrapping_add(index + STOCK_PREFETCH));
                return Some(&blocks[index]);
            }
            // Lent blocks come in runs as long as the queue. Jumps by the golden ratio leave a run at
            // once, and spread the tries evenly.
            index = (index + blocks.len() / 34 * 21 + tries + 1) % blocks.len();
        }
        None
    }
}

/// Starts to fetch a block for writing. Another processor had it last, and waiting for its cache lines
/// when they are needed would take a third of a watched task's time.
#[inline(always)]
fn prefetch<T>(block: *const Block<T>) {
    for offset in (0..size_of::<Block<T>>()).step_by(align_of::<Block<T>>()) {
        let _line = block.cast::<u8>().wrapping_add(offset);
        // SAFETY: a prefetch has no effect that a program can see, whatever the address.
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, preserves_flags, readonly));
        }
    }
}

impl<T> Drop for Stock<T> {
    fn drop(&mut self) {
        for block in self.0.blocks.iter().filter(|block| block.state.load(Acquire) == LENT) {
            let reference = Arc::clone(&self.0);
            if block.state.swap(ORPHANED, AcqRel) == LENT {
                std::mem::forget(reference);
            }
        }
    }
}

impl<T> Lease<T> {
    /// Takes the value out, and gives the block back.
    #[inline]
    pub(crate) fn into_inner(self) -> T {
        // SAFETY: the lease is not dropped.
        unsafe { ManuallyDrop::new(self).end() }
    }

    /// # Safety
    ///
    /// The lease is not used afterwards.
    #[inline]
    unsafe fn end(&mut self) -> T {
        let block = self.block.as_ptr();
        // SAFETY: the memory lives while the block is lent, and the value is ours. If the block is
        // orphaned, the stock has left us a reference.
        unsafe {
            let value = (*block).value.with_mut(|value| value.cast::<T>().read());
            if (*block).state.swap(FREE, AcqRel) == ORPHANED {
                Arc::decrement_strong_count(self.memory);
            }
            value
        }
    }
}

impl<T> Deref for Lease<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the memory lives while the block is lent, and the value is ours.
        unsafe { self.block.as_ref().value.with(|value| (*value).assume_init_ref()) }
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        // SAFETY: this is the end of the lease.
        drop(unsafe { self.end() });
    }
}
