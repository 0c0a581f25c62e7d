//! Lent workers, which take their seats without a lock.

use std::sync::Arc;

use super::{Count, check, race};
use crate::engine::{Dispatch, Ending, Engine, Host, RowOf, Sizing, Step, Submission};
use crate::platform::StdPlatform;
use crate::queue::{FixedRing, Rank};
use crate::sync::UnsafeCell;
use crate::task::Task;
use crate::{Reason, RunState};

struct Lender<const SEATS: usize> {
    store: FixedRing<2>,
    rows: RowOf<SEATS>,
}

impl<const SEATS: usize> Host for Lender<SEATS> {
    type Platform = StdPlatform;
    type Store = FixedRing<2>;
    type Rows = RowOf<SEATS>;
    type Receipt = ();

    const STARTS_THREADS: bool = false;
    const HAS_TIMERS: bool = false;

    fn platform(&self) -> &StdPlatform {
        &StdPlatform
    }

    fn store(&self) -> &FixedRing<2> {
        &self.store
    }

    fn rows(&self) -> &RowOf<SEATS> {
        &self.rows
    }

    fn start_thread(&self, _: crate::engine::Ticket) -> bool {
        unreachable!("workers are lent")
    }

    fn run(&self, task: &mut Task) -> (Ending, ()) {
        let task = task.take();
        task.run();
        (Ending::Returned, ())
    }

    fn run_inline(&self, _: impl FnOnce()) -> bool {
        false
    }
}

type Pool<const SEATS: usize> = Arc<Engine<Lender<SEATS>>>;

fn pool<const SEATS: usize>() -> Pool<SEATS> {
    let host = Lender { store: FixedRing::new(), rows: RowOf::new() };
    Arc::new(Engine::new(host, Sizing::LENT, Dispatch::QueueFirst))
}

fn execute<const SEATS: usize>(pool: &Pool<SEATS>, mut task: Task) -> Result<(), Reason> {
    pool.admit(&mut task, Submission::new(&Rank::DEFAULT, None))
}

#[test]
fn a_submit_wakes_a_worker_that_is_just_being_lent() {
    check(3, || {
        let pool = pool::<1>();
        let (worker, stopper) = (pool.clone(), pool.clone());
        let submit = || execute(&pool, Task::new(move || stopper.shutdown()));
        assert_eq!(race(submit, move || worker.lend(&())), (Ok(()), Step::Finished));
        assert_eq!(pool.state(), RunState::Terminated);
    });
}

#[test]
fn a_submit_against_shutdown_without_workers_is_kept_or_refused() {
    check(3, || {
        let (pool, runs) = (pool::<1>(), Count::default());
        let stopper = pool.clone();
        let (outcome, ()) = race(|| execute(&pool, runs.task()), move || stopper.shutdown());
        assert_eq!(pool.state() == RunState::Terminated, outcome == Err(Reason::Shutdown));
        pool.run_one(&());
        assert_eq!((pool.state(), runs.get()), (RunState::Terminated, usize::from(outcome.is_ok())));
    });
}

#[test]
fn termination_waits_for_the_task_that_run_one_runs() {
    check(1, || {
        let pool = pool::<2>();
        let (stepper, watcher) = (pool.clone(), pool.clone());
        execute(&pool, Task::new(move || assert!(watcher.state() < RunState::Tidying))).unwrap();
        let finish = || {
            pool.shutdown();
            pool.run_one(&())
        };
        let steps = race(finish, move || stepper.run_one(&()));
        assert!((steps.0 == Step::Ran) != (steps.1 == Step::Ran), "{steps:?}");
        assert_eq!(pool.state(), RunState::Terminated);
    });
}

#[test]
fn one_seat_passes_from_worker_to_worker_with_what_they_wrote() {
    struct Unshared(UnsafeCell<()>);
    #[expect(unsafe_code, reason = "loom checks the claim")]
    // SAFETY: the tasks of a pool with one seat never overlap.
    unsafe impl Sync for Unshared {}

    check(3, || {
        let (pool, cell) = (pool::<1>(), Arc::new(Unshared(UnsafeCell::new(()))));
        for cell in [cell.clone(), cell] {
            execute(&pool, Task::new(move || cell.0.with_mut(|_| ()))).unwrap();
        }
        let stepper = pool.clone();
        let steps = race(|| pool.run_one(&()), move || stepper.run_one(&()));
        let ran = [steps.0, steps.1].iter().filter(|&&step| step == Step::Ran).count();
        assert!(ran > 0, "{steps:?}");
        assert_eq!((pool.stats().completed, pool.stats().threads), (ran as u64, 0));
    });
}
