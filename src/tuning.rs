//! Every constant that trades one kind of speed for another.
//!
//! The pool is correct with any positive values. Those that stand for a wait are in time, because a spin
//! hint takes 3 ns on one processor and 50 on another. `docs/architecture.md` says what is lost
//! without each mechanism.

#[cfg(feature = "std")]
pub(crate) use hosted::*;

/// A worker that finds a task wakes one more for every this many tasks that still wait, and at most
/// `MOST_WAKING`. Those wake more in turn. On bare metal a wake-up costs less than the division would.
pub(crate) const TASKS_PER_WAKE: usize = if cfg!(feature = "std") { 3 } else { 1 };
pub(crate) const MOST_WAKING: usize = 8;

#[cfg(feature = "std")]
mod hosted {
    use core::time::Duration;

    // Spinning: `platform/spin.rs`.

    /// The processor time that it takes to put a thread to sleep and to wake it again. A spin that
    /// ends sooner has paid for itself.
    pub(crate) const SLEEP_COST: Duration = Duration::from_micros(8);
    /// How long a thread spins while spinning pays. It outlasts a wake-up, so that two threads
    /// that wait for each other can get from both sleeping to both spinning.
    pub(crate) const LONG_SPIN: Duration = Duration::from_micros(20);
    /// How long a thread spins while it does not. That catches an answer that is on its way.
    pub(crate) const SHORT_SPIN: Duration = Duration::from_nanos(500);
    /// What each wait saves up for the next trial of long spins, and so the most that trials cost.
    pub(crate) const TRIAL_ALLOWANCE: Duration = Duration::from_nanos(50);
    /// The time between two looks. Each look takes a cache line away from the thread that we wait for.
    pub(crate) const LOOK_INTERVAL: Duration = Duration::from_nanos(100);
    /// A thread that has caught up with a stream of items puts off its first look by this much for
    /// each of them, up to `SLEEP_COST`. It can then take the next ones as a batch.
    pub(crate) const LAG_PER_ITEM: Duration = Duration::from_nanos(30);
    /// The most workers of a pool that spin at once. They all poll the same cache line.
    pub(crate) const MOST_SPINNERS: usize = 4;

    // Waking: `engine/idle.rs`.

    /// A worker that has not begun to run this long after it was woken is taken to be stuck.
    pub(crate) const LATE_WAKE: Duration = Duration::from_micros(50);

    // Waiting for room: `engine/blocking.rs`.

    /// How long a blocked submitter lets a long queue drain, before it refills it in one go. The system
    /// adds some 50 µs.
    pub(crate) const REFILL_PAUSE: Duration = Duration::from_micros(100);
    /// It pauses only if the queued tasks would take this long, so that the workers do not run dry.
    pub(crate) const LONG_BACKLOG: Duration = Duration::from_micros(300);

    // Contention: `sync.rs`.

    /// How long the loser of a race for a queue or a lock stays away. The winner gets a run of
    /// operations on cache lines that it already has.
    pub(crate) const BACKOFF: Duration = Duration::from_micros(4);

    // Fairness: `queue/fairness.rs`.

    /// How long a worker stays with the deques while the shared queue has tasks.
    pub(crate) const TIME_SLICE: Duration = Duration::from_micros(200);
    /// A worker that has not looked for a task for this long is taken to be blocked. It is also the
    /// least time that a recursion is left alone, and is more than one tick of the coarse clock.
    pub(crate) const NEGLECT: Duration = Duration::from_millis(5);
    /// A recursion is left alone this much longer for each task in the deque. Every interruption
    /// lengthens the deque, so they must get rarer as it grows.
    pub(crate) const PATIENCE_PER_TASK: Duration = Duration::from_millis(2);
    pub(crate) const MOST_PATIENCE: Duration = Duration::from_millis(500);
    /// Work that lengthens a deque this many times is a loop that piles up tasks, not a recursion.
    pub(crate) const DEEPEST_RECURSION: u32 = 64;
    /// Async submissions in a row that need not wait, before one lets its runtime do other work.
    pub(crate) const ADMISSIONS_PER_YIELD: u32 = 128;

    // Watching: `pool/running.rs`, `pool/watchdog.rs` and `task/stock.rs`.

    /// Reading the clock and posting the time would slow a shorter task by more than a hundredth.
    pub(crate) const TINY_TASK: Duration = Duration::from_micros(4);
    /// How many tiny tasks in a row make a worker time only samples of the tasks that follow.
    pub(crate) const TINY_TASKS_BEFORE_SAMPLING: u32 = 16;
    /// The tasks between two samples.
    pub(crate) const UNPOSTED_TASKS: u32 = 255;
    /// The lists of time limits that a pool's workers are spread over.
    pub(crate) const LIMIT_LISTS: usize = 16;
    /// How many blocks for notes a submitter tries before it turns to the allocator.
    pub(crate) const STOCK_TRIES: usize = 64;
    /// How many blocks ahead it fetches.
    pub(crate) const STOCK_PREFETCH: usize = 8;

    // Futures and keys: `pool/spawn.rs`, `task/cell/suspended.rs` and `keys/`.

    /// For this long after its first yield of a turn, a future is polled again without being queued. It
    /// is about what a few trips through the queue would cost.
    pub(crate) const YIELD_GRACE: Duration = Duration::from_micros(1);
    /// Over how many locks a pool spreads its suspended futures.
    pub(crate) const SUSPENDED_SHARDS: usize = 16;
    /// Over how many locks a keyed view spreads its keys.
    pub(crate) const KEY_SHARDS: usize = 64;
    /// A shard's table, or a key's line, does not shrink once it has room for no more than this many.
    pub(crate) const KEPT_KEY_SLOTS: usize = 14;

    // Streaming: `pool/pace.rs`.

    /// A map's default window for each thread. It evens out items that differ in length.
    pub(crate) const MAP_ITEMS_PER_THREAD: usize = 16;
    /// The smallest stack that a worker is given. The system's own minimum has no room for the pool's
    /// frames in a debug build, nor for printing a panic.
    pub(crate) const LEAST_STACK_BYTES: usize = 64 << 10;
    /// How many enclosing scopes hear of a new scoped task. Telling all would make deep nesting quadratic.
    pub(crate) const MOST_HELPERS_WOKEN: usize = 64;
    /// What a map takes for the size of a pool that has no maximum.
    pub(crate) const MAP_THREADS_IF_UNLIMITED: usize = 64;
    /// The longest that a finished result waits for later ones, so that one wake-up serves them all.
    pub(crate) const MAP_LINGER: Duration = Duration::from_millis(1);
    /// The most results that it waits for. A default window grows to twice as many.
    pub(crate) const MOST_MAP_STRIDE: usize = 1024;
    /// Those results are split into this many batches for each thread, so that all finish together.
    pub(crate) const MAP_BATCHES_PER_THREAD: usize = 4;

    // Reusing cells: `task/cell/cache.rs`.

    /// How many cells a thread keeps for its next submissions.
    pub(crate) const CACHED_CELLS: usize = 2048;
}
