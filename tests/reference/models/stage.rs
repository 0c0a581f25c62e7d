//! A manual clock that also knows when all of a pool's threads have come to rest.
//!
//! So a check need not wait for what it expects: a missing wake-up, or a task that starts when it
//! should not, shows at the step that caused it.

use std::cell::Cell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::time::Duration;
use std::{mem, panic, ptr, thread};

use ctlpool::{JoinError, Platform, WaitWord, Worker};

/// Only a failing check waits this long.
pub const DEADLINE: Duration = Duration::from_secs(20);

thread_local! {
    /// A task that finds this set is being run by its submitter, and only returns.
    pub static IS_SUBMITTING: Cell<bool> = const { Cell::new(false) };
}

pub type Id = usize;
type Errand = Box<dyn FnOnce() + Send>;

#[derive(Clone, Default)]
pub struct Stage(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    settled: Condvar,
}

#[derive(Default)]
struct State {
    now: Duration,
    awake: usize,
    sleepers: Vec<Sleeper>,
    refuses_threads: bool,
}

struct Sleeper {
    cause: Cause,
    deadline: Option<Duration>,
    bell: mpsc::Sender<Option<Errand>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Word(usize),
    Held(Id),
}

impl Stage {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap()
    }

    fn rest(&self, mut state: MutexGuard<'_, State>) {
        state.awake -= 1;
        if state.awake == 0 {
            drop(state);
            self.0.settled.notify_all();
        }
    }

    fn sleep(
        &self,
        mut state: MutexGuard<'_, State>,
        cause: Cause,
        deadline: Option<Duration>,
    ) -> Option<Errand> {
        let (bell, rung) = mpsc::channel();
        state.sleepers.push(Sleeper { cause, deadline, bell });
        self.rest(state);
        rung.recv().unwrap()
    }

    fn wake(&self, is_woken: impl Fn(&Sleeper) -> bool, mut errand: Option<Errand>) -> usize {
        let mut state = self.lock();
        let woken: Vec<_> = state.sleepers.extract_if(.., |sleeper| is_woken(sleeper)).collect();
        state.awake += woken.len();
        drop(state);
        woken.iter().for_each(|sleeper| sleeper.bell.send(errand.take()).unwrap());
        woken.len()
    }

    pub fn factory(&self) -> impl ctlpool::ThreadFactory + use<> {
        let stage = self.clone();
        move |worker: Worker| {
            if stage.lock().refuses_threads {
                return Err(std::io::ErrorKind::WouldBlock.into());
            }
            stage.lock().awake += 1;
            let stage = stage.clone();
            // Small stacks are much quicker to set up under a sanitizer.
            thread::Builder::new().stack_size(256 << 10).spawn(move || {
                worker.run();
                stage.rest(stage.lock());
            })
        }
    }

    pub fn refuse_threads(&self, refuses: bool) {
        self.lock().refuses_threads = refuses;
    }

    /// Waits until every thread is asleep, held or gone.
    pub fn settle(&self) {
        let waited = self.0.settled.wait_timeout_while(self.lock(), DEADLINE, |state| state.awake > 0);
        let timed_out = waited.unwrap().1.timed_out();
        assert!(!timed_out, "a thread never came to rest");
    }

    pub fn advance(&self, by: Duration) {
        self.lock().now += by;
        let now = self.now();
        self.wake(|sleeper| sleeper.deadline.is_some_and(|deadline| deadline <= now), None);
    }

    /// Keeps a worker inside task `id`, where it runs errands, until that is released.
    pub fn hold(&self, id: Id) {
        while let Some(errand) = self.sleep(self.lock(), Cause::Held(id), None) {
            errand();
        }
    }

    pub fn release(&self, id: Id) {
        self.signal(id, None);
    }

    fn signal(&self, id: Id, errand: Option<Errand>) {
        assert_eq!(self.wake(|sleeper| sleeper.cause == Cause::Held(id), errand), 1, "task {id} is not held");
    }

    /// Makes a call from inside a held task, or else from this thread, and settles.
    pub fn call<R: Send + 'static>(&self, from: Option<Id>, call: impl FnOnce() -> R + Send + 'static) -> R {
        let result = match from {
            None => call(),
            Some(id) => {
                let (reply, result) = mpsc::channel();
                self.signal(id, Some(Box::new(move || reply.send(call()).unwrap())));
                result.recv_timeout(DEADLINE).expect("the call never returned")
            }
        };
        self.settle();
        result
    }
}

impl Platform for Stage {
    fn now(&self) -> Duration {
        self.lock().now
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        let state = self.lock();
        if word.load() == expected && deadline.is_none_or(|deadline| state.now < deadline) {
            self.sleep(state, Cause::Word(ptr::from_ref(word).addr()), deadline);
        }
    }

    fn wake_all(&self, word: &WaitWord) {
        self.wake(|sleeper| sleeper.cause == Cause::Word(ptr::from_ref(word).addr()), None);
    }

    /// On a busy machine each real yield would cost a time slice.
    fn yield_now(&self) {}
}

/// What tasks report about themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Started(Id),
    Dropped(Id),
}

#[derive(Clone, Default)]
pub struct Events(Arc<Mutex<Vec<Event>>>);

impl Events {
    pub fn token(&self, id: Id) -> Token {
        Token(self.clone(), id)
    }

    pub fn take(&self) -> Vec<Event> {
        mem::take(&mut self.0.lock().unwrap())
    }

    fn push(&self, event: Event) {
        self.0.lock().unwrap().push(event);
    }
}

/// What a task captures.
pub struct Token(Events, Id);

impl Token {
    pub fn start(&self) {
        self.0.push(Event::Started(self.1));
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.push(Event::Dropped(self.1));
    }
}

/// What a handle gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Returned,
    Panicked,
    Cancelled,
    Discarded,
}

impl Outcome {
    pub fn of<T>(joined: &Result<T, JoinError>) -> Self {
        match joined {
            Ok(_) => Self::Returned,
            Err(error) if error.is_panic() => Self::Panicked,
            Err(error) if error.is_cancelled() => Self::Cancelled,
            Err(_) => Self::Discarded,
        }
    }
}

/// Panics without the hook, which in a fuzzer aborts.
pub fn panic_quietly() -> ! {
    panic::resume_unwind(Box::new("on purpose"))
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
