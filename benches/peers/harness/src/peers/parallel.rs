//! The peers of `join` and `map`.

use std::ops::Range;

use pariter::IteratorExt;
use rayon::prelude::*;

use crate::Shape;
use crate::pool::{Join, MapInOrder, Mapper};

impl Join for rayon::ThreadPool {
    fn enter<R: Send>(&self, root: impl FnOnce() -> R + Send) -> R {
        self.install(root)
    }

    #[inline]
    fn join<R: Send>(&self, a: impl FnOnce() -> R + Send, b: impl FnOnce() -> R + Send) -> (R, R) {
        rayon::join(a, b)
    }
}

/// Rayon has no ordered stream. Its users collect a chunk at a time, which waits for the slowest item.
impl MapInOrder for rayon::ThreadPool {
    fn map_in_order(&self, mut items: Range<u64>, map: impl Mapper, mut consume: impl FnMut(u64)) {
        while !items.is_empty() {
            let chunk: Vec<_> = items.by_ref().take(1024).collect();
            let results: Vec<_> = self.install(|| chunk.into_par_iter().map(map).collect());
            results.into_iter().for_each(&mut consume);
        }
    }
}

/// Starts threads for each stream.
pub struct Pariter {
    threads: usize,
}

pub fn pariter(shape: &Shape) -> Pariter {
    Pariter { threads: shape.workers }
}

impl MapInOrder for Pariter {
    /// Its default buffer of two items a thread is much slower.
    fn map_in_order(&self, items: Range<u64>, map: impl Mapper, consume: impl FnMut(u64)) {
        items
            .parallel_map_custom(|options| options.threads(self.threads).buffer_size(512), map)
            .for_each(consume);
    }
}
