//! Executors of futures.

use std::sync::Arc;
use std::{future, thread};

use async_executor::Executor;
use futures_lite::future::block_on;
use tokio::runtime::{Builder, Runtime};

use crate::Shape;
use crate::pool::Spawn;

/// Without the drivers of I/O and time, which its idle workers would poll.
pub(super) fn tokio(shape: &Shape) -> Runtime {
    Builder::new_multi_thread().worker_threads(shape.workers).build().unwrap()
}

impl Spawn for Runtime {
    fn spawn(&self, future: impl Future<Output = u32> + Send + 'static) -> impl Future<Output = u32> {
        let handle = self.spawn(future);
        async { handle.await.unwrap() }
    }
}

pub(super) fn async_executor(shape: &Shape) -> Arc<Executor<'static>> {
    let executor = Arc::new(Executor::new());
    for _ in 0..shape.workers {
        let executor = Arc::clone(&executor);
        thread::spawn(move || block_on(executor.run(future::pending::<()>())));
    }
    executor
}

impl Spawn for Arc<Executor<'static>> {
    fn spawn(&self, future: impl Future<Output = u32> + Send + 'static) -> impl Future<Output = u32> {
        Executor::spawn(self, future)
    }
}
