//! Criterion benchmarks of the pool's own paths: `cargo bench --bench paths [FILTER]`.
//! For the comparison with other pools, see `benches/peers`.

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use criterion::{Bencher, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use ctlpool::{Builder, ManualClock, Policy, PoolHandle, Queue, ScheduledPool, TaskInfo, ThreadPool};

const WORKERS: usize = 2;
const CAPACITY: usize = 1024;
const BATCH: u64 = 1000;
const LEVELS: u32 = 16;

/// An empty task that captures 28 bytes.
fn task() -> impl FnOnce() -> u32 + Send + 'static {
    let payload = [1; 7];
    move || black_box(payload)[0]
}

fn unit_task() -> impl FnOnce() + Send + 'static {
    let task = task();
    move || _ = task()
}

fn execute_task(pool: &ThreadPool) -> bool {
    pool.execute(unit_task()).is_ok()
}

/// Times submissions, which must all be accepted, until the last has run.
fn until_idle(bencher: &mut Bencher, pool: &ThreadPool, submit: impl Fn() -> bool) {
    bencher.iter_custom(|tasks| {
        let start = Instant::now();
        (0..tasks).for_each(|_| assert!(submit()));
        pool.wait_idle();
        start.elapsed()
    });
}

fn started(queue: Queue, policy: Policy) -> ThreadPool {
    started_from(ThreadPool::builder().queue(queue).policy(policy))
}

fn started_from(builder: Builder) -> ThreadPool {
    let pool = builder.threads(WORKERS).build().unwrap();
    pool.prestart_core_threads();
    pool
}

/// Calls `measure` while every worker is busy, so that nothing leaves the queue.
fn with_workers_held(pool: &ThreadPool, measure: impl FnOnce()) {
    let hold_one = |_| {
        let (gate, wait) = mpsc::sync_channel(0);
        pool.execute(move || wait.iter().for_each(drop)).unwrap();
        // The channel has no buffer, so this returns once the task is running.
        gate.send(()).unwrap();
        gate
    };
    let _gates: Vec<_> = (0..WORKERS).map(hold_one).collect();
    measure();
}

fn execute(c: &mut Criterion) {
    let mut group = c.benchmark_group("execute");
    for (name, queue) in [
        ("bounded", Queue::bounded(CAPACITY)),
        ("linked", Queue::linked(CAPACITY)),
        ("unbounded", Queue::unbounded()),
        ("priority", Queue::priority(CAPACITY)),
        ("priority_unbounded", Queue::priority_unbounded()),
        ("handoff", Queue::handoff()),
    ] {
        let pool = started(queue, Policy::Block);
        group.bench_function(name, |b| until_idle(b, &pool, || execute_task(&pool)));
    }
}

/// What each optional feature adds to `execute`, beside a pool with none of them.
fn extras(c: &mut Criterion) {
    const HOUR: Duration = Duration::from_secs(3600);
    let plain = || ThreadPool::builder().queue(Queue::bounded(CAPACITY)).policy(Policy::Block);
    let hook = |info: &TaskInfo| _ = black_box(info);
    let mut group = c.benchmark_group("extras");
    for (name, builder) in [
        ("none", plain()),
        ("hooks", plain().before_task(hook).after_task(hook)),
        ("histograms", plain().histograms(true)),
        ("pool_deadline", plain().start_deadline(HOUR)),
    ] {
        let pool = started_from(builder);
        group.bench_function(name, |b| until_idle(b, &pool, || execute_task(&pool)));
    }
    let pool = started_from(plain());
    for (name, options) in [
        ("default_options", pool.options()),
        ("task_deadline", pool.options().start_deadline(HOUR)),
        ("label", pool.options().label("bench")),
    ] {
        group.bench_function(name, |b| until_idle(b, &pool, || options.execute(unit_task()).is_ok()));
    }
}

fn reject(c: &mut Criterion) {
    let mut group = c.benchmark_group("reject");
    for (name, policy) in [
        ("abort", Policy::Abort),
        ("caller_runs", Policy::CallerRuns),
        ("discard", Policy::Discard),
        ("discard_oldest", Policy::DiscardOldest),
        ("custom", Policy::custom(|rejected, _| Err(rejected))),
    ] {
        let pool = started(Queue::bounded(CAPACITY), policy);
        with_workers_held(&pool, || {
            (0..CAPACITY).for_each(|_| assert!(execute_task(&pool)));
            group.bench_function(name, |b| b.iter(|| execute_task(&pool)));
        });
    }
}

fn submit(c: &mut Criterion) {
    let pool = started(Queue::bounded(CAPACITY), Policy::Block);
    let submit = || pool.submit(task()).unwrap();
    let mut group = c.benchmark_group("submit");
    group.bench_function("join", |b| b.iter(|| submit().join().unwrap()));
    group.throughput(Throughput::Elements(BATCH));
    group.bench_function("batch", |b| {
        b.iter(|| {
            let handles: Vec<_> = (0..BATCH).map(|_| submit()).collect();
            handles.into_iter().map(|h| h.join().unwrap()).sum::<u32>()
        });
    });
}

fn cancel(c: &mut Criterion) {
    let mut group = c.benchmark_group("submit_and_cancel");
    for (name, queue) in [
        ("bounded", Queue::bounded(CAPACITY)),
        ("linked", Queue::linked(CAPACITY)),
        ("priority", Queue::priority(CAPACITY)),
    ] {
        let pool = started(queue, Policy::Abort);
        with_workers_held(&pool, || {
            group.bench_function(name, |b| b.iter(|| assert!(pool.submit(task()).unwrap().cancel())));
        });
    }
}

fn branch(pool: &'static PoolHandle, levels: u32) {
    let children = if levels > 1 { 2 } else { 0 };
    let task = move || (0..children).for_each(|_| branch(pool, levels - 1));
    pool.execute(task).unwrap();
}

fn nested(c: &mut Criterion) {
    let mut group = c.benchmark_group("nested");
    group.throughput(Throughput::Elements((1 << LEVELS) - 1));
    for (name, queue) in [("bounded", Queue::bounded(1 << LEVELS)), ("unbounded", Queue::unbounded())] {
        let pool = started(queue, Policy::Abort);
        // Leaked, or every task would pay for a reference count.
        let handle: &PoolHandle = Box::leak(Box::new(pool.handle()));
        group.bench_function(name, |b| {
            b.iter(|| {
                branch(handle, LEVELS);
                pool.wait_idle();
            });
        });
    }
}

/// The cost of a timer, as the number of pending ones grows.
fn timers(c: &mut Criterion) {
    const PENDING: [u64; 3] = [1_000, 100_000, 1_000_000];
    const HOUR: Duration = Duration::from_secs(3600);
    let mut group = c.benchmark_group("timers");
    for pending in PENDING {
        let pool = ScheduledPool::new(WORKERS).unwrap();
        let schedule = || pool.schedule(HOUR, task()).unwrap();
        let mut handles: VecDeque<_> = (0..pending).map(|_| schedule()).collect();
        group.bench_function(format!("cancel_newest/{pending}"), |b| b.iter(|| assert!(schedule().cancel())));
        group.bench_function(format!("cancel_oldest/{pending}"), |b| {
            b.iter(|| {
                handles.push_back(schedule());
                assert!(handles.pop_front().unwrap().cancel());
            })
        });
    }
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for pending in PENDING {
        let clock = ManualClock::new();
        let pool = ScheduledPool::builder().core_threads(1).platform(clock.clone()).build().unwrap();
        group.throughput(Throughput::Elements(pending)).bench_function(format!("fire/{pending}"), |b| {
            b.iter(|| {
                let delays = (0..pending).map(|_| HOUR.mul_f64(fastrand::f64()));
                delays.for_each(|delay| drop(pool.schedule(delay, task()).unwrap()));
                clock.advance(HOUR);
                pool.wait_idle();
            })
        });
    }
}

fn lifecycle(c: &mut Criterion) {
    let pool = started(Queue::bounded(CAPACITY), Policy::Abort);
    c.bench_function("stats", |b| b.iter(|| pool.stats()));
    let mut group = c.benchmark_group("build_and_drop");
    group
        .bench_function("no_threads", |b| b.iter(|| ThreadPool::builder().threads(WORKERS).build().unwrap()));
    group.bench_function("started", |b| b.iter(|| started(Queue::bounded(CAPACITY), Policy::Abort)));
}

criterion_group! {
    name = paths;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20);
    targets = execute, extras, reject, submit, cancel, nested, timers, lifecycle
}
criterion_main!(paths);
