//! The futures of a pool that have been suspended, so that stopping the pool can find them.
//!
//! A future is listed from its first suspension until it ends. Waking it does not touch the list.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::{Cell, Hold};
use crate::sync::{Lock, const_fn};
use crate::tuning::SUSPENDED_SHARDS;

/// Futures by the address of their cell.
type Shard = Lock<BTreeMap<usize, Hold>>;

/// It takes no memory until a future is suspended.
pub(crate) struct SuspendedFutures(OnceLock<Box<[Arc<Shard>]>>);

/// Takes a future off the list when it is dropped.
pub(super) struct Listing {
    shard: Arc<Shard>,
    address: usize,
}

impl SuspendedFutures {
    const_fn! {
        pub(crate) fn new() -> Self {
            let futures = Self(OnceLock::new());
            // Loom cannot see the shards being published.
            #[cfg(ctlpool_loom)]
            futures.shards();
            futures
        }
    }

    fn shards(&self) -> &[Arc<Shard>] {
        let count = if cfg!(ctlpool_loom) { 1 } else { SUSPENDED_SHARDS };
        self.0.get_or_init(|| (0..count).map(|_| Arc::new(Lock::new(BTreeMap::new()))).collect())
    }

    pub(super) fn list(&self, future: Hold) -> Listing {
        let address = std::ptr::from_ref(&*future).addr();
        let shards = self.shards();
        // The low bits of the addresses are all the same, so they are divided away.
        let shard = Arc::clone(&shards[address / size_of::<Cell>() % shards.len()]);
        shard.lock().insert(address, future);
        Listing { shard, address }
    }

    /// Collects what `pick` gives for each future. It is called under a lock.
    pub(in crate::task) fn filter_map<T>(&self, pick: impl Fn(&Hold) -> Option<T>) -> Vec<T> {
        let mut picked = Vec::new();
        // The locks order this against a future that is being listed, so the shards must exist.
        for shard in self.shards() {
            picked.extend(shard.lock().values().filter_map(&pick));
        }
        picked
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        // The future's owner holds the cell too, so this is never the hold that frees it.
        self.shard.lock().remove(&self.address);
    }
}
