//! Order by key, as a layer over the engine.
//!
//! A keyed task is an ordinary task that owns a [`Turn`]. While its key has a free turn, it is admitted as
//! any other. Otherwise it holds a queue place and waits in its key's *line*. However it ends, dropping
//! its `Turn` takes it out of the line and queues the key's next task as a step, at the back of the
//! queue. So cancelling, deadlines, panics and policies need to know nothing of keys.
//!
//! A key has a line only while it has tasks. The lines are spread over shards, each behind a lock. The
//! key's `Eq` is the only user code that runs under it.

#![forbid(unsafe_code)]

mod entry;
mod line;
mod shard;

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use crate::engine::{Engine, Host};
use crate::task::Home;
use crate::tuning::{KEPT_KEY_SLOTS, KEY_SHARDS};
use shard::Shard;

pub(crate) use entry::{Entry, KeyEntrance};
pub(crate) use line::KeyLimits;
pub(crate) use shard::Turn;

/// The keys of one view of a pool.
pub(crate) struct Keys<K, H: Host>
where
    Engine<H>: Home,
{
    /// Keys may come from strangers, so the hash has a secret seed.
    hasher: RandomState,
    shards: Box<[Arc<Shard<K, H>>]>,
}

impl<K: Eq + Hash + Send + 'static, H: Host + 'static> Keys<K, H>
where
    Engine<H>: Home,
{
    pub(crate) fn new(pool: &Arc<Engine<H>>) -> Self {
        let count = if cfg!(ctlpool_loom) { 1 } else { KEY_SHARDS };
        Self { hasher: RandomState::new(), shards: (0..count).map(|_| Arc::new(Shard::new(pool))).collect() }
    }

    /// Begins a submission. Its task must own the turn, and be admitted through the entry.
    #[inline]
    pub(crate) fn begin(&self, key: K, limits: KeyLimits) -> (Entry<'_, K, H>, Turn<K, H>) {
        let hash = self.hasher.hash_one(&key);
        let shard = &self.shards[if cfg!(ctlpool_loom) { 0 } else { hash as usize % KEY_SHARDS }];
        let ticket = shard.next_ticket(hash);
        (Entry::new(shard, ticket, key, limits), Turn::new(shard, ticket))
    }
}

/// What a collection should shrink to, if anything, so that a burst leaves nothing behind.
#[inline]
fn smaller_capacity(len: usize, capacity: usize) -> Option<usize> {
    (capacity > KEPT_KEY_SLOTS && capacity > 8 * len).then_some(2 * len)
}
