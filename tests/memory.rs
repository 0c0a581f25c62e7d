//! What the pool allocates, as a counting allocator sees it.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use common::*;
use ctlpool::{Builder, Policy, Queue, Reason, ScheduledPool, Worker};

/// Counts for the threads of one test, so that the harness and other tests do not disturb it.
#[derive(Default)]
struct Meter {
    allocations: AtomicUsize,
    live_bytes: AtomicIsize,
}

thread_local! {
    static METER: Cell<Option<&'static Meter>> = const { Cell::new(None) };
    /// This thread's larger requests fail.
    static LARGEST: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Metered;

/// The layout of a block that is followed by the meter that counted it, and that meter's offset. So
/// a block is taken off the right meter, whichever thread frees it.
fn with_meter(layout: Layout) -> Option<(Layout, usize)> {
    layout.extend(Layout::new::<Option<&Meter>>()).ok()
}

// SAFETY: every request is either refused or passed to `System`, with room for a meter at its end.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some((whole, offset)) = with_meter(layout).filter(|_| layout.size() <= LARGEST.get()) else {
            return std::ptr::null_mut();
        };
        if let Some(meter) = METER.get() {
            meter.allocations.fetch_add(1, Relaxed);
            meter.live_bytes.fetch_add(layout.size() as isize, Relaxed);
        }
        // SAFETY: the layout is not empty, and has room for the meter at `offset`.
        unsafe {
            let block = System.alloc(whole);
            if !block.is_null() {
                block.add(offset).cast::<Option<&Meter>>().write(METER.get());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some((whole, offset)) = with_meter(layout) else { return };
        // SAFETY: `alloc` wrote the meter there, and meters are never freed.
        if let Some(meter) = unsafe { block.add(offset).cast::<Option<&Meter>>().read() } {
            meter.live_bytes.fetch_sub(layout.size() as isize, Relaxed);
        }
        // SAFETY: `block` came from `System` with this layout.
        unsafe { System.dealloc(block, whole) }
    }
}

#[global_allocator]
static ALLOCATOR: Metered = Metered;

impl Meter {
    fn for_this_thread() -> &'static Self {
        let meter = Box::leak(Box::default());
        METER.set(Some(meter));
        meter
    }

    /// Meters this thread and the threads of the pool that `builder` makes.
    fn attach(builder: Builder) -> (&'static Self, Builder) {
        let meter = Self::for_this_thread();
        let builder = builder.thread_factory(move |worker: Worker| {
            thread::Builder::new().spawn(move || {
                METER.set(Some(meter));
                worker.run();
            })
        });
        (meter, builder)
    }

    fn allocations_in(&self, work: impl FnOnce()) -> usize {
        let before = self.allocations.load(Relaxed);
        work();
        self.allocations.load(Relaxed) - before
    }

    fn live_bytes(&self) -> isize {
        self.live_bytes.load(Relaxed)
    }
}

/// Unoptimised, the full count would take longer than all other tests together.
const MANY: usize = if cfg!(debug_assertions) { 100_000 } else { 1_000_000 };

/// A task of 48 bytes, the most that a slot holds.
fn counting(runs: &'static AtomicUsize) -> impl FnOnce() + Send {
    let addends = [1_usize, 0, 0, 0, 0];
    move || {
        runs.fetch_add(std::hint::black_box(addends)[0], Relaxed);
    }
}

/// Starts both threads and lets each run a task.
fn warm(builder: Builder) -> Held {
    let pool = Held::new(builder, 2);
    pool.gate.open();
    pool.wait_idle();
    pool
}

#[test]
fn many_watched_tasks_allocate_nothing() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let builder = sized(2, 2).policy(Policy::BlockFor(DEADLINE)).histograms(true).start_deadline(HOUR);
    let (meter, builder) = Meter::attach(builder);
    let pool = warm(builder);
    let allocations = meter.allocations_in(|| {
        (0..MANY).for_each(|_| pool.options().label("watched").execute(counting(&RUNS)).unwrap());
        eventually(|| RUNS.load(Relaxed) == MANY);
    });
    assert_eq!(allocations, 0);
}

#[test]
fn watched_tasks_allocate_nothing_when_a_full_queue_refuses_them_or_with_a_time_limit() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let (meter, builder) = Meter::attach(sized(1, 1).queue(Queue::bounded(500)).time_limit(HOUR));
    let pool = Held::new(builder, 1);
    let allocations = meter.allocations_in(|| {
        let accepted = (0..MANY).filter(|_| pool.options().label("watched").execute(counting(&RUNS)).is_ok());
        assert_eq!(accepted.count(), 500);
        pool.gate.open();
        eventually(|| RUNS.load(Relaxed) == 500);
    });
    assert_eq!(allocations, 0);
}

#[test]
fn watched_tasks_may_outlive_their_pool_and_the_last_frees_the_memory_of_their_notes() {
    let (meter, builder) = Meter::attach(sized(1, 1).queue(Queue::bounded(1000)).histograms(true));
    let (pool, probe) = (builder.build().unwrap(), Probe::default());
    pool.shutdown();
    // These are more than the pool has memory for.
    let refuse = |_| pool.execute(probe.task()).unwrap_err().into_task();
    let tasks: Vec<_> = (0..3000).map(refuse).collect();
    drop(pool);
    tasks.into_iter().for_each(ctlpool::Task::run);
    probe.assert_ran(3000);
    assert!(meter.live_bytes() < 10_000, "{}", meter.live_bytes());
}

#[test]
fn many_executes_allocate_nothing() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let (meter, builder) = Meter::attach(sized(2, 2).policy(Policy::BlockFor(DEADLINE)));
    let pool = warm(builder);
    let allocations = meter.allocations_in(|| {
        (0..MANY).for_each(|_| pool.execute(counting(&RUNS)).unwrap());
        eventually(|| RUNS.load(Relaxed) == MANY);
    });
    assert_eq!(allocations, 0);
}

#[test]
fn many_rejections_allocate_nothing() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let policies = [
        Policy::Abort,
        Policy::CallerRuns,
        Policy::Discard,
        Policy::DiscardOldest,
        Policy::custom(|rejected, _| Err(rejected)),
    ];
    let each = MANY / policies.len();
    for policy in cases(policies) {
        let (meter, builder) = Meter::attach(sized(2, 2).queue(Queue::bounded(4)));
        let pool = Held::new(builder.policy(policy), 2);
        (0..4).for_each(|_| pool.execute(|| ()).unwrap());
        let reject = |_| assert!(matches!(refusal(pool.execute(counting(&RUNS))), None | Some(Reason::Full)));
        assert_eq!(meter.allocations_in(|| (0..each).for_each(reject)), 0);
        assert_eq!(pool.stats().rejected, each as u64);
    }
}

#[test]
fn many_steals_allocate_nothing() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let (meter, builder) = Meter::attach(sized(2, 2));
    let pool = warm(builder);
    // This thread only waits, and a join may allocate.
    METER.set(None);
    // Each batch fits the parent's deque, and the parent never returns to it: all are stolen.
    const BATCH: usize = 50;
    let parent = pool.submit(move || {
        let pool = own_pool();
        meter.allocations_in(|| {
            for submitted in (BATCH..=MANY).step_by(BATCH) {
                (0..BATCH).for_each(|_| pool.execute(counting(&RUNS)).unwrap());
                eventually(|| RUNS.load(Relaxed) == submitted);
            }
        })
    });
    assert_eq!(parent.unwrap().join().unwrap(), 0);
}

#[test]
fn a_ring_place_costs_at_most_160_bytes() {
    let pool_bytes = |capacity| {
        let meter = Meter::for_this_thread();
        let pool = Held::single(Queue::bounded(capacity));
        pool.add(capacity);
        meter.live_bytes()
    };
    let smallest = pool_bytes(1);
    for capacity in [100, 127, 128, 129, 1000, 1024, 1025, 3 << 10, 65_537, 100_000] {
        let per_place = (pool_bytes(capacity) - smallest) / capacity as isize;
        assert!(per_place <= 160, "{per_place} bytes at capacity {capacity}");
    }
}

#[test]
fn a_ring_that_cannot_be_allocated_is_a_build_error() {
    LARGEST.set(1 << 20);
    let built = sized(1, 1).queue(Queue::bounded(1 << 24)).build();
    LARGEST.set(usize::MAX);
    let message = built.unwrap_err().to_string();
    assert!(message.contains("queue") && message.contains("16777216"), "{message}");
}

/// Queues `tasks` behind a held worker, then lets them run, and checks the memory at each stage.
fn assert_memory_follows_the_backlog(queue: Queue, tasks: usize) {
    let (meter, builder) = Meter::attach(sized(1, 1).queue(queue));
    let pool = Held::new(builder, 1);
    let empty = meter.live_bytes();
    for queued in (1..=4).map(|quarter| quarter * tasks / 4) {
        (0..tasks / 4).for_each(|_| pool.execute(|| ()).unwrap());
        let per_task = (meter.live_bytes() - empty) / queued as isize;
        assert!(per_task <= 200, "{per_task} bytes a task at {queued}");
    }
    pool.gate.open();
    pool.wait_idle();
    assert_eq!(pool.stats().completed, tasks as u64 + 1);
    let kept = meter.live_bytes() - empty;
    assert!(kept < 1 << 20, "{kept} bytes kept");
}

#[test]
fn an_unbounded_queue_takes_memory_in_proportion_and_gives_it_back() {
    assert_memory_follows_the_backlog(
        Queue::unbounded(),
        if cfg!(debug_assertions) { 3 * MANY } else { 10 * MANY },
    );
}

#[test]
fn repeated_bursts_leave_no_memory_behind() {
    let (meter, builder) = Meter::attach(sized(1, 1).queue(Queue::unbounded()));
    let pool = builder.build().unwrap();
    let empty = meter.live_bytes();
    // Each burst is queued by the worker, as the last one ends.
    fn burst(left: u32) {
        let pool = ctlpool::ThreadPool::current().unwrap();
        (0..50_000).for_each(|_| pool.execute(|| ()).unwrap());
        if left > 0 {
            pool.execute(move || burst(left - 1)).unwrap();
        }
    }
    pool.execute(|| burst(5)).unwrap();
    pool.wait_idle();
    assert!(meter.live_bytes() - empty < 1 << 20);
}

#[test]
fn a_priority_queue_gives_its_memory_back() {
    assert_memory_follows_the_backlog(Queue::priority_unbounded(), 100_000);
}

/// Spare cells pass between the pools of a process, so one test could use what another allocated.
fn alone_with_handles() -> MutexGuard<'static, ()> {
    static HANDLES: Mutex<()> = Mutex::new(());
    HANDLES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a pool may keep whatever its backlog: a few chunks, and the spare cells of handles.
const SLACK: isize = 3 << 19;
/// One task in this many stays, so that no large stretch of the queue empties.
const STRIDE: usize = 200;

#[track_caller]
fn assert_in_proportion(bytes: isize, pending: usize) {
    assert!(bytes < SLACK + 400 * pending as isize, "{bytes} bytes for {pending} tasks");
}

/// Makes many tasks with `submit`, and cancels nearly all of them.
fn assert_cancelling_frees_memory(meter: &Meter, submit: impl Fn(usize) -> ctlpool::TaskHandle<()>) {
    let empty = meter.live_bytes();
    let mut handles: Vec<_> = (0..MANY).map(submit).enumerate().collect();
    handles.retain(|(index, handle)| index % STRIDE == 0 || !handle.cancel());
    handles.shrink_to_fit();
    assert_eq!(handles.len(), MANY / STRIDE);
    assert_in_proportion(meter.live_bytes() - empty, handles.len());
}

#[test]
fn cancelled_tasks_give_their_memory_back_beside_those_that_stay() {
    let _alone = alone_with_handles();
    for queue in unlimited_queues() {
        let (meter, builder) = Meter::attach(sized(1, 1).queue(queue));
        let pool = Held::new(builder, 1);
        assert_cancelling_frees_memory(meter, |index| {
            pool.options().priority(index as i64 % 7).submit(|| ()).unwrap()
        });
    }
}

#[test]
fn cancelled_timers_give_their_memory_back_beside_those_that_stay() {
    let _alone = alone_with_handles();
    let (meter, pool) = (Meter::for_this_thread(), ScheduledPool::single());
    assert_cancelling_frees_memory(meter, |index| {
        pool.schedule(HOUR + MOMENT * (index * 7919 % 4099) as u32, || ()).unwrap()
    });
}

#[test]
fn timers_that_have_fired_give_their_memory_back_beside_a_distant_one() {
    let _alone = alone_with_handles();
    let (meter, clock) = (Meter::for_this_thread(), ctlpool::ManualClock::new());
    let pool = ScheduledPool::builder().core_threads(1).platform(clock.clone()).build().unwrap();
    let empty = meter.live_bytes();
    (0..MANY).for_each(|_| drop(pool.schedule(MOMENT, || ()).unwrap()));
    let _distant = pool.schedule(HOUR, || ()).unwrap();
    clock.advance(MOMENT);
    eventually(|| pool.stats().queued == 1);
    assert_in_proportion(meter.live_bytes() - empty, 1);
}

#[test]
fn a_burst_that_drains_to_a_small_backlog_gives_its_memory_back() {
    const BACKLOG: usize = 2000;
    for queue in unlimited_queues() {
        let (meter, builder) = Meter::attach(sized(1, 1).queue(queue));
        let (pool, second_gate) = (Held::new(builder, 1), Gate::default());
        let empty = meter.live_bytes();
        (0..MANY).for_each(|_| pool.execute(|| ()).unwrap());
        pool.execute(second_gate.task()).unwrap();
        (0..BACKLOG).for_each(|_| pool.execute(|| ()).unwrap());
        pool.gate.open();
        second_gate.await_arrivals(1);
        let kept = meter.live_bytes() - empty;
        second_gate.open();
        assert_in_proportion(kept, BACKLOG);
    }
}

#[test]
fn memory_stays_flat_while_timers_are_scheduled_and_cancelled() {
    let _alone = alone_with_handles();
    const PENDING: usize = 1000;
    let pairs = if cfg!(debug_assertions) { MANY } else { 10 * MANY };
    // Timers are made and freed on this thread alone.
    let meter = Meter::for_this_thread();
    let pool = ScheduledPool::single();
    let schedule = |serial: usize| {
        let request = Box::new(serial);
        pool.schedule(HOUR + MOMENT * (serial % 4099) as u32, move || request).unwrap()
    };
    let mut timers: Vec<_> = (0..PENDING).map(schedule).collect();
    let mut replace =
        |serial| assert!(std::mem::replace(&mut timers[serial % PENDING], schedule(serial)).cancel());
    (0..PENDING).for_each(&mut replace);
    let warm = meter.live_bytes();
    for serial in 0..pairs {
        replace(serial);
        assert!(meter.live_bytes() <= warm, "{} bytes more after {serial} pairs", meter.live_bytes() - warm);
    }
    assert_eq!((pool.stats().queued, pool.stats().cancelled), (PENDING, (PENDING + pairs) as u64));
}

#[test]
fn a_static_pool_never_allocates() {
    use ctlpool::static_pool::{DiscardOldest, Fifo, Lent, ReplySlot, Step, Timers};
    use ctlpool::{StaticPool, StdPlatform};

    static POOL: StaticPool<StdPlatform, Fifo<4>, Lent<1>, DiscardOldest> = StaticPool::new(StdPlatform);
    static TIMERS: StaticPool<StdPlatform, Timers<1>> = StaticPool::new(StdPlatform);
    static SLOT: ReplySlot<usize> = ReplySlot::new();
    static RUNS: AtomicUsize = AtomicUsize::new(0);

    let allocations = Meter::for_this_thread().allocations_in(|| {
        (0..100).for_each(|_| POOL.execute(counting(&RUNS)).unwrap());
        POOL.shutdown();
        assert_eq!(POOL.run_worker(), Step::Finished);

        let (reply, pending) = TIMERS.reply_in(&SLOT).unwrap();
        TIMERS.schedule(MOMENT, move || reply.send(RUNS.load(Relaxed))).unwrap();
        TIMERS.shutdown();
        assert_eq!((TIMERS.run_worker(), pending.join()), (Step::Finished, Ok(4)));
    });
    assert_eq!(allocations, 0);
}

#[test]
fn joins_allocate_nothing_on_a_worker_or_outside() {
    fn tree(pool: &ctlpool::PoolHandle, depth: u32) {
        if depth > 0 {
            pool.join(|| tree(pool, depth - 1), || tree(pool, depth - 1));
        }
    }
    let (meter, builder) = Meter::attach(sized(2, 2));
    let pool = warm(builder);
    // Each thread allocates a few times when it first has to wait, and the pool when it first lists it.
    let allocations = meter.allocations_in(|| (0..MANY >> 8).for_each(|_| tree(&pool, 8)));
    assert!(allocations < 20, "{allocations} allocations");
}

#[test]
fn a_long_map_holds_only_its_window() {
    let (meter, builder) = Meter::attach(sized(2, 2).queue(Queue::unbounded()));
    let pool = warm(builder);
    let lines = std::iter::repeat_with(|| "x".repeat(1000)).take(MANY);
    let peak = pool.map(lines, |line| line + "y").map(|_| meter.live_bytes.load(Relaxed)).max().unwrap();
    assert!(peak < 8 << 20, "{peak} bytes");
}

#[test]
fn waking_futures_on_a_bounded_queue_allocates_nothing() {
    static POLLS: [AtomicUsize; 8] = [const { AtomicUsize::new(0) }; 8];
    let (meter, builder) = Meter::attach(sized(2, 2).queue(Queue::bounded(POLLS.len())));
    let (pool, latch) = (warm(builder), Latch::default());
    let handles = POLLS.each_ref().map(|polls| {
        let mut first = Some(Box::pin(latch.wait()));
        let future = std::future::poll_fn(move |context| {
            let _ = first.take().map(|mut wait| wait.as_mut().poll(context));
            // Every other poll is one that the future asked for itself.
            if polls.fetch_add(1, Relaxed) % 2 == 1 {
                context.waker().wake_by_ref();
            }
            std::task::Poll::<()>::Pending
        });
        pool.spawn_future(future).unwrap().cancel_on_drop()
    });
    latch.await_waiters(handles.len());
    eventually(|| pool.stats().active == 0);
    let wakers = latch.take_wakers();
    let allocations = meter.allocations_in(|| {
        while POLLS.iter().any(|polls| polls.load(Relaxed) < MANY / 1000) {
            wakers.iter().cloned().for_each(std::task::Waker::wake);
        }
    });
    assert_eq!(allocations, 0);
}

#[test]
fn a_future_costs_one_allocation_and_leaves_nothing_behind() {
    let (meter, builder) = Meter::attach(sized(2, 2).policy(Policy::Block));
    let pool = warm(builder);
    let before = meter.live_bytes();
    let allocations = meter.allocations_in(|| {
        for _ in 0..MANY / 10 {
            let large = [1_u8; 500];
            pool.spawn_future(async move { (yield_now().await, large.len()).1 }).unwrap();
        }
        pool.wait_idle();
    });
    assert_eq!((allocations, meter.live_bytes()), (MANY / 10, before));
}

#[test]
fn ten_million_distinct_keys_in_turn_leave_nothing_behind() {
    const KEYS: usize = if cfg!(debug_assertions) { MANY } else { 10_000_000 };
    let (meter, builder) = Meter::attach(sized(2, 2).policy(Policy::Block));
    let pool = warm(builder);
    let view = pool.keyed();
    let before = meter.live_bytes();
    for key in 0..KEYS {
        view.execute(Box::new(key), || ()).unwrap();
        assert!(meter.live_bytes() - before < 2 << 20);
    }
    pool.wait_idle();
    // Each shard keeps its smallest table.
    assert!(meter.live_bytes() - before < 128 << 10, "{} bytes", meter.live_bytes() - before);
}

#[test]
fn a_burst_of_keys_and_of_suspended_futures_leaves_nothing_behind() {
    let (meter, builder) = Meter::attach(sized(2, 2).queue(Queue::unbounded()));
    let (pool, latch) = (warm(builder), Latch::default());
    let view = pool.keyed();
    let before = meter.live_bytes();
    (0..MANY / 5).for_each(|n| drop(view.spawn_future(n / 2, latch.wait()).unwrap()));
    latch.await_waiters(MANY / 10);
    let at_peak = meter.live_bytes() - before;
    latch.open();
    pool.wait_idle();
    assert!(meter.live_bytes() - before < at_peak / 20, "{} of {at_peak} bytes", meter.live_bytes() - before);
}
