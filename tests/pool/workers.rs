//! When workers start and retire.

use std::cell::RefCell;
use std::thread;
use std::time::{Duration, Instant};

use ctlpool::{Growth, Queue, RunState, ThreadPool};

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

/// A thread that is never joined keeps its stack mapped. Only Linux lists the mappings, in `/proc`.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[test]
fn retired_threads_do_not_pile_up_unjoined() {
    // No other test uses this size.
    const STACK: usize = 256 << 20;
    const THREADS: usize = 400;
    let pool = sized(0, 1).keep_alive(Duration::ZERO).stack_size(STACK).build().unwrap();
    for _ in 0..THREADS {
        pool.execute(|| ()).unwrap();
        await_threads(&pool, 0);
    }
    eventually(|| mappings_of(STACK) <= 5);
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

/// Counts the mappings of `bytes` each, give or take a guard page or some thread-local storage.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn mappings_of(bytes: usize) -> usize {
    let size = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        Some(usize::from_str_radix(end, 16).ok()? - usize::from_str_radix(start, 16).ok()?)
    };
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().filter_map(size).filter(|size| size.abs_diff(bytes) < 1 << 20).count()
}

/// Only Linux lists the mappings, in `/proc`.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[test]
fn a_burst_of_threads_that_retire_leaves_a_handful_of_stacks() {
    // No other test uses this size, and it is too large for the C library to keep for reuse.
    const STACK: usize = 45 << 20;
    const THREADS: usize = 500;
    let builder = sized(0, THREADS).queue(Queue::handoff()).keep_alive(Duration::ZERO);
    let pool = Held::new(builder.stack_size(STACK), 0);
    pool.add(THREADS);
    pool.gate.await_arrivals(THREADS);
    assert!(mappings_of(STACK) > THREADS / 2);
    pool.gate.open();
    await_threads(&pool, 0);
    eventually(|| mappings_of(STACK) <= 5);
}

/// A task whose thread will wait at `gate` in a thread-local destructor.
fn exit_through(gate: &Gate) -> impl FnOnce() + Send + use<> {
    struct AtExit(Gate);
    impl Drop for AtExit {
        fn drop(&mut self) {
            self.0.pass();
        }
    }
    thread_local!(static AT_EXIT: RefCell<Option<AtExit>> = const { RefCell::new(None) });
    let gate = gate.clone();
    move || AT_EXIT.set(Some(AtExit(gate)))
}

#[test]
fn a_slow_thread_local_destructor_holds_up_no_wait_beyond_its_limit() {
    let (pool, exit) = (sized(1, 1).build().unwrap(), Gate::default());
    // These threads start first, because on Windows none can while a destructor runs.
    let begin = Gate::default();
    let patient = [Duration::MAX, HOUR].map(|limit| {
        let pool = pool.handle();
        background(begin.then(move || pool.await_termination(limit)))
    });
    begin.await_arrivals(2);
    pool.execute(exit_through(&exit)).unwrap();
    pool.shutdown();
    exit.await_arrivals(1);
    assert!(!takes_at_least(MOMENT, || pool.await_termination(MOMENT)));
    begin.open();
    stays(|| !pool.await_termination(MOMENT) && !patient.iter().any(Background::is_finished));
    exit.open();
    assert_eq!(patient.map(Background::finish), [true; 2]);
}

#[test]
#[cfg_attr(
    windows,
    ignore = "Windows runs the destructor under its loader lock, which every new thread needs"
)]
fn a_slow_thread_local_destructor_holds_up_no_other_worker_that_retires() {
    let (pool, exit) = (sized(0, 1).keep_alive(Duration::ZERO).build().unwrap(), Gate::default());
    for retired in 1..=12 {
        pool.execute(exit_through(&exit)).unwrap();
        exit.await_arrivals(retired);
    }
    exit.open();
    terminate(&pool);
}

#[test]
fn threads_that_have_exited_are_found_so_with_no_time_to_wait() {
    // A machine may stall for longer than the pool allows for this, but not every time.
    eventually(|| {
        let pool = sized(1, 1).build().unwrap();
        pool.execute(|| ()).unwrap();
        pool.shutdown();
        eventually(|| pool.state() == RunState::Terminated);
        pool.await_termination(Duration::ZERO)
    });
}

#[test]
fn a_flood_of_empty_tasks_leaves_a_hand_off_pool_small() {
    let pool = ThreadPool::cached();
    (0..200_000).for_each(|_| pool.execute(|| ()).unwrap());
    assert!(pool.stats().peak_threads <= 120, "{:?}", pool.stats());
}

#[test]
fn blocking_tasks_each_get_a_thread_of_a_hand_off_pool_that_has_sleepers() {
    let pool = ThreadPool::cached();
    for tasks in [4, 16, 64] {
        let gate = Gate::default();
        race(4, |_| (0..tasks / 4).for_each(|_| pool.execute(gate.task()).unwrap()));
        gate.await_arrivals(tasks);
        gate.open();
        pool.wait_idle();
        assert_eq!(pool.stats().threads, tasks);
    }
}
