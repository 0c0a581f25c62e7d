//! Cancelling queued and running tasks.

use ctlpool::{Policy, Queue, current};

use crate::common::*;

#[test]
fn a_settled_task_cannot_be_cancelled() {
    let pool = Held::single(Queue::bounded(2));
    let [cancelled, finished] = [1, 2].map(|number| pool.submit(move || number).unwrap());
    assert!(cancelled.cancel());
    assert!(cancelled.is_finished());
    pool.drain();
    assert!(!cancelled.cancel());
    assert!(!finished.cancel());
    assert_eq!(resolve(finished).unwrap(), 2);
}

#[test]
fn a_running_task_is_told_and_its_handle_still_waits_for_it() {
    for queue in all_queues(1) {
        let (pool, started) = (Held::new(sized(1, 1).queue(queue), 0), Probe::default());
        let (start, gate) = (started.task(), pool.gate.clone());
        let task = pool.submit(move || {
            let at_first = current::is_cancelled();
            start();
            let slept = current::sleep(HOUR);
            gate.pass();
            (at_first, slept, current::is_cancelled())
        });
        let handle = task.unwrap();
        eventually(|| started.runs() == 1);
        assert!(!handle.cancel());
        pool.gate.await_arrivals(1);
        assert!(!handle.is_finished());
        pool.gate.open();
        assert_eq!(resolve(handle).unwrap(), (false, false, true));
        let next = pool.submit(current::is_cancelled).unwrap();
        assert!(!resolve(next).unwrap(), "the flag reached the next task");
    }
}

#[test]
fn outside_a_pool_nothing_is_cancelled() {
    assert!(!current::is_cancelled());
    assert!(takes_at_least(MOMENT, || current::sleep(MOMENT)));
}

#[test]
fn cancelled_tasks_give_their_places_back_while_the_worker_is_held() {
    for queue in limited_queues(2) {
        let pool = Held::single(queue);
        for _ in 0..100 {
            let [first, second] = [(); 2].map(|()| pool.submit(|| ()).unwrap());
            assert!(pool.execute(|| ()).is_err());
            assert!(second.cancel() && first.cancel());
        }
        pool.drain();
        assert_eq!((pool.stats().cancelled, pool.stats().completed), (200, 1));
    }
}

#[test]
fn a_cancelled_task_leaves_a_heap_at_once_from_any_position() {
    let (pool, log) = (Held::single(Queue::priority(5)), Log::default());
    let submit = |priority| pool.options().priority(priority).submit(log.task(priority));
    let handles = [3, 1, 4, 0, 2].map(|priority| submit(priority).unwrap());
    assert!(handles[1].cancel() && handles[4].cancel());
    assert_eq!(pool.stats().queued, 3);
    pool.drain();
    assert_eq!(log.take(), [4, 3, 0]);
}

#[test]
fn cancel_racing_the_start_is_true_exactly_when_the_task_never_runs() {
    for queue in all_queues(4) {
        let builder = sized(2, 2).queue(queue).policy(Policy::BlockFor(DEADLINE));
        let pool = builder.build().unwrap();
        for spins in 0..500 {
            let probe = Probe::default();
            let handle = pool.submit(probe.task()).unwrap();
            (0..spins).for_each(|_| std::hint::spin_loop());
            if handle.cancel() {
                probe.assert_dropped_unrun(1);
                assert!(resolve(handle).unwrap_err().is_cancelled());
            } else {
                resolve(handle).unwrap();
                probe.assert_ran(1);
            }
        }
        terminate(&pool);
        assert_eq!(pool.stats().completed + pool.stats().cancelled, 500);
    }
}
