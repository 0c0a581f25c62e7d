//! Criterion benchmarks of the paths that `benches/peers` does not time:
//! `cargo bench --bench paths [FILTER]`.

use std::collections::VecDeque;
use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Bencher, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use ctlpool::{
    Builder, ManualClock, Platform, Policy, PoolHandle, Queue, ScheduledPool, StdPlatform, TaskInfo,
    ThreadPool,
};

const WORKERS: usize = 2;
const CAPACITY: usize = 1024;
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

fn bounded_priority(c: &mut Criterion) {
    let pool = started(Queue::priority(CAPACITY), Policy::Block);
    c.bench_function("bounded_priority", |b| until_idle(b, &pool, || execute_task(&pool)));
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
        ("time_limit", plain().time_limit(HOUR)),
        ("context", plain().context(|| 7, |&request| black_box(request))),
    ] {
        let pool = started_from(builder);
        group.bench_function(name, |b| until_idle(b, &pool, || execute_task(&pool)));
    }
    let pool = started_from(plain().histograms(true).start_deadline(HOUR));
    group.bench_function("histograms_deadline_label", |b| {
        until_idle(b, &pool, || pool.options().label("bench").execute(unit_task()).is_ok());
    });
    group.bench_function("one_clock_reading", |b| b.iter(|| StdPlatform.now()));
    let pool = started_from(plain());
    for (name, options) in [
        ("default_options", pool.options()),
        ("task_deadline", pool.options().start_deadline(HOUR)),
        ("label", pool.options().label("bench")),
    ] {
        group.bench_function(name, |b| until_idle(b, &pool, || options.execute(unit_task()).is_ok()));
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
    let pool = started(Queue::bounded(1 << LEVELS), Policy::Abort);
    // Leaked, or every task would pay for a reference count.
    let handle: &PoolHandle = Box::leak(Box::new(pool.handle()));
    group.bench_function("bounded", |b| {
        b.iter(|| {
            branch(handle, LEVELS);
            pool.wait_idle();
        });
    });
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

fn unused_pool(c: &mut Criterion) {
    c.bench_function("unused_pool", |b| b.iter(|| ThreadPool::builder().threads(WORKERS).build().unwrap()));
}

criterion_group! {
    name = paths;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20);
    targets = bounded_priority, extras, nested, timers, unused_pool
}
criterion_main!(paths);
