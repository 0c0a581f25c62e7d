//! The policies that answer at once, and custom handlers.

use std::panic::{self, AssertUnwindSafe};

use ctlpool::{Job, Policy, Queue, Reason, Task};

use crate::common::*;

#[test]
fn abort_returns_the_task_unrun() {
    for pool in saturated_pools(Policy::Abort) {
        let probe = Probe::default();
        let by_execute = pool.execute(probe.task()).unwrap_err();
        let by_submit = pool.submit(probe.task()).unwrap_err();
        assert_eq!(probe.drops(), 0);
        for rejected in [by_execute, by_submit] {
            assert_eq!(rejected.reason(), Reason::Full);
            rejected.into_task().run();
        }
        probe.assert_ran(2);
        assert_eq!(pool.stats().rejected, 2);
    }
}

#[test]
fn caller_runs_gives_a_finished_handle_and_counts_apart() {
    for pool in saturated_pools(Policy::CallerRuns) {
        let handle = pool.submit(thread_id).unwrap();
        assert!(handle.is_finished());
        assert_eq!(resolve(handle).unwrap(), thread_id());
        let stats = pool.stats();
        assert_eq!((stats.rejected, stats.ran_inline, stats.completed), (1, 1, 0));
    }
}

#[test]
fn under_caller_runs_a_panic_goes_to_the_caller_or_the_handle() {
    for pool in saturated_pools(Policy::CallerRuns) {
        let unwound = panic::catch_unwind(AssertUnwindSafe(|| pool.execute(boom)));
        assert_eq!(message(&*unwound.unwrap_err()), "boom");
        assert!(resolve(pool.submit(boom).unwrap()).unwrap_err().is_panic());
        pool.drain();
    }
}

#[test]
fn discard_oldest_evicts_the_head_of_a_fifo_queue() {
    for queue in cases([Queue::bounded(3), Queue::linked(3)]) {
        let pool = Held::new(sized(1, 1).queue(queue).policy(Policy::DiscardOldest), 1);
        let log = Log::default();
        for number in 0..100 {
            pool.execute(log.task(number)).unwrap();
        }
        pool.drain();
        assert_eq!(log.take(), [97, 98, 99]);
        assert_eq!((pool.stats().rejected, pool.stats().discarded), (97, 97));
    }
}

#[test]
fn discard_oldest_evicts_the_least_urgent_which_may_be_the_new_task() {
    let builder = sized(1, 1).queue(Queue::priority(2));
    let (pool, log) = (Held::new(builder.policy(Policy::DiscardOldest), 1), Log::default());
    let [_, evicted, _, too_low] = [5, 1, 3, 0].map(|priority| {
        let options = pool.options().priority(priority);
        options.submit(log.task(priority)).unwrap()
    });
    assert!(resolve(evicted).unwrap_err().is_discarded());
    assert!(resolve(too_low).unwrap_err().is_discarded());
    pool.drain();
    assert_eq!(log.take(), [5, 3]);
    assert_eq!(pool.stats().discarded, 2);
}

#[test]
fn discard_oldest_with_nothing_to_evict_reports_full() {
    let pool = Held::single(Queue::handoff());
    let submitted = pool.options().policy(Policy::DiscardOldest).execute(|| ());
    assert_eq!(refusal(submitted), Some(Reason::Full));
}

#[test]
fn discard_oldest_reaches_tasks_that_a_worker_submitted() {
    for queue in limited_queues(300) {
        let builder = sized(2, 2).queue(queue).policy(Policy::DiscardOldest);
        let pool = Held::new(builder, 1);
        let flood = || (0..1000).all(|_| own_pool().execute(|| ()).is_ok());
        assert!(resolve(pool.submit(flood).unwrap()).unwrap());
        assert_eq!(pool.stats().discarded, 700);
    }
}

#[test]
fn after_shutdown_every_built_in_policy_returns_the_task_and_spares_the_queue() {
    for policy in built_in_policies() {
        for queue in storing_queues(1) {
            let pool = Held::new(sized(1, 1).queue(queue).policy(policy.clone()), 1);
            let (queued, late) = (Probe::default(), Probe::default());
            pool.execute(queued.task()).unwrap();
            pool.shutdown();
            assert_eq!(refusal(pool.execute(late.task())), Some(Reason::Shutdown));
            pool.drain();
            assert_eq!(refusal(pool.submit(late.task())), Some(Reason::Shutdown));
            queued.assert_ran(1);
            late.assert_dropped_unrun(2);
            assert_eq!(pool.stats().discarded, 0);
        }
    }
}

#[test]
fn a_custom_handler_sees_each_reason_on_the_caller_and_decides_the_result() {
    let seen = Log::default();
    let log = seen.clone();
    let policy = Policy::custom(move |rejected, _| {
        log.push((rejected.reason(), thread_id()));
        match rejected.reason() {
            Reason::Full => Err(rejected),
            _ => Ok(()),
        }
    });
    for pool in saturated_pools(policy) {
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
        pool.shutdown();
        assert_eq!(refusal(pool.execute(|| ())), None);
        let reasons = [Reason::Full, Reason::Shutdown];
        assert_eq!(seen.take(), reasons.map(|reason| (reason, thread_id())));
    }
}

#[test]
fn a_custom_handler_may_call_back_into_the_pool() {
    let grow_and_retry = Policy::custom(|rejected, pool| {
        pool.resize(1, pool.stats().max_threads + 1).unwrap();
        pool.set_policy(Policy::Abort).unwrap();
        pool.execute_task(rejected.into_task())
    });
    for pool in saturated_pools(grow_and_retry) {
        assert_eq!(resolve(pool.submit(|| 7).unwrap()).unwrap(), 7);
        assert_eq!(pool.stats().threads, 2);
    }
}

#[test]
fn one_submission_can_override_the_pools_policy() {
    for pool in saturated_pools(Policy::CallerRuns) {
        let probe = Probe::default();
        let submitted = pool.options().policy(Policy::Abort).execute(probe.task());
        assert_eq!(refusal(submitted), Some(Reason::Full));
        probe.assert_dropped_unrun(1);
        pool.execute(probe.task()).unwrap();
        assert_eq!(probe.runs(), 1);
    }
}

struct Padded<const N: usize>([u8; N], Log<usize>);

impl<const N: usize> Job for Padded<N> {
    fn run(self) {
        self.1.push(self.0.len());
    }
}

#[test]
fn a_refused_job_comes_back_as_its_own_type_only() {
    fn round_trip<const N: usize>(pool: &Held) {
        let log = Log::default();
        let job = Task::from_job(Padded([9; N], log.clone()));
        let task = pool.execute_task(job).unwrap_err().into_task();
        let task = task.downcast::<Padded<2>>().err().expect("another type");
        let job = task.downcast::<Padded<N>>().expect("its own type");
        assert_eq!(job.0, [9; N]);
        Task::from_job(job).run();
        assert_eq!(log.take(), [N]);
    }

    for pool in saturated_pools(Policy::Abort) {
        round_trip::<1>(&pool);
        round_trip::<500>(&pool);
    }
    assert!(Task::new(|| ()).downcast::<Padded<1>>().is_err());
}
