//! What runs around each task.

use ctlpool::{Builder, Policy, Queue};

use crate::common::*;

fn logging(log: &Log<&'static str>) -> Builder {
    let (before, after) = (log.clone(), log.clone());
    sized(1, 1)
        .before_task(move |_| before.push("before"))
        .after_task(move |info| after.push(info.panic().map_or("after", message)))
}

#[test]
fn hooks_surround_each_task_and_end_before_its_handle_resolves() {
    for queue in all_queues(1) {
        let log = Log::default();
        let pool = logging(&log).queue(queue).build().unwrap();
        resolve(pool.submit(log.task("submitted")).unwrap()).unwrap();
        assert_eq!(log.take(), ["before", "submitted", "after"]);
        pool.execute(log.task("executed")).unwrap();
        terminate(&pool);
        assert_eq!(log.take(), ["before", "executed", "after"]);
    }
}

#[test]
fn hooks_run_on_the_tasks_thread() {
    let threads = Log::default();
    let (before, after) = (threads.clone(), threads.clone());
    let builder = sized(1, 1).before_task(move |_| before.push(thread_id()));
    let pool = builder.after_task(move |_| after.push(thread_id())).build().unwrap();
    let worker = resolve(pool.submit(thread_id).unwrap()).unwrap();
    assert_eq!(threads.take(), [worker; 2]);
}

#[test]
fn the_after_hook_sees_the_panic_of_an_executed_task_only() {
    let log = Log::default();
    let pool = logging(&log).build().unwrap();
    resolve(pool.submit(boom).unwrap()).unwrap_err();
    pool.execute(boom).unwrap();
    terminate(&pool);
    assert_eq!(log.take(), ["before", "after", "before", "boom"]);
}

#[test]
fn hooks_skip_tasks_that_are_cancelled_or_run_by_the_caller() {
    let log = Log::default();
    let builder = logging(&log).queue(Queue::bounded(2));
    let pool = Held::new(builder.policy(Policy::CallerRuns), 1);
    let cancelled = pool.submit(log.task("cancelled")).unwrap();
    pool.execute(log.task("queued")).unwrap();
    pool.execute(log.task("inline")).unwrap();
    assert!(cancelled.cancel());
    pool.drain();
    assert_eq!(log.take(), ["before", "inline", "after", "before", "queued", "after"]);
}
