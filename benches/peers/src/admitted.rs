//! Ctlpool's cells on the rows of keys and futures.

use ctlpool::Keyed;
use harness::Side::Ours;
use harness::Suite;
use harness::pool::{ExecuteKeyed, Spawn, Task};

use crate::ours::{Plain, bounded, fixed};

pub fn enter(suite: &mut Suite) {
    suite.pool(Ours, "fixed", |shape| ByKey::of(fixed(shape))).keyed_rows();
    suite.pool(Ours, "bounded", |shape| ByKey::of(bounded(shape))).keyed_rows();
    suite.pool(Ours, "fixed", fixed).future_rows();
    suite.pool(Ours, "bounded", bounded).future_rows();
}

/// A keyed view, and the pool that it does not keep running.
struct ByKey {
    view: Keyed<u32>,
    _pool: Plain,
}

impl ByKey {
    fn of(pool: Plain) -> Self {
        Self { view: pool.0.keyed(), _pool: pool }
    }
}

impl ExecuteKeyed for ByKey {
    fn execute(&self, key: u32, task: impl Task) {
        self.view.execute(key, task).unwrap();
    }
}

impl Spawn for Plain {
    fn spawn(&self, future: impl Future<Output = u32> + Send + 'static) -> impl Future<Output = u32> {
        let handle = self.0.spawn_future(future).unwrap();
        async { handle.await.unwrap() }
    }
}
