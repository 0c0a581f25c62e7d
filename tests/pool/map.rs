//! `PoolHandle::map`, `Scope::map` and `Scope::submit`.

use std::cell::Cell;
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;

use ctlpool::{ManualClock, Policy, Queue, ThreadPool, current};

use crate::common::*;
use crate::scope::{everywhere, panic_of};

#[test]
fn results_come_in_input_order_or_all_in_some_order() {
    everywhere(|pool| {
        assert!(pool.map(0..2000, |n| 2 * n).eq((0..4000).step_by(2)));
        assert!(pool.map(0..50, |n| n).window(1).eq(0..50));
        assert!(pool.map(0..50, |n| n).window(usize::MAX).eq(0..50));
        assert_eq!(pool.map(0..0, |n| n).next(), None);
        let mut all: Vec<_> = pool.map(0..2000, |n| n).unordered().collect();
        all.sort();
        assert!(all.into_iter().eq(0..2000));
        let nested = pool.map(0..8, {
            let pool = pool.clone();
            move |n| pool.map(0..n, |_| 1).sum::<u32>()
        });
        assert!(nested.eq(0..8));
    });
}

#[test]
fn it_reads_nothing_before_next_and_then_no_more_than_the_window() {
    everywhere(|pool| {
        let read = Cell::new(0);
        let mut endless = pool.map((0..).inspect(|_| read.set(read.get() + 1)), |n: usize| n).window(5);
        assert_eq!(read.get(), 0);
        for yielded in 0..200 {
            assert_eq!(endless.next(), Some(yielded));
            assert!(read.get() <= yielded + 5);
        }
    });
}

#[test]
fn the_size_hint_counts_the_items_that_are_under_way() {
    let pool = ThreadPool::single();
    let mut map = pool.map(0..10, |n| n);
    map.next();
    assert_eq!(map.size_hint(), (9, Some(9)));
}

#[test]
#[should_panic = "the window of a map must be at least 1"]
fn a_window_of_zero_is_refused() {
    let _ = ThreadPool::single().map(0..1, |n| n).window(0);
}

#[test]
fn slow_items_after_many_quick_ones_each_get_a_worker() {
    let pool = Held::new(sized(8, 8), 0);
    let (handle, gate, yielded) = (pool.handle(), pool.gate.clone(), Log::default());
    let log = yielded.clone();
    let consumer = background(move || {
        handle
            .map(0..5008, move |n| {
                if n >= 5000 {
                    gate.pass()
                }
            })
            .for_each(|()| log.push(()));
    });
    pool.gate.await_arrivals(8);
    // They hold up none of the earlier results.
    eventually(|| yielded.count() == 5000);
    pool.gate.open();
    consumer.finish();
}

#[test]
fn unordered_results_pass_a_slow_item() {
    let pool = Held::new(sized(2, 2), 0);
    let gate = pool.gate.clone();
    let slow_first = move |n| {
        if n == 0 {
            gate.pass();
        }
        n
    };
    let mut map = pool.map(0..100, slow_first).window(3).unordered();
    assert_eq!(map.by_ref().take(99).filter(|&n| n != 0).count(), 99);
    pool.gate.open();
    assert_eq!((map.next(), map.next()), (Some(0), None));
}

#[test]
fn with_a_window_of_one_each_result_comes_out_before_the_next_read() {
    let pool = ThreadPool::fixed(2).unwrap();
    let (requests, pipe) = mpsc::channel();
    requests.send(0).unwrap();
    let pipe = std::iter::from_fn(|| Some(pipe.try_recv().expect("the answer came first")));
    let answers = pool.map(pipe, |n| n + 1).window(1).inspect(|&n| requests.send(n).unwrap());
    assert!(answers.take(20).eq(1..=20));
}

#[test]
fn an_item_starts_although_the_next_read_blocks() {
    let pool = ThreadPool::single();
    let (found, frontier) = mpsc::channel();
    (0..3000).for_each(|_| found.send(0).unwrap());
    found.send(1).unwrap();
    // From there on, each item is found by the one before.
    let items = std::iter::repeat_with(|| frontier.recv_timeout(DEADLINE).unwrap()).take(4000);
    let visit = move |depth: u32| {
        if depth > 0 {
            _ = found.send(depth + 1);
        }
        depth
    };
    assert_eq!(pool.map(items, visit).last(), Some(1000));
}

#[test]
fn a_panic_among_quick_items_loses_none_of_them() {
    let pool = ThreadPool::fixed(2).unwrap();
    let mut map = pool.map(0..20_000, |n| if n % 3001 == 3000 { fail("item") } else { n });
    for n in 0..20_000 {
        match n % 3001 {
            3000 => assert_eq!(panic_of(|| map.next()), "item"),
            _ => assert_eq!(map.next(), Some(n)),
        }
    }
    assert_eq!(map.next(), None);
}

#[test]
fn dropping_it_cancels_the_queued_items_and_tells_the_running_one() {
    let (pool, probe, told) = (sized(1, 1).build().unwrap(), Probe::default(), Log::default());
    let (read, started) = (Gate::default(), Log::default());
    let (gate, start, log) = (read.clone(), started.clone(), told.clone());
    let items = (0..).map(|n| (n, probe.token())).inspect(|&(n, _)| {
        if n == 9 {
            read.open()
        }
    });
    let work = move |(n, _token)| match n {
        0 => gate.pass(),
        _ => {
            start.push(());
            log.push(current::sleep(HOUR));
        }
    };
    let mut map = pool.map(items, work).window(10);
    map.next();
    eventually(|| started.count() == 1);
    drop(map);
    pool.wait_idle();
    assert_eq!((told.take(), probe.drops(), pool.stats().cancelled), (vec![false], 10, 8));
}

#[test]
fn collecting_results_stops_at_the_first_error() {
    everywhere(|pool| {
        let outcome: Result<Vec<_>, _> = pool.map(0.., |n| if n < 100 { Ok(n) } else { Err(n) }).collect();
        assert_eq!(outcome, Err(100));
    });
}

#[test]
fn a_panic_of_the_function_or_the_input_comes_out_once_in_its_turn() {
    everywhere(|pool| {
        let probe = Probe::default();
        let items = (0..).map(|n| if n == 4 { fail("input") } else { (n, probe.token()) });
        let mut map = pool.map(items, |(n, _token)| if n == 1 { fail("item") } else { n });
        assert_eq!(map.next(), Some(0));
        assert_eq!(panic_of(|| map.next()), "item");
        assert_eq!((map.next(), map.next()), (Some(2), Some(3)));
        assert_eq!(panic_of(|| map.next()), "input");
        assert_eq!((map.next(), probe.drops()), (None, 4));
    });
}

#[test]
fn a_panic_that_is_never_reached_goes_to_the_hook() {
    let reported = Log::default();
    let log = reported.clone();
    let pool = sized(1, 1).on_panic(move |panic| log.push(message(panic))).build().unwrap();
    let read = Gate::default();
    let items = (0..).inspect(|&n| {
        if n == 2 {
            read.open();
            fail("input");
        }
    });
    pool.scope(|scope| {
        scope.map(items, |n| if n == 0 { read.pass() } else { boom() }).inspect(|()| pool.wait_idle()).next()
    });
    assert_eq!(reported.take(), ["input", "boom"]);
}

#[test]
fn a_full_ended_or_threadless_pool_still_maps() {
    for pool in saturated_pools(Policy::Discard) {
        assert!(pool.map(0..100, |n| n).eq(0..100));
        assert_eq!(pool.stats().rejected, 0);
    }
    let ended = ThreadPool::single();
    terminate(&ended);
    let threadless = sized(1, 1).thread_factory(|_| Err(std::io::ErrorKind::Other.into())).build().unwrap();
    for pool in [ended, threadless] {
        assert!(pool.map(0..100, |n| n).eq(0..100));
        assert_eq!(pool.scope(|scope| scope.submit(|| 7).join().unwrap()), 7);
    }
}

#[test]
fn items_that_the_pool_drops_run_on_the_consumer() {
    for queue in storing_queues(8) {
        let pool = Held::single(queue);
        let (handle, read) = (pool.handle(), Log::default());
        let items = (0..3).chain(std::iter::once_with(read.task(())).filter_map(|()| None));
        let consumer = background(move || handle.map(items, |n| n).eq(0..3));
        eventually(|| read.count() == 1);
        assert!(pool.shutdown_now().is_empty());
        assert!(consumer.finish());
    }
}

#[test]
fn items_do_not_expire_and_leave_half_of_the_queue_to_others() {
    let clock = ManualClock::new();
    let builder = sized(1, 1).queue(Queue::bounded(10)).platform(clock.clone());
    let pool = Held::new(builder.start_deadline(MOMENT), 1);
    let handle = pool.handle();
    let consumer =
        background(move || handle.map(0..100, |_| current::worker_index()).all(|at| at == Some(0)));
    eventually(|| pool.stats().queued == 6);
    stays(|| pool.stats().queued == 6);
    clock.advance(HOUR);
    pool.gate.open();
    assert!(consumer.finish());
    assert_eq!(pool.stats().expired, 0);
}

#[test]
fn items_see_the_cancellation_and_time_limit_of_the_task_that_made_the_map() {
    for has_limit in [false, true] {
        let (pool, started) = (sized(3, 3).build().unwrap(), Log::default());
        let log = started.clone();
        let item = move |_| {
            log.push(());
            // A scope inside an item belongs to that task too.
            own_pool().join(|| (), || (current::sleep(HOUR), current::is_timed_out())).1
        };
        let options = pool.options().time_limit(if has_limit { MOMENT } else { HOUR });
        let task = options.submit(|| own_pool().map(0..6, item).collect::<Vec<_>>()).unwrap();
        if !has_limit {
            eventually(|| started.count() >= 2);
            task.cancel();
        }
        assert_eq!(resolve(task).unwrap(), [(false, has_limit); 6]);
    }
}

#[test]
fn a_pool_with_hooks_maps_on_its_only_worker() {
    let pool = sized(1, 1).before_task(|_| ()).build().unwrap();
    assert!(resolve(pool.submit(|| own_pool().map(0..100, |n| n).eq(0..100)).unwrap()).unwrap());
}

#[test]
fn a_scopes_map_borrows_in_its_items_function_and_results() {
    everywhere(|pool| {
        let (mut numbers, step) = ([1; 100], 2);
        let add = |number: &mut i32| *number += step;
        pool.scope(|scope| scope.map(&mut numbers, add).count());
        let firsts: Vec<_> = pool.scope(|scope| scope.map(numbers.chunks(2), |pair| &pair[0]).collect());
        assert_eq!(firsts, [&3; 50]);
    });
}

#[test]
fn a_scope_outlasts_the_items_and_results_of_a_map_that_is_forgotten_or_dropped() {
    for forgets in [true, false] {
        for threads in [1, 3] {
            let test = move |pool: &ctlpool::PoolHandle| {
                let (probe, made) = (Probe::default(), AtomicUsize::new(0));
                let make = |_| {
                    made.fetch_add(1, SeqCst);
                    std::thread::sleep(MOMENT / 10);
                    probe.token()
                };
                pool.scope(|scope| {
                    let mut map = scope.map(0.., make).window(20);
                    map.next();
                    if forgets {
                        mem::forget(map);
                    }
                });
                let made_in_scope = made.load(SeqCst);
                assert_eq!(probe.drops(), made_in_scope);
                stays(|| made.load(SeqCst) == made_in_scope);
            };
            let pool = sized(threads, threads).build().unwrap();
            test(&pool);
            resolve(pool.submit(move || test(&own_pool())).unwrap()).unwrap();
        }
    }
}

#[test]
fn a_scoped_handle_gives_the_value_or_the_panic_on_any_thread() {
    everywhere(|pool| {
        let text = String::from("borrowed");
        pool.scope(|scope| {
            let (word, failed) = (scope.submit(|| &text[..6]), scope.submit(boom));
            assert_eq!(message(&*failed.join().unwrap_err().into_panic()), "boom");
            assert_eq!(scope.submit(|| word.join().unwrap()).join().unwrap(), "borrow");
        });
    });
}

#[test]
fn a_scoped_task_whose_handle_is_left_still_runs_and_panics_in_the_scope() {
    everywhere(|pool| {
        let probe = &Probe::default();
        let scope = || {
            pool.scope(|scope| {
                (0..100).for_each(|_| _ = scope.submit(|| probe.token()));
                mem::forget(scope.submit(|| scope.spawn(|| _ = scope.submit(|| probe.token()))));
                scope.submit(boom);
            });
        };
        assert_eq!(panic_of(scope), "boom");
        assert_eq!(probe.drops(), 101);
    });
}

#[test]
#[cfg(all(target_os = "linux", not(miri)))]
fn a_worker_that_runs_its_items_as_the_last_resort_does_not_sleep_between_them() {
    const ITEMS: usize = 16_000;
    fn sleeps() -> usize {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse().unwrap()
    }
    for builder in [sized(1, 1).before_task(|_| ()), sized(1, 1).run_on_join(false)] {
        let pool = builder.spin(false).build().unwrap();
        let handle = pool.handle();
        let task = pool.submit(move || {
            let before = sleeps();
            assert!(handle.map(0..ITEMS, |n| n).eq(0..ITEMS));
            sleeps() - before
        });
        let sleeps = resolve(task.unwrap()).unwrap();
        assert!(sleeps < ITEMS / 100, "{sleeps}");
    }
}

#[test]
fn maps_on_all_the_workers_at_once_finish_without_run_on_join() {
    let (pool, gate) = (sized(2, 2).run_on_join(false).build().unwrap(), Gate::default());
    let tasks = [pool.handle(), pool.handle()]
        .map(|handle| pool.submit(gate.then(move || handle.map(0..5000, |n| n).eq(0..5000))).unwrap());
    gate.await_arrivals(2);
    gate.open();
    assert_eq!(tasks.map(|task| resolve(task).unwrap()), [true; 2]);
}
