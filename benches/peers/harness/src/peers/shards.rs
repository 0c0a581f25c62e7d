//! The usual way to keep order by key.

use super::channel::Channel;
use crate::Shape;
use crate::pool::{Execute, ExecuteKeyed, Task};

/// A thread and a channel for each shard of the keys.
pub(super) struct Shards(Vec<Channel>);

pub(super) fn bounded(shape: &Shape) -> Shards {
    start(shape, Channel::bounded)
}

pub(super) fn unbounded(shape: &Shape) -> Shards {
    start(shape, Channel::unbounded)
}

fn start(shape: &Shape, shard: fn(&Shape) -> Channel) -> Shards {
    Shards((0..shape.workers).map(|_| shard(&Shape { workers: 1, ..*shape })).collect())
}

impl ExecuteKeyed for Shards {
    /// The keys are random numbers, so they need no hash.
    fn execute(&self, key: u32, task: impl Task) {
        self.0[key as usize % self.0.len()].execute(task);
    }
}
