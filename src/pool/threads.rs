//! Joining every thread that a pool has started.
//!
//! A thread keeps its stack until it is joined, and only a join shows that its thread-local
//! destructors have run. But those can take any time, and a join has no time limit. So only a caller
//! that would wait for ever joins threads itself. Everybody else leaves that to a *reaper*: a
//! short-lived thread that joins one batch and ends.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::thread::{self, JoinHandle, ThreadId};
use std::time::Duration;
use std::{io, mem};

use crate::platform::{Platform, Signal, StdPlatform};
use crate::sync::{Lock, SeqCst, fence};

/// A reaper starts once this many threads have left, so fewer stacks than this stay mapped.
const BATCH: usize = 4;

/// How long a reaper gets to join threads that have exited already. Without it, a caller with no
/// time to wait would be told that they have not. Callers share it, so it passes only once.
const REAPER_GRACE: Duration = Duration::from_millis(100);

/// Numbers the threads of a pool from 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ThreadNumber(pub(super) u64);

pub(super) struct Threads {
    register: Lock<Register>,
    /// Signalled after each change of the register.
    changed: Signal,
}

#[derive(Default)]
struct Register {
    last_number: u64,
    /// Threads whose factory has not returned, so that there is no handle yet.
    starting: BTreeSet<ThreadNumber>,
    /// Those of `starting` that are done with their worker already.
    left_early: BTreeMap<ThreadNumber, ThreadId>,
    working: BTreeMap<ThreadNumber, JoinHandle<()>>,
    /// Threads that are done with their worker, and may not have exited yet.
    left: Vec<JoinHandle<()>>,
    /// The threads that are in a `Batch`.
    joining: HashSet<ThreadId>,
    /// When `REAPER_GRACE` ends, once it has begun.
    end_of_grace: Option<Duration>,
}

/// Threads that somebody has taken to join. Those that are not joined go back to the register.
struct Batch {
    owner: Arc<Threads>,
    threads: Vec<JoinHandle<()>>,
}

impl Threads {
    pub(super) fn new() -> Self {
        Self { register: Lock::new(Register::default()), changed: Signal::new() }
    }

    /// Notes that the factory is about to be called.
    pub(super) fn begin_start(&self) -> ThreadNumber {
        let mut register = self.register.lock();
        register.last_number += 1;
        let number = ThreadNumber(register.last_number);
        register.starting.insert(number);
        number
    }

    /// As `begin_start`, for the one thread that is no worker. It takes no number from the workers' names.
    pub(super) fn begin_helper_start(&self) -> ThreadNumber {
        let number = ThreadNumber(0);
        self.register.lock().starting.insert(number);
        number
    }

    /// Notes that the factory has returned, with a thread or without.
    pub(super) fn end_start(self: &Arc<Self>, number: ThreadNumber, thread: Option<JoinHandle<()>>) {
        self.change(|register| {
            register.starting.remove(&number);
            if register.left_early.remove(&number).is_some() {
                register.left.extend(thread);
            } else {
                register.working.extend(thread.map(|thread| (number, thread)));
            }
        });
        self.reap_if_due();
    }

    /// Notes that a thread is done with its worker. It does not wait for any thread.
    pub(super) fn leave(self: &Arc<Self>, number: ThreadNumber) {
        {
            let mut register = self.register.lock();
            if let Some(thread) = register.working.remove(&number) {
                register.left.push(thread);
            } else if register.starting.contains(&number) {
                register.left_early.insert(number, thread::current().id());
            }
        }
        self.reap_if_due();
    }

    /// Whether this thread is done with its worker and has yet to be joined.
    pub(super) fn has_this_thread_left(&self) -> bool {
        let (this, register) = (thread::current().id(), self.register.lock());
        register.joining.contains(&this)
            || register
                .left
                .iter()
                .map(id_of)
                .chain(register.left_early.values().copied())
                .any(|id| id == this)
    }

    fn reap_if_due(self: &Arc<Self>) {
        let mut register = self.register.lock();
        if register.left.len() >= BATCH {
            let batch = self.take_left(&mut register);
            drop(register);
            // If no reaper can be started, the next thread to leave tries again.
            let _ = batch.start_reaper();
        }
    }

    fn take_left(self: &Arc<Self>, register: &mut Register) -> Batch {
        register.joining.extend(register.left.iter().map(id_of));
        Batch { owner: Arc::clone(self), threads: mem::take(&mut register.left) }
    }

    /// Waits until every thread has exited and none is being started, or returns false at
    /// `deadline`, which is on the clock of `StdPlatform`.
    pub(super) fn join_all(self: &Arc<Self>, deadline: Option<Duration>) -> bool {
        let deadline = deadline.map(|deadline| {
            let mut register = self.register.lock();
            deadline.max(*register.end_of_grace.get_or_insert_with(|| StdPlatform.now() + REAPER_GRACE))
        });
        let mut reapers = Vec::new();
        loop {
            let mut batch = None;
            let is_in_time = self.changed.wait_until(&StdPlatform, deadline, || {
                batch = self.take_all();
                batch.is_some() || self.are_all_joined()
            });
            match batch {
                Some(batch) if deadline.is_some() => match batch.start_reaper() {
                    Ok(reaper) => reapers.push(reaper),
                    // The system has no thread to give, and joining is the only way to get any back.
                    Err(_) => self.take_all().into_iter().for_each(Batch::join),
                },
                Some(batch) => batch.join(),
                None if is_in_time => break,
                None => return false,
            }
        }
        // They have finished their batches, so this is brief, and the caller is left with no thread.
        reapers.into_iter().for_each(join);
        true
    }

    /// Takes every thread that nobody is joining yet, if there is any.
    fn take_all(self: &Arc<Self>) -> Option<Batch> {
        let mut register = self.register.lock();
        let working = mem::take(&mut register.working);
        register.left.extend(working.into_values());
        (!register.left.is_empty()).then(|| self.take_left(&mut register))
    }

    fn are_all_joined(&self) -> bool {
        let register = self.register.lock();
        let has_handles = !register.working.is_empty() || !register.left.is_empty();
        register.starting.is_empty() && !has_handles && register.joining.is_empty()
    }

    fn change(&self, change: impl FnOnce(&mut Register)) {
        change(&mut self.register.lock());
        fence(SeqCst);
        self.changed.notify_all(&StdPlatform);
    }
}

impl Batch {
    fn join(mut self) {
        let ids = Vec::from_iter(self.threads.iter().map(id_of));
        self.threads.drain(..).for_each(join);
        self.owner.change(|register| ids.iter().for_each(|id| _ = register.joining.remove(id)));
    }

    fn start_reaper(self) -> io::Result<JoinHandle<()>> {
        thread::Builder::new().name("ctlpool-reaper".into()).spawn(|| self.join())
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if !self.threads.is_empty() {
            self.owner.change(|register| {
                self.threads.iter().for_each(|thread| _ = register.joining.remove(&id_of(thread)));
                register.left.append(&mut self.threads);
            });
        }
    }
}

fn id_of(thread: &JoinHandle<()>) -> ThreadId {
    thread.thread().id()
}

fn join(thread: JoinHandle<()>) {
    // Only a factory's own code can panic on a worker's thread, and std has reported that.
    thread.join().unwrap_or_else(|panic| crate::task::report_panic(None, panic));
}
