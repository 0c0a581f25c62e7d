//! Order by key: turns, limits, policies and the fates of tasks that wait for their key.

use std::hash::{Hash, Hasher};
use std::panic::catch_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use ctlpool::{Builder, Keyed, ManualClock, Policy, Queue, Reason, ThreadPool};

use crate::common::*;

/// A pool in which key 0 is held by a task at a gate. Dropping it opens the gate.
struct Busy {
    gate: Gate,
    view: Keyed<u32>,
    log: Log<u32>,
    pool: ThreadPool,
}

impl Busy {
    fn new(builder: Builder) -> Self {
        Self::limited(builder, usize::MAX)
    }

    fn limited(builder: Builder, max_waiting: usize) -> Self {
        let (pool, gate) = (builder.build().unwrap(), Gate::default());
        let view = pool.keyed().max_waiting(max_waiting).unwrap();
        view.execute(0, gate.task()).unwrap();
        gate.await_arrivals(1);
        Self { gate, view, log: Log::default(), pool }
    }

    fn note(&self, n: u32) -> impl FnOnce() + Send + use<> {
        let log = self.log.clone();
        move || log.push(n)
    }

    /// Lets everything run, and returns the notes in their order.
    fn finish(&self) -> Vec<u32> {
        self.gate.open();
        terminate(&self.pool);
        assert_eq!(self.pool.stats().queued, 0);
        self.log.take()
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.gate.open();
    }
}

/// Key 0 is busy and has tasks 1 and 2 waiting, which fill the pool or else the key.
fn full(policy: Policy) -> impl Iterator<Item = Busy> {
    let full_pools = limited_queues(2).map(|queue| (sized(1, 1).queue(queue), usize::MAX));
    let full_keys = all_queues(8).map(|queue| (sized(1, 8).queue(queue), 2));
    let full_handoff = [(sized(1, 3).queue(Queue::handoff()), usize::MAX)];
    full_pools.chain(full_keys).chain(full_handoff).map(move |(builder, max_waiting)| {
        let policy = policy.clone();
        let busy = Busy::limited(builder, max_waiting);
        (1..=2).for_each(|n| busy.view.execute(0, busy.note(n)).unwrap());
        // A hand-off pool cannot have every policy as its own.
        if busy.pool.set_policy(policy).is_err() {
            assert_eq!(busy.pool.stats().queue_limit, Some(0));
        }
        busy
    })
}

#[test]
#[cfg_attr(miri, ignore)]
fn ending_a_turn_does_not_search_all_the_turns_of_its_key() {
    let pool = ThreadPool::single();
    let view = pool.keyed::<u32>().max_running(usize::MAX).unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    pool.execute(move || _ = released.recv()).unwrap();
    (0..200_000).for_each(|_| view.execute(0, || ()).unwrap());
    drop(release);
    assert_eq!(pool.drain(DEADLINE).len(), 0);
}

#[test]
fn no_queue_or_policy_breaks_a_keys_order_or_gives_a_task_two_fates() {
    const KEYS: usize = 5;
    const TASKS: usize = 400;
    let run_here = Policy::custom(|rejected, _| {
        rejected.into_task().run();
        Ok(())
    });
    for queue in all_queues(4) {
        for policy in built_in_policies().chain(cases([Policy::Overflow, run_here.clone()])) {
            let pool = sized(2, 3).queue(queue).build().unwrap();
            let view = pool.keyed().max_waiting(3).unwrap();
            let options = view.options().policy(policy);
            // Twice the number of the key's last task, plus one while that runs.
            let (last, runs) =
                (Arc::new([const { AtomicUsize::new(0) }; KEYS]), Arc::new(AtomicUsize::new(0)));
            let submit = |n: usize| {
                let (key, last, runs) = (n * n % KEYS, last.clone(), runs.clone());
                let ends = last.clone();
                let begin = move || {
                    let before = last[key].swap(2 * n + 1, SeqCst);
                    assert!(before.is_multiple_of(2) && before < 2 * n, "{before} came before {n}");
                    runs.fetch_add(1, SeqCst);
                };
                let end = move || assert_eq!(ends[key].swap(2 * n, SeqCst), 2 * n + 1);
                if n.is_multiple_of(3) {
                    options.spawn_future(key, async move { (begin(), yield_now().await, end()).2 })
                } else {
                    options.submit(key, move || (begin(), end()).1)
                }
            };
            let handles: Vec<_> = (1..=TASKS).filter_map(|n| submit(n).ok()).collect();
            let outcomes: Vec<_> = handles.into_iter().map(resolve).collect();
            terminate(&pool);
            let returned = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
            let discarded =
                outcomes.iter().filter(|outcome| outcome.as_ref().is_err_and(|e| e.is_discarded())).count();
            assert_eq!((returned, returned + discarded), (runs.load(SeqCst), outcomes.len()), "{outcomes:?}");
            assert_eq!((pool.stats().discarded, pool.stats().queued), (discarded as u64, 0));
        }
    }
}

#[test]
fn a_busy_key_holds_up_no_other_and_no_thread() {
    for queue in all_queues(8) {
        let busy = Busy::new(sized(2, 8).queue(queue));
        (1..=3).for_each(|n| busy.view.execute(0, busy.note(n)).unwrap());
        resolve(busy.view.submit(1, busy.note(9)).unwrap()).unwrap();
        assert_eq!(busy.pool.stats().threads, 2);
        assert_eq!(busy.finish(), [9, 1, 2, 3]);
        assert_eq!(busy.pool.stats().completed, 5);
    }
}

#[test]
fn keys_take_turns() {
    for queue in storing_queues(8) {
        let busy = Busy::new(sized(1, 1).queue(queue));
        [1, 2, 3, 11, 12, 13].into_iter().for_each(|n| busy.view.execute(n / 10, busy.note(n)).unwrap());
        assert_eq!(busy.finish(), [11, 1, 12, 2, 13, 3]);
    }
}

#[test]
fn a_priority_orders_keys_but_not_the_tasks_of_one() {
    let busy = Busy::new(sized(1, 1).queue(Queue::priority(8)));
    for (n, priority) in [(11, 0), (12, 9), (21, 5)] {
        busy.view.options().priority(priority).execute(n / 10, busy.note(n)).unwrap();
    }
    assert_eq!(busy.finish(), [21, 11, 12]);
}

#[test]
fn a_future_holds_its_key_until_it_ends() {
    for queue in all_queues(4) {
        let (pool, latch) = (sized(2, 4).queue(queue).build().unwrap(), Latch::default());
        let view = pool.keyed();
        view.spawn_future("key", latch.wait()).unwrap();
        latch.await_waiters(1);
        let next = view.submit("key", || ()).unwrap();
        stays(|| !next.is_finished());
        latch.open();
        resolve(next).unwrap();
    }
}

#[test]
fn the_capacity_of_the_pool_and_of_a_key_is_exact() {
    for busy in full(Policy::Abort) {
        let rejected = busy.view.execute(0, busy.note(3)).unwrap_err();
        assert_eq!(rejected.reason(), Reason::Full);
        assert_eq!(refusal(busy.view.spawn_future(0, async {})), Some(Reason::Full));
        // The task that came back holds up nothing.
        assert_eq!((busy.finish(), busy.pool.stats().rejected), (vec![1, 2], 2));
        rejected.into_task().run();
        assert_eq!(busy.log.take(), [3]);
    }
}

#[test]
fn idle_keys_have_the_capacity_of_plain_tasks() {
    for (queue, room) in refusing_queues(2) {
        let busy = Busy::new(sized(1, 3).queue(queue));
        let accepted = (1..10).take_while(|&key| busy.view.execute(key, busy.gate.task()).is_ok()).count();
        assert_eq!(accepted, 2 + room);
    }
}

#[test]
fn two_limits_make_a_bulkhead_and_neither_may_be_zero() {
    let (pool, gate) = (sized(4, 4).build().unwrap(), Gate::default());
    assert!(pool.keyed::<u8>().max_running(0).unwrap_err().to_string().contains("max_running"));
    assert!(pool.keyed::<u8>().max_waiting(0).unwrap_err().to_string().contains("max_waiting"));
    let tenants = pool.keyed().max_running(2).unwrap().max_waiting(3).unwrap();
    assert_eq!((0..20).filter(|_| tenants.execute("noisy", gate.task()).is_ok()).count(), 5);
    resolve(tenants.submit("quiet", || ()).unwrap()).unwrap();
    gate.await_arrivals(2);
    gate.open();
    gate.await_arrivals(5);
}

#[test]
fn the_policies_that_do_not_wait_keep_the_order() {
    let run_here = Policy::custom(|rejected, _| {
        rejected.into_task().run();
        Ok(())
    });
    let expected: [(_, &[u32]); 4] = [
        (Policy::Discard, &[1, 2]),
        (Policy::DiscardOldest, &[3, 4]),
        (Policy::Overflow, &[1, 2, 3, 4]),
        (run_here, &[1, 2, 3, 4]),
    ];
    for (policy, notes) in cases(expected) {
        for busy in full(Policy::Abort) {
            (3..=4)
                .for_each(|n| busy.view.options().policy(policy.clone()).execute(0, busy.note(n)).unwrap());
            assert_eq!(busy.finish(), notes);
            assert_eq!(
                (busy.pool.stats().rejected, busy.pool.stats().discarded),
                (2, 4 - notes.len() as u64)
            );
        }
    }
}

#[test]
fn a_submitter_waits_for_room_until_it_has_some_or_the_pool_closes() {
    for policy in blocking_policies().chain(cases([Policy::CallerRuns])) {
        for (busy, closes) in
            [false, true].into_iter().flat_map(|closes| full(policy.clone()).map(move |busy| (busy, closes)))
        {
            let (view, note) = (busy.view.clone(), busy.note(3));
            let blocked = background(move || refusal(view.execute(0, note)));
            std::thread::sleep(MOMENT / 5);
            assert!(!blocked.is_finished());
            if closes {
                busy.pool.shutdown()
            } else {
                busy.gate.open()
            }
            assert_eq!(blocked.finish(), closes.then_some(Reason::Shutdown));
            assert_eq!(busy.finish(), [1, 2, 3][..3 - usize::from(closes)]);
        }
    }
    for busy in full(Policy::BlockFor(MOMENT)) {
        assert_eq!(refusal(takes_at_least(MOMENT, || busy.view.execute(0, || ()))), Some(Reason::TimedOut));
        assert_eq!((busy.finish(), busy.pool.stats().rejected), (vec![1, 2], 1));
    }
}

#[test]
fn caller_runs_holds_a_free_key_and_overflows_what_the_task_submits_to_it() {
    for pool in saturated_pools(Policy::CallerRuns) {
        let (view, log) = (pool.keyed(), Log::default());
        let (inner, first, second) = (view.clone(), log.clone(), log.clone());
        view.execute(0, move || (inner.execute(0, move || second.push(2)).unwrap(), first.push(1)).1)
            .unwrap();
        assert_eq!((log.take(), pool.stats().ran_inline), (vec![1], 1));
        pool.drain();
        assert_eq!(log.take(), [2]);
    }
}

#[test]
fn a_thread_that_holds_a_key_does_not_wait_for_room_that_the_keys_later_tasks_may_hold() {
    let run_here = Policy::custom(|rejected, _| {
        rejected.into_task().run();
        Ok(())
    });
    for policy in [Policy::CallerRuns, run_here] {
        for pool in saturated_pools(policy.clone()) {
            let (view, handle, log) = (pool.keyed(), pool.handle(), Log::default());
            let (inner, reasons) = (view.clone(), log.clone());
            let submit_more = move || {
                reasons.push(handle.options().policy(Policy::Block).execute(|| ()).unwrap_err().reason());
                reasons.push(inner.options().policy(Policy::Block).execute(0, || ()).unwrap_err().reason());
                let awaited = block_on(handle.execute_async(|| ()));
                reasons.push(awaited.unwrap_err().reason());
            };
            background(move || view.execute(0, submit_more).unwrap()).finish();
            assert_eq!(log.take(), [Reason::WouldDeadlock; 3]);
        }
    }
}

#[test]
fn a_thread_that_holds_keys_of_two_pools_waits_for_room_in_neither() {
    let pools = || saturated_pools(Policy::CallerRuns);
    for (outer, inner) in pools().zip(pools()) {
        let (outer_view, inner_view, handle) = (outer.keyed(), inner.keyed(), outer.handle());
        let log = Log::default();
        let reasons = log.clone();
        let submit_more =
            move || reasons.push(refusal(handle.options().policy(Policy::Block).execute(|| ())));
        let hold_both = move || inner_view.execute(0, submit_more).unwrap();
        background(move || outer_view.execute(0, hold_both).unwrap()).finish();
        assert_eq!(log.take(), [Some(Reason::WouldDeadlock)]);
    }
}

#[test]
fn async_admissions_wait_in_order_and_one_that_is_dropped_passes_its_room_on() {
    for busy in full(Policy::Abort) {
        let given_up = waiting(busy.view.execute_async(0, busy.note(9)));
        let third = waiting(busy.view.submit_async(0, busy.note(3)));
        let note = busy.note(4);
        let fourth = waiting(busy.view.spawn_future_async(0, async { note() }));
        busy.gate.open();
        eventually(|| given_up.is_woken());
        drop(given_up);
        third.finish().unwrap();
        fourth.finish().unwrap();
        assert_eq!(busy.finish(), [1, 2, 3, 4]);
    }
}

#[test]
fn a_submitter_whose_key_is_full_holds_up_no_other() {
    let busy = Busy::limited(sized(2, 2), 1);
    busy.view.execute(0, || ()).unwrap();
    let noisy = waiting(busy.view.execute_async(0, || ()));
    resolve(block_on(busy.view.submit_async(1, || ())).unwrap()).unwrap();
    busy.pool.shutdown();
    assert_eq!(refusal(noisy.finish()), Some(Reason::Shutdown));
}

#[test]
fn a_worker_does_not_wait_for_room_in_a_key() {
    let pool = sized(1, 1).policy(Policy::Block).build().unwrap();
    let view = pool.keyed().max_waiting(1).unwrap();
    let inner = view.clone();
    let task = move || {
        inner.execute(0, || ()).unwrap();
        [refusal(inner.execute(0, || ())), refusal(block_on(inner.execute_async(0, || ())))]
    };
    assert_eq!(resolve(view.submit(0, task).unwrap()).unwrap(), [Some(Reason::WouldDeadlock); 2]);
}

#[test]
fn cancelling_frees_the_place_and_the_captures_wherever_the_task_waits() {
    for queue in storing_queues(20) {
        let (busy, token) = (Busy::new(sized(1, 1).queue(queue)), Arc::new(()));
        let submit = |n: u32| {
            let (note, token) = (busy.note(n), token.clone());
            let task = move || (note(), drop(token)).0;
            // The first task of key 1 is in the pool's queue, and all others wait for their key.
            if n.is_multiple_of(2) {
                busy.view.submit(n / 10, task)
            } else {
                busy.view.spawn_future(n / 10, async { task() })
            }
        };
        let handles: Vec<_> = (0..20).map(|n| submit(n).unwrap()).collect();
        let cancelled = [5, 3, 4, 6, 2, 7, 0, 9, 10, 11, 13, 14, 15, 16, 17, 18];
        cancelled.into_iter().for_each(|n| assert!(handles[n].cancel()));
        assert_eq!(
            (Arc::strong_count(&token), busy.pool.stats().queued, busy.pool.stats().cancelled),
            (5, 4, 16)
        );
        assert_eq!(busy.finish(), [12, 1, 19, 8]);
    }
}

#[test]
fn tasks_that_expire_waiting_for_their_key_make_room_and_let_the_next_go() {
    for max_waiting in [2, usize::MAX] {
        for queue in limited_queues(2).chain([Queue::handoff()]) {
            let clock = ManualClock::new();
            let max = if queue == Queue::handoff() { 3 } else { 1 };
            let busy = Busy::limited(sized(1, max).queue(queue).platform(clock.clone()), max_waiting);
            let hasty = busy.view.options().start_deadline(Duration::from_secs(1));
            let displaced =
                [hasty.submit(0, busy.note(1)).unwrap(), hasty.spawn_future(0, async {}).unwrap()];
            clock.advance(HOUR);
            let late = hasty.submit(0, busy.note(2)).unwrap();
            displaced.into_iter().for_each(|handle| assert!(resolve(handle).unwrap_err().is_expired()));
            busy.view.execute(0, busy.note(3)).unwrap();
            clock.advance(HOUR);
            assert_eq!((busy.finish(), busy.pool.stats().expired), (vec![3], 3));
            assert!(resolve(late).unwrap_err().is_expired());
        }
    }
}

#[test]
fn shutdown_now_returns_the_waiting_tasks_of_each_key_in_order() {
    for queue in storing_queues(8) {
        let busy = Busy::new(sized(1, 1).queue(queue));
        [11, 1, 12, 2, 13].into_iter().for_each(|n| busy.view.execute(n / 10, busy.note(n)).unwrap());
        let note = busy.note(3);
        let future = busy.view.spawn_future(0, async { note() }).unwrap();
        let unstarted = busy.pool.shutdown_now();
        assert_eq!((busy.finish(), unstarted.len()), (vec![], 6));
        unstarted.into_iter().for_each(ctlpool::Task::run);
        resolve(future).unwrap();
        let (first, second): (Vec<_>, Vec<_>) = busy.log.take().into_iter().partition(|&n| n < 10);
        assert_eq!((first, second), (vec![1, 2, 3], vec![11, 12, 13]));
    }
    for busy in full(Policy::Abort) {
        assert_eq!((busy.pool.shutdown_now().len(), busy.finish()), (2, vec![]));
    }
}

#[test]
fn a_panic_in_a_task_leaves_its_key_free() {
    let busy = Busy::new(sized(1, 1).on_panic(|_| ()));
    busy.view.execute(0, boom).unwrap();
    busy.view.spawn_future(0, async { boom() }).unwrap();
    busy.view.execute(0, busy.note(1)).unwrap();
    assert_eq!((busy.finish(), busy.pool.stats().panicked), (vec![1], 2));
}

/// All are equal, and each panics in one of its methods, or in none.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    Hash,
    Eq,
    Drop,
}

#[derive(Clone)]
struct Faulty(Fault);

impl Hash for Faulty {
    fn hash<H: Hasher>(&self, _: &mut H) {
        assert!(self.0 != Fault::Hash);
    }
}

impl PartialEq for Faulty {
    fn eq(&self, other: &Self) -> bool {
        assert!(self.0 != Fault::Eq && other.0 != Fault::Eq);
        true
    }
}

impl Eq for Faulty {}

impl Drop for Faulty {
    fn drop(&mut self) {
        assert!(self.0 != Fault::Drop);
    }
}

#[test]
fn a_panic_in_a_keys_hash_eq_or_drop_costs_no_other_task() {
    let (panics, gate) = (Log::default(), Gate::default());
    let seen = panics.clone();
    let pool = sized(2, 2).on_panic(move |_| seen.push(())).build().unwrap();
    let view = pool.keyed();
    view.execute(Faulty(Fault::Drop), gate.task()).unwrap();
    for fault in [Fault::Hash, Fault::Eq] {
        catch_unwind(|| view.execute(Faulty(fault), || unreachable!())).unwrap_err();
    }
    let behind = view.submit(Faulty(Fault::Drop), || ()).unwrap();
    gate.open();
    resolve(behind).unwrap();
    resolve(view.submit(Faulty(Fault::None), || ()).unwrap()).unwrap();
    terminate(&pool);
    assert_eq!((panics.take().len(), pool.stats().completed, pool.stats().panicked), (2, 3, 0));
}

#[test]
fn the_only_worker_can_join_a_task_that_waits_for_its_key() {
    for queue in all_queues(16) {
        for run_on_join in [true, false] {
            let pool =
                sized(1, 1).queue(queue).policy(Policy::Overflow).run_on_join(run_on_join).build().unwrap();
            let (view, log) = (pool.keyed(), Log::default());
            let notes = log.clone();
            let parent = pool.submit(move || {
                for n in 0..6 {
                    let log = notes.clone();
                    if n % 2 == 0 {
                        view.execute(0, move || log.push(n)).unwrap();
                    } else {
                        view.spawn_future(0, async move { (yield_now().await, log.push(n)).1 }).unwrap();
                    }
                }
                view.submit(0, move || notes.push(6)).unwrap().join()
            });
            resolve(parent.unwrap()).unwrap().unwrap();
            assert_eq!(log.take(), [0, 1, 2, 3, 4, 5, 6]);
        }
    }
}

#[test]
fn a_long_line_is_discarded_when_no_thread_can_run_it() {
    let (gate, starts) = (Gate::default(), AtomicUsize::new(0));
    let doomed = gate.clone();
    let factory = move |worker| {
        if starts.fetch_add(1, SeqCst) > 0 {
            return Err(std::io::ErrorKind::WouldBlock.into());
        }
        std::thread::Builder::new().spawn(doomed.then(move || drop::<ctlpool::Worker>(worker)))
    };
    let pool =
        sized(1, 1).queue(Queue::unbounded()).thread_factory(factory).on_panic(|_| ()).build().unwrap();
    let view = pool.keyed();
    let handles: Vec<_> = (0..20_000).map(|_| view.submit(0, || ()).unwrap()).collect();
    gate.open();
    handles.into_iter().for_each(|handle| assert!(resolve(handle).unwrap_err().is_discarded()));
}

#[test]
fn a_task_that_a_handler_has_queued_keeps_its_order_after_a_shutdown() {
    use std::sync::mpsc::channel;
    let pool = ThreadPool::fixed(2).unwrap();
    let view = pool.keyed::<u32>().max_waiting(1).unwrap();
    let view =
        view.options().policy(Policy::custom(|rejected, pool| pool.execute_task(rejected.into_task())));
    let ((free_worker, worker_freed), (free_key, key_freed)) = (channel::<()>(), channel::<()>());
    let (log, logged) = channel();
    let [first, second, third] = [log.clone(), log.clone(), log];
    pool.execute(move || _ = worker_freed.recv()).unwrap();
    view.execute(0, move || _ = (key_freed.recv(), first.send(1))).unwrap();
    view.execute(0, move || _ = second.send(2)).unwrap();
    view.execute(0, move || _ = third.send(3)).unwrap();
    let after_third = pool.submit(|| ()).unwrap();
    pool.shutdown();
    drop(free_worker);
    after_third.join().unwrap();
    drop(free_key);
    assert_eq!(logged.iter().collect::<Vec<_>>(), [1, 2, 3]);
    assert!(pool.await_termination(DEADLINE));
}

#[test]
fn a_task_that_is_dropped_unrun_keeps_its_key_until_its_captures_are_gone() {
    /// Frees the worker, and gives the key's next task time to run too early.
    struct Capture(Gate, Log<u32>);

    impl Drop for Capture {
        fn drop(&mut self) {
            self.0.open();
            std::thread::sleep(5 * MOMENT);
            self.1.push(1);
        }
    }

    let busy = Busy::new(sized(1, 1));
    let capture = Capture(busy.gate.clone(), busy.log.clone());
    let first = busy.view.submit(1, move || drop(capture)).unwrap();
    busy.view.execute(1, busy.note(2)).unwrap();
    first.cancel();
    assert_eq!(busy.finish(), [1, 2]);
}

#[test]
#[cfg_attr(miri, ignore)]
fn making_room_by_expiry_does_not_search_all_the_waiting_tasks() {
    const WAITING: u32 = 30_000;
    let (clock, tick) = (ManualClock::new(), Duration::from_millis(1));
    let busy = Busy::limited(sized(1, 1).queue(Queue::unbounded()).platform(clock.clone()), WAITING as usize);
    let view = busy.view.clone();
    let submit = move || {
        // Once the key is full, each submission finds that one task has expired.
        for _ in 0..2 * WAITING {
            view.options().start_deadline(WAITING * tick - tick / 2).execute(0, || ()).unwrap();
            clock.advance(tick);
        }
    };
    background(submit).finish();
    assert_eq!(busy.pool.stats().expired, u64::from(WAITING));
}
