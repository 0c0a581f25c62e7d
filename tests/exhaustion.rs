//! The system really runs out of threads or address space. Each test limits a child process.

// The limits and the figures in `/proc` are those of Linux. qemu-user ignores a limit on address
// space, since that would bind the emulator too.
#![cfg(all(target_os = "linux", not(ctlpool_qemu)))]

mod common;

use std::process::Command;
use std::{env, fs, thread};

use common::*;
use ctlpool::{Queue, Reason, Rejected, ScheduledPool, ThreadPool};

const MIB: usize = 1 << 20;

/// Runs the calling test again, alone in a process, and there runs `test`.
fn in_child(test: impl FnOnce()) {
    const MARK: &str = "CTLPOOL_EXHAUSTION_CHILD";
    if env::var_os(MARK).is_some() {
        return test();
    }
    let name = thread::current().name().unwrap().to_owned();
    let mut child = Command::new(env::current_exe().unwrap());
    // Each further arena of glibc's reserves address space that a cap set later would not cover.
    let output = child.args(["--exact", &name]).env(MARK, "1").env("MALLOC_ARENA_MAX", "1").output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success() && stdout.contains("1 passed"), "{}\n{stdout}{stderr}", output.status);
}

#[derive(Clone, Copy)]
enum Resource {
    Threads,
    AddressSpace,
}

/// Runs `starved` under a lower soft limit.
fn with_limit<T>(resource: Resource, most: usize, starved: impl FnOnce() -> T) -> T {
    let resource = match resource {
        Resource::Threads => libc::RLIMIT_NPROC,
        Resource::AddressSpace => libc::RLIMIT_AS,
    };
    let mut usual = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live `rlimit`.
    assert_eq!(unsafe { libc::getrlimit(resource, &mut usual) }, 0);
    // SAFETY: as above.
    let set = |limit| assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
    set(libc::rlimit { rlim_cur: most as _, ..usual });
    let _restore = scopeguard::guard(usual, set);
    starved()
}

fn with_spare_address_space<T>(bytes: usize, starved: impl FnOnce() -> T) -> T {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")?.strip_suffix("kB"));
    with_limit(Resource::AddressSpace, size.unwrap().trim().parse::<usize>().unwrap() * 1024 + bytes, starved)
}

/// The stack of a thread that must not start. The limit on threads does not bind root.
const LARGE_STACK: usize = 64 * MIB;

fn without_new_threads<T>(starved: impl FnOnce() -> T) -> T {
    // SAFETY: this call has no conditions.
    if unsafe { libc::getuid() } == 0 {
        with_spare_address_space(LARGE_STACK / 4, starved)
    } else {
        with_limit(Resource::Threads, 0, starved)
    }
}

#[test]
fn a_pool_that_gets_no_thread_returns_tasks_and_recovers() {
    in_child(|| {
        for (queue, policy) in all_queues(4).zip(built_in_policies()) {
            let pool = sized(2, 4).stack_size(LARGE_STACK).queue(queue).policy(policy).build().unwrap();
            let probe = Probe::default();
            let rejected = without_new_threads(|| {
                assert_eq!(pool.prestart_core_threads(), 0);
                pool.execute(probe.task()).unwrap_err()
            });
            assert_eq!((rejected.reason(), pool.stats().threads), (Reason::NoThread, 0));
            pool.execute_task(rejected.into_task()).unwrap();
            terminate(&pool);
            probe.assert_ran(1);
        }
    });
}

#[test]
fn a_pool_that_cannot_grow_or_replace_its_worker_carries_on() {
    in_child(|| {
        let pool = Held::new(sized(2, 4).stack_size(LARGE_STACK).queue(Queue::bounded(2)), 1);
        let probe = Probe::default();
        without_new_threads(|| {
            pool.execute(boom).unwrap();
            let last = pool.submit(probe.task()).unwrap();
            assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
            pool.gate.open();
            resolve(last).unwrap();
            assert_eq!(pool.stats().threads, 1);
        });
        assert_eq!(pool.prestart_core_threads(), 1);
        pool.drain();
        probe.assert_ran(1);
    });
}

#[test]
fn a_scheduled_pool_that_gets_no_thread_returns_timers_and_recovers() {
    in_child(|| {
        let pool = ScheduledPool::builder().threads(1).stack_size(LARGE_STACK).build().unwrap();
        assert_eq!(without_new_threads(|| refusal(pool.schedule(MOMENT, || ()))), Some(Reason::NoThread));
        assert_eq!(resolve(pool.schedule(MOMENT, || 7).unwrap()).unwrap(), 7);
    });
}

/// Submits until the pool is full, and returns how many tasks it took.
fn fill(mut submit: impl FnMut() -> Result<(), Rejected>) -> usize {
    let mut accepted = 0;
    loop {
        match refusal(submit()) {
            None => accepted += 1,
            Some(Reason::Full) => return accepted,
            Some(reason) => panic!("refused with {reason:?}"),
        }
    }
}

#[test]
fn threads_start_until_their_stacks_fill_the_address_space() {
    in_child(|| {
        let pool = Held::new(sized(0, 10_000).stack_size(4 * MIB).queue(Queue::handoff()), 1);
        // The odd half of a stack is for the heap.
        let started = with_spare_address_space(34 * MIB, || fill(|| pool.execute(pool.gate.task())));
        assert!((1..=8).contains(&started), "{started} threads");
        pool.add(1);
        pool.gate.await_arrivals(started + 2);
        pool.drain();
    });
}

#[test]
fn a_queue_that_outgrows_the_address_space_is_full_and_recovers() {
    in_child(|| {
        for queue in unlimited_queues() {
            let (pool, probe) = (Held::single(queue), Probe::default());
            let accepted = with_spare_address_space(6 * MIB, || {
                let accepted = fill(|| pool.execute(probe.task()));
                pool.gate.open();
                eventually(|| probe.runs() == accepted);
                accepted
            });
            assert!(accepted > 10_000, "{accepted} tasks");
            assert_eq!(resolve(pool.submit(|| 7).unwrap()).unwrap(), 7);
        }
    });
}

#[test]
fn timers_that_outgrow_the_address_space_are_refused_and_the_rest_fire() {
    in_child(|| {
        let (pool, gate, probe) = (ScheduledPool::single(), Gate::default(), Probe::default());
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        with_spare_address_space(4 * MIB, || {
            let accepted = fill(|| pool.execute(probe.task()));
            gate.open();
            drop(pool);
            assert_eq!(probe.runs(), accepted);
        });
    });
}

#[test]
fn a_ring_that_does_not_fit_the_address_space_is_a_build_error() {
    in_child(|| {
        let build = || ThreadPool::builder().queue(Queue::bounded(1 << 17)).build();
        let error = with_spare_address_space(4 * MIB, build).unwrap_err();
        assert!(error.to_string().contains("131072"), "{error}");
        assert_eq!(resolve(build().unwrap().submit(|| 7).unwrap()).unwrap(), 7);
    });
}
