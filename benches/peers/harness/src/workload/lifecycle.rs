//! Pools that live for one task a worker.

use std::sync::{Arc, Barrier};

use super::time_per_operation;
use crate::Shape;
use crate::pool::Close;

/// Builds a pool, meets all its workers in a task each, and closes it.
pub fn create<P: Close>(build: fn(&Shape) -> P, shape: &Shape) -> f64 {
    let meeting = Arc::new(Barrier::new(shape.workers + 1));
    time_per_operation(shape, &mut |_| {
        let pool = build(shape);
        for _ in 0..shape.workers {
            let meeting = Arc::clone(&meeting);
            pool.execute(move || _ = meeting.wait());
        }
        meeting.wait();
        pool.close();
        assert_eq!(Arc::strong_count(&meeting), 1, "tasks that outlived the pool");
        1
    })
}
