//! `Builder::context`: what is captured at a submission is there in the task, and nowhere else.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use ctlpool::{Builder, ManualClock, Policy, Queue, ScheduledPool, current};

use crate::common::*;

thread_local!(static REQUEST: Cell<u32> = const { Cell::new(0) });

fn request() -> u32 {
    REQUEST.get()
}

struct Restore(u32);

impl Drop for Restore {
    fn drop(&mut self) {
        REQUEST.set(self.0);
    }
}

fn enter(request: &u32) -> Restore {
    Restore(REQUEST.replace(*request))
}

fn within<R>(request: u32, run: impl FnOnce() -> R) -> R {
    let _restore = enter(&request);
    run()
}

/// The workers check, as they leave, that no task has left its context behind.
fn carrying(builder: Builder) -> Builder {
    builder.context(request, enter).on_panic(|_| ()).thread_factory(|worker: ctlpool::Worker| {
        std::thread::Builder::new().spawn(|| {
            worker.run();
            if request() != 0 {
                std::process::abort();
            }
        })
    })
}

fn logging(log: &Log<u32>) -> impl Fn() + Send + Sync + use<> {
    let log = log.clone();
    move || log.push(request())
}

#[test]
fn each_way_of_submitting_carries_its_own_context() {
    for queue in storing_queues(16) {
        let (pool, log) = (Held::new(carrying(sized(1, 1)).queue(queue), 1), Log::default());
        within(1, || pool.execute(logging(&log))).unwrap();
        within(2, || pool.submit(logging(&log))).unwrap();
        block_on(within(3, || pool.execute_async(logging(&log)))).unwrap();
        block_on(within(4, || pool.submit_async(logging(&log)))).unwrap();
        within(5, || pool.options().label("labelled").execute(logging(&log))).unwrap();
        within(6, || pool.execute_task(ctlpool::Task::new(logging(&log)))).unwrap();
        within(7, || pool.submit(boom)).unwrap();
        within(8, || pool.execute(boom)).unwrap();
        pool.execute(logging(&log)).unwrap();
        pool.drain();
        assert_eq!(log.take(), [1, 2, 3, 4, 5, 6, 0]);
    }
}

#[test]
fn the_hooks_run_in_the_context() {
    let log = Log::default();
    let (before, after) = (logging(&log), logging(&log));
    let builder = carrying(sized(1, 1)).before_task(move |_| before()).after_task(move |_| after());
    let pool = builder.build().unwrap();
    resolve(within(7, || pool.submit(|| ())).unwrap()).unwrap();
    assert_eq!(log.take(), [7, 7]);
}

#[test]
fn the_outer_context_is_back_after_a_nested_task() {
    let pool = carrying(sized(1, 1)).build().unwrap();
    let outer = || {
        let inner = [2, 0].map(|inner| within(inner, || own_pool().submit(request)).unwrap());
        let panicking = within(3, || own_pool().submit(boom)).unwrap();
        assert!(panicking.join().is_err());
        (inner.map(|inner| inner.join().unwrap()), request())
    };
    assert_eq!(resolve(within(1, || pool.submit(outer)).unwrap()).unwrap(), ([2, 0], 1));
}

#[test]
fn scoped_tasks_have_the_context_of_their_scope_on_any_thread() {
    let (pool, log) = (carrying(sized(3, 3)).build().unwrap(), Log::default());
    let (handle, tasks_log) = (pool.handle(), log.clone());
    let fan_out = move || {
        let gate = Gate::default();
        handle.scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    gate.pass();
                    scope.spawn(logging(&tasks_log));
                    handle.scope(|inner| inner.spawn(logging(&tasks_log)));
                    tasks_log.push(request());
                });
            }
            gate.await_arrivals(2);
            gate.open();
        });
    };
    within(1, fan_out.clone());
    assert_eq!(log.take(), [1; 6]);
    resolve(within(2, || pool.submit(fan_out)).unwrap()).unwrap();
    assert_eq!(log.take(), [2; 6]);
}

#[test]
fn a_task_that_its_caller_runs_has_the_context_and_restores_it() {
    let builder = carrying(sized(1, 1)).queue(Queue::bounded(1)).policy(Policy::CallerRuns);
    let pool = Held::new(builder, 1);
    pool.add(1);
    within(5, || {
        let seen = pool.submit(|| (REQUEST.replace(9), thread_id())).unwrap();
        assert_eq!(resolve(seen).unwrap(), (5, thread_id()));
        assert!(catch_unwind(AssertUnwindSafe(|| pool.execute(|| within(6, boom)))).is_err());
        assert_eq!(request(), 5);
    });
}

#[test]
fn a_task_that_was_given_back_keeps_its_context_wherever_it_goes() {
    let (pool, log) = (Held::new(carrying(sized(1, 1)), 1), Log::default());
    (1..=3).for_each(|number| within(number, || pool.execute(logging(&log))).unwrap());
    let [by_hand, to_plain, to_carrying] = pool.shutdown_now().try_into().unwrap();
    within(9, || {
        by_hand.run();
        sized(1, 1).build().unwrap().execute_task(to_plain).unwrap();
        carrying(sized(1, 1)).build().unwrap().execute_task(to_carrying).unwrap();
        assert_eq!(request(), 9);
    });
    assert_eq!(log.take(), [1, 2, 3]);
}

#[test]
fn a_task_that_is_refused_again_and_again_is_captured_once() {
    let captures = Log::default();
    let pool = sized(1, 1).context(logging(&captures), |()| ()).build().unwrap();
    pool.shutdown();
    let mut task = ctlpool::Task::new(|| ());
    for _ in 0..10 {
        task = pool.execute_task(task).unwrap_err().into_task();
    }
    assert_eq!(captures.count(), 1);
}

#[test]
fn timers_and_each_run_of_a_series_have_the_context_they_were_scheduled_in() {
    let (clock, log) = (ManualClock::new(), Log::default());
    let builder = ScheduledPool::builder().threads(1).platform(clock.clone());
    let pool = builder.context(request, enter).build().unwrap();
    let second = Duration::from_secs(1);
    within(1, || pool.schedule(second, logging(&log))).unwrap();
    let runs = log.clone();
    let run = move || {
        runs.push(REQUEST.replace(9));
        if runs.count() == 4 {
            current::stop_repeating();
        }
    };
    let series = within(2, || pool.schedule_at_fixed_rate(2 * second, second, run)).unwrap();
    clock.advance(10 * second);
    series.join_timeout(DEADLINE).unwrap().unwrap();
    assert_eq!(log.take(), [1, 2, 2, 2]);
    assert_eq!(resolve(pool.schedule(Duration::ZERO, request).unwrap()).unwrap(), 0);
}

#[test]
fn contexts_are_entered_in_the_order_in_which_they_were_added() {
    let pool = sized(1, 1).context(|| 1, enter).context(|| 2, enter).build().unwrap();
    assert_eq!(resolve(pool.submit(request).unwrap()).unwrap(), 2);
}

#[test]
fn a_panic_in_capture_enter_a_guard_or_a_value_costs_no_task_and_no_other_context() {
    let faults: [fn(Builder) -> Builder; 4] = [
        |builder| builder.context(boom, |()| ()),
        |builder| builder.context(|| (), |()| boom()),
        |builder| builder.context(|| (), |()| Bomb),
        |builder| builder.context(|| Bomb, |_| ()),
    ];
    for fault in faults {
        let (log, panics) = (Log::default(), Log::default());
        let reported = panics.clone();
        let builder = fault(carrying(sized(1, 1))).on_panic(move |panic| reported.push(message(panic)));
        let pool = builder.build().unwrap();
        within(1, || pool.execute(logging(&log))).unwrap();
        assert_eq!(resolve(within(2, || pool.submit(request)).unwrap()).unwrap(), 2);
        within(3, || pool.scope(|scope| scope.spawn(logging(&log))));
        terminate(&pool);
        assert_eq!(log.take(), [1, 3]);
        assert_eq!((panics.count(), pool.stats().panicked), (3, 0));
    }
}

#[test]
fn a_future_has_its_context_in_each_poll_and_in_its_destructor() {
    struct LogOnDrop(Log<u32>);

    impl Drop for LogOnDrop {
        fn drop(&mut self) {
            self.0.push(request());
        }
    }

    let (pool, latch, log) = (carrying(sized(2, 2)).build().unwrap(), Latch::default(), Log::default());
    let spawn = |number| {
        let (wait, on_drop) = (latch.wait(), LogOnDrop(log.clone()));
        let future = async move {
            let (_on_drop, first) = (on_drop, request());
            yield_now().await;
            let second = request();
            wait.await;
            [first, second, request()]
        };
        within(number, || pool.spawn_future(future)).unwrap()
    };
    let [one, two, cancelled] = [1, 2, 3].map(spawn);
    latch.await_waiters(3);
    assert_eq!(resolve(pool.submit(request).unwrap()).unwrap(), 0);
    cancelled.cancel();
    assert!(resolve(cancelled).is_err());
    assert_eq!(log.take(), [3]);
    within(9, || latch.open());
    assert_eq!([one, two].map(|future| resolve(future).unwrap()), [[1; 3], [2; 3]]);
}

#[test]
fn both_sides_of_a_join_have_the_context_whether_or_not_one_is_stolen() {
    let pool = carrying(sized(2, 2)).build().unwrap();
    pool.prestart_core_threads();
    let handle = pool.handle();
    let joins = move || {
        let gate = Gate::default();
        let waits_for_thief = || {
            gate.await_arrivals(1);
            gate.open();
            request()
        };
        [handle.join(request, request), handle.join(waits_for_thief, gate.then(request))]
    };
    assert_eq!(within(1, joins.clone()), [(1, 1); 2]);
    assert_eq!(resolve(within(2, || pool.submit(joins)).unwrap()).unwrap(), [(2, 2); 2]);
}

#[test]
fn the_items_of_a_map_have_the_context_that_it_was_made_in_even_if_the_pool_refuses_them() {
    let pool = carrying(sized(2, 2)).queue(Queue::bounded(2)).build().unwrap();
    for _open_then_shut_down in 0..2 {
        let map = within(1, || pool.map(0..50, |_| request()).window(20));
        assert_eq!(within(9, || map.collect::<Vec<_>>()), [1; 50]);
        within(2, || {
            pool.scope(|scope| {
                assert_eq!(scope.map(0..50, |_| request()).collect::<Vec<_>>(), [2; 50]);
                assert_eq!(scope.submit(request).join().unwrap(), 2);
            });
        });
        pool.shutdown();
    }
}

#[test]
fn a_task_with_a_state_has_its_own_context() {
    let pool = carrying(sized(1, 1)).build().unwrap();
    let view = pool.with_state(|| Ok::<_, std::io::Error>(()));
    let tasks = [1, 2, 0].map(|number| within(number, || view.submit(|()| request())).unwrap());
    assert_eq!(tasks.map(|task| resolve(task).unwrap()), [1, 2, 0]);
}

#[test]
fn each_task_of_a_key_has_its_own_context_and_not_that_of_the_one_before() {
    let (pool, log) = (Held::new(carrying(sized(1, 1)), 1), Log::default());
    let keyed = pool.keyed();
    let in_future = |log: &Log<u32>| {
        let push = logging(log);
        async move {
            yield_now().await;
            push();
        }
    };
    within(1, || keyed.execute("key", logging(&log))).unwrap();
    within(2, || keyed.submit("key", logging(&log))).unwrap();
    within(3, || keyed.spawn_future("key", in_future(&log))).unwrap();
    keyed.execute("key", logging(&log)).unwrap();
    block_on(within(4, || keyed.submit_async("key", logging(&log)))).unwrap();
    block_on(within(5, || keyed.spawn_future_async("key", in_future(&log)))).unwrap();
    pool.drain();
    assert_eq!(log.take(), [1, 2, 3, 0, 4, 5]);
}
