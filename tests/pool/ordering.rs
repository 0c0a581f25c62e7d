//! The order in which tasks leave a queue.

use std::cmp::Reverse;

use ctlpool::{Builder, Policy, Queue};

use crate::common::*;

#[test]
fn a_fifo_queue_keeps_order_and_ignores_priority() {
    for queue in fifo_queues(3000) {
        let (pool, log) = (Held::single(queue), Log::default());
        for number in 0..3000 {
            pool.options().priority(number).execute(log.task(number)).unwrap();
        }
        pool.drain();
        assert!(log.take().into_iter().eq(0..3000));
    }
}

#[test]
fn racing_producers_each_keep_their_order() {
    for queue in fifo_queues(16) {
        let builder = sized(1, 1).queue(queue).policy(Policy::BlockFor(DEADLINE));
        let (pool, log) = (builder.build().unwrap(), Log::default());
        race(3, |racer| (0..1000).for_each(|n| pool.execute(log.task((racer, n))).unwrap()));
        terminate(&pool);
        let mut ran = log.take();
        ran.sort_by_key(|&(racer, _)| racer);
        assert!(ran.into_iter().map(|(_, n)| n).eq((0..3).flat_map(|_| 0..1000)));
    }
}

#[test]
fn higher_priorities_go_first_and_ties_in_submission_order() {
    for queue in cases([Queue::priority(300), Queue::priority_unbounded()]) {
        let (pool, log) = (Held::single(queue), Log::default());
        let priorities = [-1, 7, 0, i64::MAX, 7, i64::MIN, 1].into_iter().cycle();
        let mut tasks: Vec<_> = priorities.zip(0..300).collect();
        for &(priority, number) in &tasks {
            let (options, task) = (pool.options().priority(priority), log.task((priority, number)));
            match (priority, number % 2) {
                (0, 0) => pool.execute(task).unwrap(),
                (_, 0) => options.execute(task).unwrap(),
                _ => drop(options.submit(task).unwrap()),
            }
        }
        pool.drain();
        tasks.sort_by_key(|&(priority, _)| Reverse(priority));
        assert_eq!(log.take(), tasks);
    }
}

/// With all workers but one held, that one submits tasks behind one from outside.
fn assert_nested_tasks_keep_order(builder: Builder, held: usize) {
    let (pool, start, log) = (Held::new(builder, held), Gate::default(), Log::default());
    let children = log.clone();
    let parent = move || (1..100).for_each(|n| own_pool().execute(children.task(n)).unwrap());
    pool.execute(start.then(parent)).unwrap();
    pool.execute(log.task(0)).unwrap();
    start.open();
    eventually(|| log.count() == 100);
    assert_eq!(log.take(), Vec::from_iter(0..100));
}

#[test]
fn nested_tasks_keep_order_under_strict_fifo() {
    for queue in fifo_queues(1024) {
        assert_nested_tasks_keep_order(sized(2, 2).queue(queue).strict_fifo(true), 1);
    }
}

#[test]
fn nested_tasks_keep_order_with_one_thread() {
    for queue in fifo_queues(1024) {
        assert_nested_tasks_keep_order(sized(1, 1).queue(queue), 0);
    }
}

#[test]
fn nested_tasks_keep_order_in_a_priority_queue() {
    assert_nested_tasks_keep_order(sized(2, 2).queue(Queue::priority(1024)), 1);
}
