//! Start deadlines, and draining within a limit.

use std::time::Duration;

use ctlpool::{Builder, Growth, ManualClock, Policy, Queue, Reason, RunState, Task, current};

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
fn expired_tasks_make_room_before_any_policy_applies() {
    for policy in built_in_policies() {
        for queue in limited_queues(2) {
            let (pool, clock) = timed(sized(1, 1).queue(queue).policy(policy.clone()).start_deadline(SECOND));
            let (late, fresh) = (Probe::default(), Probe::default());
            pool.execute(late.task()).unwrap();
            let handle = pool.submit(late.task()).unwrap();
            clock.advance(2 * SECOND);
            pool.execute(fresh.task()).unwrap();
            assert!(resolve(handle).unwrap_err().is_expired());
            late.assert_dropped_unrun(2);
            let stats = pool.stats();
            assert_eq!((stats.expired, stats.discarded, stats.rejected, stats.queued), (2, 2, 0, 1));
            pool.drain();
            fresh.assert_ran(1);
        }
    }
}

#[test]
fn a_task_keeps_its_place_up_to_the_instant_of_its_deadline() {
    for queue in limited_queues(1) {
        let (pool, clock) = timed(sized(1, 1).queue(queue).start_deadline(SECOND));
        pool.execute(|| ()).unwrap();
        clock.advance(SECOND);
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
        clock.advance(Duration::from_nanos(1));
        pool.execute(|| ()).unwrap();
    }
}

/// The larger queue is longer than the lock-free part of a linked one.
#[test]
fn expired_tasks_leave_from_anywhere_and_the_others_keep_their_order() {
    for (room, seed) in cases([(5, 0), (5, 1), (64, 2), (1500, 3)]) {
        for queue in limited_queues(room) {
            let ((pool, clock), log) = (timed(sized(1, 1).queue(queue)), Log::default());
            let (mut rng, mut queued) = (fastrand::Rng::with_seed(seed), Vec::new());
            let mut expired = 0;
            for now in 0..4 * room as u32 {
                let patience = (rng.u8(..8) > 0).then(|| rng.u32(..3 * room as u32));
                let options =
                    patience.into_iter().fold(pool.options(), |o, time| o.start_deadline(time * SECOND));
                if queued.len() == room {
                    queued.retain(|&(_, deadline, _)| deadline >= now);
                    expired += (room - queued.len()) as u64;
                }
                let submitted = options.submit(log.task(now));
                assert_eq!((submitted.is_ok(), pool.stats().expired), (queued.len() < room, expired));
                let deadline = patience.map_or(u32::MAX, |time| now + time);
                queued.extend(submitted.map(|handle| (now, deadline, handle)));
                if rng.u8(..8) == 0 {
                    assert!(queued.remove(rng.usize(..queued.len())).2.cancel());
                }
                clock.advance(SECOND);
            }
            pool.drain();
            queued.retain(|&(_, deadline, _)| deadline >= 4 * room as u32);
            assert_eq!(log.take(), Vec::from_iter(queued.iter().map(|task| task.0)));
        }
    }
}

#[test]
fn a_task_in_the_slot_of_a_cancelled_one_does_not_inherit_its_deadline() {
    let (pool, clock) = timed(sized(1, 1).queue(Queue::bounded(2)));
    pool.execute(|| ()).unwrap();
    (0..3).for_each(|_| assert!(pool.options().start_deadline(SECOND).submit(|| ()).unwrap().cancel()));
    let heir = pool.submit(|| ()).unwrap();
    clock.advance(HOUR);
    assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
    pool.gate.open();
    resolve(heir).unwrap();
}

#[test]
fn a_pool_grows_before_it_drops_expired_tasks() {
    for growth in cases([Growth::QueueFirst, Growth::ThreadsFirst]) {
        let clock = ManualClock::new();
        let builder = sized(1, 2).growth(growth).queue(Queue::bounded(1)).platform(clock.clone());
        let pool = Held::new(builder.start_deadline(SECOND), 1);
        for _ in 0..2 {
            pool.options().start_deadline(HOUR).execute(pool.gate.task()).unwrap();
        }
        pool.gate.await_arrivals(2);
        for expired in 1..4 {
            clock.advance(2 * HOUR);
            pool.add(1);
            assert_eq!((pool.shape(), pool.stats().expired), ((2, 1), expired));
        }
    }
}

#[test]
fn blocked_submitters_get_in_as_tasks_expire() {
    for policy in blocking_policies() {
        for queue in limited_queues(1) {
            let (pool, clock) = timed(sized(1, 1).queue(queue).policy(policy.clone()));
            // The submitters go to sleep before any queued task has a deadline.
            let first = pool.submit(|| ()).unwrap();
            let submitters = [pool.handle(), pool.handle(), pool.handle()]
                .map(|pool| background(move || pool.options().start_deadline(SECOND).execute(|| ())));
            eventually(|| pool.stats().rejected == 3);
            assert!(first.cancel());
            eventually(|| submitters.iter().any(|submitter| submitter.is_finished()));
            clock.advance(2 * SECOND);
            submitters.into_iter().for_each(|submitter| submitter.finish().unwrap());
            assert_eq!((pool.stats().expired, pool.stats().queued), (2, 1));
        }
    }
}

#[test]
fn a_submitter_times_out_if_no_task_expires_in_time() {
    let (pool, clock) = timed(sized(1, 1).queue(Queue::bounded(1)).start_deadline(HOUR));
    pool.add(1);
    let handle = pool.handle();
    let submitter = background(move || handle.options().policy(Policy::BlockFor(SECOND)).execute(|| ()));
    eventually(|| {
        clock.advance(MOMENT);
        submitter.is_finished()
    });
    assert_eq!(refusal(submitter.finish()), Some(Reason::TimedOut));
}

#[test]
fn expired_tasks_make_room_for_futures_in_the_order_of_their_line() {
    for queue in limited_queues(2) {
        let (pool, clock) = timed(sized(1, 1).queue(queue).start_deadline(SECOND));
        pool.add(2);
        let first = waiting(pool.execute_async(|| ()));
        clock.advance(HOUR);
        let second = waiting(pool.execute_async(|| ()));
        first.finish().unwrap();
        second.finish().unwrap();
        clock.advance(HOUR);
        block_on(pool.execute_async(|| ())).unwrap();
        assert_eq!(pool.stats().expired, 4);
    }
}

#[test]
fn destructors_of_expired_tasks_may_panic_and_submit() {
    struct Resubmit(ctlpool::PoolHandle);
    impl Drop for Resubmit {
        fn drop(&mut self) {
            (0..2).for_each(|_| drop(self.0.execute(|| ())));
            boom();
        }
    }
    const ROOM: usize = 2000;
    for queue in limited_queues(ROOM) {
        let builder = sized(1, 1).queue(queue).start_deadline(SECOND);
        let (pool, clock) = timed(builder.on_panic(|_| ()));
        for _ in 0..ROOM {
            let capture = Resubmit(pool.handle());
            pool.execute(move || drop(capture)).unwrap();
        }
        clock.advance(HOUR);
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
        assert_eq!((pool.stats().expired, pool.stats().queued), (ROOM as u64, ROOM));
    }
}

#[test]
fn racing_submitters_cancels_and_workers_give_each_task_one_fate() {
    for queue in limited_queues(4) {
        let pool = sized(1, 1).queue(queue).build().unwrap();
        let accepted = race(3, |racer| {
            let mut rng = fastrand::Rng::with_seed(racer as u64);
            let submit = |_| {
                let is_hasty = rng.bool();
                let patience = if is_hasty { Duration::ZERO } else { HOUR };
                let handle = pool.options().start_deadline(patience).submit(std::thread::yield_now).ok()?;
                let is_cancelled = rng.u8(..4) == 0 && handle.cancel();
                Some((handle, is_hasty || is_cancelled))
            };
            (0..3000).filter_map(submit).collect::<Vec<_>>()
        });
        terminate(&pool);
        let (stats, count) = (pool.stats(), accepted.iter().flatten().count());
        assert_eq!(stats.completed + stats.expired + stats.cancelled, count as u64);
        accepted
            .into_iter()
            .flatten()
            .for_each(|(handle, may_fail)| assert!(handle.join().is_ok() || may_fail));
    }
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
