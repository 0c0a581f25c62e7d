//! How often workers wake, as the kernel counts it.

use std::fs;
use std::path::PathBuf;

use ctlpool::{Queue, ThreadPool};

use crate::common::*;

/// A pool with all its threads started, and their directories under `/proc`.
struct Watched {
    pool: ThreadPool,
    threads: Vec<PathBuf>,
}

impl Watched {
    fn new(queue: Queue, threads: usize) -> Self {
        let pool = sized(threads, threads).queue(queue).build().unwrap();
        let locate = || fs::canonicalize("/proc/thread-self").unwrap();
        let threads = (0..threads).map(|_| resolve(pool.submit(locate).unwrap()).unwrap());
        let threads = threads.collect();
        Self { pool, threads }
    }

    fn read(&self, file: &str) -> impl Iterator<Item = String> {
        self.threads.iter().map(move |thread| fs::read_to_string(thread.join(file)).unwrap())
    }

    /// How often the workers have gone to sleep, once they all are asleep.
    fn sleeps(&self) -> usize {
        let switches = |status: String| {
            let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
            count.unwrap().trim().parse::<usize>().unwrap()
        };
        let count = || self.read("status").map(switches).sum();
        // `status` calls a thread asleep a little before its switch is counted; `syscall` does not.
        // A wait for the value 2 is one for a lock, such as the allocator's, and will end soon.
        // The call is known by its operation, since under an emulator its number is that of the host.
        let wait = format!("{:#x}", libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG);
        let is_parked =
            |call: String| call.split(' ').nth(2) == Some(&wait) && call.split(' ').nth(3) != Some("0x2");
        let mut sleeps = 0;
        eventually(|| {
            sleeps = count();
            self.read("syscall").all(is_parked) && count() == sleeps
        });
        sleeps
    }
}

#[test]
fn an_idle_pool_never_wakes() {
    for queue in all_queues(1024) {
        let watched = Watched::new(queue, 8);
        let sleeps = watched.sleeps();
        stays(|| watched.sleeps() == sleeps);
    }
}

#[test]
fn a_lone_task_does_not_wake_the_whole_pool() {
    for queue in all_queues(1024) {
        let watched = Watched::new(queue, 8);
        let before = watched.sleeps();
        for _ in 0..30 {
            resolve(watched.pool.submit(|| ()).unwrap()).unwrap();
            watched.sleeps();
        }
        let wakeups = watched.sleeps() - before;
        assert!(wakeups <= 3 * 30, "{wakeups} wake-ups");
    }
}

#[test]
fn a_chain_of_tasks_wakes_far_less_than_once_a_task() {
    const LINKS: usize = 20_000;

    fn link(left: usize) {
        if left > 0 {
            own_pool().execute(move || link(left - 1)).unwrap();
        }
    }

    for queue in fifo_queues(1024) {
        let watched = Watched::new(queue, 4);
        let before = watched.sleeps();
        watched.pool.execute(|| link(LINKS)).unwrap();
        watched.pool.wait_idle();
        let wakeups = watched.sleeps() - before;
        assert!(wakeups < LINKS / 4, "{wakeups} wake-ups");
    }
}
