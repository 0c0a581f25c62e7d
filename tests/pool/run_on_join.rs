//! Whether a join runs its own queued task, and what the hooks are told when it does.

use std::thread::ThreadId;

use ctlpool::{Builder, TaskHandle, TaskInfo};

use crate::common::*;

/// Submits a task that joins a child, and gives the threads of both.
fn parent_and_child(pool: &Held) -> TaskHandle<(ThreadId, ThreadId)> {
    pool.submit(|| (thread_id(), own_pool().submit(thread_id).unwrap().join().unwrap())).unwrap()
}

fn with_hook() -> Builder {
    sized(2, 2).after_task(|_| ())
}

/// Logs whether each task is nested, as both hooks are told.
fn logging(builder: Builder, log: &Log<bool>) -> Builder {
    let log = log.clone();
    let hook = move |info: &TaskInfo| log.push(info.is_nested());
    builder.before_task(hook.clone()).after_task(hook)
}

#[test]
fn a_join_runs_its_task_by_default_or_when_told_to_despite_hooks() {
    let hook_last = sized(2, 2).run_on_join(true).before_task(|_| ());
    for builder in [sized(2, 2), with_hook().run_on_join(true), hook_last] {
        let pool = Held::new(builder, 1);
        let (parent, child) = resolve(parent_and_child(&pool)).unwrap();
        assert_eq!(parent, child);
    }
}

#[test]
fn a_join_leaves_its_task_to_a_busy_worker_when_told_to_or_with_hooks() {
    for builder in [sized(2, 2).run_on_join(false), with_hook(), sized(2, 2).before_task(|_| ())] {
        let pool = Held::new(builder, 1);
        let threads = parent_and_child(&pool);
        stays(|| !threads.is_finished());
        pool.gate.open();
        let (parent, child) = resolve(threads).unwrap();
        assert_ne!(parent, child);
    }
}

#[test]
fn the_only_worker_runs_its_task_as_the_last_resort_and_the_hooks_are_told() {
    for queue in storing_queues(2) {
        let log = Log::default();
        let pool = Held::new(logging(sized(1, 1).queue(queue).run_on_join(false), &log), 0);
        let (parent, child) = resolve(parent_and_child(&pool)).unwrap();
        assert_eq!(parent, child);
        assert_eq!(log.take(), [false, true, true, false]);
        resolve(pool.submit(|| ()).unwrap()).unwrap();
        assert_eq!(log.take(), [false, false]);
    }
}

#[test]
fn a_task_that_a_join_runs_on_the_spot_is_nested() {
    let log = Log::default();
    let pool = Held::new(logging(sized(1, 1).run_on_join(true), &log), 0);
    resolve(parent_and_child(&pool)).unwrap();
    assert_eq!(log.take(), [false, true, true, false]);
}

#[test]
fn a_task_that_gets_a_new_worker_is_not_nested() {
    let log = Log::default();
    let pool = Held::new(logging(sized(1, 2), &log), 0);
    let (parent, child) = resolve(parent_and_child(&pool)).unwrap();
    assert_ne!(parent, child);
    assert_eq!(log.take(), [false; 4]);
}
