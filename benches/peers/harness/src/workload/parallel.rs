//! Fork-join recursions, and streams of items that are mapped in order.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use super::{nanos, time_per_operation};
use crate::pool::{Join, MapInOrder, halves};
use crate::{Shape, tally};

/// The time for each join.
pub fn fibonacci(pool: &impl Join, shape: &Shape) -> f64 {
    fn fibonacci(pool: &impl Join, n: u32) -> u64 {
        if n < 2 {
            return 1;
        }
        let (a, b) = pool.join(move || fibonacci(pool, n - 1), move || fibonacci(pool, n - 2));
        a + b
    }
    time_per_operation(shape, &mut |_| {
        let leaves = pool.enter(|| fibonacci(pool, black_box(27)));
        assert_eq!(leaves, 317_811);
        leaves - 1
    })
}

fn split(pool: &impl Join, leaves: u32, leaf: &(impl Fn() + Sync)) {
    if leaves == 1 {
        return leaf();
    }
    let [left, right] = halves(leaves);
    pool.join(|| split(pool, left, leaf), || split(pool, right, leaf));
}

/// The time for each leaf.
pub fn joined_work(pool: &impl Join, shape: &Shape) -> f64 {
    const LEAVES: u32 = 300;
    let work = shape.speed.work(20);
    time_per_operation(shape, &mut |_| {
        let before = tally::total();
        pool.enter(|| split(pool, LEAVES, &|| work.run()));
        assert_eq!(tally::total() - before, LEAVES.into(), "leaves run");
        LEAVES.into()
    })
}

/// The time for all the sleeps.
pub fn joined_sleeps(pool: &impl Join, shape: &Shape) -> f64 {
    const SLEEPS: u32 = 512;
    let sleep_in_tree = |sleeps| {
        let start = Instant::now();
        pool.enter(|| split(pool, sleeps, &|| thread::sleep(Duration::from_millis(10))));
        nanos(start.elapsed())
    };
    // This starts the threads of a pool that starts them on demand.
    sleep_in_tree(2 * shape.workers as u32);
    sleep_in_tree(SLEEPS)
}

/// The time for each item, if one takes `item_nanos` of computation.
pub fn mapped(pool: &impl MapInOrder, shape: &Shape, item_nanos: u32) -> f64 {
    let work = shape.speed.work_in_nanos(item_nanos);
    let items = u64::from(40_000_000 / item_nanos.max(200));
    time_per_operation(shape, &mut |_| {
        let mut next = 0;
        let map = move |item| {
            work.run();
            item
        };
        pool.map_in_order(0..items, map, |item| assert_eq!(item, std::mem::replace(&mut next, item + 1)));
        assert_eq!(next, items, "items yielded");
        items
    })
}

/// The time of a map over the ideal, which is that of a plain loop spread over the cores.
pub fn mapped_over_ideal(pool: &impl MapInOrder, shape: &Shape, item_nanos: u32) -> f64 {
    let work = shape.speed.work_in_nanos(item_nanos);
    let alone = time_per_operation(shape, &mut |_| {
        (0..100).for_each(|_| work.run());
        100
    });
    let cores = thread::available_parallelism().map_or(1, usize::from).min(shape.workers);
    mapped(pool, shape, item_nanos) / (alone / cores as f64)
}
