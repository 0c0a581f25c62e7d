//! Loom models of the shipped queues, engine and handles. `.ci/loom` runs them, and `.ci/sabotage`
//! shows that they fail when a protocol is broken.
//!
//! A hang shows as a deadlock, and a thread that waits for another by spinning as too many
//! branches. Loom does not see inside the workers' deques, which act as if they were atomic.

mod alarm;
mod blocking;
mod group;
mod handle;
mod handoff;
mod lending;
mod lines;
mod parallel;
mod pool;
mod put_back;
mod roster;
mod steps;
mod stock;
mod store;
mod termination;
mod threads;
mod timers;
mod waiting;
mod waitlist;
mod wake;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::platform::StdPlatform;
use crate::sync::{SeqCst, fence};
use crate::task::Task;

/// Runs `model` under the schedules that preempt a thread at most `preemptions` times.
/// `LOOM_MAX_PREEMPTIONS` overrides that.
pub(crate) fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 5000;
    let executions = Count::default();
    let count = executions.clone();
    builder.check(move || {
        count.add();
        StdPlatform::boot();
        crate::task::boot();
        model();
    });
    println!("{} executions", executions.get());
    assert!(executions.get() > 1, "loom saw no race in this model");
}

/// Runs `steps` along one schedule, where others would only multiply the model's size.
fn undisturbed<R>(steps: impl FnOnce() -> R) -> R {
    loom::stop_exploring();
    let result = steps();
    loom::explore();
    result
}

/// Runs `set_up`, and then the threads that it started until they block, along one schedule.
fn settled<R>(set_up: impl FnOnce() -> R) -> R {
    undisturbed(|| {
        let result = set_up();
        (1..loom::MAX_THREADS).for_each(|_| loom::thread::yield_now());
        fence(SeqCst);
        result
    })
}

/// Runs `there` on a new thread while this one runs `here`.
pub(crate) fn race<A, B: 'static>(here: impl FnOnce() -> A, there: impl FnOnce() -> B + 'static) -> (A, B) {
    let thread = loom::thread::spawn(there);
    (here(), thread.join().unwrap())
}

/// A count that loom does not see: it orders no threads, and reading it adds no schedules.
#[derive(Clone, Default)]
struct Count(Arc<AtomicUsize>);

impl Count {
    /// Returns the count before.
    fn add(&self) -> usize {
        self.0.fetch_add(1, Relaxed)
    }

    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// A task that counts its run.
    fn task(&self) -> Task {
        let runs = self.clone();
        Task::new(move || _ = runs.add())
    }
}

/// Blocks threads until it is opened.
#[derive(Clone, Default)]
struct Gate(Arc<(loom::sync::Mutex<bool>, loom::sync::Condvar)>);

impl Gate {
    fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    fn wait(&self) {
        let mut is_open = self.0.0.lock().unwrap();
        while !*is_open {
            is_open = self.0.1.wait(is_open).unwrap();
        }
    }

    fn opener(&self) -> Task {
        let gate = self.clone();
        Task::new(move || gate.open())
    }

    fn waiter(&self) -> Task {
        let gate = self.clone();
        Task::new(move || gate.wait())
    }
}
