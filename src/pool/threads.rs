//! Joining every thread that a pool has started.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

/// Numbers the threads of a pool from 1.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ThreadNumber(pub(super) u64);

#[derive(Default)]
pub(super) struct Threads {
    register: Mutex<Register>,
    /// Signalled when a factory or a join returns.
    settled: Condvar,
}

#[derive(Default)]
struct Register {
    last_number: u64,
    unjoined: HashMap<ThreadNumber, JoinHandle<()>>,
    /// Threads that are done with their worker, and may not have exited yet.
    leaving: Vec<ThreadNumber>,
    /// Threads whose factory has not returned.
    starting: Vec<ThreadNumber>,
    /// Joins that are under way.
    joining: usize,
}

impl Threads {
    fn register(&self) -> MutexGuard<'_, Register> {
        self.register.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn begin_start(&self) -> ThreadNumber {
        let mut register = self.register();
        register.last_number += 1;
        let number = ThreadNumber(register.last_number);
        register.starting.push(number);
        number
    }

    pub(super) fn end_start(&self, number: ThreadNumber, thread: Option<JoinHandle<()>>) {
        let mut register = self.register();
        register.starting.retain(|&starting| starting != number);
        register.unjoined.extend(thread.map(|thread| (number, thread)));
        self.settled.notify_all();
    }

    /// Notes that a thread is about to exit, and joins those that left before it.
    pub(super) fn leave(&self, number: ThreadNumber) {
        let mut register = self.register();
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
        drop(self.join(register, exited));
    }

    /// Returns once every thread has exited. The pool must have terminated.
    pub(super) fn join_all(&self) {
        let mut register = self.register();
        loop {
            if !register.unjoined.is_empty() {
                let threads = std::mem::take(&mut register.unjoined).into_values().collect();
                register = self.join(register, threads);
            } else if register.joining > 0 || !register.starting.is_empty() {
                register = self.settled.wait(register).unwrap_or_else(PoisonError::into_inner);
            } else {
                return;
            }
        }
    }

    fn join<'a>(
        &'a self,
        mut register: MutexGuard<'a, Register>,
        threads: Vec<JoinHandle<()>>,
    ) -> MutexGuard<'a, Register> {
        if threads.is_empty() {
            return register;
        }
        register.joining += 1;
        drop(register);
        // Only a factory's own code can panic on a worker's thread, and std has reported that.
        threads
            .into_iter()
            .filter_map(|thread| thread.join().err())
            .for_each(|panic| crate::task::report_panic(None, panic));
        register = self.register();
        register.joining -= 1;
        self.settled.notify_all();
        register
    }
}
