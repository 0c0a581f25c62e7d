//! Spare memory, passed from the threads that free it to those that need it in batches.
//!
//! Cells and large closures are often allocated on one thread and freed on another, which general
//! allocators serve slowly, under a lock for each block.

use std::sync::Mutex;

/// What the threads' own stocks overflow into. Its lock is only ever tried, so that nobody waits
/// here for a stalled thread.
pub(super) struct Depot<T> {
    spare: Mutex<Vec<T>>,
    /// A thread's stock holds two of these, so that it seldom gives and takes in turn.
    batch_len: usize,
    most: usize,
}

impl<T> Depot<T> {
    pub(super) const fn new(batch_len: usize, most_batches: usize) -> Self {
        Self { spare: Mutex::new(Vec::new()), batch_len, most: batch_len * most_batches }
    }

    /// Takes the last item of a thread's `stock`, which is refilled if it is empty. It also shows
    /// the item that is due `ahead` takes later, for prefetching.
    #[inline]
    pub(super) fn take<'a>(&self, stock: &'a mut Vec<T>, ahead: usize) -> Option<(T, Option<&'a T>)> {
        if stock.is_empty() {
            self.refill(stock);
        }
        Some((stock.pop()?, stock.get(stock.len().wrapping_sub(ahead))))
    }

    /// Adds `item` to a thread's `stock`, or drops it if there is no room there or here.
    #[inline]
    pub(super) fn keep(&self, stock: &mut Vec<T>, item: T) {
        if stock.len() < stock.capacity() || self.make_room(stock) {
            stock.push(item);
        }
    }

    #[cold]
    fn refill(&self, stock: &mut Vec<T>) {
        if let Ok(mut spare) = self.spare.try_lock()
            && !spare.is_empty()
            && stock.try_reserve_exact(2 * self.batch_len).is_ok()
        {
            let left = spare.len().saturating_sub(self.batch_len);
            stock.extend(spare.drain(left..));
        }
    }

    #[cold]
    fn make_room(&self, stock: &mut Vec<T>) -> bool {
        if stock.is_empty() {
            return self.most > 0 && stock.try_reserve_exact(2 * self.batch_len).is_ok();
        }
        let Ok(mut spare) = self.spare.try_lock() else { return false };
        let has_room = spare.len() + self.batch_len <= self.most && spare.try_reserve(self.batch_len).is_ok();
        if has_room {
            spare.extend(stock.drain(stock.len() - self.batch_len..));
        }
        has_room
    }

    /// Gives what is here back to the allocator.
    pub(super) fn release(&self) {
        drop(self.spare.try_lock().map(|mut spare| std::mem::take(&mut *spare)));
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
