//! Ctlpool's cells on the rows of keys and futures.

use harness::Side::Ours;
use harness::Suite;
use harness::pool::Spawn;

use crate::ours::{Plain, bounded, fixed};

pub fn enter(suite: &mut Suite) {
    suite.pool(Ours, "fixed", fixed).future_rows();
    suite.pool(Ours, "bounded", bounded).future_rows();
}

impl Spawn for Plain {
    fn spawn(&self, future: impl Future<Output = u32> + Send + 'static) -> impl Future<Output = u32> {
        let handle = self.0.spawn_future(future).unwrap();
        async { handle.await.unwrap() }
    }
}
