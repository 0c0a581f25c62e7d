use std::sync::atomic::Ordering::SeqCst;

use ctlpool::static_pool::{Fifo, Started, Timers};
use ctlpool::{Growth, Reason, StaticPool, StdPlatform};

use crate::common::*;
use crate::mock::Rtos;

#[test]
fn the_pool_fills_core_then_queue_then_max_and_shrinks_back_to_core() {
    static POOL: StaticPool<Rtos, Fifo<2>, Started<3>> =
        StaticPool::with_threads(Rtos::new(), Started::new().core_threads(1).keep_alive(MOMENT));
    let gate = Gate::default();
    for expected in [(1, 0), (1, 1), (1, 2), (2, 2), (3, 2)] {
        POOL.spawn(gate.task()).unwrap();
        assert_eq!((POOL.stats().threads, POOL.queued()), expected);
    }
    assert_eq!(POOL.spawn(|| ()).unwrap_err().reason(), Reason::Full);
    gate.await_arrivals(3);
    gate.open();
    eventually(|| (POOL.stats().completed, POOL.stats().threads) == (5, 1));
    stays(|| POOL.stats().threads == 1);
    POOL.shutdown();
    assert!(POOL.await_termination(DEADLINE));
    assert_eq!(POOL.platform().started.load(SeqCst), 3);
}

#[test]
fn threads_first_grows_before_it_queues() {
    static POOL: StaticPool<StdPlatform, Fifo<4>, Started<2>> =
        StaticPool::with_threads(StdPlatform, Started::new().core_threads(0).growth(Growth::ThreadsFirst));
    let gate = Gate::default();
    (0..3).for_each(|_| POOL.spawn(gate.task()).unwrap());
    gate.await_arrivals(2);
    assert_eq!(POOL.queued(), 1);
    gate.open();
    POOL.shutdown();
    assert!(POOL.await_termination(DEADLINE));
}

#[test]
fn a_task_comes_back_when_no_thread_can_start_and_later_ones_run() {
    static POOL: StaticPool<Rtos, Fifo<2>, Started<1>> =
        StaticPool::with_threads(Rtos::new(), Started::new().keep_alive(MOMENT).allow_core_timeout(true));
    let probe = Probe::default();
    for round in 1..=2 {
        POOL.platform().is_out_of_threads.store(true, SeqCst);
        let rejected = POOL.spawn(probe.task()).unwrap_err();
        assert_eq!((rejected.reason(), POOL.queued()), (Reason::NoThread, 0));
        POOL.platform().is_out_of_threads.store(false, SeqCst);
        POOL.spawn_task(rejected.into_task()).unwrap();
        eventually(|| probe.runs() == round && POOL.stats().threads == 0);
    }
}

#[test]
fn prestarted_threads_survive_a_panic() {
    static POOL: StaticPool<Rtos, Fifo<4>, Started<2>> =
        StaticPool::with_threads(Rtos::new(), Started::new());
    assert_eq!([POOL.prestart_core_threads(), POOL.prestart_core_threads()], [2, 0]);
    (0..4).for_each(|_| POOL.spawn(boom).unwrap());
    eventually(|| POOL.stats().panicked == 4);
    assert_eq!((POOL.stats().threads, POOL.platform().started.load(SeqCst)), (2, 2));
    POOL.shutdown();
    assert!(POOL.await_termination(DEADLINE));
}

#[test]
fn a_timer_starts_a_thread_that_outstays_its_keep_alive_for_it() {
    static POOL: StaticPool<StdPlatform, Timers<2>, Started<2>> = StaticPool::with_threads(
        StdPlatform,
        Started::new().core_threads(0).keep_alive(std::time::Duration::ZERO).growth(Growth::ThreadsFirst),
    );
    let probe = Probe::default();
    takes_at_least(MOMENT, || {
        POOL.schedule(MOMENT, probe.task()).unwrap();
        eventually(|| probe.runs() == 1);
    });
    eventually(|| POOL.stats().threads == 0);
}
