//! Tasks that workers submit: they can be stolen, and they starve nobody.

use std::sync::mpsc;
use std::time::Duration;

use ctlpool::{Policy, Reason};

use crate::common::*;

#[test]
fn a_child_runs_while_its_parent_blocks_on_it() {
    for queue in all_queues(1024) {
        let pool = sized(2, 2).queue(queue).build().unwrap();
        for _ in 0..200 {
            let parent = pool.submit(|| {
                let (done, child) = mpsc::channel();
                own_pool().execute(move || done.send(()).unwrap()).unwrap();
                child.recv_timeout(DEADLINE).unwrap();
            });
            resolve(parent.unwrap()).unwrap();
            pool.wait_idle();
        }
    }
}

#[test]
fn children_spread_over_every_idle_worker() {
    for queue in fifo_queues(1024) {
        let pool = Held::new(sized(6, 6).queue(queue), 0);
        pool.prestart_core_threads();
        let gate = pool.gate.clone();
        pool.execute(move || {
            (0..5).for_each(|_| own_pool().execute(gate.task()).unwrap());
            gate.pass();
        })
        .unwrap();
        pool.gate.await_arrivals(6);
    }
}

/// Submits itself until the pool shuts down.
fn endless_chain() {
    let _ = own_pool().execute(endless_chain);
}

#[test]
fn an_endless_chain_starves_neither_outsiders_nor_its_older_sibling() {
    for queue in fifo_queues(1024) {
        let (pool, probe) = (Held::new(sized(2, 2).queue(queue), 1), Probe::default());
        let sibling = probe.task();
        pool.execute(|| {
            own_pool().execute(sibling).unwrap();
            endless_chain();
        })
        .unwrap();
        eventually(|| probe.runs() == 1);
        resolve(pool.submit(|| ()).unwrap()).unwrap();
        pool.drain();
    }
}

#[test]
fn a_busy_worker_still_gets_to_the_child_of_a_blocked_one() {
    for queue in fifo_queues(1024) {
        let (pool, probe) = (Held::new(sized(2, 2).queue(queue), 0), Probe::default());
        let (child, gate, start) = (probe.task(), pool.gate.clone(), Gate::default());
        pool.execute(start.then(move || {
            own_pool().execute(child).unwrap();
            gate.pass();
        }))
        .unwrap();
        pool.execute(endless_chain).unwrap();
        start.open();
        let ran = holds_in_time(|| probe.runs() == 1);
        pool.drain();
        assert!(ran);
    }
}

#[test]
fn a_worker_that_leaves_takes_no_child_with_it() {
    let exits: [fn(); 3] = [boom, || own_pool().resize(1, 1).unwrap(), || own_pool().shutdown()];
    for exit in exits {
        for queue in fifo_queues(1024) {
            let (pool, probe) = (Held::new(sized(2, 2).queue(queue), 1), Probe::default());
            let (children, submitted) = (probe.clone(), Probe::default());
            let done = submitted.task();
            pool.execute(move || {
                (0..50).for_each(|_| own_pool().execute(children.task()).unwrap());
                done();
                exit();
            })
            .unwrap();
            eventually(|| submitted.runs() == 1);
            pool.drain();
            probe.assert_ran(50);
        }
    }
}

#[test]
fn a_task_for_another_pool_runs_on_that_pools_threads() {
    let first = sized(2, 2).build().unwrap();
    let second = sized(0, 3).keep_alive(Duration::ZERO).policy(Policy::Block);
    let second = second.build().unwrap();
    let other = second.handle();
    let hop = move || other.submit(|| own_pool().stats().max_threads).unwrap().join();
    assert_eq!(resolve(first.submit(hop).unwrap()).unwrap().unwrap(), 3);
}

#[test]
fn a_lowered_queue_limit_binds_a_worker_that_takes_from_its_own_deque() {
    for queue in fifo_queues(8) {
        let (pool, refusals) = (Held::new(sized(2, 2).queue(queue), 1), Log::default());
        let log = refusals.clone();
        pool.execute(move || {
            for _ in 0..3 {
                let log = log.clone();
                own_pool().execute(move || log.push(refusal(own_pool().execute(|| ())))).unwrap();
            }
            own_pool().set_queue_limit(1).unwrap();
        })
        .unwrap();
        eventually(|| refusals.count() == 3);
        assert_eq!(refusals.take(), [Some(Reason::Full), Some(Reason::Full), None]);
    }
}
