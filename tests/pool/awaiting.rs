//! Awaiting room, results and termination.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use ctlpool::{Policy, Queue, Reason, RunState, current};

use crate::common::*;

#[test]
fn with_room_a_submission_is_ready_at_once() {
    for queue in all_queues(1) {
        let (pool, probe) = (sized(1, 1).queue(queue).build().unwrap(), Probe::default());
        assert_eq!(block_on(block_on(pool.submit_async(|| 42)).unwrap()).unwrap(), 42);
        block_on(pool.execute_async(probe.task())).unwrap();
        terminate(&pool);
        probe.assert_ran(1);
    }
}

#[test]
fn a_waiter_gets_in_when_room_appears_whatever_the_policy() {
    for policy in cases([Policy::Abort, Policy::CallerRuns, Policy::Discard, Policy::Block]) {
        for pool in saturated_pools(policy) {
            let waiter = waiting(pool.submit_async(thread_id));
            pool.gate.open();
            assert_ne!(resolve(waiter.finish().unwrap()).unwrap(), thread_id());
            assert_eq!(pool.stats().rejected, 0);
        }
    }
}

#[test]
fn waiters_get_in_in_the_order_of_their_first_poll() {
    for pool in saturated_pools(Policy::Abort) {
        let log = Log::default();
        let mut line: Vec<_> = (0..4).map(|n| waiting(pool.execute_async(log.task(n)))).collect();
        pool.gate.open();
        pool.wait_idle();
        line.push(waiting(pool.execute_async(log.task(4))));
        assert!(line[1..].iter_mut().all(|later| later.poll().is_pending()), "one jumped the line");
        line.into_iter().for_each(|waiter| waiter.finish().unwrap());
        pool.drain();
        assert_eq!(log.take(), [0, 1, 2, 3, 4]);
    }
}

#[test]
fn a_waiter_that_is_dropped_passes_its_room_on() {
    for pool in saturated_pools(Policy::Abort) {
        let (dropped, kept) = (Probe::default(), Probe::default());
        let [first, second] = [(); 2].map(|()| waiting(pool.submit_async(dropped.task())));
        let third = waiting(pool.execute_async(kept.task()));
        pool.gate.open();
        pool.wait_idle();
        eventually(|| first.is_woken());
        drop((second, first));
        dropped.assert_dropped_unrun(2);
        third.finish().unwrap();
        pool.drain();
        kept.assert_ran(1);
    }
}

#[test]
fn a_waiter_that_gives_up_gets_its_task_back() {
    for pool in saturated_pools(Policy::Abort) {
        let probe = Probe::default();
        let task = waiting(pool.submit_async(probe.task())).future.into_task().unwrap();
        pool.drain();
        assert_eq!(probe.drops(), 0);
        task.run();
        probe.assert_ran(1);
    }
}

#[test]
fn shutdown_wakes_every_waiter_with_its_task() {
    for is_abrupt in cases([false, true]) {
        for pool in saturated_pools(Policy::Abort) {
            let probe = Probe::default();
            let line = [(); 3].map(|()| waiting(pool.execute_async(probe.task())));
            if is_abrupt {
                drop(pool.shutdown_now())
            } else {
                pool.shutdown()
            }
            for waiter in line.into_iter().rev() {
                let rejected = waiter.finish().unwrap_err();
                assert_eq!(rejected.reason(), Reason::Shutdown);
                rejected.into_task().run();
            }
            probe.assert_ran(3);
            assert_eq!(refusal(block_on(pool.submit_async(|| ()))), Some(Reason::Shutdown));
        }
    }
}

#[test]
fn a_cancellation_or_a_higher_limit_lets_a_waiter_in() {
    for queue in limited_queues(3) {
        let pool = Held::single(queue);
        pool.set_queue_limit(1).unwrap();
        let queued = pool.submit(|| ()).unwrap();
        let [first, mut second, third] = [(); 3].map(|()| waiting(pool.execute_async(|| ())));
        assert!(queued.cancel());
        first.finish().unwrap();
        assert!(second.poll().is_pending());
        pool.set_queue_limit(3).unwrap();
        second.finish().unwrap();
        third.finish().unwrap();
        assert_eq!(pool.shape(), (1, 3));
    }
}

#[test]
fn a_higher_maximum_lets_a_waiter_in() {
    for pool in saturated_pools(Policy::Abort) {
        let waiter = waiting(pool.submit_async(|| 7));
        pool.resize(1, 2).unwrap();
        assert_eq!(resolve(waiter.finish().unwrap()).unwrap(), 7);
    }
}

#[test]
fn a_waiter_keeps_its_priority() {
    let (pool, log) = (Held::single(Queue::priority(2)), Log::default());
    pool.execute(log.task("plain")).unwrap();
    let filler = pool.submit(|| ()).unwrap();
    let waiter = waiting(pool.options().priority(1).execute_async(log.task("urgent")));
    assert!(filler.cancel());
    waiter.finish().unwrap();
    pool.drain();
    assert_eq!(log.take(), ["urgent", "plain"]);
}

#[test]
fn a_worker_does_not_wait_for_room_in_its_own_pool() {
    for (queue, room) in refusing_queues(2) {
        let pool = Held::new(sized(1, 1).queue(queue), 0);
        let from_worker = pool.submit(pool.gate.then(|| refusal(block_on(own_pool().submit_async(|| ())))));
        pool.gate.await_arrivals(1);
        pool.add(room);
        let _outsider = waiting(pool.execute_async(|| ()));
        pool.gate.open();
        assert_eq!(resolve(from_worker.unwrap()).unwrap(), Some(Reason::WouldDeadlock));
    }
}

struct Explosive;

impl Wake for Explosive {
    fn wake(self: Arc<Self>) {
        boom();
    }
}

#[test]
fn the_waker_of_the_next_in_line_cannot_unwind_into_a_waiter_that_leaves() {
    let (panics, probe) = (Log::default(), Probe::default());
    let log = panics.clone();
    let pool = Held::new(sized(1, 1).queue(Queue::handoff()).on_panic(move |p| log.push(message(p))), 1);
    let (first, mut next) = (waiting(pool.execute_async(probe.task())), Box::pin(pool.execute_async(|| ())));
    assert!(next.as_mut().poll(&mut Context::from_waker(&Arc::new(Explosive).into())).is_pending());
    first.future.into_task().unwrap().run();
    probe.assert_ran(1);
    assert_eq!(panics.take(), ["boom"]);
}

#[test]
fn a_waker_that_panics_does_not_cost_a_task() {
    let (panics, probe) = (Log::default(), Probe::default());
    let log = panics.clone();
    let pool = Held::new(sized(1, 1).queue(Queue::bounded(1)).on_panic(move |p| log.push(message(p))), 1);
    pool.execute(probe.task()).unwrap();
    let (mut waiter, waker) = (std::pin::pin!(pool.execute_async(|| ())), Waker::from(Arc::new(Explosive)));
    assert!(waiter.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    pool.drain();
    probe.assert_ran(1);
    assert_eq!(panics.take(), ["boom"]);
}

#[test]
fn tokio_tasks_share_a_tiny_queue_and_lose_nothing() {
    for (queue, _) in refusing_queues(1) {
        let pool = sized(2, 2).queue(queue).build().unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let client = |_| {
            let pool = pool.handle();
            runtime.spawn(async move {
                let mut sum = 0;
                for n in 1..=100 {
                    sum += pool.submit_async(move || n).await.unwrap().await.unwrap();
                }
                sum
            })
        };
        let clients: Vec<_> = (0..8).map(client).collect();
        clients.into_iter().for_each(|client| assert_eq!(block_on(client).unwrap(), 5050));
    }
}

#[test]
fn termination_wakes_all_who_await_it() {
    for queue in all_queues(1) {
        let pool = Held::single(queue);
        let [dropped, mut first, second] = [(); 3].map(|()| waiting(pool.terminated()));
        drop(dropped);
        assert_eq!(pool.state(), RunState::Running);
        pool.shutdown();
        assert!(first.poll().is_pending());
        pool.gate.open();
        second.finish();
        assert_eq!(pool.state(), RunState::Terminated);
        block_on(pool.terminated());
        first.finish();
    }
}

#[test]
fn dropping_a_guarded_handle_frees_the_queue_place() {
    for queue in limited_queues(1) {
        let (pool, probe) = (Held::single(queue), Probe::default());
        drop(waiting(pool.submit(probe.task()).unwrap().cancel_on_drop()));
        probe.assert_dropped_unrun(1);
        pool.add(1);
        assert_eq!(pool.stats().cancelled, 1);
    }
}

#[test]
fn dropping_a_guarded_handle_tells_the_running_task() {
    let (pool, log) = (Held::new(sized(1, 1), 0), Log::default());
    let seen = log.clone();
    let handle = pool.submit(pool.gate.then(move || seen.push(current::is_cancelled()))).unwrap();
    pool.gate.await_arrivals(1);
    drop(handle.cancel_on_drop());
    pool.drain();
    assert_eq!(log.take(), [true]);
}

#[test]
fn a_guarded_handle_can_be_awaited_joined_or_unguarded() {
    let (pool, probe) = (Held::single(Queue::bounded(3)), Probe::default());
    let [awaited, joined, unguarded] = [(); 3].map(|()| pool.submit(probe.task()).unwrap().cancel_on_drop());
    drop(unguarded.into_inner());
    let awaited = waiting(awaited);
    pool.drain();
    awaited.finish().unwrap();
    joined.join().unwrap();
    probe.assert_ran(3);
}

#[test]
fn a_rejection_can_be_kept_in_a_future_that_is_unpin() {
    let pool = Held::single(Queue::handoff());
    let refused = pool.execute(|| ());
    let mut kept = std::future::poll_fn({
        let mut refused = Some(refused);
        move |_| std::task::Poll::Ready(refused.take())
    });
    assert_eq!(block_on(&mut kept).and_then(refusal), Some(Reason::Full));
}

#[test]
fn many_futures_on_one_thread_each_get_their_own_results() {
    let pool = sized(2, 2).build().unwrap();
    let caller = |first: u64| {
        let pool = pool.handle();
        async move {
            for number in first..first + 200 {
                assert_eq!(pool.submit(move || number).unwrap().await.unwrap(), number);
            }
        }
    };
    let callers: Vec<_> = (0..32).map(|index| caller(index * 1000)).collect();
    let all = async { tokio::task::JoinSet::from_iter(callers).join_all().await.len() };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(background(move || runtime.block_on(all)).finish(), 32);
}
