//! A `SCHED_FIFO` thread that yields keeps its processor, so a wait that relies on a yield never lets
//! the awaited thread run. Such a thread would hold up other tests, hence a binary of its own.

// It pins threads and gives them `SCHED_FIFO` with the calls of Linux.
#![cfg(target_os = "linux")]

mod common;

use std::time::Duration;
use std::{io, mem, thread};

use common::*;
use ctlpool::Reason;

/// Far more than `shutdown_now` needs, and far less than the 950 ms after which the kernel steps in.
const MOST_PROCESSOR_TIME: Duration = Duration::from_millis(300);

/// Threads that this one starts inherit its processor.
fn stay_on_this_processor() {
    // SAFETY: a zeroed set is an empty one, and its size is passed with it.
    let status = unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu().try_into().unwrap(), &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    assert_eq!(status, 0);
}

fn become_real_time() -> io::Result<()> {
    // SAFETY: zero is valid for every field, and the parameters outlive the call.
    let error = unsafe {
        let mut parameters: libc::sched_param = mem::zeroed();
        parameters.sched_priority = 1;
        libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &parameters)
    };
    if error == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(error)) }
}

/// Unlike the time of day, this does not advance while other programs have the processor.
fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[test]
fn shutdown_now_on_a_real_time_thread_lets_a_submitter_on_its_processor_finish() {
    if let Err(error) = background(become_real_time).finish() {
        println!("not checked, since this process may not use SCHED_FIFO: {error}");
        return;
    }
    stay_on_this_processor();
    for queue in storing_queues(1 << 16) {
        for _ in 0..10 {
            let pool = Held::single(queue);
            let (submitter, stopper) = (pool.handle(), pool.handle());
            let submitting =
                background(move || while refusal(submitter.execute(|| ())) != Some(Reason::Shutdown) {});
            let stopping = background(move || {
                become_real_time().unwrap();
                // Waking up interrupts the submitter wherever it is.
                while stopper.stats().queued == 0 {
                    thread::sleep(Duration::from_micros(200));
                }
                let start = processor_time();
                let _unstarted = stopper.shutdown_now();
                processor_time() - start
            });
            let spent = stopping.finish();
            submitting.finish();
            assert!(spent < MOST_PROCESSOR_TIME, "`shutdown_now` kept the processor for {spent:?}");
        }
    }
}
