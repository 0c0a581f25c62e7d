//! Tasks that borrow from the caller's stack.

use std::hint::black_box;

use super::{Payload, time_per_operation, tree_size};
use crate::pool::Scope;
use crate::{Shape, tally};

const FLAT_TASKS: u32 = 1000;
const LEVELS: u32 = 14;

/// The body of a scoped task: a borrow and a payload, 28 bytes together.
#[derive(Clone, Copy)]
pub struct Leaf<'a> {
    borrowed: &'a u32,
    payload: Payload<5>,
}

impl Leaf<'_> {
    #[inline]
    pub fn run(self) {
        black_box(*self.borrowed);
        self.payload.consume();
    }
}

pub fn flat_scope(pool: &impl Scope, shape: &Shape) -> f64 {
    scoped(shape, FLAT_TASKS.into(), &|leaf| pool.flat(FLAT_TASKS, leaf))
}

pub fn nested_scopes(pool: &impl Scope, shape: &Shape) -> f64 {
    scoped(shape, tree_size(LEVELS), &|leaf| pool.nested(LEVELS, leaf))
}

fn scoped(shape: &Shape, tasks: u64, scope: &dyn Fn(Leaf<'_>)) -> f64 {
    let local = black_box(0);
    let leaf = Leaf { borrowed: &local, payload: Payload::new() };
    let mut spawned = 0;
    time_per_operation(shape, &mut |_| {
        scope(leaf);
        spawned += tasks;
        assert_eq!(tally::total(), spawned, "tasks run when the scope ended");
        tasks
    })
}
