//! Waits on a worker end, whatever they wait for and however the pool stops.

use std::cell::Cell;
use std::sync::Mutex;
use std::thread;

use ctlpool::{Builder, Completions, JoinError, PoolHandle, Queue, RunState, Scope, ThreadPool, current};

use crate::common::*;

/// Runs `call` on a worker, and returns its value.
#[track_caller]
fn on_worker<T: Send + 'static>(pool: &PoolHandle, call: impl FnOnce(PoolHandle) -> T + Send + 'static) -> T {
    resolve(pool.submit(|| call(own_pool())).unwrap()).unwrap()
}

/// With every thread started, a worker's tasks are queued rather than given to new threads.
fn started(builder: Builder) -> ThreadPool {
    let pool = builder.build().unwrap();
    pool.prestart_core_threads();
    pool
}

fn fixed(threads: usize) -> Builder {
    sized(threads, threads).queue(Queue::unbounded())
}

fn until_cancelled() {
    while current::sleep(HOUR) {}
}

type Child<T> = Box<dyn FnOnce() -> T + Send>;

/// A way to start one task and wait for it.
#[derive(Clone, Copy, Debug)]
enum Wait {
    Join,
    InvokeAll,
    InvokeAny,
    Completions,
}

impl Wait {
    fn each() -> impl Iterator<Item = Self> {
        cases([Self::Join, Self::InvokeAll, Self::InvokeAny, Self::Completions])
    }

    fn on<T: Send + 'static>(self, child: Child<T>) -> Result<T, JoinError> {
        let pool = own_pool();
        match self {
            Self::Join => pool.submit(child).unwrap().join(),
            Self::InvokeAll => pool.invoke_all([child]).unwrap().remove(0),
            Self::InvokeAny => pool.invoke_any([|| Ok::<_, ()>(child())]).map_err(|error| match error {
                ctlpool::InvokeError::Aborted(error) => error,
                other => panic!("{other:?}"),
            }),
            Self::Completions => {
                let mut completions = Completions::new();
                completions.push(pool.submit(child).unwrap());
                completions.next().unwrap()
            }
        }
    }
}

#[test]
fn invoke_any_on_a_worker_returns_the_value_beside_a_task_that_runs_until_cancelled() {
    for queue in storing_queues(16) {
        let pool = started(sized(4, 4).queue(queue));
        for (runners, winner) in [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2)].repeat(4) {
            let runner = move |index| move || (index == winner).then_some(index).ok_or_else(until_cancelled);
            assert_eq!(
                on_worker(&pool, move |pool| pool.invoke_any((0..runners).map(runner)).unwrap()),
                winner
            );
        }
    }
}

#[test]
fn completions_on_a_worker_give_the_first_result_beside_a_task_that_runs_until_cancelled() {
    let pool = started(fixed(3));
    for winner in [0, 1].repeat(10) {
        let first = on_worker(&pool, move |pool| {
            let mut completions = Completions::new();
            for index in 0..2 {
                let runner = move || (index == winner).then_some(index).ok_or_else(until_cancelled);
                completions.push(pool.submit(runner).unwrap());
            }
            let first = completions.next();
            completions.cancel_all();
            first
        });
        assert_eq!(first.unwrap().unwrap(), Ok(winner));
    }
}

#[test]
fn a_wait_runs_its_task_when_every_worker_waits() {
    for wait in Wait::each() {
        for threads in [1, 3] {
            let pool = Held::new(fixed(threads).after_task(|_| ()), 0);
            let parent = || pool.submit(pool.gate.then(move || wait.on(Box::new(|| 7)).unwrap())).unwrap();
            let parents: Vec<_> = (0..threads).map(|_| parent()).collect();
            pool.gate.await_arrivals(threads);
            pool.gate.open();
            parents.into_iter().for_each(|parent| assert_eq!(resolve(parent).unwrap(), 7));
        }
    }
}

#[test]
fn a_pool_below_its_maximum_starts_a_worker_rather_than_nest_a_task() {
    for wait in Wait::each() {
        let pool = sized(1, 2).after_task(|_| ()).build().unwrap();
        let (parent, child) = on_worker(&pool, move |_| (thread_id(), wait.on(Box::new(thread_id)).unwrap()));
        assert_ne!(parent, child);
    }
}

#[test]
fn a_pool_terminates_though_a_task_is_in_invoke_all_and_the_list_is_kept() {
    for queue in storing_queues(8) {
        let (pool, running) = (sized(1, 1).queue(queue).build().unwrap(), Gate::default());
        running.open();
        let children: Vec<_> = (0..4).map(|_| running.then(until_cancelled)).collect();
        let parent = pool.submit(|| own_pool().invoke_all(children).unwrap()).unwrap();
        running.await_arrivals(1);
        let kept = pool.shutdown_now();
        background(move || drop(pool)).finish();
        let results = resolve(parent).unwrap();
        let cancelled = results.iter().filter(|result| result.as_ref().is_err_and(JoinError::is_cancelled));
        assert_eq!((cancelled.count(), kept.len()), (3, 3));
    }
}

#[test]
fn a_workers_wait_for_a_task_that_is_handed_back_ends_as_cancelled() {
    for wait in Wait::each() {
        // The held worker is not waiting, so the parent leaves the child in the queue.
        let pool = Held::new(fixed(2).after_task(|_| ()), 1);
        let parent = pool.submit(move || wait.on(Box::new(|| ()))).unwrap();
        eventually(|| pool.shape() == (2, 1) && pool.stats().active == 2);
        stays(|| !parent.is_finished());
        let kept = pool.shutdown_now();
        assert!(resolve(parent).unwrap().unwrap_err().is_cancelled());
        assert_eq!(kept.len(), 1);
    }
}

#[test]
fn a_join_that_begins_after_its_task_was_handed_back_ends_as_cancelled() {
    for queue in storing_queues(8) {
        let pool = Held::new(sized(1, 1).queue(queue), 0);
        let gate = pool.gate.clone();
        let parent = pool.submit(move || {
            let child = own_pool().submit(|| ()).unwrap();
            gate.pass();
            child.join()
        });
        pool.gate.await_arrivals(1);
        let kept = pool.shutdown_now();
        pool.drain();
        assert!(resolve(parent.unwrap()).unwrap().unwrap_err().is_cancelled());
        assert_eq!(kept.len(), 1);
    }
}

fn backward_chain(pool: PoolHandle, links: u32) -> u32 {
    let mut last = pool.submit(|| 0).unwrap();
    for _ in 0..links {
        last = pool.submit(move || last.join().unwrap() + 1).unwrap();
    }
    last.join().unwrap()
}

fn forward_chain(wait: Wait, links: u32) -> u32 {
    if links == 0 { 0 } else { wait.on(Box::new(move || forward_chain(wait, links - 1))).unwrap() + 1 }
}

#[test]
fn a_chain_of_a_hundred_thousand_joins_gives_its_result() {
    for threads in cases([1, 4]) {
        let pool = started(fixed(threads));
        assert_eq!(on_worker(&pool, |pool| backward_chain(pool, 100_000)), 100_000);
    }
}

#[test]
fn a_chain_of_joins_gives_its_result_with_priorities_hooks_or_a_small_stack() {
    let priorities = fixed(2).queue(Queue::priority_unbounded());
    for builder in cases([priorities, fixed(2).after_task(|_| ()), fixed(1).stack_size(256 << 10)]) {
        assert_eq!(on_worker(&started(builder), |pool| backward_chain(pool, 10_000)), 10_000);
    }
}

#[test]
fn a_chain_of_tasks_that_each_wait_for_the_next_gives_its_result() {
    for wait in Wait::each() {
        for threads in cases([1, 3]) {
            assert_eq!(on_worker(&started(fixed(threads)), move |_| forward_chain(wait, 5_000)), 5_000);
        }
    }
}

#[test]
fn a_chain_of_nested_scopes_gives_its_result() {
    fn nest(levels: u32) -> u32 {
        let mut below = 0;
        if levels > 0 {
            own_pool().scope(|scope| scope.spawn(|| below = nest(levels - 1) + 1));
        }
        below
    }
    for threads in cases([1, 3]) {
        assert_eq!(on_worker(&started(fixed(threads)), |_| nest(5_000)), 5_000);
    }
}

/// Which thread spawns on a scope.
#[derive(Clone, Copy, Debug)]
enum Spawner {
    Owner,
    ScopedTask,
    OtherThread,
}

/// Holds a mutex while it spawns `tasks` that lock it, and returns how many of them ran.
fn spawn_under_a_lock(pool: PoolHandle, spawner: Spawner, tasks: usize) -> usize {
    fn spawn_all<'scope>(scope: &'scope Scope<'scope, '_>, count: &'scope Mutex<usize>, tasks: usize) {
        let _held = count.lock().unwrap();
        (0..tasks).for_each(|_| scope.spawn(|| *count.lock().unwrap() += 1));
    }
    let count = Mutex::new(0);
    pool.scope(|scope| {
        let count = &count;
        let spawn = move || spawn_all(scope, count, tasks);
        match spawner {
            Spawner::Owner => spawn(),
            Spawner::ScopedTask => scope.spawn(spawn),
            Spawner::OtherThread => thread::scope(|others| _ = others.spawn(spawn)),
        }
    });
    count.into_inner().unwrap()
}

#[test]
fn any_thread_may_hold_a_mutex_while_it_spawns_scoped_tasks_that_lock_it() {
    for queue in storing_queues(1024) {
        for spawner in cases([Spawner::Owner, Spawner::ScopedTask, Spawner::OtherThread]) {
            for (threads, tasks) in [(4, 66), (4, 1_000), (1, 66)] {
                let pool = started(sized(threads, threads).queue(queue));
                assert_eq!(on_worker(&pool, move |pool| spawn_under_a_lock(pool, spawner, tasks)), tasks);
                let outside = pool.handle();
                assert_eq!(background(move || spawn_under_a_lock(outside, spawner, tasks)).finish(), tasks);
            }
        }
    }
}

/// Only Linux can tell that a thread has begun to wait.
#[cfg(target_os = "linux")]
#[test]
fn every_thread_in_wait_idle_returns_though_the_first_to_return_submits() {
    use std::{fs, path::Path, path::PathBuf};

    let is_asleep = |thread: &PathBuf| fs::read_to_string(thread.join("stat")).unwrap().contains(") S ");
    for queue in all_queues(8) {
        let (pool, later, threads) =
            (Held::new(sized(1, 1).queue(queue), 1), Gate::default(), Log::default());
        let waiter = |_| {
            let (pool, task, threads) = (pool.handle(), later.task(), threads.clone());
            background(move || {
                threads.push(Path::new("/proc").join(fs::read_link("/proc/thread-self").unwrap()));
                pool.wait_idle();
                _ = pool.execute(task);
            })
        };
        let waiters: Vec<_> = (0..4).map(waiter).collect();
        eventually(|| threads.count() == 4);
        let threads = threads.take();
        // One look could find a thread asleep on a lock, on its way to the wait.
        for _ in 0..3 {
            thread::sleep(MOMENT);
            eventually(|| threads.iter().all(is_asleep));
        }
        pool.gate.open();
        waiters.into_iter().for_each(Background::finish);
        later.open();
    }
}

#[test]
fn a_hook_that_clears_a_thread_local_neither_wipes_a_parents_value_nor_shows_it_to_the_child() {
    thread_local! {
        static USER: Cell<Option<&'static str>> = const { Cell::new(None) };
    }
    for wait in Wait::each() {
        for builder in [fixed(2).after_task(|_| USER.set(None)), fixed(2).before_task(|_| USER.set(None))] {
            let pool = started(builder);
            for _ in 0..20 {
                let seen = on_worker(&pool, move |_| {
                    USER.set(Some("parent"));
                    (wait.on(Box::new(|| USER.get())).unwrap(), USER.get())
                });
                assert_eq!(seen, (None, Some("parent")));
            }
        }
    }
}

/// Runs `owner` as a task, and cancels it once four calls of the closure that it is given have begun.
/// Each of them goes on to `until_told`.
fn cancel_inside(
    pool: &ThreadPool,
    until_told: fn(),
    owner: impl FnOnce(&(dyn Fn() + Sync)) + Send + 'static,
) {
    let running = Gate::default();
    running.open();
    let arrivals = running.clone();
    let owner = pool.submit(move || owner(&|| arrivals.then(until_told)())).unwrap();
    running.await_arrivals(4);
    assert!(!owner.cancel());
    resolve(owner).unwrap();
}

fn scope_of(pool: &PoolHandle, tasks: usize, task: &(dyn Fn() + Sync)) {
    pool.scope(|scope| (0..tasks).for_each(|_| scope.spawn(task)));
}

#[test]
fn every_task_of_a_scope_sees_that_its_owner_is_cancelled() {
    for queue in storing_queues(8) {
        let pool = started(sized(4, 4).queue(queue));
        cancel_inside(&pool, || eventually(current::is_cancelled), |task| scope_of(&own_pool(), 4, task));
    }
}

#[test]
fn cancelling_a_scopes_owner_wakes_its_sleeping_tasks() {
    cancel_inside(&started(fixed(4)), until_cancelled, |task| scope_of(&own_pool(), 4, task));
}

#[test]
fn cancellation_reaches_the_tasks_of_nested_scopes() {
    cancel_inside(&started(fixed(8)), until_cancelled, |task| {
        scope_of(&own_pool(), 2, &|| scope_of(&own_pool(), 2, task));
    });
}

#[test]
fn cancellation_reaches_a_scope_that_the_task_made_on_another_pool() {
    let other = started(fixed(8));
    let (flat, nested) = (other.handle(), other.handle());
    cancel_inside(&started(fixed(1)), until_cancelled, move |task| scope_of(&flat, 4, task));
    cancel_inside(&started(fixed(1)), until_cancelled, move |task| {
        scope_of(&nested, 2, &|| scope_of(&nested, 2, task));
    });
}

#[test]
fn cancellation_reaches_scoped_tasks_that_another_thread_spawned() {
    cancel_inside(&started(fixed(5)), until_cancelled, |task| {
        own_pool().scope(|scope| {
            thread::scope(|others| _ = others.spawn(|| (0..4).for_each(|_| scope.spawn(task))));
        });
    });
}

#[test]
fn a_scopes_cancellation_does_not_outlast_its_tasks() {
    let pool = started(fixed(4));
    cancel_inside(&pool, until_cancelled, |task| scope_of(&own_pool(), 4, task));
    let gate = Gate::default();
    let later: Vec<_> = (0..4).map(|_| pool.submit(gate.then(current::is_cancelled)).unwrap()).collect();
    gate.await_arrivals(4);
    gate.open();
    later.into_iter().for_each(|task| assert!(!resolve(task).unwrap()));
}

#[cfg(feature = "tracing")]
#[test]
fn scoped_tasks_run_in_their_owners_tracing_span() {
    use tracing::{Dispatch, Span, dispatcher, info_span};

    // A global subscriber would reach the other tests.
    let subscriber = Dispatch::new(tracing_subscriber::registry());
    let _subscribed = dispatcher::set_default(&subscriber);
    let factory = move |worker: ctlpool::Worker| {
        let subscriber = subscriber.clone();
        thread::Builder::new().spawn(move || dispatcher::with_default(&subscriber, || worker.run()))
    };
    let pool = started(fixed(8).thread_factory(factory));
    let span_name = || Span::current().metadata().map(|span| span.name());
    let names_in_nested_scopes = move |pool: PoolHandle| {
        let (names, together) = (Log::default(), Gate::default());
        together.open();
        // The tasks wait for one another, so that each has a thread of its own.
        let task = || {
            together.pass();
            together.await_arrivals(4);
            names.push(span_name());
        };
        scope_of(&pool, 2, &|| scope_of(&pool, 2, &task));
        names.take()
    };
    let request = info_span!("request");
    assert_eq!(request.in_scope(|| on_worker(&pool, names_in_nested_scopes)), [Some("request"); 4]);
    assert_eq!(request.in_scope(|| names_in_nested_scopes(pool.handle())), [Some("request"); 4]);
    assert_eq!(on_worker(&pool, names_in_nested_scopes), [None; 4]);
}

#[test]
fn shutdown_within_from_a_task_gives_the_others_their_grace() {
    for queue in storing_queues(20) {
        let (pool, caller, probe) =
            (Held::new(sized(2, 2).queue(queue), 1), Gate::default(), Probe::default());
        let left = pool.submit(caller.then(|| own_pool().shutdown_within(HOUR).len())).unwrap();
        (0..19).for_each(|_| pool.execute(probe.task()).unwrap());
        caller.open();
        eventually(|| pool.state() != RunState::Running);
        stays(|| !left.is_finished());
        pool.gate.open();
        assert_eq!(resolve(left).unwrap(), 0);
        probe.assert_ran(19);
    }
}

#[test]
fn shutdown_within_from_a_task_stops_the_pool_at_its_limit() {
    let pool = Held::new(fixed(2), 1);
    on_worker(&pool, |pool| takes_at_least(MOMENT, || pool.shutdown_within(MOMENT)));
    assert_eq!(pool.state(), RunState::Stop);
}
