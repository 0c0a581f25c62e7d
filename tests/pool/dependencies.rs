//! A worker that joins a future or a keyed task runs what that depends on, and nothing else.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::mpsc::channel;
use std::task::Poll;

use ctlpool::{Completions, Keyed, Policy, ScheduledPool, TaskHandle, ThreadPool};

use crate::common::*;

/// Pools of one worker, with each queue that stores tasks, and with `run_on_join` on and off.
fn single_pools() -> impl Iterator<Item = ThreadPool> {
    let build = |queue, run_on_join| sized(1, 1).queue(queue).run_on_join(run_on_join).build().unwrap();
    storing_queues(16).flat_map(move |queue| [build(queue, true), build(queue, false)])
}

/// Queues `waiter`, and behind it a task that blocks until `waiter` has returned.
fn with_bystander<T: Send + 'static>(
    pool: &ThreadPool,
    waiter: impl FnOnce() -> T + Send + 'static,
) -> (TaskHandle<T>, TaskHandle<()>) {
    let (queued, (done, is_done)) = (Gate::default(), channel());
    let waiter = pool.submit(queued.then(move || (waiter(), done.send(()).unwrap()).0)).unwrap();
    let bystander = pool.submit(move || is_done.recv().unwrap()).unwrap();
    queued.open();
    (waiter, bystander)
}

/// A future that yields until `task` has ended.
fn yielding_until<T>(mut task: TaskHandle<T>) -> impl Future<Output = T> {
    poll_fn(move |context| {
        context.waker().wake_by_ref();
        Pin::new(&mut task).poll(context).map(Result::unwrap)
    })
}

#[test]
fn a_joiner_runs_no_bystander_while_what_it_needs_is_outside_the_pool() {
    type Shape = fn(Keyed<u8>, Latch) -> TaskHandle<()>;
    let shapes: [Shape; 4] = [
        |_, latch| own_pool().spawn_future(latch.wait()).unwrap(),
        |_, latch| {
            let inner = own_pool().spawn_future(latch.wait()).unwrap();
            own_pool().spawn_future(async { inner.await.unwrap() }).unwrap()
        },
        |view, latch| {
            view.spawn_future(0, latch.wait()).unwrap();
            view.submit(0, || ()).unwrap()
        },
        |view, latch| {
            view.spawn_future(0, latch.wait()).unwrap();
            let keyed = view.submit(0, || ()).unwrap();
            own_pool().spawn_future(async { keyed.await.unwrap() }).unwrap()
        },
    ];
    for shape in shapes {
        for pool in single_pools() {
            let (view, latch) = (pool.keyed(), Latch::default());
            let event = latch.clone();
            let (waiter, bystander) = with_bystander(&pool, move || shape(view, event).join());
            latch.await_waiters(1);
            stays(|| !waiter.is_finished());
            latch.open();
            resolve(waiter).unwrap().unwrap();
            resolve(bystander).unwrap();
        }
    }
}

#[test]
fn a_joiner_runs_no_bystander_while_the_keys_holder_waits_on_another_worker() {
    let (pool, latch) = (ThreadPool::fixed(2).unwrap(), Latch::default());
    let (view, event) = (pool.keyed(), latch.wait());
    view.execute(0, move || own_pool().spawn_future(event).unwrap().join().unwrap()).unwrap();
    latch.await_waiters(1);
    let (waiter, bystander) = with_bystander(&pool, move || view.submit(0, || ()).unwrap().join());
    stays(|| !waiter.is_finished());
    latch.open();
    resolve(waiter).unwrap().unwrap();
    resolve(bystander).unwrap();
}

#[test]
fn a_joiner_polls_its_future_while_the_other_worker_is_blocked_until_it_returns() {
    let (pool, latch) = (ThreadPool::fixed(2).unwrap(), Latch::default());
    let event = latch.wait();
    let (waiter, bystander) = with_bystander(&pool, || own_pool().spawn_future(event).unwrap().join());
    latch.await_waiters(1);
    stays(|| !waiter.is_finished());
    latch.open();
    resolve(waiter).unwrap().unwrap();
    resolve(bystander).unwrap();
}

#[test]
fn a_joiner_picks_the_tasks_that_a_future_awaits_from_behind_a_bystander() {
    type Shape = fn(TaskHandle<u32>) -> u32;
    let shapes: [Shape; 5] = [
        |child| own_pool().spawn_future(child).unwrap().join().unwrap().unwrap(),
        |child| own_pool().spawn_future(yielding_until(child)).unwrap().join().unwrap(),
        |child| own_pool().spawn_future(child.cancel_on_drop()).unwrap().join().unwrap().unwrap(),
        |child| {
            let mut set = Completions::from_iter([child]);
            let next = async move { set.next_async().await.unwrap().unwrap() };
            own_pool().spawn_future(next).unwrap().join().unwrap()
        },
        |child| {
            let endless = own_pool().spawn_future(poll_fn(|context| {
                context.waker().wake_by_ref();
                Poll::Pending
            }));
            let mut set =
                Completions::from_iter([endless, own_pool().spawn_future(child)].map(Result::unwrap));
            let first = set.next().unwrap().unwrap().unwrap();
            set.cancel_all();
            first
        },
    ];
    for shape in shapes {
        for pool in single_pools() {
            let (waiter, bystander) = with_bystander(&pool, move || shape(own_pool().submit(|| 7).unwrap()));
            assert_eq!(resolve(waiter).unwrap(), 7);
            resolve(bystander).unwrap();
        }
    }
}

#[test]
fn a_joiner_does_not_run_a_task_that_the_future_no_longer_awaits() {
    let (pool, latch) = (ThreadPool::single(), Latch::default());
    let (event, (done, is_done)) = (latch.wait(), channel());
    let waiter = pool.submit(move || {
        let mut detached = own_pool().submit(move || is_done.recv().unwrap()).unwrap();
        let future = async move {
            let first_poll = poll_fn(|context| Poll::Ready(Pin::new(&mut detached).poll(context))).await;
            assert!(first_poll.is_pending());
            drop(detached);
            event.await;
        };
        own_pool().spawn_future(future).unwrap().join().unwrap();
        done.send(()).unwrap();
    });
    let waiter = waiter.unwrap();
    latch.await_waiters(1);
    stays(|| !waiter.is_finished());
    latch.open();
    resolve(waiter).unwrap();
}

#[test]
fn the_only_worker_can_join_a_future_that_awaits_a_task_on_any_queue() {
    for queue in all_queues(8) {
        let pool = sized(1, 1).queue(queue).policy(Policy::Overflow).build().unwrap();
        let future = async { own_pool().submit(|| 7).unwrap().await.unwrap() };
        let parent = pool.submit(|| own_pool().spawn_future(future).unwrap().join().unwrap());
        assert_eq!(resolve(parent.unwrap()).unwrap(), 7);
    }
}

#[test]
fn the_only_worker_can_join_a_future_that_awaits_a_timer_of_its_pool() {
    let pool = ScheduledPool::new(1).unwrap();
    let timer = pool.schedule(MOMENT, || 7).unwrap();
    let parent = pool.submit(|| own_pool().spawn_future(timer).unwrap().join().unwrap().unwrap());
    assert_eq!(resolve(parent.unwrap()).unwrap(), 7);
}

#[test]
fn long_chains_and_wide_sets_of_dependencies_take_neither_stack_nor_quadratic_time() {
    const TASKS: usize = 20_000;
    let pool = ThreadPool::single();
    let parent = pool.submit(|| {
        let pool = own_pool();
        let link =
            |before: TaskHandle<usize>, _| pool.spawn_future(async { before.await.unwrap() + 1 }).unwrap();
        let chain = (0..TASKS).fold(pool.submit(|| 0).unwrap(), link);
        let mut set: Completions<_> = (0..TASKS).map(|_| pool.submit(|| 1).unwrap()).collect();
        let sum = async move {
            let mut sum = chain.await.unwrap();
            while let Some(one) = set.next_async().await {
                sum += one.unwrap();
            }
            sum
        };
        pool.spawn_future(sum).unwrap().join().unwrap()
    });
    assert_eq!(resolve(parent.unwrap()).unwrap(), 2 * TASKS);
}

#[test]
fn a_future_that_polls_all_its_tasks_each_time_is_not_polled_after_each() {
    let pool = ThreadPool::single();
    let parent = pool.submit(|| {
        let mut tasks: Vec<_> = (0..1000).map(|_| own_pool().submit(|| ()).unwrap()).collect();
        let mut polls = 0;
        let all = poll_fn(move |context| {
            polls += 1;
            tasks.retain_mut(|task| Pin::new(task).poll(context).is_pending());
            if tasks.is_empty() { Poll::Ready(polls) } else { Poll::Pending }
        });
        own_pool().spawn_future(all).unwrap().join().unwrap()
    });
    assert!(resolve(parent.unwrap()).unwrap() < 20);
}

#[test]
fn a_worker_stops_running_a_set_of_keyed_tasks_at_the_first_result() {
    let (pool, log) = (ThreadPool::single(), Log::default());
    let (view, notes) = (pool.keyed(), log.clone());
    let parent = pool.submit(move || {
        let handles: Vec<_> = (0..10).map(|n| view.submit(0, notes.task(n)).unwrap()).collect();
        handles.into_iter().rev().collect::<Completions<_>>().next().unwrap().unwrap();
        notes.take()
    });
    assert_eq!(resolve(parent.unwrap()).unwrap(), [0]);
}

#[test]
fn a_worker_that_drains_the_pool_leaves_the_other_to_run_what_it_waits_for() {
    let (pool, gate) = (ThreadPool::fixed(2).unwrap(), Gate::default());
    let drainer = pool.submit(gate.then(|| own_pool().drain(HOUR).len())).unwrap();
    let join = || Completions::from_iter([own_pool().submit(|| 7).unwrap()]).next().unwrap().unwrap();
    let joiner = pool.submit(gate.then(join)).unwrap();
    gate.await_arrivals(2);
    gate.open();
    assert_eq!((resolve(joiner).unwrap(), resolve(drainer).unwrap()), (7, 0));
}

#[test]
fn a_future_that_nothing_can_wake_is_discarded_although_a_task_that_it_awaited_left_a_tombstone() {
    let (pool, gate) = (ThreadPool::fixed(2).unwrap(), Gate::default());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    let parent = pool.submit(|| {
        let mut child = own_pool().submit(|| ()).unwrap();
        // This keeps the child's tombstone in the deque.
        own_pool().execute(|| ()).unwrap();
        let future = async move {
            let first_poll = poll_fn(|context| Poll::Ready(Pin::new(&mut child).poll(context))).await;
            assert!(first_poll.is_pending());
            child.join().unwrap();
            // This poll outlasts a time slice, after which the joiner must still come back for the next.
            std::thread::sleep(2 * MOMENT);
            std::future::pending::<()>().await;
        };
        own_pool().spawn_future(future).unwrap().join()
    });
    let outcome = resolve(parent.unwrap());
    gate.open();
    assert!(outcome.unwrap().unwrap_err().is_discarded());
}

#[test]
fn the_only_worker_can_join_behind_a_future_that_its_caller_runs_and_that_awaits_a_queued_task() {
    let pool = sized(1, 1).queue(ctlpool::Queue::bounded(1)).build().unwrap();
    let (view, joiner_gate, future_gate) = (pool.keyed(), Gate::default(), Gate::default());
    let behind = view.clone();
    let join = move || behind.options().policy(Policy::Overflow).submit(0, || 7).unwrap().join();
    let joiner = pool.submit(joiner_gate.then(join)).unwrap();
    joiner_gate.await_arrivals(1);
    // This fills the queue, so the future runs on its caller.
    let (child, announce) = (pool.submit(|| ()).unwrap(), future_gate.task());
    let future = async move {
        announce();
        child.await.unwrap();
    };
    let caller = background(move || drop(view.options().policy(Policy::CallerRuns).spawn_future(0, future)));
    future_gate.await_arrivals(1);
    joiner_gate.open();
    future_gate.open();
    assert_eq!(resolve(joiner).unwrap().unwrap(), 7);
    caller.finish();
}

#[test]
fn every_worker_can_join_futures_at_once() {
    let pool = ThreadPool::fixed(3).unwrap();
    let parent = |n| {
        move || {
            let child = own_pool().submit(move || n).unwrap();
            own_pool().spawn_future(async { (yield_now().await, child.await.unwrap()).1 }).unwrap().join()
        }
    };
    let parents: Vec<_> = (0..200).map(|n| pool.submit(parent(n)).unwrap()).collect();
    assert!(parents.into_iter().map(|handle| resolve(handle).unwrap().unwrap()).eq(0..200));
}

#[test]
fn cancelling_a_joiner_does_not_interrupt_the_task_that_it_runs_meanwhile() {
    let (pool, gate, log) = (ThreadPool::single(), Gate::default(), Log::default());
    let (view, answers) = (pool.keyed(), log.clone());
    let earlier = gate.then(move || answers.push(ctlpool::current::is_cancelled()));
    let waiter = pool.submit(move || {
        view.execute(0, earlier).unwrap();
        view.submit(0, || ()).unwrap().join().unwrap();
    });
    let waiter = waiter.unwrap();
    gate.await_arrivals(1);
    waiter.cancel();
    gate.open();
    resolve(waiter).unwrap();
    assert_eq!(log.take(), [false]);
}
