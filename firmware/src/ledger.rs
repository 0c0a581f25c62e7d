//! Accounts for every task: each is run once or handed back once, and arrives unharmed.

use ctlpool::{Job, Reason, Rejected, Stats, Task};
use portable_atomic::{AtomicU32, Ordering::Relaxed};

use crate::println;

pub const TASKS: u32 = 100_000;

/// In a `ctlpool_near_wrap` build, the ring's positions and counts have wrapped after this many.
const TASKS_TO_WRAP: u32 = 1 << 14;

/// With the rest of a task, this fills a slot of whatever size `CTLPOOL_INLINE_BYTES` has set.
type Filling = [u32; (Task::INLINE_BYTES - 8) / 4];

static ISSUED: AtomicU32 = AtomicU32::new(0);
static RAN: AtomicU32 = AtomicU32::new(0);
static REJECTED: AtomicU32 = AtomicU32::new(0);
static SETTLED: [AtomicU32; TASKS as usize / 32] = [const { AtomicU32::new(0) }; TASKS as usize / 32];

/// A numbered job that fills its slot, so that a torn copy shows.
struct Numbered {
    number: u32,
    filling: Filling,
    then: fn(u32),
}

fn filling(number: u32) -> Filling {
    core::array::from_fn(|index| scramble(number + index as u32))
}

/// A number that looks unrelated to `seed`.
pub fn scramble(seed: u32) -> u32 {
    let mixed = seed.wrapping_mul(0x9e37_79b9);
    (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b) >> 8
}

impl Numbered {
    fn settle(&self, fate: &AtomicU32) {
        let (number, bit) = (self.number, 1 << (self.number % 32));
        assert!(self.filling == filling(number), "task {number} was damaged");
        assert!(
            SETTLED[number as usize / 32].fetch_or(bit, Relaxed) & bit == 0,
            "task {number} had two fates"
        );
        fate.add(1, Relaxed);
    }
}

impl Job for Numbered {
    fn run(self) {
        self.settle(&RAN);
        (self.then)(self.number);
    }
}

/// Gives the next task to `execute`, or returns false if all are issued. It calls `then` when run.
pub fn issue(execute: impl FnOnce(Task) -> Result<(), Rejected>, then: fn(u32)) -> bool {
    let Ok(number) = ISSUED.fetch_update(Relaxed, Relaxed, |issued| (issued < TASKS).then_some(issued + 1))
    else {
        return false;
    };
    if let Err(rejected) = execute(Task::from_job(Numbered { number, filling: filling(number), then })) {
        assert!(rejected.reason() == Reason::Full);
        let job: Numbered = rejected.into_task().downcast().unwrap();
        assert!(job.number == number, "task {number} came back as another");
        job.settle(&REJECTED);
    }
    true
}

/// Checks the books against the pool's own, in which `others` more tasks have completed.
pub fn audit(stats: Stats, others: u32) {
    let (ran, rejected) = (RAN.load(Relaxed), REJECTED.load(Relaxed));
    println!("{TASKS} tasks: {ran} ran, {rejected} were rejected");
    assert!(SETTLED.iter().all(|bits| bits.load(Relaxed) == u32::MAX), "a task was lost");
    assert_eq!(ran + rejected, TASKS);
    assert_eq!((stats.completed, stats.rejected), ((ran + others).into(), rejected.into()));
    assert_eq!((stats.queued, stats.threads), (0, 0));
    assert!(ran > TASKS_TO_WRAP && rejected > 0, "the load did not test both fates");
}
