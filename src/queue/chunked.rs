//! An array in chunks of a fixed size.
//!
//! It takes and frees memory one chunk at a time, so its size follows its length, and no operation
//! copies the items while a queue's lock is held. Each chunk also has a lower bound on the start
//! deadlines of its tasks, so that a search for expired tasks can skip most chunks.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use super::deadline::{NEVER, Nanos};

pub(super) const CHUNK_LEN: usize = 256;

struct Chunk<T> {
    items: Vec<T>,
    earliest_deadline: Nanos,
}

pub(super) struct Chunked<T> {
    /// Full chunks, then at most one that is partly full, then at most one that is empty. Keeping
    /// the empty one spares the allocator when the length hovers around the end of a chunk.
    chunks: VecDeque<Chunk<T>>,
    len: usize,
}

impl<T> Default for Chunked<T> {
    fn default() -> Self {
        Self { chunks: VecDeque::new(), len: 0 }
    }
}

impl<T> Chunked<T> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&T> {
        self.chunks.get(index / CHUNK_LEN)?.items.get(index % CHUNK_LEN)
    }

    /// Makes room for one `push`. Returns false if memory cannot be had.
    #[inline]
    pub(super) fn reserve(&mut self) -> bool {
        self.len < self.chunks.len() * CHUNK_LEN || self.grow()
    }

    #[cold]
    fn grow(&mut self) -> bool {
        let mut items = Vec::new();
        let has_memory = items.try_reserve_exact(CHUNK_LEN).is_ok() && self.chunks.try_reserve(1).is_ok();
        if has_memory {
            self.chunks.push_back(Chunk { items, earliest_deadline: NEVER });
        }
        has_memory
    }

    /// Appends an item, for which the caller has reserved room.
    #[inline]
    pub(super) fn push(&mut self, item: T) -> &mut T {
        let items = &mut self.chunks[self.len / CHUNK_LEN].items;
        self.len += 1;
        items.push(item);
        items.last_mut().expect("it was just pushed")
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        if self.len.is_multiple_of(CHUNK_LEN) {
            self.chunks.truncate(self.len / CHUNK_LEN + 1);
            self.shrink_directory();
        }
        self.chunks[self.len / CHUNK_LEN].items.pop()
    }

    /// Drops the items of the first chunk. The indices of all others fall by `CHUNK_LEN`.
    pub(super) fn drop_first_chunk(&mut self) {
        let Some(Chunk { mut items, .. }) = self.chunks.pop_front() else { return };
        self.len -= items.len();
        if self.chunks.is_empty() {
            items.clear();
            self.chunks.push_back(Chunk { items, earliest_deadline: NEVER });
        }
        self.shrink_directory();
    }

    #[cold]
    fn shrink_directory(&mut self) {
        let ample = 2 * (self.chunks.len() + 2);
        if self.chunks.capacity() > 2 * ample {
            self.chunks.shrink_to(ample);
        }
    }

    /// Notes the deadline of an item that has been put at `index`.
    #[inline]
    pub(super) fn note_deadline(&mut self, index: usize, deadline: Nanos) {
        if deadline != NEVER {
            let earliest = &mut self.chunks[index / CHUNK_LEN].earliest_deadline;
            *earliest = deadline.min(*earliest);
        }
    }

    /// No item has a deadline before this.
    pub(super) fn earliest_deadline(&self) -> Nanos {
        self.chunks.iter().map(|chunk| chunk.earliest_deadline).min().unwrap_or(NEVER)
    }

    /// The indices, in rising order, of the items whose deadlines are before `now`. The caller must
    /// remove those, because the chunks' bounds no longer allow for them.
    pub(super) fn expired(&mut self, now: Nanos, deadline_of: impl Fn(&T) -> Nanos) -> Vec<usize> {
        let mut expired = Vec::new();
        for (number, chunk) in self.chunks.iter_mut().enumerate() {
            if chunk.earliest_deadline >= now {
                continue;
            }
            chunk.earliest_deadline = NEVER;
            for (offset, deadline) in chunk.items.iter().map(&deadline_of).enumerate() {
                if deadline < now {
                    expired.push(number * CHUNK_LEN + offset);
                } else {
                    chunk.earliest_deadline = deadline.min(chunk.earliest_deadline);
                }
            }
        }
        expired
    }
}

impl<T> Index<usize> for Chunked<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.chunks[index / CHUNK_LEN].items[index % CHUNK_LEN]
    }
}

impl<T> IndexMut<usize> for Chunked<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.chunks[index / CHUNK_LEN].items[index % CHUNK_LEN]
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
