//! Futures as tasks: their places, their fates, and waiting for them.

use std::future::{pending, poll_fn};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread;

use ctlpool::{Growth, ManualClock, Policy, Queue, Reason, ScheduledPool, TaskHandle, ThreadPool};

use crate::common::*;

/// Spawns once there is room, which a hand-off pool has only while a worker is free.
fn spawn_in<T: Send + 'static>(
    pool: &ThreadPool,
    future: impl Future<Output = T> + Send + 'static,
) -> TaskHandle<T> {
    pool.options().policy(Policy::Block).spawn_future(future).unwrap()
}

/// Spawns a future that holds a clone of `token`, and waits until it is suspended at `latch`.
fn suspended(pool: &ThreadPool, latch: &Latch, token: &Arc<()>) -> TaskHandle<()> {
    let (wait, token, polled) = (latch.wait(), token.clone(), Gate::default());
    polled.open();
    let announce = polled.task();
    let handle = spawn_in(pool, async move {
        announce();
        wait.await;
        drop(token);
    });
    polled.await_arrivals(1);
    eventually(|| pool.stats().active == 0);
    handle
}

async fn yield_until(flag: Arc<AtomicBool>) {
    while !flag.load(SeqCst) {
        yield_now().await;
    }
}

struct PanicsOnDrop;

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        panic!("in a destructor");
    }
}

#[test]
fn every_future_ends_once_and_counts_once_on_every_queue() {
    for queue in all_queues(8) {
        for growth in [Growth::QueueFirst, Growth::ThreadsFirst] {
            let pool = sized(1, 3).queue(queue).growth(growth).build().unwrap();
            let timers = ThreadPool::fixed(1).unwrap();
            let spawn = |n: u64| {
                let other = timers.submit(move || n).unwrap();
                spawn_in(&pool, async move {
                    yield_now().await;
                    let n = other.await.unwrap();
                    yield_now().await;
                    n
                })
            };
            let handles: Vec<_> = (0..300).map(spawn).collect();
            assert!(handles.into_iter().map(|handle| resolve(handle).unwrap()).eq(0..300));
            terminate(&pool);
            let stats = pool.stats();
            assert_eq!((stats.completed, stats.cancelled, stats.discarded, stats.queued), (300, 0, 0, 0));
        }
    }
}

#[test]
fn the_limit_bounds_live_futures_exactly_whether_they_wait_or_yield() {
    for queue in limited_queues(4) {
        let pool = sized(2, 2).queue(queue).build().unwrap();
        let (latch, done) = (Latch::default(), Arc::new(AtomicBool::new(false)));
        let _finish = scopeguard::guard((), |()| (latch.open(), done.store(true, SeqCst)).1);
        for _ in 0..2 {
            pool.spawn_future(yield_until(done.clone())).unwrap();
            pool.spawn_future(latch.wait()).unwrap();
        }
        for _ in 0..2000 {
            assert_eq!(refusal(pool.spawn_future(async {})), Some(Reason::Full));
            assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
        }
        latch.open();
        eventually(|| pool.stats().queued == 2);
        resolve(pool.spawn_future(async {}).unwrap()).unwrap();
    }
}

#[test]
fn a_wake_is_never_refused_by_a_full_or_shut_down_pool() {
    for (queue, room) in refusing_queues(2) {
        let (pool, latch, gate) =
            (sized(1, 1).queue(queue).build().unwrap(), Latch::default(), Gate::default());
        let future = suspended(&pool, &latch, &Arc::default());
        pool.options().policy(Policy::Block).execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        (1..room).for_each(|_| pool.execute(|| ()).unwrap());
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
        pool.shutdown();
        latch.open();
        gate.open();
        resolve(future).unwrap();
        terminate(&pool);
    }
}

#[test]
fn a_wake_gets_a_new_thread_where_a_task_would() {
    let (pool, latch, gate) = (ThreadPool::cached(), Latch::default(), Gate::default());
    let future = suspended(&pool, &latch, &Arc::default());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    latch.open();
    resolve(future).unwrap();
    gate.open();
}

#[test]
fn each_policy_gives_a_future_that_finds_the_pool_full_one_fate() {
    let here = thread::current().id();
    let runs_on = || async {
        yield_now().await;
        thread::current().id()
    };
    for pool in saturated_pools(Policy::Abort) {
        let with = |policy| pool.options().policy(policy).spawn_future(runs_on());
        assert_eq!(refusal(with(Policy::Abort)), Some(Reason::Full));
        assert_eq!(refusal(with(Policy::BlockFor(MOMENT))), Some(Reason::TimedOut));
        assert!(resolve(with(Policy::Discard).unwrap()).unwrap_err().is_discarded());
        assert_eq!(resolve(with(Policy::CallerRuns).unwrap()).unwrap(), here);
        let other = ThreadPool::single();
        let elsewhere = Policy::custom(move |rejected, _| other.execute_task(rejected.into_task()));
        assert_ne!(resolve(with(elsewhere).unwrap()).unwrap(), here);
        let overflowed = with(Policy::Overflow).unwrap();
        let waiting = waiting(pool.spawn_future_async(runs_on()));
        pool.gate.open();
        assert_ne!(resolve(overflowed).unwrap(), here);
        assert_ne!(resolve(waiting.finish().unwrap()).unwrap(), here);
        pool.drain();
        let stats = pool.stats();
        assert_eq!((stats.rejected, stats.discarded, stats.ran_inline, stats.queued), (6, 1, 1, 0));
    }
}

#[test]
fn discard_oldest_takes_a_future_only_before_it_has_started() {
    for queue in cases([Queue::bounded(2), Queue::linked(2)]) {
        let pool = sized(1, 1).queue(queue).policy(Policy::DiscardOldest).build().unwrap();
        let (latch, gate) = (Latch::default(), Gate::default());
        let started = suspended(&pool, &latch, &Arc::default());
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        latch.open();
        let unstarted = pool.spawn_future(async {}).unwrap();
        let newest = pool.spawn_future(async {}).unwrap();
        assert!(resolve(unstarted).unwrap_err().is_discarded());
        assert_eq!(pool.stats().queued, 2);
        gate.open();
        resolve(started).unwrap();
        resolve(newest).unwrap();
    }
}

#[test]
fn cancel_drops_a_suspended_future_and_frees_its_place() {
    for queue in all_queues(2) {
        let (pool, latch, token) =
            (sized(1, 1).queue(queue).build().unwrap(), Latch::default(), Arc::default());
        let future = suspended(&pool, &latch, &token);
        assert!(future.cancel() && !future.cancel());
        assert_eq!((Arc::strong_count(&token), pool.stats().queued, pool.stats().cancelled), (1, 0, 1));
        assert!(resolve(future).unwrap_err().is_cancelled());
        // Its waker is still there, and does nothing.
        latch.open();
        terminate(&pool);
        assert_eq!(pool.stats().completed, 0);
    }
}

#[test]
fn cancel_takes_a_future_out_of_the_queue_whether_or_not_it_has_started() {
    for queue in storing_queues(3) {
        let (pool, latch, token) =
            (sized(1, 1).queue(queue).build().unwrap(), Latch::default(), Arc::default());
        let (woken, gate) = (suspended(&pool, &latch, &token), Gate::default());
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        latch.open();
        let unstarted = pool.spawn_future(async { unreachable!() }).unwrap();
        assert!(woken.cancel() && unstarted.cancel());
        assert_eq!((Arc::strong_count(&token), pool.stats().queued, pool.stats().cancelled), (1, 0, 2));
        gate.open();
    }
}

#[test]
fn a_future_that_is_cancelled_in_a_poll_is_told_and_is_dropped_at_its_suspension() {
    for queue in all_queues(2) {
        let (pool, gate, latch) =
            (sized(1, 1).queue(queue).build().unwrap(), Gate::default(), Latch::default());
        let (pass, wait) = (gate.task(), latch.wait());
        let future = spawn_in(&pool, async move {
            pass();
            assert!(ctlpool::current::is_cancelled());
            wait.await;
        });
        gate.await_arrivals(1);
        assert!(!future.cancel());
        gate.open();
        assert!(resolve(future).unwrap_err().is_cancelled());
        assert_eq!((pool.stats().cancelled, pool.stats().queued), (1, 0));
    }
}

#[test]
fn a_start_deadline_is_for_the_first_poll_alone() {
    for queue in limited_queues(2) {
        let clock = ManualClock::new();
        let pool = sized(1, 1).queue(queue).platform(clock.clone()).start_deadline(MOMENT).build().unwrap();
        let (latch, gate) = (Latch::default(), Gate::default());
        let started = suspended(&pool, &latch, &Arc::default());
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        let displaced = pool.spawn_future(async {}).unwrap();
        latch.open();
        clock.advance(HOUR);
        let late = pool.spawn_future(async {}).unwrap();
        assert!(resolve(displaced).unwrap_err().is_expired());
        clock.advance(HOUR);
        gate.open();
        resolve(started).unwrap();
        assert!(resolve(late).unwrap_err().is_expired());
        terminate(&pool);
        assert_eq!((pool.stats().expired, pool.stats().completed, pool.stats().queued), (2, 2, 0));
    }
}

#[test]
fn shutdown_now_drops_started_futures_and_waits_for_none() {
    for queue in all_queues(4) {
        let (pool, latch, token) =
            (sized(1, 1).queue(queue).build().unwrap(), Latch::default(), Arc::default());
        let (waiting, gate) = (suspended(&pool, &latch, &token), Gate::default());
        let (pass, wait) = (gate.task(), latch.wait());
        let polled = spawn_in(&pool, async move {
            pass();
            wait.await;
        });
        gate.await_arrivals(1);
        assert!(pool.shutdown_now().is_empty());
        assert_eq!(Arc::strong_count(&token), 1);
        assert!(resolve(waiting).unwrap_err().is_cancelled());
        gate.open();
        assert!(resolve(polled).unwrap_err().is_cancelled());
        assert!(pool.await_termination(DEADLINE));
        assert_eq!((pool.stats().cancelled, pool.stats().queued), (2, 0));
    }
}

#[test]
fn shutdown_now_hands_back_a_future_that_has_not_started() {
    for queue in storing_queues(2) {
        let (pool, latch) = (Held::single(queue), Latch::default());
        let handles = [pool.spawn_future(latch.wait()).unwrap(), pool.spawn_future(latch.wait()).unwrap()];
        let [moved, run_here] = pool.shutdown_now().try_into().unwrap();
        let other = ThreadPool::single();
        other.execute_task(moved).unwrap();
        let run = background(|| run_here.run());
        latch.await_waiters(2);
        latch.open();
        run.finish();
        handles.into_iter().for_each(|handle| resolve(handle).unwrap());
        pool.drain();
    }
}

#[test]
fn a_future_can_stop_its_own_pool_while_others_yield() {
    for queue in all_queues(8) {
        let pool = sized(2, 2).queue(queue).build().unwrap();
        let busy = spawn_in(&pool, yield_until(Arc::default()));
        let stopper = spawn_in(&pool, async { drop(own_pool().shutdown_now()) });
        resolve(stopper).unwrap();
        resolve(busy).unwrap_err();
        assert!(pool.await_termination(DEADLINE));
    }
}

#[test]
fn shutdown_waits_for_a_future_unless_nothing_can_wake_it() {
    for queue in all_queues(4) {
        let (pool, latch, token) =
            (sized(1, 1).queue(queue).build().unwrap(), Latch::default(), Arc::default());
        assert!(resolve(spawn_in(&pool, pending::<()>())).unwrap_err().is_discarded());
        let future = suspended(&pool, &latch, &token);
        pool.shutdown();
        assert!(!pool.await_termination(MOMENT));
        drop(latch.take_wakers());
        assert!(pool.await_termination(DEADLINE));
        assert!(resolve(future).unwrap_err().is_discarded());
        assert_eq!((Arc::strong_count(&token), pool.stats().discarded), (1, 2));
    }
}

#[test]
fn the_last_worker_stays_for_a_suspended_future() {
    let pool = sized(0, 2).keep_alive(MOMENT / 10).build().unwrap();
    let latch = Latch::default();
    let future = suspended(&pool, &latch, &Arc::default());
    stays(|| pool.stats().threads == 1);
    latch.open();
    resolve(future).unwrap();
    await_threads(&pool, 0);
}

#[test]
fn a_panic_in_a_future_or_its_destructor_costs_nothing_else() {
    let panics = Arc::new(AtomicUsize::new(0));
    let seen = panics.clone();
    let pool = sized(1, 1).on_panic(move |_| _ = seen.fetch_add(1, SeqCst)).build().unwrap();
    let failing = spawn_in(&pool, async {
        yield_now().await;
        panic!("in a poll")
    });
    assert!(resolve(failing).unwrap_err().is_panic());
    let bomb = PanicsOnDrop;
    let ready = poll_fn(move |_| Poll::Ready(size_of_val(&bomb)));
    assert_eq!(resolve(spawn_in(&pool, ready)).unwrap(), 0);
    let (bomb, latch) = (PanicsOnDrop, Latch::default());
    let wait = latch.wait();
    let cancelled = spawn_in(&pool, async move { (bomb, wait.await).1 });
    latch.await_waiters(1);
    cancelled.cancel();
    assert!(resolve(cancelled).unwrap_err().is_cancelled());
    terminate(&pool);
    assert_eq!((panics.load(SeqCst), pool.stats().panicked, pool.stats().queued), (2, 1, 0));
}

#[test]
fn a_future_that_yields_starves_nobody() {
    for queue in storing_queues(16) {
        for threads in [1, 2] {
            let (pool, done) =
                (sized(threads, threads).queue(queue).build().unwrap(), Arc::new(AtomicBool::new(false)));
            let yielding: Vec<_> = (0..6).map(|_| spawn_in(&pool, yield_until(done.clone()))).collect();
            spawn_in(&pool, async move {
                for _ in 0..100 {
                    yield_now().await;
                }
                own_pool().execute(move || done.store(true, SeqCst)).unwrap();
            });
            yielding.into_iter().for_each(|handle| resolve(handle).unwrap());
        }
    }
}

#[test]
fn a_future_waits_for_a_timer_without_a_thread() {
    let clock = ManualClock::new();
    let (pool, timers) =
        (ThreadPool::single(), ScheduledPool::builder().platform(clock.clone()).build().unwrap());
    let back_off = timers.schedule(HOUR, || ()).unwrap();
    let retry = pool.spawn_future(back_off).unwrap();
    resolve(pool.submit(|| ()).unwrap()).unwrap();
    assert!(!retry.is_finished());
    clock.advance(HOUR);
    resolve(retry).unwrap().unwrap();
}

#[test]
fn hooks_see_each_poll_with_its_label_and_histograms_see_the_future_once() {
    let labels = Arc::new(Mutex::new(Vec::new()));
    let seen = labels.clone();
    let builder =
        sized(1, 1).histograms(true).before_task(move |task| seen.lock().unwrap().push(task.label()));
    let pool = builder.build().unwrap();
    resolve(pool.options().label("twice").spawn_future(yield_now()).unwrap()).unwrap();
    assert_eq!(*labels.lock().unwrap(), [Some("twice"); 2]);
    let histograms = pool.histograms().unwrap();
    assert_eq!((histograms.wait.count(), histograms.run.count()), (1, 1));
}

#[test]
fn a_large_and_overaligned_future_keeps_its_place_in_memory() {
    #[repr(align(512))]
    struct Aligned([u8; 4096]);
    let pool = ThreadPool::fixed(2).unwrap();
    let future = pool.spawn_future(async {
        let data = Aligned([7; 4096]);
        let address = std::ptr::from_ref(&data).addr();
        yield_now().await;
        assert!(address == std::ptr::from_ref(&data).addr() && address.is_multiple_of(512));
        data
    });
    assert_eq!(resolve(future.unwrap()).unwrap().0, [7; 4096]);
}

#[cfg(feature = "futures-task")]
#[test]
fn a_pool_is_a_futures_task_spawner() {
    use futures_task::{FutureObj, Spawn};

    let (pool, log) = (ThreadPool::single(), Log::default());
    let notes = log.clone();
    pool.spawn_obj(FutureObj::new(Box::pin(async move { notes.push(7) }))).unwrap();
    pool.status().unwrap();
    terminate(&pool);
    assert_eq!(log.take(), [7]);
    assert!(pool.status().is_err() && pool.spawn_obj(FutureObj::new(Box::pin(async {}))).is_err());
}

#[cfg(feature = "hyper")]
#[test]
fn hypers_futures_are_not_refused_by_a_full_pool() {
    for pool in saturated_pools(Policy::Abort) {
        let log = Log::default();
        let notes = log.clone();
        hyper::rt::Executor::execute(&pool.handle(), async move { notes.push(7) });
        pool.drain();
        assert_eq!(log.take(), [7]);
    }
}

#[test]
fn a_future_that_its_caller_runs_is_told_of_its_time_limit_before_it_is_dropped() {
    let clock = ManualClock::new();
    let held = Held::new(sized(1, 1).queue(Queue::bounded(1)).platform(clock.clone()), 1);
    held.add(1);
    for _ in 0..20 {
        let (clock, log) = (clock.clone(), Log::default());
        let note = log.task(());
        let future = async move {
            let _callback = ctlpool::current::on_cancel(note);
            clock.advance(2 * HOUR);
            pending::<()>().await;
        };
        let options = held.options().policy(Policy::CallerRuns).time_limit(HOUR);
        assert!(resolve(options.spawn_future(future).unwrap()).unwrap_err().is_timed_out());
        eventually(|| log.count() == 1);
    }
}
