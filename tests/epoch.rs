//! The deques free memory through `crossbeam-epoch`, so a worker may run a destructor that any other
//! user of that crate has deferred. Its collector is shared by the process, hence a binary of its own.

mod common;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use common::*;
use ctlpool::Queue;

const WORKER: &str = "epoch-worker";

static IS_ARMED: AtomicBool = AtomicBool::new(true);
static PANICS: AtomicUsize = AtomicUsize::new(0);

fn panic_on_a_worker() {
    if IS_ARMED.load(SeqCst) && thread::current().name().is_some_and(|name| name.starts_with(WORKER)) {
        PANICS.fetch_add(1, SeqCst);
        boom();
    }
}

fn defer_a_panic() {
    // A new thread has nothing else deferred, which the panic would leak.
    background(|| {
        let guard = crossbeam_epoch::pin();
        guard.defer(panic_on_a_worker);
        guard.flush();
    })
    .finish();
}

/// Grows a deque and has its tasks stolen. Both enter an epoch, and now and then collect.
fn have_children_stolen() -> usize {
    let children: Vec<_> = (0..500).map(|_| own_pool().submit(|| 1).unwrap()).collect();
    children.into_iter().map(|child| resolve(child).unwrap()).sum()
}

#[test]
fn a_deferred_destructor_that_panics_on_a_worker_costs_no_task() {
    let pool = sized(3, 3).queue(Queue::unbounded()).name(WORKER).build().unwrap();
    pool.prestart_core_threads();
    // A round causes a panic only by chance, so each panic has a deadline of its own.
    for panics in 1..=10 {
        eventually(|| {
            defer_a_panic();
            assert_eq!(resolve(pool.submit(have_children_stolen).unwrap()).unwrap(), 500);
            PANICS.load(SeqCst) >= panics
        });
    }
    IS_ARMED.store(false, SeqCst);
    await_threads(&pool, 3);
    terminate(&pool);
}
