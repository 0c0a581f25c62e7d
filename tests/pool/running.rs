//! `running()`: what each busy worker runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ctlpool::{ManualClock, Platform, PoolHandle, Queue, StdPlatform, WaitWord};

use crate::common::*;

const SECOND: Duration = Duration::from_secs(1);

/// The label and whole seconds of each running task, which must all have been timed.
fn listed(pool: &PoolHandle) -> Vec<(String, u64)> {
    let tasks = pool.running();
    assert!(tasks.iter().all(|task| task.is_elapsed_exact()));
    tasks.iter().map(|task| (task.label().unwrap_or("-").to_owned(), task.elapsed().as_secs())).collect()
}

fn rows<const N: usize>(rows: [(&str, u64); N]) -> [(String, u64); N] {
    rows.map(|(label, seconds)| (label.to_owned(), seconds))
}

#[test]
fn every_busy_worker_is_listed_longest_first_with_its_label_and_thread() {
    for queue in all_queues(4) {
        let (clock, gate) = (ManualClock::new(), Gate::default());
        let pool = sized(4, 4).queue(queue).name("web").platform(clock.clone()).build().unwrap();
        assert!(pool.running().is_empty());
        let options =
            [pool.options(), pool.options().label("fixed"), pool.options().label(format!("id {}", 7))];
        for (index, options) in options.iter().enumerate() {
            options.execute(gate.task()).unwrap();
            gate.await_arrivals(index + 1);
            clock.advance(SECOND);
        }
        assert_eq!(listed(&pool), rows([("-", 3), ("fixed", 2), ("id 7", 1)]));
        let tasks = pool.running();
        assert!(tasks.iter().map(|task| task.thread_name().unwrap()).eq(["web-1", "web-2", "web-3"]));
        gate.open();
        pool.wait_idle();
        assert!(pool.running().is_empty());
    }
}

#[test]
fn a_plain_task_has_neither_the_start_nor_the_label_of_the_one_before() {
    let (clock, first, second) = (ManualClock::new(), Gate::default(), Gate::default());
    let pool = sized(1, 1).platform(clock.clone()).build().unwrap();
    pool.options().label("first").execute(first.task()).unwrap();
    pool.execute(second.task()).unwrap();
    first.await_arrivals(1);
    clock.advance(100 * SECOND);
    first.open();
    second.await_arrivals(1);
    clock.advance(5 * SECOND);
    assert_eq!(listed(&pool), rows([("-", 5)]));
    second.open();
}

#[test]
fn a_nested_task_is_listed_until_the_outer_one_goes_on() {
    let (clock, inner, outer) = (ManualClock::new(), Gate::default(), Gate::default());
    let pool = sized(1, 1).platform(clock.clone()).build().unwrap();
    let (in_inner, in_outer, task_clock) = (inner.task(), outer.task(), clock.clone());
    let task = move || {
        task_clock.advance(SECOND);
        own_pool().options().label("inner").submit(in_inner).unwrap().join().unwrap();
        in_outer();
    };
    pool.options().label("outer").execute(task).unwrap();
    inner.await_arrivals(1);
    clock.advance(SECOND);
    assert_eq!(listed(&pool), rows([("inner", 1)]));
    inner.open();
    outer.await_arrivals(1);
    assert_eq!(listed(&pool), rows([("outer", 2)]));
    outer.open();
}

#[test]
fn a_scoped_task_has_the_label_of_the_task_that_made_the_scope() {
    let (pool, gate) = (sized(2, 2).platform(ManualClock::new()).build().unwrap(), Gate::default());
    let tasks = [gate.task(), gate.task()];
    let fan_out = || own_pool().scope(|scope| tasks.into_iter().for_each(|task| scope.spawn(task)));
    pool.options().label("request".to_owned()).execute(fan_out).unwrap();
    gate.await_arrivals(2);
    assert_eq!(listed(&pool), rows([("request", 0), ("request", 0)]));
    gate.open();
}

#[test]
fn hooks_see_a_label_that_was_made_at_run_time() {
    let log = Log::default();
    let seen = log.clone();
    let builder =
        sized(1, 1).before_task(move |info| seen.push((info.label(), info.label_text().map(String::from))));
    let pool = builder.build().unwrap();
    pool.options().label("fixed").execute(|| ()).unwrap();
    pool.options().label(7.to_string()).execute(|| ()).unwrap();
    terminate(&pool);
    assert_eq!(log.take(), [(Some("fixed"), Some("fixed".into())), (None, Some("7".into()))]);
}

/// Moves on by a nanosecond whenever it is read, so that every task seems tiny.
#[derive(Clone, Default)]
struct Ticking(Arc<AtomicU64>);

impl Platform for Ticking {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.fetch_add(1, Relaxed))
    }

    fn wait(&self, word: &WaitWord, expected: u32, _: Option<Duration>) {
        StdPlatform.wait(word, expected, None);
    }

    fn wake_all(&self, word: &WaitWord) {
        StdPlatform.wake_all(word);
    }
}

#[test]
fn a_stream_of_tiny_tasks_is_only_sampled_until_somebody_looks() {
    const TASKS: u64 = 10_000;
    let clock = Ticking::default();
    let pool = Held::new(sized(1, 1).queue(Queue::unbounded()).platform(clock.clone()), 1);
    let stuck = [Gate::default(), Gate::default()];
    for gate in &stuck {
        (0..TASKS).for_each(|_| pool.execute(|| ()).unwrap());
        pool.execute(gate.task()).unwrap();
    }
    pool.gate.open();
    stuck[0].await_arrivals(1);
    assert!(clock.0.load(Relaxed) < TASKS / 100);

    clock.0.fetch_add(100_000_000_000, Relaxed);
    let [first_look] = pool.running().try_into().unwrap();
    clock.0.fetch_add(5_000_000_000, Relaxed);
    let [second_look] = pool.running().try_into().unwrap();
    assert!(!first_look.is_elapsed_exact() && !second_look.is_elapsed_exact());
    assert_eq!([first_look, second_look].map(|task| task.elapsed().as_secs()), [0, 5]);

    stuck[0].open();
    stuck[1].await_arrivals(1);
    clock.0.fetch_add(7_000_000_000, Relaxed);
    assert_eq!(listed(&pool), rows([("-", 7)]));
    stuck[1].open();
}

#[test]
fn readers_see_whole_labels_while_the_workers_go_from_task_to_task() {
    let pool = sized(2, 2).queue(Queue::unbounded()).build().unwrap();
    let label = |number: usize| format!("{number}:{number}");
    (0..5000).for_each(|number| pool.options().label(label(number)).execute(std::thread::yield_now).unwrap());
    race(2, |_| {
        while pool.stats().completed < 5000 {
            for task in pool.running() {
                let (left, right) = task.label().and_then(|label| label.split_once(':')).unwrap();
                assert!(left == right && task.is_elapsed_exact());
            }
            std::thread::yield_now();
        }
    });
}

#[test]
fn a_future_is_listed_while_it_is_polled() {
    let (clock, gate, latch) = (ManualClock::new(), Gate::default(), Latch::default());
    let pool = sized(1, 1).platform(clock.clone()).build().unwrap();
    let (wait, block) = (latch.wait(), gate.task());
    let future = async move {
        wait.await;
        block();
    };
    pool.options().label("future".to_owned()).spawn_future(future).unwrap();
    latch.await_waiters(1);
    eventually(|| pool.running().is_empty());
    clock.advance(100 * SECOND);
    latch.open();
    gate.await_arrivals(1);
    clock.advance(SECOND);
    assert_eq!(listed(&pool), rows([("future", 1)]));
    gate.open();
}

#[test]
fn the_workers_of_a_join_or_a_map_have_the_label_of_the_task_that_made_it() {
    let fan_outs: [fn(Gate); 2] = [
        |gate| _ = own_pool().join(gate.task(), gate.task()),
        |gate| own_pool().map(0..2, move |_| gate.pass()).for_each(drop),
    ];
    for fan_out in fan_outs {
        let (pool, gate) = (sized(2, 2).platform(ManualClock::new()).build().unwrap(), Gate::default());
        pool.prestart_core_threads();
        let tasks_gate = gate.clone();
        pool.options().label("request").execute(move || fan_out(tasks_gate)).unwrap();
        gate.await_arrivals(2);
        assert_eq!(listed(&pool), rows([("request", 0), ("request", 0)]));
        gate.open();
    }
}
