//! Tasks that borrow from the caller's stack. `tests/compile_fail/std` has those that must not compile.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{mem, thread};

use ctlpool::{Policy, PoolHandle, Queue, Scope, ThreadPool};

use crate::common::*;

/// More than a worker's deque holds.
const MANY: usize = 200;

/// Spawns tasks that write to this frame, and checks that each did so once.
fn fill(pool: &PoolHandle, tasks: usize) {
    let mut runs = vec![0; tasks];
    pool.scope(|scope| runs.iter_mut().for_each(|run| scope.spawn(move || *run += 1)));
    assert_eq!(runs, vec![1; tasks]);
}

/// A scope for each node of a binary tree.
fn leaves(pool: &PoolHandle, depth: u32) -> usize {
    if depth == 0 {
        return 1;
    }
    let mut halves = [0; 2];
    pool.scope(|scope| {
        halves.iter_mut().for_each(|half| scope.spawn(move || *half = leaves(pool, depth - 1)))
    });
    halves.iter().sum()
}

/// One scope for a tree of tasks.
fn branch<'scope>(scope: &'scope Scope<'scope, '_>, runs: &'scope AtomicUsize, width: usize, depth: u32) {
    for _ in 0..if depth > 0 { width } else { 0 } {
        scope.spawn(move || {
            runs.fetch_add(1, SeqCst);
            branch(scope, runs, width, depth - 1);
        });
    }
}

/// Runs `test` outside and then on a worker, of pools of every queue and of 1 and 3 threads.
pub fn everywhere(test: fn(&PoolHandle)) {
    for threads in cases([1, 3]) {
        for queue in all_queues(4) {
            let pool =
                sized(threads, threads).queue(queue).policy(Policy::BlockFor(DEADLINE)).build().unwrap();
            let handle = pool.handle();
            background(move || test(&handle)).finish();
            let handle = pool.handle();
            resolve(pool.submit(move || test(&handle)).unwrap()).unwrap();
            terminate(&pool);
        }
    }
}

/// A scope on a thread of its own, with two tasks in the queue of a held pool.
fn queued_scope(pool: &Held) -> Background<()> {
    let (handle, probe, spawned) = (pool.handle(), Probe::default(), Log::default());
    let report = spawned.task(());
    let scope = background(move || {
        handle.scope(|scope| {
            (0..2).for_each(|_| scope.spawn(probe.task()));
            report();
        });
        probe.assert_ran(2);
    });
    // `queued` alone would count a task that has a place, but can still be overtaken.
    eventually(|| spawned.count() == 1);
    assert_eq!(pool.stats().queued, 2);
    scope
}

pub fn panic_of<R>(run: impl FnOnce() -> R) -> &'static str {
    message(&*catch_unwind(AssertUnwindSafe(run)).err().expect("a panic"))
}

#[test]
fn every_task_has_run_once_when_the_scope_returns() {
    everywhere(|pool| {
        assert_eq!(pool.scope(|_| 7), 7);
        fill(pool, MANY);
    });
}

#[test]
fn scopes_nest() {
    everywhere(|pool| assert_eq!(leaves(pool, 8), 256));
}

#[test]
fn scopes_that_change_worker_at_every_level_nest_deeper_than_wake_ups_reach() {
    /// A new task wakes the waiters of only the 64 nearest scopes.
    const DEPTH: usize = if cfg!(miri) { 70 } else { 200 };

    fn levels(pool: &PoolHandle, depth: usize) -> usize {
        if depth == 0 {
            return 0;
        }
        let (stolen, body_ends, mut below) = (Gate::default(), Gate::default(), 0);
        pool.scope(|scope| {
            scope.spawn(|| {
                stolen.open();
                // This gives the scope's worker a start, so it is usually asleep before the next spawn.
                body_ends.pass();
                below = levels(pool, depth - 1);
            });
            stolen.pass();
            body_ends.open();
        });
        below + 1
    }

    for threads in cases([2, 3]) {
        let pool = sized(threads, threads).spin(false).build().unwrap();
        assert_eq!(resolve(pool.submit(|| levels(&own_pool(), DEPTH)).unwrap()).unwrap(), DEPTH);
    }
}

#[test]
fn tasks_spawn_more_in_a_tree_or_a_long_chain() {
    everywhere(|pool| {
        for (width, depth, tasks) in [(2, 8, 510), (1, 5000, 5000)] {
            let runs = AtomicUsize::new(0);
            pool.scope(|scope| branch(scope, &runs, width, depth));
            assert_eq!(runs.into_inner(), tasks);
        }
    });
}

#[test]
fn a_task_may_be_spawned_from_an_inner_scope_or_another_thread() {
    everywhere(|pool| {
        let runs = &AtomicUsize::new(0);
        pool.scope(|outer| {
            pool.scope(|inner| inner.spawn(|| branch(outer, runs, 2, 2)));
            thread::scope(|threads| _ = threads.spawn(|| branch(outer, runs, 2, 2)));
        });
        assert_eq!(runs.load(SeqCst), 12);
    });
}

#[test]
fn a_closure_too_large_for_a_slot_runs_and_is_dropped_before_the_scope_returns() {
    everywhere(|pool| {
        let (probe, large, mut copy) = (Probe::default(), [7; 100], [0; 100]);
        let (task, target) = (probe.task(), &mut copy);
        pool.scope(|scope| {
            scope.spawn(move || {
                *target = large;
                task();
            });
        });
        assert_eq!(copy, large);
        probe.assert_ran(1);
    });
}

#[test]
fn tasks_run_side_by_side_on_the_workers() {
    for queue in all_queues(2) {
        let pool = Held::new(sized(2, 2).queue(queue), 0);
        pool.scope(|scope| {
            (0..2).for_each(|_| scope.spawn(pool.gate.task()));
            pool.gate.await_arrivals(2);
            pool.gate.open();
        });
    }
}

#[test]
fn a_panic_in_a_task_comes_out_after_all_the_others_have_run() {
    everywhere(|pool| {
        let runs = AtomicUsize::new(0);
        let bomb = Bomb;
        let scope = || {
            pool.scope(|scope| {
                scope.spawn(move || drop(bomb));
                scope.spawn(|| pool.scope(|inner| inner.spawn(|| fail("bomb"))));
                branch(scope, &runs, MANY, 1);
            });
        };
        assert_eq!(panic_of(scope), "bomb");
        assert_eq!(runs.into_inner(), MANY);
    });
}

#[test]
fn a_panic_in_the_body_waits_for_the_tasks() {
    for queue in storing_queues(2) {
        let (pool, probe) = (Held::single(queue), Probe::default());
        let (handle, task) = (pool.handle(), probe.task());
        let scope = background(move || {
            panic_of(|| {
                handle.scope(|scope| {
                    scope.spawn(task);
                    boom();
                });
            })
        });
        eventually(|| pool.stats().queued == 1);
        stays(|| !scope.is_finished());
        pool.gate.open();
        assert_eq!(scope.finish(), "boom");
        probe.assert_ran(1);
    }
}

#[test]
fn a_second_panic_whose_payload_panics_is_contained() {
    everywhere(|pool| {
        let scope = || {
            pool.scope(|scope| {
                (0..4).for_each(|_| scope.spawn(|| std::panic::resume_unwind(Box::new(Bomb))))
            });
        };
        let first = catch_unwind(AssertUnwindSafe(scope)).unwrap_err();
        assert_eq!(panic_of(|| drop(first)), "bomb");
    });
}

#[test]
fn a_task_that_the_pool_cannot_take_runs_in_place_and_no_policy_sees_it() {
    let leak = Policy::custom(|rejected, _| {
        mem::forget(rejected);
        Ok(())
    });
    for policy in cases([Policy::Abort, Policy::Discard, Policy::Block, leak]) {
        for pool in saturated_pools(policy) {
            let handle = pool.handle();
            background(move || fill(&handle, 3)).finish();
            assert_eq!(pool.stats().rejected, 0);
        }
    }
}

#[test]
fn a_pool_that_has_ended_or_has_no_thread_still_runs_a_scope() {
    let ended = ThreadPool::single();
    terminate(&ended);
    let threadless = sized(1, 1).thread_factory(|_| Err(std::io::ErrorKind::Other.into())).build().unwrap();
    for pool in [ended, threadless] {
        assert_eq!(background(move || leaves(&pool, 4)).finish(), 16);
    }
}

#[test]
fn a_task_that_discard_oldest_evicts_runs_on_the_scopes_thread() {
    for queue in limited_queues(2) {
        let pool = Held::single(queue);
        let scope = queued_scope(&pool);
        (0..2).for_each(|_| pool.options().priority(1).policy(Policy::DiscardOldest).execute(|| ()).unwrap());
        scope.finish();
        assert_eq!(pool.stats().discarded, 0);
    }
}

#[test]
fn shutdown_now_hands_out_no_scoped_task_that_could_be_kept_or_forgotten() {
    for queue in storing_queues(3) {
        let pool = Held::single(queue);
        let scope = queued_scope(&pool);
        pool.execute(|| ()).unwrap();
        assert_eq!(pool.shutdown_now().len(), 1);
        scope.finish();
    }
}

#[test]
fn shutdown_now_under_a_workers_scope_loses_no_task() {
    for queue in storing_queues(4) {
        let pool = sized(1, 1).queue(queue).build().unwrap();
        let parent = pool.submit(|| {
            let (pool, runs) = (own_pool(), AtomicUsize::new(0));
            pool.scope(|scope| {
                branch(scope, &runs, 3, 2);
                assert!(pool.shutdown_now().is_empty());
            });
            runs.into_inner()
        });
        assert_eq!(resolve(parent.unwrap()).unwrap(), 12);
    }
}

#[test]
#[expect(forgetting_references, reason = "that a reference is all there is to forget is the point")]
fn forgetting_the_scope_does_not_end_the_wait() {
    let pool = Held::single(Queue::bounded(1));
    let handle = pool.handle();
    let scope = background(move || {
        let mut has_run = false;
        handle.scope(|scope| {
            scope.spawn(|| has_run = true);
            mem::forget(scope);
        });
        has_run
    });
    eventually(|| pool.stats().queued == 1);
    stays(|| !scope.is_finished());
    pool.gate.open();
    assert!(scope.finish());
}

#[test]
fn a_waiting_worker_runs_no_task_but_those_of_its_scope() {
    for queue in storing_queues(8) {
        let (pool, log) = (Held::new(sized(2, 2).queue(queue), 1), Log::default());
        let events = log.clone();
        let parent = pool.submit(move || {
            let pool = own_pool();
            pool.scope(|outer| {
                pool.scope(|inner| {
                    inner.spawn(events.task("inner"));
                    outer.spawn(events.task("outer"));
                    pool.execute(events.task("stranger")).unwrap();
                });
                events.push("inner ended");
            });
            events.push("outer ended");
        });
        resolve(parent.unwrap()).unwrap();
        pool.drain();
        assert_eq!(log.take(), ["inner", "inner ended", "outer", "outer ended", "stranger"]);
    }
}

#[test]
fn a_start_deadline_does_not_drop_a_scoped_task() {
    let clock = ctlpool::ManualClock::new();
    let pool = Held::new(sized(1, 1).platform(clock.clone()).start_deadline(MOMENT), 1);
    let scope = queued_scope(&pool);
    clock.advance(HOUR);
    pool.drain();
    scope.finish();
    assert_eq!(pool.stats().expired, 0);
}

#[test]
fn scopes_that_race_evictions_and_shutdown_now_run_every_task_once() {
    for queue in all_queues(4) {
        for evictions in 0..30 {
            let pool = sized(2, 3).queue(queue).build().unwrap();
            let racers = move || {
                race(3, |racer| match racer {
                    0 => assert_eq!(leaves(&pool, 6), 64),
                    1 => fill(&pool, MANY),
                    _ => {
                        let evicting = pool.options().priority(1).policy(Policy::DiscardOldest);
                        (0..evictions).for_each(|_| _ = evicting.execute(|| ()));
                        drop(pool.shutdown_now());
                    }
                });
                terminate(&pool);
            };
            background(racers).finish();
        }
    }
}

#[test]
fn a_waiting_worker_with_a_full_deque_still_reaches_its_task_in_a_blocked_workers() {
    let pool = sized(2, 2).build().unwrap();
    assert_eq!(pool.prestart_core_threads(), 2);
    let parent = pool.submit(|| {
        let (pool, blocker, runs) = (own_pool(), Gate::default(), AtomicUsize::new(0));
        pool.scope(|scope| {
            // The other worker steals this, and then takes the newest of what it has queued.
            scope.spawn(|| {
                (0..3).for_each(|_| pool.execute(|| ()).unwrap());
                branch(scope, &runs, 1, 1);
                pool.execute(blocker.task()).unwrap();
            });
            blocker.await_arrivals(1);
            (0..MANY).for_each(|_| pool.execute(|| ()).unwrap());
        });
        blocker.open();
        runs.into_inner()
    });
    assert_eq!(resolve(parent.unwrap()).unwrap(), 1);
}

#[test]
fn a_chain_of_tasks_with_large_frames_does_not_overflow_the_stack_of_a_full_pool() {
    fn link<'scope>(scope: &'scope Scope<'scope, '_>, runs: &'scope AtomicUsize) {
        let frame = std::hint::black_box([1_u8; 100 << 10]);
        if runs.fetch_add(frame[0].into(), SeqCst) < 99 {
            scope.spawn(move || link(scope, runs));
        }
        std::hint::black_box(&frame);
    }
    let (pool, runs) = (Held::single(Queue::bounded(1)), AtomicUsize::new(0));
    pool.add(1);
    pool.scope(|scope| link(scope, &runs));
    assert_eq!(runs.into_inner(), 100);
}

#[test]
fn a_task_that_the_waiter_of_another_scope_steals_stays_a_task_of_the_pool() {
    let pool = sized(2, 2).build().unwrap();
    let handle = pool.handle();
    let task = pool.submit(move || {
        let (pool, step) = (&handle, &AtomicUsize::new(0));
        let reach = move |next| _ = step.fetch_max(next, SeqCst);
        let wait_for = move |wanted| eventually(|| step.load(SeqCst) >= wanted);
        pool.scope(|outer| {
            // The other worker opens `middle`, and this one steals its task.
            outer.spawn(move || {
                reach(1);
                pool.scope(|middle| {
                    middle.spawn(move || {
                        // The other worker has to steal this to get at the task of `inner`.
                        outer.spawn(|| ());
                        pool.scope(|inner| {
                            inner.spawn(move || reach(3));
                            reach(2);
                            wait_for(3);
                        });
                    });
                    wait_for(2);
                });
            });
            wait_for(1);
        });
    });
    resolve(task.unwrap()).unwrap();
    // An orphan would not be counted.
    eventually(|| pool.stats().completed == 5);
}
