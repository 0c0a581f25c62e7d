//! What becomes of a pool, and of its tasks, when its owner lets go.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use ctlpool::{Growth, Queue, Reason, RunState, ThreadPool};

use crate::common::*;

#[test]
fn drop_refuses_outsiders_but_runs_accepted_tasks_and_their_children() {
    for queue in all_queues(100_000) {
        let pool = sized(1, 2).queue(queue).build().unwrap();
        let (handle, gate, probe) = (pool.handle(), Gate::default(), Probe::default());
        let child = probe.task();
        pool.execute(gate.then(|| own_pool().execute(child).unwrap())).unwrap();
        let dropping = background(move || drop(pool));
        eventually(|| refusal(handle.execute(|| ())) == Some(Reason::Shutdown));
        assert!(!dropping.is_finished());
        handle.resize(1, 4).unwrap();
        gate.open();
        dropping.finish();
        probe.assert_ran(1);
        assert_eq!(handle.state(), RunState::Terminated);
    }
}

#[test]
fn drop_waits_for_a_whole_tree_of_tasks() {
    fn branch(depth: u32, leaves: Probe) {
        if depth == 0 {
            return leaves.task()();
        }
        for leaves in [leaves.clone(), leaves] {
            own_pool().execute(move || branch(depth - 1, leaves)).unwrap();
        }
    }

    for queue in storing_queues(1024) {
        let (pool, leaves) = (sized(3, 3).queue(queue).build().unwrap(), Probe::default());
        let root = leaves.clone();
        pool.execute(|| branch(10, root)).unwrap();
        background(move || drop(pool)).finish();
        leaves.assert_ran(1024);
    }
}

/// Checks that `let_go` returns while a task is held, and that the pool then drains and ends.
fn assert_does_not_wait(let_go: fn(ThreadPool)) {
    for queue in storing_queues(1) {
        let pool = sized(1, 1).queue(queue).build().unwrap();
        let (handle, gate, probe) = (pool.handle(), Gate::default(), Probe::default());
        pool.execute(gate.task()).unwrap();
        pool.execute(probe.task()).unwrap();
        background(move || let_go(pool)).finish();
        assert_eq!(refusal(handle.execute(|| ())), Some(Reason::Shutdown));
        gate.open();
        assert!(handle.await_termination(DEADLINE));
        probe.assert_ran(1);
    }
}

#[test]
fn detach_shuts_down_without_waiting() {
    assert_does_not_wait(ThreadPool::detach);
}

#[test]
fn drop_does_not_wait_while_unwinding() {
    assert_does_not_wait(|pool| {
        let unwind = AssertUnwindSafe(move || {
            let _owned = pool;
            boom();
        });
        panic::catch_unwind(unwind).unwrap_err();
    });
}

#[test]
fn a_task_can_drop_the_pool_that_runs_it() {
    for queue in all_queues(1) {
        let pool = sized(3, 3).queue(queue).build().unwrap();
        let handle = pool.handle();
        handle.prestart_core_thread();
        resolve(handle.submit(move || drop(pool)).unwrap()).unwrap();
        assert!(handle.await_termination(DEADLINE));
    }
}

#[test]
fn a_thread_local_destructor_on_a_worker_can_drop_the_pool() {
    struct AtExit(Option<Box<dyn FnOnce()>>);
    impl Drop for AtExit {
        fn drop(&mut self) {
            self.0.take().unwrap()();
        }
    }
    thread_local! {
        static EARLY: Cell<Option<AtExit>> = const { Cell::new(None) };
        static LATE: Cell<Option<AtExit>> = const { Cell::new(None) };
    }

    let (pool, probe) = (sized(1, 1).build().unwrap(), Probe::default());
    let (handle, report) = (pool.handle(), probe.task());
    let last_words = move || {
        drop(pool);
        report();
    };
    // A thread-local that a destructor sets is destroyed after the pool's own, on any system.
    let set_late = || LATE.set(Some(AtExit(Some(Box::new(last_words)))));
    handle.execute(|| EARLY.set(Some(AtExit(Some(Box::new(set_late)))))).unwrap();
    handle.shutdown();
    eventually(|| probe.runs() == 1);
    assert!(handle.await_termination(DEADLINE));
}

#[test]
fn hooks_are_freed_with_the_last_handle() {
    let probe = Probe::default();
    let token = probe.token();
    let builder = sized(2, 2).before_task(move |_| {
        let _captured = &token;
    });
    let pool = builder.build().unwrap();
    let handle = pool.handle();
    resolve(handle.submit(|| ()).unwrap()).unwrap();
    drop(pool);
    assert_eq!(refusal(handle.execute(|| ())), Some(Reason::Shutdown));
    drop(handle);
    assert_eq!(probe.drops(), 1);
}

#[test]
fn a_dropped_pool_still_starts_a_thread_for_a_task_that_its_busy_worker_waits_for() {
    for builder in cases([sized(1, 2).queue(Queue::handoff()), sized(1, 2).growth(Growth::ThreadsFirst)]) {
        let (pool, gate) = (builder.build().unwrap(), Gate::default());
        let handle = pool.handle();
        let parent = pool.submit(gate.then(|| resolve(own_pool().submit(|| 7).unwrap()).unwrap()));
        let dropping = background(move || drop(pool));
        eventually(|| handle.state() == RunState::Shutdown);
        stays(|| !dropping.is_finished());
        gate.open();
        assert_eq!(resolve(parent.unwrap()).unwrap(), 7);
        dropping.finish();
    }
}
