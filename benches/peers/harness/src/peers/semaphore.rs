//! Back-pressure for pools that have none.

use tokio::sync::Semaphore;

use crate::Shape;
use crate::pool::{Admit, Execute, Offload, Task};

/// A pool behind a semaphore with a permit for each place. A task gives its permit back as it starts.
pub(super) struct Gated<P> {
    pool: P,
    /// Leaked, or every permit would pay for a reference count.
    places: &'static Semaphore,
}

impl<P> Gated<P> {
    pub fn new(pool: P, shape: &Shape) -> Self {
        Self { pool, places: Box::leak(Box::new(Semaphore::new(shape.capacity))) }
    }

    async fn with_permit<T, F: Task<T>>(places: &'static Semaphore, task: F) -> impl Task<T> {
        let permit = places.acquire().await.unwrap();
        move || {
            drop(permit);
            task()
        }
    }
}

impl<P: Execute + 'static> Admit for Gated<P> {
    async fn admit(&self, task: impl Task) {
        self.pool.execute(Self::with_permit(self.places, task).await);
    }
}

impl<P: Offload + 'static> Offload for Gated<P> {
    async fn offload(&self, task: impl Task<u32>) -> u32 {
        self.pool.offload(Self::with_permit(self.places, task).await).await
    }
}
