//! How threads are made, and what happens when they cannot be.

use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{hint, io};

use ctlpool::{Builder, PoolHandle, Reason, Rejected, ThreadPool, Worker};

use crate::common::*;

type Start = fn(Worker) -> io::Result<JoinHandle<()>>;

fn no_thread(_: Worker) -> io::Result<JoinHandle<()>> {
    Err(io::ErrorKind::OutOfMemory.into())
}

fn thread_that_drops_its_worker(worker: Worker) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().spawn(move || {
        thread::sleep(MOMENT);
        drop(worker);
    })
}

/// Each way for a factory to fail before it returns.
fn failures() -> impl Iterator<Item = Start> {
    let all: [(&str, Start); 4] = [
        ("returns an error", no_thread),
        ("panics", |_| fail("boom")),
        ("drops the worker", |worker| {
            drop(worker);
            thread::Builder::new().spawn(|| ())
        }),
        ("runs the worker in place", |worker| {
            worker.run();
            thread::Builder::new().spawn(|| ())
        }),
    ];
    cases(all).map(|(_, start)| start)
}

/// Gives `builder` a factory that does `failure` on the calls that `fails` picks, and counts calls.
fn failing(builder: Builder, failure: Start, fails: fn(usize) -> bool) -> (Builder, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let factory = move |worker: Worker| {
        if fails(counter.fetch_add(1, SeqCst)) { failure(worker) } else { spawn(worker) }
    };
    (builder.thread_factory(factory), calls)
}

fn worker_name(pool: &ThreadPool) -> String {
    let name = || thread::current().name().unwrap().to_owned();
    resolve(pool.submit(name).unwrap()).unwrap()
}

#[test]
fn default_names_count_pools_and_never_reuse_a_thread_number() {
    let pool_number = || {
        let pool = sized(0, 1).keep_alive(Duration::ZERO).build().unwrap();
        let first = worker_name(&pool);
        let number = first.strip_prefix("pool-").unwrap().strip_suffix("-thread-1").unwrap();
        await_threads(&pool, 0);
        assert_eq!(worker_name(&pool), format!("pool-{number}-thread-2"));
        number.parse::<usize>().unwrap()
    };
    let (earlier, later) = (pool_number(), pool_number());
    assert!(1 <= earlier && earlier < later);
}

#[test]
fn a_factory_runs_on_the_submitter_and_is_offered_the_pools_name() {
    let calls = Log::default();
    let log = calls.clone();
    let builder = sized(1, 1).name("render").thread_factory(move |worker: Worker| {
        log.push((thread_id(), worker.name().starts_with("render")));
        thread::Builder::new().name("mine".into()).spawn(|| worker.run())
    });
    assert_eq!(worker_name(&builder.build().unwrap()), "mine");
    assert_eq!(calls.take(), [(thread_id(), true)]);
}

#[test]
fn stack_size_makes_room_for_a_large_frame() {
    let pool = sized(1, 1).stack_size(64 << 20).build().unwrap();
    let task = || hint::black_box(&[hint::black_box(7_u8); 8 << 20])[0];
    assert_eq!(resolve(pool.submit(task).unwrap()).unwrap(), 7);
}

#[test]
fn a_stack_too_small_for_a_worker_is_raised_to_the_minimum() {
    for bytes in cases([0, 1, 16 << 10]) {
        let pool = sized(1, 1).stack_size(bytes).build().unwrap();
        let handle = pool.handle();
        let nesting = move || handle.submit(|| 1).unwrap().join().unwrap();
        assert_eq!(resolve(pool.submit(nesting).unwrap()).unwrap(), 1);
        assert!(resolve(pool.submit(boom).unwrap()).unwrap_err().is_panic());
    }
}

#[test]
fn with_no_worker_and_no_way_to_start_one_the_task_comes_back() {
    for failure in failures() {
        for core in [0, 1] {
            for queue in all_queues(4) {
                let (builder, _) = failing(sized(core, 2).queue(queue), failure, |_| true);
                let (pool, probe) = (builder.build().unwrap(), Probe::default());
                let rejected = pool.submit(probe.task()).unwrap_err();
                assert_eq!(rejected.reason(), Reason::NoThread);
                assert_eq!(probe.drops(), 0);
                assert!(!pool.prestart_core_thread());
                assert_eq!((pool.stats().threads, pool.stats().queued), (0, 0));
                terminate(&pool);
                rejected.into_task().run();
                probe.assert_ran(1);
            }
        }
    }
}

#[test]
fn a_passing_failure_is_not_remembered() {
    for failure in failures() {
        for queue in all_queues(4) {
            let (builder, _) = failing(sized(1, 1).queue(queue), failure, |call| call == 0);
            let pool = builder.build().unwrap();
            let submitted = pool.submit(|| 7).or_else(|_| pool.submit(|| 7));
            assert_eq!(resolve(submitted.unwrap()).unwrap(), 7);
        }
    }
}

#[test]
fn with_a_worker_admission_goes_on_past_a_failing_factory_in_bounded_steps() {
    for failure in failures() {
        for (queue, room) in refusing_queues(60) {
            let (builder, calls) = failing(sized(2, 4).queue(queue), failure, |call| call > 0);
            let (pool, probe) = (Held::new(builder, 1), Probe::default());
            for submitted in 0..100 {
                let expected = (submitted >= room).then_some(Reason::Full);
                assert_eq!(refusal(pool.execute(probe.task())), expected);
            }
            assert!(calls.load(SeqCst) <= 1 + 2 * 100);
            pool.drain();
            assert_eq!(probe.runs(), room);
        }
    }
}

#[test]
fn submitters_racing_a_failing_factory_strand_no_accepted_task() {
    let patterns: [fn(usize) -> bool; 2] = [|_| true, |call| call % 4 != 3];
    for (fails, core) in patterns.into_iter().flat_map(|fails| [(fails, 0), (fails, 2)]) {
        for queue in all_queues(4) {
            let builder = sized(core, 2).queue(queue).keep_alive(Duration::from_nanos(1));
            let (builder, _) = failing(builder.allow_core_timeout(true), no_thread, fails);
            let pool = builder.build().unwrap();
            race(3, |_| {
                for handle in (0..60).filter_map(|_| pool.submit(|| ()).ok()) {
                    resolve(handle).unwrap();
                }
            });
            terminate(&pool);
            assert_eq!(pool.stats().completed + pool.stats().rejected, 180);
        }
    }
}

#[test]
fn a_worker_that_cannot_be_replaced_carries_on() {
    for failure in failures() {
        let (builder, _) = failing(sized(1, 1), failure, |call| call > 0);
        let pool = builder.build().unwrap();
        let before = pool.submit(thread_id).unwrap();
        pool.execute(boom).unwrap();
        let after = pool.submit(thread_id).unwrap();
        assert_eq!(resolve(before).unwrap(), resolve(after).unwrap());
    }
}

/// Submits to a pool whose threads drop their workers on the calls that `fails` picks. Returns
/// nothing if the pool learned of the failure in time to refuse the task.
fn submit_to_lazy_threads(builder: Builder, fails: fn(usize) -> bool) -> Option<(ThreadPool, bool)> {
    let (builder, _) = failing(builder, thread_that_drops_its_worker, fails);
    let (pool, probe) = (builder.build().unwrap(), Probe::default());
    let outcome = resolve(pool.submit(probe.task()).ok()?);
    terminate(&pool);
    assert_eq!((probe.runs(), probe.drops()), (outcome.is_ok().into(), 1));
    Some((pool, outcome.is_err_and(|error| error.is_discarded())))
}

#[test]
fn one_thread_that_never_runs_its_worker_costs_no_task() {
    for queue in all_queues(1) {
        let attempt = || submit_to_lazy_threads(sized(1, 1).queue(queue), |call| call == 0);
        let (pool, _) = std::iter::repeat_with(attempt).take(100).flatten().next().unwrap();
        assert_eq!(pool.stats().completed, 1);
    }
}

#[test]
fn two_such_threads_in_a_row_discard_the_stranded_task() {
    for queue in all_queues(1) {
        let attempt = || submit_to_lazy_threads(sized(1, 1).queue(queue), |_| true);
        let (pool, discarded) = std::iter::repeat_with(attempt).take(100).flatten().next().unwrap();
        assert!(discarded);
        assert_eq!(pool.stats().discarded, 1);
    }
}

#[test]
fn a_destructor_may_use_the_pool_while_stranded_tasks_are_discarded() {
    struct Resizing(PoolHandle, Log<()>);
    impl Wake for Resizing {
        fn wake(self: Arc<Self>) {}
    }
    impl Drop for Resizing {
        fn drop(&mut self) {
            self.0.resize(1, 3).unwrap();
            self.1.push(());
        }
    }
    let (builder, _) = failing(sized(1, 2), thread_that_drops_its_worker, |call| call > 0);
    let (pool, resizes) = (builder.build().unwrap(), Log::default());
    let waker = Waker::from(Arc::new(Resizing(pool.handle(), resizes.clone())));
    // The cancelled task leaves the waker in the worker's deque, which the panic then deserts.
    let crash = move || {
        let mut handle = own_pool().submit(|| ()).unwrap();
        assert!(Pin::new(&mut handle).poll(&mut Context::from_waker(&{ waker })).is_pending());
        own_pool().execute(|| ()).unwrap();
        assert!(handle.cancel());
        boom();
    };
    pool.execute(crash).unwrap();
    eventually(|| resizes.count() == 1);
    terminate(&pool);
}

#[test]
fn a_slow_factory_call_does_not_hold_up_another() {
    let gate = Gate::default();
    let in_factory = gate.clone();
    let builder = sized(2, 2).thread_factory(move |worker: Worker| {
        in_factory.pass();
        spawn(worker)
    });
    let pool = builder.build().unwrap();
    let submitters = [pool.handle(), pool.handle()].map(|pool| background(move || pool.submit(|| 7)));
    gate.await_arrivals(2);
    gate.open();
    for submitter in submitters {
        assert_eq!(resolve(submitter.finish().unwrap()).unwrap(), 7);
    }
}

#[test]
fn threads_that_all_drop_their_workers_are_tried_twice_and_reported() {
    const TASKS: usize = 20;
    for queue in all_queues(TASKS) {
        let (reports, gate) = (Log::default(), Gate::default());
        let (log, connecting, starts) = (reports.clone(), gate.clone(), Log::default());
        let started = starts.clone();
        let builder = sized(8, 8).queue(queue).thread_factory(move |worker: Worker| {
            started.push(());
            thread::Builder::new().spawn(connecting.then(|| {
                thread::sleep(Duration::from_millis(1));
                drop(worker);
            }))
        });
        let report = move |payload: &(dyn std::any::Any + Send)| log.push(payload.is::<String>());
        let pool = builder.on_panic(report).build().unwrap();
        let handles: Vec<_> = (0..TASKS).filter_map(|_| pool.submit(|| ()).ok()).collect();
        gate.open();
        for handle in handles {
            assert!(resolve(handle).unwrap_err().is_discarded());
        }
        terminate(&pool);
        assert_eq!((starts.count(), reports.take()), (16, vec![true; 16]));
    }
}

#[test]
fn submitters_racing_threads_that_drop_their_workers_see_every_handle_resolve() {
    let drops_at_once: Start = |worker| thread::Builder::new().spawn(|| drop(worker));
    for core in [0, 2] {
        for queue in all_queues(4) {
            let (builder, calls) = failing(sized(core, 2).queue(queue), drops_at_once, |_| true);
            let pool = builder.build().unwrap();
            race(3, |_| {
                for handle in (0..40).filter_map(|_| pool.submit(|| ()).ok()) {
                    assert!(resolve(handle).unwrap_err().is_discarded());
                }
            });
            terminate(&pool);
            assert!(calls.load(SeqCst) <= 10 * 120);
        }
    }
}

#[test]
fn a_pool_whose_threads_dropped_their_workers_works_once_they_stop() {
    let (builder, calls) = failing(sized(1, 1), thread_that_drops_its_worker, |call| call < 2);
    let pool = builder.build().unwrap();
    while calls.load(SeqCst) < 2 {
        let _ = pool.submit(|| ()).map(resolve);
    }
    await_threads(&pool, usize::from(calls.load(SeqCst) > 2));
    assert_eq!(resolve(pool.submit(|| 7).unwrap()).unwrap(), 7);
}

fn start_error(rejected: &Rejected) -> Option<&io::Error> {
    rejected.source()?.downcast_ref()
}

#[test]
fn the_factorys_error_is_the_source_of_a_rejection_for_no_thread() {
    for policy in built_in_policies() {
        let pool = failing(sized(1, 1).policy(policy), no_thread, |_| true).0.build().unwrap();
        let rejections = [
            pool.options().priority(3).execute(|| ()),
            block_on(pool.options().priority(3).execute_async(|| ())),
        ];
        for rejected in rejections.map(Result::unwrap_err) {
            assert_eq!((rejected.reason(), rejected.priority()), (Reason::NoThread, 3));
            assert_eq!(start_error(&rejected).unwrap().kind(), io::ErrorKind::OutOfMemory);
        }
        pool.shutdown();
        assert!(pool.execute(|| ()).unwrap_err().source().is_none());
    }
}

#[test]
fn every_way_to_fail_gives_the_rejection_a_source() {
    for failure in failures() {
        let pool = failing(sized(1, 1), failure, |_| true).0.build().unwrap();
        assert!(start_error(&pool.execute(|| ()).unwrap_err()).is_some());
    }
}

/// Only on Linux does a thread inherit the CPUs of the thread that starts it.
#[cfg(target_os = "linux")]
#[test]
fn default_threads_may_use_the_builders_cpus_although_the_submitter_is_pinned() {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

    let cpus = || sched_getaffinity(None).unwrap();
    let pool = sized(1, 1).build().unwrap();
    let handle = pool.handle();
    let pinned = background(move || {
        let mut one = CpuSet::new();
        one.set(sched_getcpu());
        sched_setaffinity(None, &one).unwrap();
        handle.submit(cpus).unwrap()
    });
    assert_eq!(resolve(pinned.finish()).unwrap(), cpus());
}
