//! No wake-up is lost. Workers here never time out, so a task that nobody comes for is a deadlock.

use super::pool::{Plan, Pool};
use super::{Count, Gate, check};
use crate::queue::Layout;

fn run_and_wait(pool: &Pool) {
    let done = Gate::default();
    pool.execute(done.opener()).unwrap();
    done.wait();
}

#[test]
fn a_submit_wakes_a_worker_that_is_parking() {
    for layout in [|| Layout::Ring, || Layout::Linked, || Layout::Priority] {
        check(3, move || {
            let pool = Plan { layout: layout(), ..Plan::threads(1, 1) }.prestarted();
            run_and_wait(&pool);
            pool.clean_up();
        });
    }
}

#[test]
fn a_worker_is_woken_again_after_its_task() {
    check(2, || {
        let pool = Plan::threads(1, 1).prestarted();
        run_and_wait(&pool);
        run_and_wait(&pool);
        pool.clean_up();
    });
}

#[test]
fn a_worker_whose_task_blocks_has_woken_the_next() {
    for (start, preemptions) in [(Plan::asleep as fn(Plan) -> Pool, 2), (Plan::prestarted, 1)] {
        check(preemptions, move || {
            let pool = start(Plan::threads(2, 2));
            let gate = Gate::default();
            pool.execute(gate.waiter()).unwrap();
            pool.execute(gate.opener()).unwrap();
            gate.wait();
            pool.clean_up();
        });
    }
}

#[test]
fn racing_submitters_both_get_a_worker() {
    check(1, || {
        let pool = Plan::threads(1, 1).prestarted();
        pool.race(run_and_wait, run_and_wait);
        pool.clean_up();
    });
}

#[test]
fn a_task_in_the_deque_of_a_blocked_worker_is_stolen() {
    check(2, || {
        let pool = Plan::threads(2, 2).build();
        let done = Gate::default();
        let finish = done.clone();
        assert!(pool.prestart());
        let parent = pool.task(move |pool| {
            run_and_wait(pool);
            finish.open();
        });
        pool.execute(parent).unwrap();
        done.wait();
        pool.clean_up();
    });
}

#[test]
fn a_task_behind_one_that_is_being_cancelled_gets_a_worker() {
    check(2, || {
        let pool = Plan::threads(1, 1).asleep();
        let handle = pool.submit(|| ());
        pool.race(run_and_wait, move |_| handle.cancel());
        pool.clean_up();
    });
}

#[test]
fn spilled_tasks_get_a_worker() {
    check(1, || {
        let pool = Plan { layout: Layout::Linked, capacity: 4, ..Plan::threads(1, 1) }.prestarted();
        let runs = Count::default();
        (0..3).for_each(|_| pool.execute(runs.task()).unwrap());
        run_and_wait(&pool);
        assert_eq!(runs.get(), 3);
        pool.clean_up();
    });
}
