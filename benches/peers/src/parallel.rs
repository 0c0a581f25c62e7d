//! Ctlpool's cells for `join` and `map`.

use std::ops::Range;

use ctlpool::ThreadPool;
use harness::Side::Ours;
use harness::Suite;
use harness::pool::{Join, MapInOrder, Mapper};

pub fn enter(suite: &mut Suite) {
    let fixed = suite.pool(Ours, "fixed", |shape| Parallel(ThreadPool::fixed(shape.workers).unwrap()));
    fixed.join_rows().tiny_map_rows().map_rows();
}

struct Parallel(ThreadPool);

impl Join for Parallel {
    /// A recursion may begin on any thread.
    fn enter<R: Send>(&self, root: impl FnOnce() -> R + Send) -> R {
        root()
    }

    #[inline]
    fn join<R: Send>(&self, a: impl FnOnce() -> R + Send, b: impl FnOnce() -> R + Send) -> (R, R) {
        self.0.join(a, b)
    }
}

impl MapInOrder for Parallel {
    fn map_in_order(&self, items: Range<u64>, map: impl Mapper, consume: impl FnMut(u64)) {
        self.0.map(items, map).for_each(consume);
    }
}
