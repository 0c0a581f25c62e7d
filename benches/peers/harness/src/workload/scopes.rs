//! Empty tasks that borrow from the caller's stack.

use std::hint::black_box;

use super::{Payload, time_per_operation, tree_size};
use crate::pool::{Leaf, Scope};
use crate::{Shape, tally};

const FLAT_TASKS: u32 = 1000;
const LEAVES: u32 = 1 << 13;

pub fn flat_scope(pool: &impl Scope, shape: &Shape) -> f64 {
    let local = 0;
    time_per_leaf(shape, FLAT_TASKS, &|| pool.flat(FLAT_TASKS, borrowing(&local)))
}

/// The time for each task, whether it is a leaf or opens a scope.
pub fn nested_scopes(pool: &impl Scope, shape: &Shape) -> f64 {
    let local = 0;
    let time = time_per_leaf(shape, LEAVES, &|| pool.nested(LEAVES, borrowing(&local)));
    time * f64::from(LEAVES) / tree_size(LEAVES) as f64
}

/// Captures a borrow and a payload, 28 bytes together.
fn borrowing(local: &u32) -> impl Leaf {
    let payload = Payload::<5>::new();
    move || {
        black_box(*local);
        payload.consume();
    }
}

fn time_per_leaf(shape: &Shape, leaves: u32, scope: &dyn Fn()) -> f64 {
    let mut spawned = 0;
    time_per_operation(shape, &mut |_| {
        scope();
        spawned += u64::from(leaves);
        assert_eq!(tally::total(), spawned, "leaves run when the scope ended");
        leaves.into()
    })
}
