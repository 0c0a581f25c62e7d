//! What it costs to be refused by a full pool.

use crossbeam_channel::Sender;

use super::{Payload, repeat_until, time_per_operation};
use crate::pool::{Execute, Offer};
use crate::{Shape, tally};

/// Offers tasks to a full pool, and checks that only those that filled it run.
pub fn reject(pool: &impl Offer, shape: &Shape) -> f64 {
    let gates = hold(pool, shape);
    (0..shape.capacity).for_each(|_| pool.execute(tally::count));
    let payload = Payload::<7>::new();
    let time = time_per_operation(shape, &mut |deadline| {
        repeat_until(deadline, || assert!(!pool.offer(move || payload.consume())))
    });
    drop(gates);
    tally::wait_for(shape.capacity as u64);
    time
}

/// Keeps every worker in a task until the result is dropped.
#[must_use]
fn hold(pool: &impl Execute, shape: &Shape) -> Vec<Sender<()>> {
    let hold_one = |_| {
        let (gate, wait) = crossbeam_channel::bounded(0);
        pool.execute(move || wait.iter().for_each(drop));
        // The channel has no buffer, so this returns once the task is running.
        gate.send(()).unwrap();
        gate
    };
    (0..shape.workers).map(hold_one).collect()
}
