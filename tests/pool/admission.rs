//! Where a new task goes: a core thread, the queue, an extra thread, the policy.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ctlpool::{Growth, PoolHandle, Queue, Reason};

use crate::common::*;

#[test]
fn building_starts_no_thread() {
    for queue in all_queues(4) {
        let stats = sized(2, 4).queue(queue).build().unwrap().stats();
        assert_eq!((stats.threads, stats.peak_threads), (0, 0));
    }
}

#[test]
fn below_core_a_task_gets_a_new_thread_though_others_are_idle() {
    for queue in all_queues(4) {
        let pool = sized(3, 3).queue(queue).build().unwrap();
        let mut workers = Vec::new();
        for threads in 1..=3 {
            let worker = resolve(pool.submit(thread_id).unwrap()).unwrap();
            assert!(!workers.contains(&worker));
            workers.push(worker);
            assert_eq!(pool.stats().threads, threads);
        }
    }
}

#[test]
fn six_tasks_run_queue_thrice_run_and_are_refused() {
    for queue in limited_queues(3) {
        let pool = Held::new(sized(1, 2).queue(queue), 0);
        for shape in [(1, 0), (1, 1), (1, 2), (1, 3), (2, 3)] {
            pool.add(1);
            assert_eq!(pool.shape(), shape);
        }
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
        pool.drain();
        assert_eq!(pool.gate.arrivals(), 5);
    }
}

#[test]
fn the_task_that_starts_an_extra_thread_overtakes_the_queue() {
    for queue in limited_queues(2) {
        let (pool, log) = (Held::new(sized(1, 2).queue(queue), 1), Log::default());
        for number in 1..=3 {
            pool.execute(log.task(number)).unwrap();
        }
        eventually(|| log.count() == 3);
        assert_eq!(log.take(), [3, 1, 2]);
    }
}

/// Submits until refused, and counts what got in.
fn fill(pool: &PoolHandle, gate: &Gate) -> usize {
    let accepted = |_: &usize| pool.execute(gate.task()).is_ok();
    (0..10_000).take_while(accepted).count()
}

/// Around the sizes at which a ring or a deque changes its layout.
const CAPACITIES: [usize; 9] = [1, 2, 3, 7, 63, 64, 65, 257, 1000];

#[test]
fn racing_submitters_get_exactly_max_plus_capacity_in() {
    for (queue, capacity) in CAPACITIES.into_iter().flat_map(refusing_queues) {
        let pool = Held::new(sized(2, 5).queue(queue), 0);
        let accepted = race(4, |_| fill(&pool.handle(), &pool.gate));
        assert_eq!(accepted.iter().sum::<usize>(), 5 + capacity);
        assert_eq!(pool.shape(), (5, capacity));
        pool.drain();
        assert_eq!(pool.gate.arrivals(), 5 + capacity);
    }
}

#[test]
fn racing_workers_get_exactly_max_plus_capacity_in() {
    for outsiders in [0, 2] {
        for (queue, capacity) in CAPACITIES.into_iter().flat_map(refusing_queues) {
            let pool = Held::new(sized(3, 5).queue(queue), 0);
            let (start, accepted) = (Gate::default(), Log::default());
            for _ in 0..3 {
                let (gate, accepted) = (pool.gate.clone(), accepted.clone());
                let submitter = start.then(move || {
                    accepted.push(1 + fill(&own_pool(), &gate));
                    gate.pass();
                });
                pool.execute(submitter).unwrap();
            }
            start.await_arrivals(3);
            start.open();
            race(outsiders, |_| accepted.push(fill(&pool.handle(), &pool.gate)));
            eventually(|| accepted.count() == 3 + outsiders);
            assert_eq!(accepted.take().iter().sum::<usize>(), 5 + capacity);
            assert_eq!(pool.shape(), (5, capacity));
            pool.drain();
            assert_eq!(pool.gate.arrivals(), 5 + capacity);
        }
    }
}

#[test]
fn an_unbounded_queue_keeps_the_pool_at_core_or_one() {
    for core in [0, 1, 2] {
        for queue in unlimited_queues() {
            let threads = core.max(1);
            let pool = Held::new(sized(core, 4).queue(queue), threads);
            pool.add(3000);
            assert_eq!(pool.shape(), (threads, 3000));
        }
    }
}

#[test]
fn threads_first_reaches_max_before_it_queues() {
    for queue in storing_queues(2) {
        let pool = Held::new(sized(1, 4).queue(queue).growth(Growth::ThreadsFirst), 4);
        pool.add(2);
        assert_eq!(pool.shape(), (4, 2));
    }
}

#[test]
fn threads_first_gives_each_task_of_a_burst_a_thread() {
    for queue in all_queues(4) {
        let builder = sized(1, 4).queue(queue).growth(Growth::ThreadsFirst);
        let pool = Held::new(builder, 0);
        resolve(pool.submit(|| ()).unwrap()).unwrap();
        pool.add(4);
        pool.gate.await_arrivals(4);
    }
}

#[test]
fn threads_first_prefers_an_idle_worker_to_a_new_one() {
    for queue in all_queues(4) {
        let builder = sized(1, 4).queue(queue).growth(Growth::ThreadsFirst);
        let pool = builder.build().unwrap();
        for _ in 0..100 {
            resolve(pool.submit(|| ()).unwrap()).unwrap();
        }
        assert_eq!(pool.stats().peak_threads, 1);
    }
}

#[test]
fn with_no_core_a_second_thread_starts_only_when_the_queue_refuses() {
    for queue in limited_queues(2) {
        let pool = Held::new(sized(0, 3).queue(queue), 1);
        pool.add(2);
        assert_eq!(pool.shape(), (1, 2));
        pool.add(1);
        assert_eq!(pool.shape(), (2, 2));
    }
}

#[test]
fn a_handoff_stores_nothing() {
    let pool = Held::new(sized(0, 2).queue(Queue::handoff()), 2);
    assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
    assert_eq!(pool.shape(), (2, 0));
}

#[test]
fn a_caller_who_joins_each_task_never_outruns_a_handoff() {
    for (core, max) in cases([(0, 1), (0, 8), (1, 1), (2, 8)]) {
        let pool = sized(core, max).queue(Queue::handoff()).build().unwrap();
        for number in 0..500 {
            assert_eq!(pool.submit(move || number).unwrap().join().unwrap(), number);
        }
        assert_eq!(pool.stats().peak_threads, core.max(1));
    }
}

#[test]
fn prestarting_fills_the_pool_to_core() {
    for queue in all_queues(1) {
        let pool = sized(3, 5).queue(queue).build().unwrap();
        assert!(pool.prestart_core_thread());
        assert_eq!(pool.stats().threads, 1);
        assert_eq!(pool.prestart_core_threads(), 2);
        assert!(!pool.prestart_core_thread());
        assert_eq!(pool.prestart_core_threads(), 0);
        assert_eq!(pool.stats().threads, 3);
    }
}

#[test]
fn writes_cross_from_submitter_to_task_and_back() {
    for queue in all_queues(4) {
        let pool = sized(2, 2).queue(queue).build().unwrap();
        let cell = Arc::new(AtomicUsize::new(0));
        for number in 0..200 {
            cell.store(number, Relaxed);
            let seen = cell.clone();
            let double = move || seen.store(2 * seen.load(Relaxed), Relaxed);
            resolve(pool.submit(double).unwrap()).unwrap();
            assert_eq!(cell.load(Relaxed), 2 * number);
        }
    }
}

#[test]
fn closures_of_any_size_and_alignment_arrive_intact() {
    #[repr(align(128))]
    struct Aligned(u8);

    fn carrying<const N: usize>(log: &Log<bool>) -> impl FnOnce() + Send + use<N> {
        let (log, bytes) = (log.clone(), [N as u8; N]);
        move || log.push(bytes == [N as u8; N])
    }

    for queue in storing_queues(8) {
        let (pool, intact) = (Held::single(queue), Log::default());
        pool.execute(carrying::<0>(&intact)).unwrap();
        pool.execute(carrying::<40>(&intact)).unwrap();
        pool.execute(carrying::<41>(&intact)).unwrap();
        pool.execute(carrying::<5000>(&intact)).unwrap();
        let (log, aligned) = (intact.clone(), Aligned(7));
        pool.execute(move || {
            let aligned = std::hint::black_box(&aligned);
            log.push(aligned.0 == 7 && std::ptr::from_ref(aligned).is_aligned());
        })
        .unwrap();
        pool.drain();
        assert_eq!(intact.take(), [true; 5]);
    }
}
