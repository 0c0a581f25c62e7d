use std::sync::Mutex;

use ctlpool::static_pool::*;
use ctlpool::{Job, Reason, Rejected, Task};

use crate::common::*;
use crate::mock::{Chip, interrupt};
use crate::run_all;

type Pool<R> = StaticPool<Chip, Fifo<2>, Lent<1>, R>;

/// Submits tasks 0 to 3 to a pool with room for two, and returns the order in which tasks ran.
fn overfill<R: StaticPolicy>(pool: &'static Pool<R>) -> Vec<u32> {
    let log = Log::default();
    (0..4).for_each(|number| interrupt(|| pool.spawn(log.task(number))).unwrap());
    assert_eq!((run_all!(pool), pool.stats().rejected), (2, 2));
    pool.shutdown();
    assert_eq!(pool.spawn(log.task(4)).unwrap_err().reason(), Reason::Shutdown);
    log.take()
}

#[test]
fn caller_runs_runs_the_newcomer_at_once() {
    static POOL: Pool<CallerRuns> = StaticPool::new(Chip::new());
    assert_eq!(overfill(&POOL), [2, 3, 0, 1]);
    assert_eq!(POOL.stats().ran_inline, 2);
}

#[test]
fn discard_drops_the_newcomer() {
    static POOL: Pool<Discard> = StaticPool::new(Chip::new());
    assert_eq!(overfill(&POOL), [0, 1]);
    assert_eq!(POOL.stats().discarded, 2);
}

#[test]
fn discard_oldest_drops_the_head() {
    static POOL: Pool<DiscardOldest> = StaticPool::new(Chip::new());
    assert_eq!(overfill(&POOL), [2, 3]);
    assert_eq!(POOL.stats().discarded, 2);
}

#[test]
fn a_panic_in_a_discarded_tasks_destructor_costs_no_other_task() {
    static POOL: StaticPool<Chip, Fifo<1>, Lent<1>, DiscardOldest> = StaticPool::new(Chip::new());
    let (bomb, probe) = (Bomb, Probe::default());
    POOL.execute(move || drop(bomb)).unwrap();
    POOL.execute(probe.task()).unwrap();
    assert_eq!(run_all!(POOL), 1);
    probe.assert_ran(1);
}

#[test]
fn caller_runs_stops_nesting_at_64_and_forgets_a_run_that_panicked() {
    static POOL: StaticPool<Chip, Fifo<1>, Lent<1>, CallerRuns> = StaticPool::new(Chip::new());
    fn recurse(depth: u32, log: Log<(u32, Reason)>) {
        let deeper = log.clone();
        if let Err(rejected) = POOL.spawn(move || recurse(depth + 1, deeper)) {
            log.push((depth, rejected.reason()));
        }
    }
    POOL.spawn(|| ()).unwrap();
    assert!(std::panic::catch_unwind(|| POOL.spawn(boom)).is_err());
    let log = Log::default();
    recurse(0, log.clone());
    assert_eq!(log.take(), [(64, Reason::Full)]);
}

#[test]
fn a_handler_sees_every_rejection_and_decides_the_outcome() {
    static POOL: StaticPool<Chip, Fifo<1>, Lent<1>, Keep> = StaticPool::new(Chip::new());
    static KEPT: Mutex<Vec<(Reason, u32)>> = Mutex::new(Vec::new());

    struct Reading(u32);
    impl Job for Reading {
        fn run(self) {}
    }

    struct Keep;
    impl InterruptSafe for Keep {}
    impl RejectionHandler for Keep {
        fn handle(rejected: Rejected) -> Result<(), Rejected> {
            let reason = rejected.reason();
            KEPT.lock().unwrap().push((reason, rejected.into_task().downcast::<Reading>().unwrap().0));
            Ok(())
        }
    }

    let submit = |number| POOL.execute_task(Task::from_job(Reading(number))).unwrap();
    submit(0);
    submit(1);
    POOL.shutdown();
    submit(2);
    assert_eq!(*KEPT.lock().unwrap(), [(Reason::Full, 1), (Reason::Shutdown, 2)]);
}
