//! The futures of a pool that have been suspended, so that stopping the pool can find them.
//!
//! A future is listed from its first suspension until it ends. Waking it does not touch the list.

#![forbid(unsafe_code)]

use std::sync::{Arc, OnceLock};

use super::list::TaskList;
use super::{Hold, Stub};
use crate::sync::const_fn;
use crate::tuning::SUSPENDED_SHARDS;

/// It takes no memory until a future is suspended.
pub(crate) struct SuspendedFutures(OnceLock<Box<[Arc<TaskList>]>>);

/// Takes a future off the list when it is dropped.
pub(super) struct Listing {
    shard: Arc<TaskList>,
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

    fn shards(&self) -> &[Arc<TaskList>] {
        let count = if cfg!(ctlpool_loom) { 1 } else { SUSPENDED_SHARDS };
        self.0.get_or_init(|| (0..count).map(|_| Arc::new(TaskList::new())).collect())
    }

    pub(super) fn list(&self, future: &Hold) -> Listing {
        let address = future.address();
        let shards = self.shards();
        // The low bits of the addresses are all the same, so they are divided away.
        let shard = Arc::clone(&shards[address / size_of::<super::Cell>() % shards.len()]);
        shard.insert(future);
        Listing { shard, address }
    }

    /// Wakes every future, and returns those that were suspended instead of queueing them.
    pub(crate) fn take_all(&self) -> Vec<Stub> {
        let mut steps = Vec::new();
        // The locks order this against a future that is being listed, so the shards must exist.
        for shard in self.shards() {
            shard.for_each(|future| steps.extend(future.wake_future()));
        }
        steps
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.shard.remove(self.address);
    }
}
