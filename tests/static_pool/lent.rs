use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use ctlpool::static_pool::{Fifo, Lent, Step};
use ctlpool::{Reason, RunState, StaticPool, StdPlatform, Task};

use crate::common::*;
use crate::mock::{CORE, Chip, interrupt};
use crate::run_all;

#[test]
fn tasks_wait_in_order_for_the_first_worker_and_capacity_is_exact() {
    static POOL: StaticPool<Chip, Fifo<3>> = StaticPool::new(Chip::new());
    let log = Log::default();
    for _lap in 0..10 {
        (0..3).for_each(|number| POOL.execute(log.task(number)).unwrap());
        assert_eq!(POOL.execute(log.task(3)).unwrap_err().reason(), Reason::Full);
        assert_eq!((POOL.queued(), run_all!(POOL)), (3, 3));
        assert_eq!(log.take(), [0, 1, 2]);
    }
    let stats = POOL.stats();
    assert_eq!((stats.completed, stats.rejected, stats.threads, stats.peak_threads), (30, 10, 0, 1));
    assert_eq!((stats.queue_limit, stats.max_threads), (Some(3), 1));
}

#[test]
fn a_submit_on_one_core_wakes_the_worker_that_sleeps_on_another() {
    static POOL: StaticPool<Chip, Fifo<1>> = StaticPool::new(Chip::new());
    let worker = background(|| POOL.run_worker());
    CORE.set(1);
    let cores = Log::default();
    for round in 1..=20 {
        eventually(|| POOL.platform().is_asleep(0));
        let log = cores.clone();
        interrupt(|| POOL.execute(move || log.push(CORE.get()))).unwrap();
        eventually(|| cores.count() == round);
    }
    POOL.shutdown();
    assert_eq!(worker.finish(), Step::Finished);
    assert_eq!(cores.take(), [0; 20]);
}

#[test]
fn a_pool_without_workers_keeps_its_tasks_through_shutdown() {
    static POOL: StaticPool<Chip, Fifo<2>> = StaticPool::new(Chip::new());
    let probe = Probe::default();
    POOL.execute(probe.task()).unwrap();
    POOL.shutdown();
    assert_eq!(interrupt(|| POOL.execute(|| ())).unwrap_err().reason(), Reason::Shutdown);
    assert_eq!(POOL.state(), RunState::Shutdown);
    assert_eq!(
        [POOL.run_one(), POOL.run_one(), POOL.run_worker()],
        [Step::Ran, Step::Finished, Step::Finished]
    );
    assert_eq!(POOL.state(), RunState::Terminated);
    probe.assert_ran(1);
}

#[test]
fn the_pool_does_not_terminate_while_run_one_runs_a_task() {
    static POOL: StaticPool<StdPlatform, Fifo<2>, Lent<2>> = StaticPool::new(StdPlatform);
    let gate = Gate::default();
    POOL.execute(gate.task()).unwrap();
    let step = background(|| POOL.run_one());
    gate.await_arrivals(1);
    POOL.shutdown();
    assert_eq!(POOL.run_one(), Step::Finished);
    assert!(!POOL.await_termination(MOMENT));
    assert_eq!(POOL.stats().active, 1);
    gate.open();
    assert!(POOL.await_termination(DEADLINE));
    assert_eq!(step.finish(), Step::Ran);
}

#[test]
fn shutdown_now_gives_back_the_queued_tasks_in_order() {
    static POOL: StaticPool<Chip, Fifo<4>> = StaticPool::new(Chip::new());
    let log = Log::default();
    (0..3).for_each(|number| POOL.execute(log.task(number)).unwrap());
    POOL.shutdown_now(Task::run);
    assert_eq!(log.take(), [0, 1, 2]);
    assert_eq!(
        (POOL.run_one(), POOL.state(), POOL.stats().completed),
        (Step::Finished, RunState::Terminated, 0)
    );
}

#[test]
fn a_worker_beyond_the_last_seat_is_turned_away() {
    static POOL: StaticPool<Chip, Fifo<2>, Lent<1>> = StaticPool::new(Chip::new());
    let steps = Log::default();
    let log = steps.clone();
    POOL.execute(move || log.push([POOL.run_one(), POOL.run_worker()])).unwrap();
    assert_eq!(run_all!(POOL), 1);
    assert_eq!(steps.take(), [[Step::NoSeat; 2]]);
}

#[test]
fn workers_that_come_and_go_out_of_order_never_share_a_seat() {
    static POOL: StaticPool<StdPlatform, Fifo<1>, Lent<3>> = StaticPool::new(StdPlatform);
    let hold = |gate: &Gate| {
        let arrivals = gate.arrivals();
        POOL.execute(gate.task()).unwrap();
        let worker = background(|| POOL.run_one());
        gate.await_arrivals(arrivals + 1);
        worker
    };
    let (early, late) = (Gate::default(), Gate::default());
    let (first, second) = (hold(&early), hold(&late));
    early.open();
    first.finish();
    let workers = [second, hold(&late), hold(&late)];
    assert_eq!(POOL.stats().active, 3);
    late.open();
    assert_eq!((workers.map(Background::finish), POOL.stats().completed), ([Step::Ran; 3], 4));
}

#[test]
fn lent_workers_survive_panicking_tasks() {
    static POOL: StaticPool<StdPlatform, Fifo<4>> = StaticPool::new(StdPlatform);
    let probe = Probe::default();
    POOL.execute(boom).unwrap();
    POOL.execute(|| std::panic::resume_unwind(Box::new(Bomb))).unwrap();
    POOL.execute(probe.task()).unwrap();
    POOL.shutdown();
    assert_eq!([POOL.run_one(), POOL.run_worker()], [Step::Ran, Step::Finished]);
    probe.assert_ran(1);
    assert_eq!((POOL.stats().completed, POOL.stats().panicked, POOL.state()), (3, 2, RunState::Terminated));
}

#[test]
fn wait_idle_returns_once_a_task_and_its_successor_have_run() {
    static POOL: StaticPool<StdPlatform, Fifo<1>> = StaticPool::new(StdPlatform);
    let probe = Probe::default();
    let successor = probe.task();
    POOL.execute(move || POOL.execute(successor).unwrap()).unwrap();
    let waiter = background(|| POOL.wait_idle());
    assert_eq!(POOL.run_one(), Step::Ran);
    stays(|| !waiter.is_finished());
    assert_eq!(POOL.run_one(), Step::Ran);
    waiter.finish();
    probe.assert_ran(1);
}

#[test]
fn every_task_has_one_fate_while_submitters_workers_and_shutdown_race() {
    for _ in 0..20 {
        let pool = StaticPool::<StdPlatform, Fifo<5>, Lent<2>>::new(StdPlatform);
        let (probe, refused) = (Probe::default(), AtomicUsize::new(0));
        let submit = |tasks| {
            let refusals = (0..tasks).filter(|_| pool.execute(probe.task()).is_err()).count();
            refused.fetch_add(refusals, SeqCst);
        };
        race(5, |role| match role {
            0 => {
                while pool.run_worker() == Step::NoSeat {
                    std::thread::yield_now();
                }
            }
            1 | 2 => {
                while pool.run_one() != Step::Finished {
                    std::thread::yield_now();
                }
            }
            3 => submit(1000),
            _ => {
                submit(500);
                pool.shutdown();
            }
        });
        assert!(pool.await_termination(Duration::ZERO));
        assert_eq!((probe.runs() + refused.into_inner(), probe.drops()), (1500, 1500));
        assert_eq!(pool.stats().completed, probe.runs() as u64);
    }
}

#[test]
fn waits_with_a_limit_give_up_on_a_task_that_nobody_runs() {
    static POOL: StaticPool<StdPlatform, Fifo<1>> = StaticPool::new(StdPlatform);
    assert!(POOL.wait_idle_timeout(MOMENT));
    POOL.execute(|| ()).unwrap();
    assert!(!takes_at_least(MOMENT, || POOL.wait_idle_timeout(MOMENT)));
    let mut unstarted = 0;
    takes_at_least(MOMENT, || POOL.shutdown_within(MOMENT, |_| unstarted += 1));
    assert_eq!((unstarted, POOL.state()), (1, RunState::Terminated));
}
