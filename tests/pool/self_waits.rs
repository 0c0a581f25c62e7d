//! A worker that waits on its own pool does not deadlock.

use std::panic;

use ctlpool::{Policy, Queue, Reason, ThreadPool, current};

use crate::common::*;

#[track_caller]
fn on_worker<T: Send + 'static>(pool: &ThreadPool, task: impl FnOnce() -> T + Send + 'static) -> T {
    resolve(pool.submit(task).unwrap()).unwrap()
}

#[test]
fn a_sole_worker_joins_child_after_child_and_the_queue_never_fills() {
    for queue in storing_queues(2) {
        let pool = sized(1, 1).queue(queue).build().unwrap();
        let child = |n| own_pool().submit(move || n).unwrap().join().unwrap();
        assert!(on_worker(&pool, move || (0..5000).all(|n| child(n) == n)));
    }
}

#[test]
fn a_join_runs_the_joined_task_and_no_other() {
    for held in [0, 1] {
        for queue in storing_queues(1024) {
            let pool = Held::new(sized(held + 1, held + 1).queue(queue), held);
            let log = Log::default();
            let inner = log.clone();
            let during_join = on_worker(&pool, move || {
                let [_, joined, _] = [1, 2, 3].map(|n| own_pool().submit(inner.task(n)).unwrap());
                joined.join().unwrap();
                inner.take()
            });
            assert_eq!(during_join, [2]);
            pool.drain();
            assert_eq!(log.count(), 2);
        }
    }
}

#[test]
fn a_join_overtakes_the_queue_even_in_a_single_pool() {
    let (pool, log) = (ThreadPool::single(), Log::default());
    let (send, handles) = std::sync::mpsc::channel::<ctlpool::TaskHandle<()>>();
    pool.execute(move || handles.recv().unwrap().join().unwrap()).unwrap();
    pool.execute(log.task("earlier")).unwrap();
    send.send(pool.submit(log.task("joined")).unwrap()).unwrap();
    terminate(&pool);
    assert_eq!(log.take(), ["joined", "earlier"]);
}

#[test]
fn recursive_joins_finish_on_few_threads() {
    fn fibonacci(n: u32) -> u32 {
        if n < 2 {
            return n;
        }
        let halves = [1, 2].map(|back| own_pool().submit(move || fibonacci(n - back)).unwrap());
        halves.map(|half| half.join().unwrap()).iter().sum()
    }

    for threads in [1, 3] {
        for queue in all_queues(256) {
            let builder = sized(threads, threads).queue(queue).policy(Policy::CallerRuns);
            assert_eq!(on_worker(&builder.build().unwrap(), || fibonacci(15)), 610);
        }
    }
}

#[test]
fn a_child_run_by_a_join_keeps_its_panic_and_its_cancellation_apart() {
    let (pool, gate) = (ThreadPool::single(), Gate::default());
    let parent = pool.submit(gate.then(|| {
        let panicked = own_pool().submit(boom).unwrap().join();
        let child = own_pool().submit(current::is_cancelled).unwrap().join();
        (panicked.unwrap_err().is_panic(), child.unwrap(), current::is_cancelled())
    }));
    let parent = parent.unwrap();
    gate.await_arrivals(1);
    parent.cancel();
    gate.open();
    assert_eq!(resolve(parent).unwrap(), (true, false, true));
}

#[test]
fn a_timed_join_runs_nothing() {
    let timed_out = || own_pool().submit(|| ()).unwrap().join_timeout(MOMENT).is_err();
    assert!(on_worker(&ThreadPool::single(), timed_out));
}

#[test]
fn blocking_on_the_own_full_queue_returns_the_task() {
    for policy in blocking_policies() {
        for (queue, room) in refusing_queues(2) {
            let pool = sized(1, 1).queue(queue).policy(policy.clone()).build().unwrap();
            let submitted = on_worker(&pool, move || {
                (0..room).for_each(|_| own_pool().execute(|| ()).unwrap());
                own_pool().execute(|| ())
            });
            assert_eq!(refusal(submitted), Some(Reason::WouldDeadlock));
        }
    }
}

#[test]
fn a_worker_may_block_on_another_pool() {
    let full = Held::single(Queue::handoff());
    let other = full.handle();
    let submit = move || other.options().policy(Policy::BlockFor(MOMENT)).execute(|| ());
    assert_eq!(refusal(on_worker(&ThreadPool::single(), submit)), Some(Reason::TimedOut));
}

#[test]
fn awaiting_the_own_termination_is_false_at_once() {
    let terminated = on_worker(&ThreadPool::single(), || {
        own_pool().shutdown();
        own_pool().await_termination(HOUR)
    });
    assert!(!terminated);
}

#[test]
fn waiting_for_the_own_pool_to_idle_panics() {
    let panics = || panic::catch_unwind(|| own_pool().wait_idle()).is_err();
    assert!(on_worker(&ThreadPool::single(), panics));
}

#[test]
fn a_worker_gets_the_task_that_it_waits_for_back_from_a_thread_that_never_ran() {
    let waits: [fn(); 3] = [
        || own_pool().submit(|| ()).unwrap().join().unwrap(),
        || own_pool().invoke_any([|| Ok::<_, ()>(())]).unwrap(),
        || own_pool().scope(|scope| scope.spawn(|| ())),
    ];
    for wait in waits {
        let (gate, starts) = (Gate::default(), Log::default());
        let dud = gate.clone();
        let builder = sized(2, 2).thread_factory(move |worker| {
            starts.push(());
            match starts.count() {
                1 => spawn(worker),
                2 => Ok(std::thread::spawn(dud.then(|| drop(worker)))),
                _ => Err(std::io::ErrorKind::Other.into()),
            }
        });
        let pool = builder.build().unwrap();
        let parent = pool.submit(wait).unwrap();
        gate.await_arrivals(1);
        stays(|| !parent.is_finished());
        gate.open();
        resolve(parent).unwrap();
    }
}

#[test]
fn recursive_joins_do_not_fill_a_ring_with_the_holes_that_they_leave() {
    fn leaves(levels: u32) -> u32 {
        if levels == 0 {
            return 1;
        }
        let pool = ThreadPool::current().unwrap();
        let halves = [(); 2].map(|()| pool.submit(move || leaves(levels - 1)).unwrap());
        halves.into_iter().map(|half| half.join().unwrap()).sum()
    }
    let pool = ThreadPool::builder().threads(1).queue(Queue::bounded(16)).build().unwrap();
    assert_eq!(on_worker(&pool, || leaves(10)), 1024);
}
