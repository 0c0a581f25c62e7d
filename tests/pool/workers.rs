//! When workers retire.

use std::thread;
use std::time::{Duration, Instant};

use ctlpool::{Growth, Queue};

use crate::common::*;

#[test]
fn simultaneous_timeouts_stop_at_core() {
    for keep_alive in cases([Duration::ZERO, MOMENT]) {
        for queue in all_queues(1) {
            let builder = sized(2, 8).queue(queue).growth(Growth::ThreadsFirst);
            let pool = Held::new(builder.keep_alive(keep_alive), 8);
            pool.gate.open();
            await_threads(&pool, 2);
            stays(|| pool.stats().threads == 2);
        }
    }
}

#[test]
fn the_survivor_need_not_be_the_oldest_worker() {
    let builder = sized(1, 2).queue(Queue::handoff()).keep_alive(MOMENT);
    let (pool, later) = (Held::new(builder, 1), Gate::default());
    let second = pool.submit(later.then(thread_id)).unwrap();
    pool.gate.open();
    await_threads(&pool, 1);
    later.open();
    let second = resolve(second).unwrap();
    assert_eq!(resolve(pool.submit(thread_id).unwrap()).unwrap(), second);
}

#[test]
fn a_worker_retires_a_whole_keep_alive_after_its_last_task() {
    let keep_alive = 4 * MOMENT;
    for queue in all_queues(1) {
        let pool = sized(0, 1).queue(queue).keep_alive(keep_alive).build().unwrap();
        resolve(pool.submit(|| ()).unwrap()).unwrap();
        thread::sleep(keep_alive / 2);
        let last_task = resolve(pool.submit(Instant::now).unwrap()).unwrap();
        await_threads(&pool, 0);
        assert!(last_task.elapsed() >= keep_alive);
    }
}

#[test]
fn a_last_worker_that_has_run_its_own_submissions_still_times_out() {
    for queue in fifo_queues(4) {
        let (pool, probe) = (sized(0, 2).queue(queue).keep_alive(MOMENT).build().unwrap(), Probe::default());
        let child = probe.task();
        pool.execute(move || own_pool().execute(child).unwrap()).unwrap();
        eventually(|| probe.runs() == 1);
        await_threads(&pool, 0);
    }
}

#[test]
fn with_core_timeout_the_pool_empties_and_regrows() {
    for queue in all_queues(4) {
        let builder = sized(2, 2).queue(queue).keep_alive(MOMENT);
        let pool = builder.allow_core_timeout(true).build().unwrap();
        for _ in 0..2 {
            let gate = Gate::default();
            pool.execute(gate.task()).unwrap();
            pool.execute(gate.task()).unwrap();
            gate.await_arrivals(2);
            gate.open();
            await_threads(&pool, 0);
        }
    }
}

#[test]
fn the_last_worker_stays_while_tasks_are_queued() {
    for queue in storing_queues(50) {
        let pool = Held::new(sized(0, 1).queue(queue).keep_alive(Duration::ZERO), 1);
        let handles: Vec<_> = (0..50).map(|_| pool.submit(thread_id).unwrap()).collect();
        pool.gate.open();
        let mut workers: Vec<_> = handles.into_iter().map(|h| resolve(h).unwrap()).collect();
        workers.dedup();
        assert_eq!(workers.len(), 1);
    }
}

#[test]
fn a_task_that_meets_the_last_workers_timeout_still_runs() {
    let keep_alive = Duration::from_micros(50);
    for queue in all_queues(1) {
        let pool = sized(0, 1).queue(queue).keep_alive(keep_alive).build().unwrap();
        for pause in 0..200 {
            resolve(pool.submit(|| ()).unwrap()).unwrap();
            let idle_since = Instant::now();
            while idle_since.elapsed() < Duration::from_micros(pause) {}
        }
        assert_eq!(pool.stats().completed, 200);
    }
}

#[test]
fn a_trickle_of_tasks_lets_a_grown_pool_shrink() {
    for queue in all_queues(1) {
        let builder = sized(2, 32).queue(queue).growth(Growth::ThreadsFirst);
        let pool = Held::new(builder.keep_alive(10 * MOMENT), 32);
        pool.gate.open();
        pool.wait_idle();
        // Taken in turns, a task a millisecond would keep every worker alive.
        eventually(|| {
            for _ in 0..50 {
                resolve(pool.submit(|| ()).unwrap()).unwrap();
                thread::sleep(Duration::from_millis(1));
            }
            pool.stats().threads <= 3
        });
    }
}

/// A thread that is never joined keeps its stack mapped.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[test]
fn retired_threads_do_not_pile_up_unjoined() {
    // Together these stacks dwarf whatever other tests map meanwhile.
    const STACK: usize = 256 << 20;
    const THREADS: usize = 400;
    let mapped_bytes = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
        size.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    };
    let pool = sized(0, 1).keep_alive(Duration::ZERO).stack_size(STACK).build().unwrap();
    let before = mapped_bytes();
    for _ in 0..THREADS {
        pool.execute(|| ()).unwrap();
        await_threads(&pool, 0);
    }
    assert!(mapped_bytes() < before + STACK * THREADS / 4);
}

#[test]
fn in_a_large_pool_a_new_worker_replaces_the_one_that_left() {
    const WORKERS: usize = 40;
    let pool = sized(0, WORKERS).queue(Queue::handoff()).keep_alive(MOMENT).build().unwrap();
    let (first, rest) = (Gate::default(), Gate::default());
    pool.execute(first.task()).unwrap();
    (1..WORKERS).for_each(|_| pool.execute(rest.task()).unwrap());
    first.open();
    await_threads(&pool, WORKERS - 1);
    pool.execute(rest.task()).unwrap();
    rest.await_arrivals(WORKERS);
    let active = pool.stats().active;
    rest.open();
    assert_eq!(active, WORKERS);
}
