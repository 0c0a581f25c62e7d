//! Waiting for conditions, gates, threads and handles.

use std::sync::{Arc, Barrier, Condvar, Mutex};
use std::time::{Duration, Instant};
use std::{panic, thread};

use ctlpool::{JoinError, TaskHandle};

/// Longer than anything takes on a loaded machine; only a failing test waits this long.
pub const DEADLINE: Duration = Duration::from_secs(20);
/// A time limit that a test means to run into.
pub const MOMENT: Duration = Duration::from_millis(10);
/// A time limit that no test reaches.
pub const HOUR: Duration = Duration::from_secs(3600);

pub fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > DEADLINE {
            return false;
        }
        // Sleeping, unlike yielding, does not give a whole time slice to an unrelated thread.
        thread::sleep(Duration::from_micros(20).max(start.elapsed() / 16));
    }
    true
}

#[track_caller]
pub fn eventually(condition: impl FnMut() -> bool) {
    assert!(holds_in_time(condition), "the condition never held");
}

/// Checks that nothing happens. A slow machine can only make this miss a fault, never fail.
#[track_caller]
pub fn stays(mut condition: impl FnMut() -> bool) {
    for _ in 0..4 {
        assert!(condition(), "the condition stopped holding");
        thread::sleep(MOMENT);
    }
}

/// Runs `wait` and checks that it did not return before `limit`.
#[track_caller]
pub fn takes_at_least<T>(limit: Duration, wait: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = wait();
    assert!(start.elapsed() >= limit, "returned early");
    result
}

#[track_caller]
pub fn resolve<T: Send + 'static>(handle: TaskHandle<T>) -> Result<T, JoinError> {
    match handle.join_timeout(DEADLINE) {
        Ok(outcome) => outcome,
        Err(_) => panic!("the handle never resolved"),
    }
}

/// Holds the threads that come to it until it is opened.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Default)]
struct GateState {
    open: bool,
    arrivals: usize,
}

impl Gate {
    pub fn open(&self) {
        self.0.0.lock().unwrap().open = true;
        self.0.1.notify_all();
    }

    pub fn pass(&self) {
        let (state, opened) = &*self.0;
        let mut state = state.lock().unwrap();
        state.arrivals += 1;
        // Outlasts the test's own waits, so that theirs is the failure reported.
        let waited = opened.wait_timeout_while(state, 2 * DEADLINE, |state| !state.open);
        let timed_out = waited.unwrap().1.timed_out();
        assert!(!timed_out, "the gate never opened");
    }

    pub fn task(&self) -> impl FnOnce() + Send + use<> {
        self.then(|| ())
    }

    /// A task that passes the gate and goes on to `next`.
    pub fn then<T, F: FnOnce() -> T + Send>(&self, next: F) -> impl FnOnce() -> T + Send + use<T, F> {
        let gate = self.clone();
        move || {
            gate.pass();
            next()
        }
    }

    pub fn arrivals(&self) -> usize {
        self.0.0.lock().unwrap().arrivals
    }

    #[track_caller]
    pub fn await_arrivals(&self, count: usize) {
        holds_in_time(|| self.arrivals() >= count);
        assert_eq!(self.arrivals(), count, "arrivals at the gate");
    }
}

/// A call that may block, on a thread of its own.
pub struct Background<T>(thread::JoinHandle<T>);

pub fn background<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Background<T> {
    Background(thread::spawn(call))
}

impl<T> Background<T> {
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    #[track_caller]
    pub fn finish(self) -> T {
        eventually(|| self.is_finished());
        let outcome = self.0.join();
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

/// Starts `racers` threads together, each with its index, and collects what they return.
pub fn race<T: Send>(racers: usize, run: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, run) = (&Barrier::new(racers), &run);
    thread::scope(|scope| {
        let racer = |index| {
            scope.spawn(move || {
                start.wait();
                run(index)
            })
        };
        let threads: Vec<_> = (0..racers).map(racer).collect();
        threads.into_iter().map(|t| t.join().unwrap()).collect()
    })
}
