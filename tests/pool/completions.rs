//! Awaiting and extending `Completions`.

use ctlpool::{Completions, ExecutorService, ManualExecutor, Task, ThreadPool};

use crate::common::*;

#[test]
fn awaited_results_come_in_the_order_of_finishing() {
    let (tasks, mut set): (Vec<_>, Completions<_>) = (0..3).map(|n| Task::with_handle(move || n)).unzip();
    for (n, task) in tasks.into_iter().enumerate().rev() {
        let next = waiting(set.next_async());
        task.run();
        assert_eq!(next.finish().unwrap().unwrap(), n);
    }
    assert!(block_on(set.next_async()).is_none());
}

#[test]
fn a_dropped_wait_loses_no_result_and_the_latest_waker_is_woken() {
    let (executor, mut set) = (ManualExecutor::new(), Completions::new());
    set.extend([1, 2].map(|n| executor.submit(move || n).unwrap()));
    let abandoned = waiting(set.next_async());
    executor.run_one();
    drop(abandoned);
    assert_eq!(block_on(set.next_async()).unwrap().unwrap(), 1);

    drop(waiting(set.next_async()));
    let next = waiting(set.next_async());
    drop(executor);
    assert!(next.finish().unwrap().unwrap_err().is_discarded());
}

#[test]
fn a_spawned_future_awaits_every_result_of_a_busy_pool() {
    let pool = ThreadPool::fixed(2).unwrap();
    let mut set: Completions<_> = (1..=1000).map(|n| pool.submit(move || n).unwrap()).collect();
    let sum = async move {
        let mut sum = 0;
        while let Some(part) = set.next_async().await {
            sum += part.unwrap();
        }
        sum
    };
    assert_eq!(background(|| block_on(Box::pin(sum))).finish(), 500_500);
}
