//! The run states, the two shutdown calls, and waiting for the end.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ctlpool::{PoolHandle, Queue, Reason, RunState, Task, current};

use crate::common::*;

#[test]
fn states_move_one_way_and_repeats_are_harmless() {
    for queue in all_queues(1) {
        let pool = Held::single(queue);
        assert_eq!(pool.state(), RunState::Running);
        for _ in 0..2 {
            pool.shutdown();
            assert_eq!(pool.state(), RunState::Shutdown);
        }
        for _ in 0..2 {
            pool.shutdown_now();
            pool.shutdown();
            assert_eq!(pool.state(), RunState::Stop);
        }
        pool.drain();
        pool.shutdown();
        assert!(pool.shutdown_now().is_empty());
        assert_eq!(pool.state(), RunState::Terminated);
    }
}

#[test]
fn shutdown_refuses_new_tasks_and_runs_the_accepted() {
    for queue in storing_queues(4) {
        let (pool, probe) = (Held::single(queue), Probe::default());
        for _ in 0..3 {
            pool.execute(probe.task()).unwrap();
        }
        let nested = pool.submit(|| refusal(own_pool().execute(|| ()))).unwrap();
        pool.shutdown();
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Shutdown));
        pool.drain();
        probe.assert_ran(3);
        assert_eq!(resolve(nested).unwrap(), Some(Reason::Shutdown));
    }
}

#[test]
fn idle_workers_leave_without_serving_their_keep_alive() {
    for queue in all_queues(1) {
        let pool = sized(4, 4).queue(queue).build().unwrap();
        pool.prestart_core_threads();
        terminate(&pool);
        assert_eq!(pool.stats().threads, 0);
    }
}

#[test]
fn neither_shutdown_nor_a_setter_cancels_a_running_task() {
    let pool = sized(2, 2).build().unwrap();
    let task = pool.submit(|| {
        let pool = own_pool();
        pool.resize(0, 1).unwrap();
        pool.set_keep_alive(MOMENT).unwrap();
        pool.set_core_timeout(true).unwrap();
        pool.shutdown();
        current::sleep(MOMENT) && !current::is_cancelled()
    });
    assert!(resolve(task.unwrap()).unwrap());
}

#[test]
fn shutdown_now_returns_the_queue_in_order_and_unrun() {
    for queue in storing_queues(5) {
        let (pool, log) = (Held::single(queue), Log::default());
        for number in 0..4 {
            pool.execute(log.task(number)).unwrap();
        }
        let handle = pool.submit(log.task(4)).unwrap();
        let returned = pool.shutdown_now();
        pool.drain();
        assert_eq!(log.count(), 0);
        assert!(!handle.is_finished());
        returned.into_iter().for_each(Task::run);
        assert_eq!(log.take(), [0, 1, 2, 3, 4]);
        resolve(handle).unwrap();
    }
}

#[test]
fn shutdown_now_returns_what_workers_submitted() {
    for queue in storing_queues(1024) {
        let (pool, probe) = (Held::new(sized(2, 2).queue(queue), 1), Probe::default());
        let (children, gate) = (probe.clone(), pool.gate.clone());
        pool.execute(move || {
            (0..100).for_each(|_| own_pool().execute(children.task()).unwrap());
            gate.pass();
        })
        .unwrap();
        pool.gate.await_arrivals(2);
        assert_eq!(pool.shutdown_now().len(), 100);
        pool.drain();
        probe.assert_dropped_unrun(100);
    }
}

#[test]
fn shutdown_now_tells_every_task_that_has_a_worker() {
    for queue in all_queues(1) {
        let (pool, told) = (sized(4, 4).queue(queue).build().unwrap(), Log::default());
        let sleeper = || {
            let told = told.clone();
            move || told.push(!current::sleep(HOUR) && current::is_cancelled())
        };
        for _ in 0..2 {
            pool.execute(sleeper()).unwrap();
            pool.submit(sleeper()).unwrap();
        }
        // Some have not begun yet. They are not returned, and begin cancelled.
        assert!(pool.shutdown_now().is_empty());
        terminate(&pool);
        assert_eq!(told.take(), [true; 4]);
    }
}

#[test]
fn a_pool_with_no_workers_terminates_inside_the_call() {
    for queue in all_queues(1) {
        let new = || sized(1, 1).queue(queue).build().unwrap();
        let (gentle, abrupt) = (new(), new());
        gentle.shutdown();
        abrupt.shutdown_now();
        for pool in [gentle, abrupt] {
            assert_eq!(pool.state(), RunState::Terminated);
            assert!(pool.await_termination(Duration::ZERO));
        }
    }
}

#[test]
fn await_termination_serves_its_limit_and_starts_no_shutdown() {
    let pool = Held::single(Queue::bounded(1));
    assert!(!pool.await_termination(Duration::ZERO));
    assert!(!takes_at_least(MOMENT, || pool.await_termination(MOMENT)));
    assert_eq!(pool.state(), RunState::Running);
    pool.shutdown_now();
    assert!(!takes_at_least(MOMENT, || pool.await_termination(MOMENT)));
}

#[test]
fn workers_can_be_added_after_shutdown_only_for_queued_tasks() {
    for queue in storing_queues(2) {
        let pool = Held::single(queue);
        pool.add(1);
        pool.shutdown();
        pool.resize(3, 3).unwrap();
        pool.gate.await_arrivals(2);
        assert!(!pool.prestart_core_thread());
        assert_eq!(pool.shape(), (2, 0));
    }
}

/// Keeps its thread from exiting for a while, and then reports.
struct SlowExit(#[expect(dead_code, reason = "counts when dropped")] Token);

impl Drop for SlowExit {
    fn drop(&mut self) {
        std::thread::sleep(2 * MOMENT);
    }
}

thread_local!(static AT_EXIT: RefCell<Option<SlowExit>> = const { RefCell::new(None) });

#[test]
fn termination_waits_for_every_thread_ever_started_to_exit() {
    let builder = sized(1, 4).queue(Queue::handoff()).keep_alive(Duration::ZERO);
    let (pool, exits) = (Held::new(builder, 0), Probe::default());
    // One panics, two or three retire, and one is left for the shutdown.
    for panics in [true, false, false, false] {
        let token = exits.token();
        pool.execute(pool.gate.then(move || {
            AT_EXIT.set(Some(SlowExit(token)));
            if panics {
                boom();
            }
        }))
        .unwrap();
    }
    pool.gate.open();
    await_threads(&pool, 1);
    pool.shutdown();
    let seen = race(3, |_| (pool.await_termination(DEADLINE), exits.drops()));
    assert_eq!(seen, [(true, 4); 3]);
}

#[test]
fn the_terminated_hook_runs_once_while_tidying_and_before_waiters_wake() {
    let (handle, seen) = (Arc::new(OnceLock::<PoolHandle>::new()), Log::default());
    // A hook that owned a handle to its pool would keep the pool allocated for ever.
    let (own, log, hook) = (Arc::downgrade(&handle), seen.clone(), Gate::default());
    let in_hook = hook.clone();
    let builder = sized(3, 3).on_terminated(move || {
        let pool = own.upgrade().unwrap().get().unwrap().clone();
        log.push((pool.state(), pool.stats().threads));
        in_hook.pass();
    });
    let pool = Held::new(builder, 3);
    handle.set(pool.handle()).unwrap();
    race(3, |_| pool.shutdown());
    pool.gate.open();
    hook.await_arrivals(1);
    assert!(!pool.await_termination(MOMENT));
    hook.open();
    pool.drain();
    pool.shutdown_now();
    assert_eq!(seen.take(), [(RunState::Tidying, 0)]);
}

#[test]
fn wait_idle_covers_queued_and_nested_tasks_and_leaves_the_pool_open() {
    for queue in storing_queues(64) {
        let (pool, probe) = (Held::new(sized(2, 2).queue(queue), 2), Probe::default());
        for _ in 0..20 {
            let child = probe.task();
            pool.execute(|| own_pool().execute(child).unwrap()).unwrap();
        }
        let handle = pool.handle();
        let waiter = background(move || handle.wait_idle());
        stays(|| !waiter.is_finished());
        pool.gate.open();
        waiter.finish();
        probe.assert_ran(20);
        assert_eq!(pool.state(), RunState::Running);
    }
}

#[test]
fn wait_idle_never_misses_a_task_on_its_way_to_a_worker() {
    for queue in all_queues(1) {
        let pool = sized(0, 2).queue(queue).keep_alive(Duration::from_micros(20));
        let (pool, probe) = (pool.build().unwrap(), Probe::default());
        for tasks in 1..=200 {
            pool.execute(probe.task()).unwrap();
            pool.wait_idle();
            probe.assert_ran(tasks);
        }
    }
}
