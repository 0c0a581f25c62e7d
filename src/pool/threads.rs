//! Joining every thread that a pool has started.

use std::collections::BTreeMap;
use std::thread::JoinHandle;

use crate::platform::{Signal, StdPlatform};
use crate::sync::{Lock, SeqCst, fence};

/// Numbers the threads of a pool from 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ThreadNumber(pub(super) u64);

pub(super) struct Threads {
    register: Lock<Register>,
    /// Signalled when a factory or a join returns.
    settled: Signal,
}

#[derive(Default)]
struct Register {
    last_number: u64,
    unjoined: BTreeMap<ThreadNumber, JoinHandle<()>>,
    /// Threads that are done with their worker, and may not have exited yet.
    leaving: Vec<ThreadNumber>,
    /// Threads whose factory has not returned.
    starting: Vec<ThreadNumber>,
    /// Threads that somebody has taken to join.
    joining: usize,
}

impl Threads {
    pub(super) fn new() -> Self {
        Self { register: Lock::new(Register::default()), settled: Signal::new() }
    }

    pub(super) fn begin_start(&self) -> ThreadNumber {
        let mut register = self.register.lock();
        register.last_number += 1;
        let number = ThreadNumber(register.last_number);
        register.starting.push(number);
        number
    }

    pub(super) fn end_start(&self, number: ThreadNumber, thread: Option<JoinHandle<()>>) {
        self.settle(|register| {
            register.starting.retain(|&starting| starting != number);
            register.unjoined.extend(thread.map(|thread| (number, thread)));
        });
    }

    /// Notes that a thread is about to exit, and joins those that left before it.
    pub(super) fn leave(&self, number: ThreadNumber) {
        let mut register = self.register.lock();
        let Register { unjoined, leaving, starting, .. } = &mut *register;
        let mut exited = Vec::new();
        leaving.retain(|earlier| match unjoined.get(earlier) {
            Some(thread) if thread.is_finished() && thread.thread().id() != std::thread::current().id() => {
                exited.extend(unjoined.remove(earlier));
                false
            }
            Some(_) => true,
            None => starting.contains(earlier),
        });
        leaving.push(number);
        register.joining += exited.len();
        drop(register);
        self.join(exited);
    }

    /// Returns once every thread has exited, and none is being started.
    pub(super) fn join_all(&self) {
        loop {
            let mut threads = Vec::new();
            self.settled.wait_until(&StdPlatform, None, || {
                let mut register = self.register.lock();
                register.joining += register.unjoined.len();
                threads.extend(std::mem::take(&mut register.unjoined).into_values());
                !threads.is_empty() || (register.joining == 0 && register.starting.is_empty())
            });
            if threads.is_empty() {
                return;
            }
            self.join(threads);
        }
    }

    /// Joins threads that are counted as `joining`.
    fn join(&self, threads: Vec<JoinHandle<()>>) {
        for thread in threads {
            // Only a factory's own code can panic on a worker's thread, and std has reported that.
            thread.join().unwrap_or_else(|panic| crate::task::report_panic(None, panic));
            self.settle(|register| register.joining -= 1);
        }
    }

    fn settle(&self, change: impl FnOnce(&mut Register)) {
        change(&mut self.register.lock());
        fence(SeqCst);
        self.settled.notify_all(&StdPlatform);
    }
}
