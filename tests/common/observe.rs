//! Tasks that report what became of them.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::{mem, panic};

/// Panics without printing.
pub fn fail(message: &'static str) -> ! {
    panic::resume_unwind(Box::new(message))
}

/// A task that panics with "boom".
pub fn boom() {
    fail("boom")
}

/// The message of a panic raised by [`fail`].
pub fn message(payload: &(dyn Any + Send)) -> &'static str {
    payload.downcast_ref::<&str>().copied().unwrap_or("other")
}

/// Panics when dropped.
pub struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        fail("bomb")
    }
}

pub fn thread_id() -> ThreadId {
    thread::current().id()
}

/// Events in the order in which they happened.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send> Log<T> {
    pub fn push(&self, event: T) {
        self.0.lock().unwrap().push(event);
    }

    pub fn task(&self, event: T) -> impl FnOnce() + Send + use<T> {
        let log = self.clone();
        move || log.push(event)
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn take(&self) -> Vec<T> {
        mem::take(&mut self.0.lock().unwrap())
    }
}

/// Counts how often its tasks run, and how often their captures are dropped.
#[derive(Clone, Default)]
pub struct Probe(Arc<Counts>);

#[derive(Default)]
struct Counts {
    runs: AtomicUsize,
    drops: AtomicUsize,
}

/// What a probe's task captures.
pub struct Token(Probe);

impl Token {
    fn run(self) {
        self.0.0.runs.fetch_add(1, SeqCst);
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.0.drops.fetch_add(1, SeqCst);
    }
}

impl Probe {
    pub fn token(&self) -> Token {
        Token(self.clone())
    }

    pub fn task(&self) -> impl FnOnce() + Send + use<> {
        let token = self.token();
        move || token.run()
    }

    pub fn runs(&self) -> usize {
        self.0.runs.load(SeqCst)
    }

    pub fn drops(&self) -> usize {
        self.0.drops.load(SeqCst)
    }

    #[track_caller]
    pub fn assert_ran(&self, tasks: usize) {
        assert_eq!((self.runs(), self.drops()), (tasks, tasks), "(runs, drops)");
    }

    #[track_caller]
    pub fn assert_dropped_unrun(&self, tasks: usize) {
        assert_eq!((self.runs(), self.drops()), (0, tasks), "(runs, drops)");
    }
}
