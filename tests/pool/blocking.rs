//! Back-pressure: the policies that wait for room.

use ctlpool::{Policy, Reason};

use crate::common::*;

/// Submits from another thread, and returns once that has met the full queue.
fn blocked_submitter(pool: &Held, probe: &Probe) -> Background<Option<Reason>> {
    let (handle, task) = (pool.handle(), probe.task());
    let rejected = pool.stats().rejected;
    let submitter = background(move || refusal(handle.execute(task)));
    eventually(|| pool.stats().rejected > rejected);
    submitter
}

#[test]
fn a_blocked_submitter_resumes_when_there_is_room() {
    for pool in blocking_policies().flat_map(saturated_pools) {
        let probe = Probe::default();
        let submitter = blocked_submitter(&pool, &probe);
        stays(|| !submitter.is_finished());
        pool.gate.open();
        assert_eq!(submitter.finish(), None);
        pool.drain();
        probe.assert_ran(1);
        assert_eq!(pool.stats().rejected, 1);
    }
}

#[test]
fn block_for_returns_the_task_after_its_limit() {
    for pool in saturated_pools(Policy::BlockFor(MOMENT)) {
        let probe = Probe::default();
        let rejected = takes_at_least(MOMENT, || pool.execute(probe.task())).unwrap_err();
        assert_eq!(rejected.reason(), Reason::TimedOut);
        rejected.into_task().run();
        probe.assert_ran(1);
    }
}

#[test]
fn either_shutdown_releases_every_blocked_submitter() {
    let shutdowns: [fn(&Held); 2] = [|pool| pool.shutdown(), |pool| drop(pool.shutdown_now())];
    for shut_down in shutdowns {
        for pool in blocking_policies().flat_map(saturated_pools) {
            let probe = Probe::default();
            let submitters = [(); 3].map(|()| blocked_submitter(&pool, &probe));
            shut_down(&pool);
            assert_eq!(submitters.map(Background::finish), [Some(Reason::Shutdown); 3]);
            probe.assert_dropped_unrun(3);
        }
    }
}

#[test]
fn a_higher_maximum_releases_a_blocked_submitter() {
    for pool in saturated_pools(Policy::Block) {
        let submitter = blocked_submitter(&pool, &Probe::default());
        pool.resize(1, 2).unwrap();
        assert_eq!(submitter.finish(), None);
    }
}

#[test]
fn a_cancelled_task_makes_room_for_a_blocked_submitter() {
    for queue in limited_queues(1) {
        let pool = Held::new(sized(1, 1).queue(queue).policy(Policy::Block), 1);
        let queued = pool.submit(|| ()).unwrap();
        let submitter = blocked_submitter(&pool, &Probe::default());
        assert!(queued.cancel());
        assert_eq!(submitter.finish(), None);
    }
}

#[test]
fn many_blocking_producers_get_every_task_through_a_tiny_queue() {
    for (queue, _) in refusing_queues(1) {
        let builder = sized(2, 2).queue(queue).policy(Policy::BlockFor(DEADLINE));
        let (pool, probe) = (builder.build().unwrap(), Probe::default());
        race(4, |_| (0..300).for_each(|_| pool.execute(probe.task()).unwrap()));
        terminate(&pool);
        probe.assert_ran(1200);
    }
}
