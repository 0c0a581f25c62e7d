//! Start deadlines, and draining within a limit.

use std::time::Duration;

use ctlpool::{Builder, ManualClock, Reason, RunState, Task, current};

use crate::common::*;

const SECOND: Duration = Duration::from_secs(1);

/// One worker, held, and the pool's clock.
fn timed(builder: Builder) -> (Held, ManualClock) {
    let clock = ManualClock::new();
    (Held::new(builder.threads(1).platform(clock.clone()), 1), clock)
}

#[test]
fn work_that_waited_too_long_is_dropped_and_counted_and_its_handle_says_why() {
    for queue in storing_queues(3) {
        let ((pool, clock), late) =
            (timed(sized(1, 1).queue(queue).start_deadline(SECOND)), Probe::default());
        pool.execute(late.task()).unwrap();
        let handle = pool.submit(late.task()).unwrap();
        clock.advance(Duration::from_nanos(1));
        let just_in_time = pool.submit(|| 7).unwrap();
        clock.advance(SECOND);
        pool.gate.open();
        let error = resolve(handle).unwrap_err();
        assert!(error.is_expired() && error.is_discarded() && error.to_string().contains("deadline"));
        late.assert_dropped_unrun(2);
        assert_eq!(resolve(just_in_time).unwrap(), 7);
        let stats = pool.stats();
        assert_eq!((stats.expired, stats.discarded, stats.completed), (2, 2, 2));
    }
}

#[test]
fn the_deadline_of_a_task_overrides_the_pools() {
    for builder in [sized(1, 1), sized(1, 1).start_deadline(SECOND)] {
        let (pool, clock) = timed(builder);
        let handles = [MOMENT, HOUR, Duration::MAX].map(|d| pool.options().start_deadline(d).submit(|| ()));
        clock.advance(2 * SECOND);
        pool.drain();
        assert_eq!(handles.map(|handle| resolve(handle.unwrap()).is_ok()), [false, true, true]);
    }
}

#[test]
fn time_spent_waiting_for_room_counts() {
    for (queue, room) in refusing_queues(1) {
        let (pool, clock) = timed(sized(1, 1).queue(queue));
        pool.add(room);
        let waiter = waiting(pool.options().start_deadline(SECOND).submit_async(|| ()));
        clock.advance(HOUR);
        pool.gate.open();
        assert!(resolve(waiter.finish().unwrap()).unwrap_err().is_expired());
        resolve(pool.submit(|| ()).expect("the worker is free again")).unwrap();
    }
}

#[test]
fn a_late_task_that_its_parent_joins_expires_too() {
    for queue in storing_queues(2) {
        let clock = ManualClock::new();
        let pool = Held::new(sized(2, 2).queue(queue).platform(clock.clone()).start_deadline(SECOND), 1);
        let parent = pool.submit(move || {
            let child = own_pool().submit(|| ()).unwrap();
            clock.advance(HOUR);
            child.join()
        });
        assert!(resolve(parent.unwrap()).unwrap().unwrap_err().is_expired());
    }
}

#[test]
fn a_late_task_can_still_be_cancelled_or_given_back() {
    for queue in storing_queues(2) {
        let (pool, clock) = timed(sized(1, 1).queue(queue).start_deadline(SECOND));
        let [cancelled, returned] = [1, 2].map(|number| pool.submit(move || number).unwrap());
        clock.advance(HOUR);
        assert!(cancelled.cancel());
        assert_eq!(pool.stats().queued, 1);
        let other = sized(1, 1).build().unwrap();
        pool.shutdown_now().into_iter().for_each(|task| other.execute_task(task).unwrap());
        assert_eq!(resolve(returned).unwrap(), 2);
        assert_eq!((pool.stats().cancelled, pool.stats().expired), (1, 0));
    }
}

#[test]
fn an_expired_task_skips_the_hooks_and_a_panic_in_its_captures_is_contained() {
    let log = Log::default();
    let (starts, panics) = (log.clone(), log.clone());
    let builder = sized(1, 1).start_deadline(SECOND).before_task(move |_| starts.push("start"));
    let (pool, clock) = timed(builder.on_panic(move |payload| panics.push(message(payload))));
    let [executed, submitted] = [Bomb, Bomb].map(|bomb| move || drop(bomb));
    pool.execute(executed).unwrap();
    let handle = pool.submit(submitted).unwrap();
    clock.advance(HOUR);
    pool.drain();
    assert!(resolve(handle).unwrap_err().is_expired());
    assert_eq!(log.take(), ["start", "bomb", "bomb"]);
}

#[test]
fn a_drain_that_ends_in_time_leaves_nothing() {
    for queue in storing_queues(2) {
        let (pool, probe) = (Held::single(queue), Probe::default());
        (0..2).for_each(|_| pool.execute(probe.task()).unwrap());
        let handle = pool.handle();
        let drain = background(move || handle.shutdown_within(Duration::MAX));
        eventually(|| pool.state() == RunState::Shutdown);
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Shutdown));
        pool.gate.open();
        assert!(drain.finish().is_empty());
        assert_eq!(pool.state(), RunState::Terminated);
        probe.assert_ran(2);
    }
}

#[test]
fn a_drain_that_runs_out_returns_the_rest_without_waiting_for_the_running_task() {
    for (queue, room) in refusing_queues(2) {
        let (pool, log) = (Held::new(sized(1, 1).queue(queue), 0), Log::default());
        let running = pool.submit(pool.gate.then(current::is_cancelled)).unwrap();
        pool.gate.await_arrivals(1);
        (0..room).for_each(|n| pool.execute(log.task(n)).unwrap());
        let rest = takes_at_least(MOMENT, || pool.shutdown_within(MOMENT));
        assert!(!running.is_finished());
        rest.into_iter().for_each(Task::run);
        assert_eq!(log.take(), Vec::from_iter(0..room));
        pool.gate.open();
        assert!(resolve(running).unwrap(), "it was not told to stop");
    }
}

#[test]
fn a_drain_on_a_worker_does_not_wait_for_itself() {
    let pool = sized(1, 1).build().unwrap();
    let drain = pool.submit(|| {
        own_pool().execute(|| ()).unwrap();
        own_pool().shutdown_within(HOUR).len()
    });
    assert_eq!(resolve(drain.unwrap()).unwrap(), 1);
}
