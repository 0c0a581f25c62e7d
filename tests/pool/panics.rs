//! Where a panic goes, for every place in which user code runs.

use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use ctlpool::{Builder, Policy, Queue, RunState, ThreadPool};

use crate::common::*;

fn reporting(builder: Builder) -> (Builder, Log<&'static str>) {
    let reports = Log::default();
    let log = reports.clone();
    (builder.on_panic(move |payload| log.push(message(payload))), reports)
}

/// A task that panics if it is dropped unrun.
fn armed() -> impl FnOnce() + Send {
    let bomb = Bomb;
    move || std::mem::forget(bomb)
}

/// Checks that the pool still runs a task and still ends.
#[track_caller]
fn assert_sound(pool: &Held) {
    pool.gate.open();
    let last = pool.options().policy(Policy::BlockFor(DEADLINE)).submit(|| 7);
    assert_eq!(resolve(last.unwrap()).unwrap(), 7);
    pool.drain();
}

#[test]
fn a_submitted_tasks_panic_goes_to_its_handle_and_spares_the_worker() {
    for queue in storing_queues(10) {
        let (builder, reports) = reporting(sized(1, 1).queue(queue));
        let pool = builder.build().unwrap();
        let submit = |number| pool.submit(move || if number == 4 { fail("boom") } else { thread_id() });
        let handles: Vec<_> = (0..10).map(|number| submit(number).unwrap()).collect();
        let mut outcomes: Vec<_> = handles.into_iter().map(resolve).collect();

        let error = outcomes.remove(4).unwrap_err();
        assert!(error.is_panic() && !error.is_cancelled() && !error.is_discarded());
        assert!(error.to_string().contains("boom"));
        assert_eq!(message(&*error.into_panic()), "boom");
        let workers: Vec<_> = outcomes.into_iter().map(Result::unwrap).collect();
        assert_eq!(workers, [workers[0]; 9]);
        terminate(&pool);
        assert_eq!(reports.count(), 0);
    }
}

#[test]
fn a_formatted_panic_message_is_displayed() {
    let pool = sized(1, 1).build().unwrap();
    let task = || panic::resume_unwind(Box::new(format!("code {}", 7)));
    let error = resolve::<()>(pool.submit(task).unwrap()).unwrap_err();
    assert!(error.to_string().contains("code 7"));
}

#[test]
fn an_executed_tasks_panic_is_reported_and_its_worker_replaced() {
    for core in [0, 1] {
        for queue in all_queues(1) {
            let (builder, reports) = reporting(sized(core, 1).queue(queue));
            let pool = builder.policy(Policy::BlockFor(DEADLINE)).build().unwrap();
            let first = resolve(pool.submit(thread_id).unwrap()).unwrap();
            pool.execute(boom).unwrap();
            assert_ne!(resolve(pool.submit(thread_id).unwrap()).unwrap(), first);
            assert_eq!((pool.stats().threads, pool.stats().peak_threads), (1, 1));
            assert_eq!(reports.take(), ["boom"]);
        }
    }
}

#[test]
fn a_worker_above_core_is_replaced_too() {
    let pool = Held::new(sized(1, 2).queue(Queue::handoff()), 1);
    pool.execute(boom).unwrap();
    eventually(|| pool.stats().panicked == 1);
    stays(|| pool.stats().threads == 2);
}

#[test]
fn a_panic_while_draining_strands_no_task() {
    for queue in storing_queues(6) {
        let (pool, probe) = (Held::single(queue), Probe::default());
        for _ in 0..3 {
            pool.execute(probe.task()).unwrap();
            pool.execute(boom).unwrap();
        }
        pool.shutdown();
        pool.drain();
        probe.assert_ran(3);
    }
}

#[test]
fn a_panic_that_no_handle_will_report_reaches_on_panic() {
    let (builder, reports) = reporting(sized(1, 1));
    let pool = Held::new(builder, 1);
    drop(pool.submit(|| fail("dropped before")).unwrap());
    let unread = pool.submit(|| fail("dropped after")).unwrap();
    pool.gate.open();
    eventually(|| unread.is_finished());
    drop(unread);
    pool.drain();
    assert_eq!(reports.take(), ["dropped before", "dropped after"]);
}

#[test]
fn a_panicking_task_hook_costs_no_task() {
    let before = sized(2, 2).before_task(|_| boom());
    let after = sized(2, 2).after_task(|_| boom());
    for (builder, reports) in [before, after].map(reporting) {
        let (pool, probe) = (Held::new(builder, 0), Probe::default());
        for _ in 0..5 {
            pool.execute(probe.task()).unwrap();
        }
        assert_sound(&pool);
        probe.assert_ran(5);
        assert_eq!(pool.stats().completed, 6);
        assert_eq!(reports.take(), ["boom"; 6]);
    }
}

#[test]
fn a_panicking_on_panic_hook_is_contained() {
    let pool = Held::new(sized(1, 1).on_panic(|_| boom()), 0);
    pool.execute(boom).unwrap();
    assert_sound(&pool);
}

#[test]
fn a_panicking_terminated_hook_still_lets_the_pool_end() {
    for workers in [0, 1] {
        let pool = Held::new(sized(1, 1).on_terminated(boom), workers);
        pool.drain();
        assert_eq!(pool.state(), RunState::Terminated);
    }
}

#[test]
fn a_panicking_handler_reaches_the_caller_and_leaves_the_pool_whole() {
    for pool in saturated_pools(Policy::custom(|_, _| fail("boom"))) {
        let probe = Probe::default();
        let unwound = panic::catch_unwind(AssertUnwindSafe(|| pool.execute(probe.task())));
        assert_eq!(message(&*unwound.unwrap_err()), "boom");
        probe.assert_dropped_unrun(1);
        assert_sound(&pool);
    }
}

#[test]
fn a_panicking_destructor_of_a_result_or_payload_is_contained() {
    let pool = Held::single(Queue::bounded(4));
    drop(pool.submit(|| Bomb).unwrap());
    drop(pool.submit(|| panic::resume_unwind(Box::new(Bomb))).unwrap());
    pool.execute(|| panic::resume_unwind(Box::new(Bomb))).unwrap();
    assert_sound(&pool);
}

#[test]
fn a_panicking_destructor_of_an_evicted_task_does_not_cost_the_new_one() {
    for queue in limited_queues(1) {
        let pool = Held::single(queue);
        let evicted = pool.submit(armed()).unwrap();
        let options = pool.options().priority(1).policy(Policy::DiscardOldest);
        let newcomer = options.submit(|| 7).unwrap();
        assert!(resolve(evicted).unwrap_err().is_discarded());
        assert_sound(&pool);
        assert_eq!(resolve(newcomer).unwrap(), 7);
    }
}

#[test]
fn a_panicking_destructor_of_a_cancelled_task_still_resolves_its_handle() {
    for queue in storing_queues(1) {
        let pool = Held::single(queue);
        let handle = pool.submit(armed()).unwrap();
        assert!(handle.cancel());
        assert!(resolve(handle).unwrap_err().is_cancelled());
        assert_sound(&pool);
    }
}

#[test]
fn a_panicking_destructor_of_a_waker_left_in_a_deque_is_contained() {
    struct ArmedWaker(Bomb);

    impl Wake for ArmedWaker {
        fn wake(self: Arc<Self>) {}
    }

    let pool = ThreadPool::builder().core_threads(1).max_threads(2).build().unwrap();
    let own = pool.handle();
    let parent = pool.submit(move || {
        let mut buried = own.submit(|| ()).unwrap();
        own.execute(|| ()).unwrap();
        let waker = Waker::from(Arc::new(ArmedWaker(Bomb)));
        assert!(Pin::new(&mut buried).poll(&mut Context::from_waker(&waker)).is_pending());
        buried.cancel()
    });
    assert!(resolve(parent.unwrap()).unwrap());
    terminate(&pool);
}

#[test]
fn the_panics_that_a_scope_does_not_resume_reach_the_hook() {
    let panics = Log::default();
    let log = panics.clone();
    let pool = sized(2, 2).on_panic(move |payload| log.push(message(payload))).build().unwrap();
    std::panic::catch_unwind(|| pool.scope(|scope| (0..3).for_each(|_| scope.spawn(boom)))).unwrap_err();
    assert_eq!(panics.take(), ["boom"; 2]);
}

#[test]
fn a_panic_in_dropping_what_a_cancelled_task_left_in_a_deque_is_reported() {
    struct Fragile;
    impl Wake for Fragile {
        fn wake(self: Arc<Self>) {}
    }
    impl Drop for Fragile {
        fn drop(&mut self) {
            fail("waker");
        }
    }
    let (builder, reports) = reporting(sized(1, 2));
    let pool = builder.build().unwrap();
    let cancel_under_another = || {
        let mut handle = own_pool().submit(|| ()).unwrap();
        let waker = Waker::from(Arc::new(Fragile));
        assert!(Pin::new(&mut handle).poll(&mut Context::from_waker(&waker)).is_pending());
        drop(waker);
        own_pool().execute(|| ()).unwrap();
        assert!(handle.cancel());
    };
    resolve(pool.submit(cancel_under_another).unwrap()).unwrap();
    eventually(|| reports.count() > 0);
    assert_eq!(reports.take(), ["waker"]);
}
