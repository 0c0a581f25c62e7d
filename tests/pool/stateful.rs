//! `PoolHandle::with_state` and `current::worker_index`.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::ThreadId;

use ctlpool::{Policy, PoolHandle, Queue, Reason, RunState, Stateful, ThreadPool, current};

use crate::common::*;

/// Counts the states that are made, and notes of each that is dropped whether that was on its thread.
#[derive(Clone, Default)]
struct Ledger {
    made: Log<()>,
    dropped: Log<bool>,
}

struct State {
    /// Not `Send`.
    thread: Rc<ThreadId>,
    uses: usize,
    ledger: Ledger,
}

impl Drop for State {
    fn drop(&mut self) {
        self.ledger.dropped.push(*self.thread == thread_id());
    }
}

impl State {
    fn count_use(&mut self) -> usize {
        assert_eq!(*self.thread, thread_id());
        self.uses += 1;
        self.uses
    }
}

impl Ledger {
    fn view(&self, pool: &PoolHandle) -> Stateful<State> {
        let ledger = self.clone();
        pool.with_state(move || {
            ledger.made.push(());
            Ok::<_, Infallible>(State { thread: Rc::new(thread_id()), uses: 0, ledger: ledger.clone() })
        })
    }

    /// Ends the pool, and checks the drops at the moment that it has terminated. Returns their number.
    #[track_caller]
    fn settle(&self, pool: &ThreadPool) -> usize {
        pool.shutdown();
        block_on(pool.terminated());
        assert_eq!(self.dropped.take(), vec![true; self.made.count()]);
        self.made.count()
    }
}

#[test]
fn each_worker_makes_one_state_when_it_first_needs_it() {
    let (pool, ledger, gate) = (sized(3, 3).build().unwrap(), Ledger::default(), Gate::default());
    let view = ledger.view(&pool);
    pool.prestart_core_threads();
    assert_eq!(ledger.made.count(), 0);
    for _ in 0..300 {
        let gate = gate.clone();
        view.clone()
            .execute(move |state| {
                gate.pass();
                state.count_use();
            })
            .unwrap();
    }
    gate.await_arrivals(3);
    gate.open();
    assert_eq!(ledger.settle(&pool), 3);
}

#[test]
fn every_way_to_submit_gets_the_same_state_and_views_share_none() {
    let (pool, ledger, labels) = (sized(1, 1), Ledger::default(), Log::default());
    let log = labels.clone();
    let pool = pool.before_task(move |task| task.label().into_iter().for_each(|label| log.push(label)));
    let pool = pool.build().unwrap();
    let (view, other) = (ledger.view(&pool), ledger.view(&pool));
    block_on(view.execute_async(|state| _ = state.count_use())).unwrap();
    assert_eq!(resolve(block_on(view.submit_async(State::count_use)).unwrap()).unwrap(), 2);
    assert_eq!(resolve(other.submit(State::count_use).unwrap()).unwrap(), 1);
    assert_eq!(resolve(view.options().label("query").submit(State::count_use).unwrap()).unwrap(), 3);
    assert_eq!(labels.take(), ["query"]);
    assert_eq!(ledger.settle(&pool), 2);
    assert_eq!(refusal(view.submit(|_| ())), Some(Reason::Shutdown));
}

#[test]
fn a_failed_init_is_that_tasks_error_and_the_next_tries_again() {
    let reported = Log::default();
    let log = reported.clone();
    let pool = sized(1, 1).on_panic(move |panic| log.push(panic.downcast_ref::<String>().cloned()));
    let (pool, attempts, probe) = (pool.build().unwrap(), AtomicUsize::new(0), Probe::default());
    let view = pool.with_state(move || match attempts.fetch_add(1, SeqCst) {
        0..3 => Err(io::Error::new(io::ErrorKind::ConnectionRefused, "refused")),
        3 => fail("init"),
        attempt => Ok(attempt),
    });
    let task = probe.task();
    let error = resolve(view.submit(|_| task()).unwrap()).unwrap_err();
    let source = error.source().and_then(|source| source.downcast_ref::<io::Error>()).unwrap();
    assert_eq!((source.kind(), error.is_panic()), (io::ErrorKind::ConnectionRefused, false));
    assert_eq!(error.init_error().unwrap().to_string(), "refused");
    probe.assert_dropped_unrun(1);

    view.execute(|_| ()).unwrap();
    drop(view.submit(|_| ()).unwrap());
    assert_eq!(message(&*resolve(view.submit(|_| ()).unwrap()).unwrap_err().into_panic()), "init");
    assert_eq!([(); 2].map(|()| resolve(view.submit(|state| *state).unwrap()).unwrap()), [4, 4]);
    assert_eq!(reported.take(), vec![Some(error.to_string()); 2]);
}

/// It runs itself again to read its standard error, which an emulator may not be able to do.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64", not(miri)))]
fn a_failed_init_that_nobody_is_told_of_is_printed() {
    const MARK: &str = "CTLPOOL_STATEFUL_CHILD";
    if std::env::var_os(MARK).is_some() {
        let pool = ThreadPool::single();
        let view = pool.with_state(|| Err::<(), _>("no database"));
        view.execute(|()| ()).unwrap();
        return assert!(resolve(view.submit(|()| ()).unwrap()).is_err());
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child.arg("a_failed_init_that_nobody_is_told_of").env(MARK, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && printed.matches("no database").count() == 1, "{printed}");
}

#[test]
fn a_panic_drops_the_state_and_a_replaced_worker_drops_the_others() {
    let (pool, ledger) = (sized(1, 1).build().unwrap(), Ledger::default());
    let (view, other) = (ledger.view(&pool), ledger.view(&pool));
    assert!(resolve(view.submit(|_| boom()).unwrap()).unwrap_err().is_panic());
    assert_eq!(ledger.dropped.count(), 1);
    other.execute(|_| ()).unwrap();
    view.execute(|_| boom()).unwrap();
    assert_eq!(resolve(other.submit(State::count_use).unwrap()).unwrap(), 1);
    assert_eq!(ledger.settle(&pool), 4);
}

#[test]
fn a_worker_that_retires_drops_its_state() {
    let (pool, ledger) = (sized(0, 1).keep_alive(MOMENT).build().unwrap(), Ledger::default());
    let view = ledger.view(&pool);
    view.execute(|_| ()).unwrap();
    eventually(|| ledger.dropped.count() == 1);
    view.execute(|_| ()).unwrap();
    assert_eq!(ledger.settle(&pool), 2);
}

#[test]
fn termination_waits_for_a_slow_destructor_and_survives_one_that_panics() {
    struct Slow(Gate);
    impl Drop for Slow {
        fn drop(&mut self) {
            self.0.pass();
        }
    }
    for retires in [false, true] {
        let pool = sized(0, 1).keep_alive(if retires { MOMENT } else { HOUR }).build().unwrap();
        let gate = Gate::default();
        let slow = gate.clone();
        let view = pool.with_state(move || io::Result::Ok((Slow(slow.clone()), Bomb)));
        resolve(view.submit(|_| ()).unwrap()).unwrap();
        gate.await_arrivals(retires.into());
        pool.shutdown();
        gate.await_arrivals(1);
        let terminated = waiting(pool.terminated());
        stays(|| pool.state() != RunState::Terminated);
        gate.open();
        terminated.finish();
    }
}

#[test]
fn a_joined_child_gets_a_second_state_that_ends_with_its_parent() {
    let (pool, ledger) = (sized(1, 1).build().unwrap(), Ledger::default());
    let view = ledger.view(&pool);
    let inner = view.clone();
    let parent = view.submit(move |state| {
        state.uses = 100;
        [(); 2].map(|()| inner.submit(State::count_use).unwrap().join().unwrap())
    });
    assert_eq!(resolve(parent.unwrap()).unwrap(), [1, 2]);
    assert_eq!(ledger.dropped.count(), 1);
    assert_eq!(resolve(view.submit(State::count_use).unwrap()).unwrap(), 101);
    assert_eq!(ledger.settle(&pool), 2);
}

#[test]
fn a_chain_that_goes_on_to_a_fresh_stack_keeps_each_state_on_its_thread() {
    fn chain(view: Stateful<State>, links: u32) -> ThreadId {
        let inner = view.clone();
        let link = view.submit(move |state| {
            state.count_use();
            if links == 0 { thread_id() } else { chain(inner, links - 1) }
        });
        link.unwrap().join().unwrap()
    }
    let (pool, ledger) = (sized(1, 1).stack_size(256 << 10).build().unwrap(), Ledger::default());
    let view = ledger.view(&pool);
    assert!(resolve(pool.submit(|| chain(view, 999) != thread_id()).unwrap()).unwrap());
    assert_eq!(ledger.settle(&pool), 1000);
}

#[test]
fn a_task_that_runs_on_no_worker_has_a_state_of_its_own() {
    let (pool, ledger) = (Held::single(Queue::bounded(1)), Ledger::default());
    let view = ledger.view(&pool);
    let queued = view.submit(State::count_use).unwrap();
    assert_eq!(refusal(view.execute(|_| ())), Some(Reason::Full));
    let inline = view.options().policy(Policy::CallerRuns).submit(State::count_use).unwrap();
    pool.shutdown_now().into_iter().for_each(ctlpool::Task::run);
    assert_eq!([inline, queued].map(|task| resolve(task).unwrap()), [1, 1]);
    assert_eq!(ledger.dropped.take(), [true; 2]);
}

#[test]
fn the_states_of_views_that_are_gone_do_not_pile_up() {
    let (pool, ledger) = (sized(1, 1).build().unwrap(), Ledger::default());
    (0..50).for_each(|_| ledger.view(&pool).execute(|_| ()).unwrap());
    pool.wait_idle();
    assert_eq!(ledger.dropped.count(), 49);
    assert_eq!(ledger.settle(&pool), 50);
}

#[test]
fn workers_are_numbered_from_zero_and_a_replacement_keeps_the_number() {
    let pool = Held::new(sized(3, 3), 0);
    pool.execute(boom).unwrap();
    pool.wait_idle();
    let tasks = [(); 3].map(|()| pool.submit(pool.gate.then(current::worker_index)).unwrap());
    pool.gate.await_arrivals(3);
    pool.gate.open();
    let mut indexes = tasks.map(|task| resolve(task).unwrap());
    indexes.sort();
    assert_eq!((indexes, current::worker_index()), ([Some(0), Some(1), Some(2)], None));
}
