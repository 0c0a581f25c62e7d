//! `PoolHandle::join`.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ctlpool::{Growth, Policy, PoolHandle, Queue, ThreadPool, current};

use crate::common::*;
use crate::scope::{everywhere, panic_of};

/// Calls `leaf` for each leaf of a balanced tree, and counts them.
fn tree(pool: &PoolHandle, depth: u32, leaf: &(impl Fn() + Sync)) -> usize {
    if depth == 0 {
        leaf();
        return 1;
    }
    let (left, right) = pool.join(|| tree(pool, depth - 1, leaf), || tree(pool, depth - 1, leaf));
    left + right
}

/// Runs `b` on another thread than `a`, which waits for it to start.
fn stolen<T: Send>(pool: &PoolHandle, b: impl FnOnce() -> T + Send) -> T {
    let started = Gate::default();
    let b = || {
        started.open();
        b()
    };
    pool.join(|| started.pass(), b).1
}

#[test]
fn both_closures_borrow_and_give_their_values() {
    everywhere(|pool| {
        let (mut left, mut right) = (String::from("a"), [7_u8; 200]);
        let (a, b) = pool.join(|| &mut left, || &mut right);
        (*a, b[0]) = ("b".into(), 1);
        assert_eq!((&*left, right[0]), ("b", 1));
        assert_eq!(tree(pool, 8, &|| ()), 256);
    });
}

#[test]
fn a_full_ended_or_threadless_pool_still_joins() {
    for pool in saturated_pools(Policy::Abort) {
        assert_eq!(tree(&pool, 4, &|| ()), 16);
        assert_eq!(pool.stats().rejected, 0);
    }
    let ended = ThreadPool::single();
    let within = ended.submit(|| {
        own_pool().shutdown();
        tree(&own_pool(), 4, &|| ())
    });
    assert_eq!(resolve(within.unwrap()).unwrap(), 16);
    terminate(&ended);
    let threadless = sized(1, 1).thread_factory(|_| Err(std::io::ErrorKind::Other.into())).build().unwrap();
    for pool in [ended, threadless] {
        assert_eq!(tree(&pool, 4, &|| ()), 16);
    }
}

#[test]
fn a_free_worker_gets_b_while_a_blocks() {
    let growing = sized(0, 2).growth(Growth::ThreadsFirst);
    for builder in all_queues(1).map(|queue| sized(2, 2).queue(queue)).chain([growing]) {
        let pool = builder.build().unwrap();
        let task = pool.submit(|| assert_ne!(stolen(&own_pool(), thread_id), thread_id()));
        resolve(task.unwrap()).unwrap();
    }
    // The thief is by turns spinning, falling asleep and asleep.
    let pool = sized(2, 2).build().unwrap();
    resolve(pool.submit(|| (0..2000).for_each(|_| stolen(&own_pool(), || ()))).unwrap()).unwrap();
}

#[test]
fn every_leaf_of_a_tree_gets_a_worker_of_its_own() {
    let pool = Held::new(sized(16, 16), 0);
    let gate = pool.gate.clone();
    let root = pool.submit(move || tree(&own_pool(), 4, &|| gate.pass())).unwrap();
    pool.gate.await_arrivals(16);
    pool.gate.open();
    assert_eq!(resolve(root).unwrap(), 16);
}

#[test]
fn a_thief_takes_from_the_worker_that_has_most_left() {
    let (pool, log) = (Held::new(sized(3, 3), 1), Log::default());
    let hold = Gate::default();
    fn spine(depth: u32, name: &'static str, hold: &Gate, log: &Log<&'static str>) {
        if depth == 0 {
            return hold.pass();
        }
        own_pool().join(|| spine(depth - 1, name, hold, log), || log.push(name));
    }
    let start = Gate::default();
    for (depth, name) in [(1, "short"), (5, "long")] {
        let (hold, log) = (hold.clone(), log.clone());
        pool.execute(start.then(move || spine(depth, name, &hold, &log))).unwrap();
    }
    start.await_arrivals(2);
    let began = std::time::Instant::now();
    start.open();
    hold.await_arrivals(2);
    pool.gate.open();
    eventually(|| log.count() == 6);
    // A deque that has been passed over for long goes first, which a slow machine can bring about.
    let is_in_time = began.elapsed() < 10 * MOMENT;
    hold.open();
    assert!(log.take()[0] == "long" || !is_in_time);
}

#[test]
fn a_fork_takes_no_place_from_the_queue_and_leaves_none() {
    let pool = sized(2, 2).queue(Queue::bounded(2)).build().unwrap();
    let root = pool.submit(|| (0..200).map(|_| stolen(&own_pool(), || tree(&own_pool(), 3, &|| ()))).sum());
    assert_eq!(resolve::<usize>(root.unwrap()).unwrap(), 1600);
    pool.wait_idle();
    let gate = Gate::default();
    for held in 1..=2 {
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(held);
    }
    assert_eq!((0..5).filter(|_| pool.execute(|| ()).is_ok()).count(), 2);
    gate.open();
}

#[test]
fn a_panic_comes_out_once_after_the_other_closure_has_run() {
    everywhere(|pool| {
        let probe = Probe::default();
        assert_eq!(panic_of(|| pool.join(boom, probe.task())), "boom");
        assert_eq!(panic_of(|| pool.join(probe.task(), boom)), "boom");
        probe.assert_ran(2);
        assert_eq!(panic_of(|| pool.join(|| probe.token(), boom)), "boom");
        assert_eq!(panic_of(|| pool.join(boom, || probe.token())), "boom");
        assert_eq!(probe.drops(), 4);
    });
    let reported = Log::default();
    let log = reported.clone();
    let pool = sized(2, 2).on_panic(move |panic| log.push(message(panic))).build().unwrap();
    let task =
        pool.submit(|| [panic_of(|| own_pool().join(boom, boom)), panic_of(|| stolen(&own_pool(), boom))]);
    assert_eq!(resolve(task.unwrap()).unwrap(), ["boom"; 2]);
    assert_eq!(reported.take(), ["boom"]);
}

#[test]
fn joins_and_scopes_nest_in_one_another() {
    everywhere(|pool| {
        let runs = &AtomicUsize::new(0);
        let count = || _ = runs.fetch_add(1, SeqCst);
        pool.scope(|outer| {
            tree(pool, 3, &|| {
                outer.spawn(count);
                pool.scope(|inner| inner.spawn(|| _ = tree(pool, 2, &count)));
            })
        });
        assert_eq!(runs.load(SeqCst), 8 * 5);
    });
}

#[test]
fn a_long_chain_does_not_overflow_a_workers_stack() {
    fn chain(pool: &PoolHandle, links: u32) -> u32 {
        match links {
            0 => 0,
            _ if links < 10_000 => pool.join(|| chain(pool, links - 1), || ()).0 + 1,
            _ => pool.join(|| (), || chain(pool, links - 1)).1 + 1,
        }
    }
    let pool = sized(1, 1).build().unwrap();
    assert_eq!(resolve(pool.submit(|| chain(&own_pool(), 20_000)).unwrap()).unwrap(), 20_000);
}

#[test]
fn a_stolen_closure_has_the_cancellation_and_context_of_its_task() {
    thread_local!(static REQUEST: Cell<u32> = const { Cell::new(0) });
    let pool = sized(2, 2).context(|| REQUEST.get(), |&request| REQUEST.set(request)).build().unwrap();
    let running = Log::default();
    let report = running.task(());
    REQUEST.set(7);
    let task = pool.submit(|| {
        stolen(&own_pool(), || {
            report();
            (REQUEST.get(), current::sleep(HOUR))
        })
    });
    let task = task.unwrap();
    eventually(|| running.count() == 1);
    task.cancel();
    assert_eq!(resolve(task).unwrap(), (7, false));
}

#[test]
fn joins_that_race_evictions_and_shutdown_now_run_every_leaf_once() {
    for queue in storing_queues(2) {
        for evictions in 0..30 {
            let (pool, leaves) = (sized(3, 3).queue(queue).build().unwrap(), Log::default());
            let log = leaves.clone();
            let root = pool.submit(move || tree(&own_pool(), 9, &|| log.push(()))).unwrap();
            let evicting = pool.options().priority(1).policy(Policy::DiscardOldest);
            (0..evictions).for_each(|_| _ = evicting.execute(|| ()));
            drop(pool.shutdown_now());
            assert_eq!((resolve(root).unwrap(), leaves.count()), (512, 512));
            terminate(&pool);
        }
    }
}
