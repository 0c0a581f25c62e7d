use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use ctlpool::static_pool::{CallerRuns, DiscardOldest, Lent, Started, Step, Timers};
use ctlpool::{Reason, RunState, StaticPool, StdPlatform};

use crate::common::*;
use crate::mock::Chip;
use crate::run_all;

const SECOND: Duration = Duration::from_secs(1);

fn for_ever() -> ControlFlow<()> {
    Continue(())
}

#[test]
fn timers_start_in_order_of_due_time_and_never_early() {
    static POOL: StaticPool<Chip, Timers<5>> = StaticPool::new(Chip::new());
    let log = Log::default();
    POOL.platform().advance(SECOND);
    for (delay, name) in [(Duration::MAX, "never"), (2 * SECOND, "late"), (SECOND, "a"), (SECOND, "b")] {
        POOL.schedule(delay, log.task(name)).unwrap();
    }
    POOL.spawn(log.task("now")).unwrap();
    POOL.platform().advance(SECOND - Duration::from_nanos(1));
    assert_eq!((run_all!(POOL), POOL.next_due()), (1, Some(2 * SECOND)));
    POOL.platform().advance(HOUR);
    assert_eq!((run_all!(POOL), POOL.queued()), (3, 1));
    assert_eq!(log.take(), ["now", "a", "b", "late"]);
}

#[test]
fn a_fixed_rate_catches_up_and_a_fixed_delay_does_not() {
    static RATE: StaticPool<Chip, Timers<1>> = StaticPool::new(Chip::new());
    static DELAY: StaticPool<Chip, Timers<1>> = StaticPool::new(Chip::new());
    RATE.schedule_at_fixed_rate(SECOND, SECOND, for_ever).unwrap();
    let slow = || {
        DELAY.platform().advance(5 * SECOND);
        Continue(())
    };
    DELAY.schedule_with_fixed_delay(SECOND, SECOND, slow).unwrap();
    RATE.platform().advance(100 * SECOND);
    DELAY.platform().advance(100 * SECOND);
    assert_eq!((run_all!(RATE), RATE.next_due()), (100, Some(101 * SECOND)));
    assert_eq!((run_all!(DELAY), DELAY.next_due()), (1, Some(106 * SECOND)));
}

#[test]
fn a_series_keeps_its_room_while_it_runs_and_frees_it_when_it_ends() {
    static POOL: StaticPool<Chip, Timers<1>> = StaticPool::new(Chip::new());
    let refusals = Log::default();
    let log = refusals.clone();
    let crowd = move || {
        log.push(POOL.spawn(|| ()).unwrap_err().reason());
        if log.count() < 3 { Continue(()) } else { Break(()) }
    };
    POOL.schedule_at_fixed_rate(SECOND, SECOND, crowd).unwrap();
    assert_eq!(POOL.schedule_at_fixed_rate(SECOND, SECOND, for_ever).unwrap_err().reason(), Reason::Full);
    POOL.platform().advance(HOUR);
    assert_eq!(run_all!(POOL), 3);
    assert_eq!(refusals.take(), [Reason::Full; 3]);

    POOL.schedule_at_fixed_rate(Duration::ZERO, SECOND, || fail("boom")).unwrap();
    assert_eq!((run_all!(POOL), POOL.stats().panicked, POOL.queued()), (1, 1, 0));
    POOL.spawn(|| ()).unwrap();
}

#[test]
fn shutdown_ends_series_and_keeps_delayed_tasks() {
    static POOL: StaticPool<Chip, Timers<3>> = StaticPool::new(Chip::new());
    let probe = Probe::default();
    POOL.schedule(SECOND, probe.task()).unwrap();
    POOL.schedule_at_fixed_rate(HOUR, HOUR, for_ever).unwrap();
    let shut_down = || {
        POOL.shutdown();
        Continue(())
    };
    POOL.schedule_at_fixed_rate(Duration::ZERO, SECOND, shut_down).unwrap();
    assert_eq!((run_all!(POOL), POOL.queued(), POOL.stats().discarded), (1, 1, 2));
    assert_eq!(POOL.schedule_at_fixed_rate(HOUR, HOUR, for_ever).unwrap_err().reason(), Reason::Shutdown);
    POOL.platform().advance(SECOND);
    assert_eq!((run_all!(POOL), POOL.state()), (1, RunState::Terminated));
    probe.assert_ran(1);
}

#[test]
fn shutdown_releases_a_worker_that_sleeps_for_a_distant_series() {
    static POOL: StaticPool<Chip, Timers<1>> = StaticPool::new(Chip::new());
    POOL.schedule_at_fixed_rate(HOUR, HOUR, for_ever).unwrap();
    let worker = background(|| POOL.run_worker());
    eventually(|| POOL.platform().is_asleep(0));
    POOL.shutdown();
    assert_eq!((worker.finish(), POOL.state()), (Step::Finished, RunState::Terminated));
}

#[test]
fn no_policy_runs_a_timer_early_or_evicts_a_series() {
    static RUNS: StaticPool<Chip, Timers<1>, Lent<1>, CallerRuns> = StaticPool::new(Chip::new());
    static EVICTS: StaticPool<Chip, Timers<2>, Lent<1>, DiscardOldest> = StaticPool::new(Chip::new());
    let probe = Probe::default();
    RUNS.spawn(|| ()).unwrap();
    assert_eq!(RUNS.schedule(HOUR, probe.task()).unwrap_err().reason(), Reason::Full);

    EVICTS.schedule_at_fixed_rate(HOUR, HOUR, for_ever).unwrap();
    EVICTS.schedule(SECOND, probe.task()).unwrap();
    EVICTS.spawn(|| ()).unwrap();
    assert_eq!((run_all!(EVICTS), EVICTS.next_due()), (1, Some(HOUR)));
    probe.assert_dropped_unrun(2);
}

#[test]
fn a_long_task_does_not_delay_a_timer_while_another_worker_is_idle() {
    static POOL: StaticPool<StdPlatform, Timers<3>, Lent<2>> = StaticPool::new(StdPlatform);
    let workers = [(); 2].map(|()| background(|| POOL.run_worker()));
    eventually(|| POOL.stats().threads == 2);
    let gate = Gate::default();
    for delay in [HOUR, 2 * MOMENT, MOMENT] {
        POOL.schedule(delay, gate.task()).unwrap();
    }
    gate.await_arrivals(2);
    gate.open();
    POOL.shutdown_now(drop);
    assert_eq!(workers.map(Background::finish), [Step::Finished; 2]);
}

#[test]
#[should_panic = "period must be above 0"]
fn a_period_of_zero_is_refused() {
    static POOL: StaticPool<Chip, Timers<1>> = StaticPool::new(Chip::new());
    let _ = POOL.schedule_at_fixed_rate(SECOND, Duration::ZERO, for_ever);
}

#[test]
fn a_series_that_overruns_lets_due_tasks_in_and_catches_up_later() {
    static POOL: StaticPool<Chip, Timers<2>> = StaticPool::new(Chip::new());
    let log = Log::default();
    let (runs, mut count) = (log.clone(), 0);
    let body = move || {
        runs.push("run");
        count += 1;
        if count <= 100 {
            POOL.platform().advance(2 * SECOND);
        }
        Continue(())
    };
    POOL.schedule_at_fixed_rate(Duration::ZERO, SECOND, body).unwrap();
    for _ in 0..2 {
        (0..49).for_each(|_| _ = POOL.run_one());
        assert_eq!(log.take().len(), 49);
        POOL.spawn(log.task("other")).unwrap();
        (0..2).for_each(|_| _ = POOL.run_one());
        assert_eq!(log.take(), ["run", "other"]);
    }
    assert_eq!((run_all!(POOL), POOL.next_due()), (101, Some(201 * SECOND)));
}

#[test]
fn due_timers_regrow_a_pool_whose_threads_timed_out() {
    const WORKERS: Started<2> = Started::new().keep_alive(MOMENT).allow_core_timeout(true);
    static POOL: StaticPool<StdPlatform, Timers<2>, Started<2>> =
        StaticPool::with_threads(StdPlatform, WORKERS);
    let gate = Gate::default();
    (0..2).for_each(|_| POOL.schedule(20 * MOMENT, gate.task()).unwrap());
    gate.await_arrivals(2);
    gate.open();
}
