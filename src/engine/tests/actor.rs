//! Threads that take turns with the test, and the platform that they sleep on.

use std::cell::{Cell, OnceCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::queue::Effort;
use crate::{ManualClock, Platform, WaitWord};

/// A call from the engine to its host, store or platform, which is about to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Point {
    Start,
    Run,
    Rows,
    Places,
    Offer,
    Take(Effort),
    HasReady(Effort),
    Len,
    Remove,
    Wake,
    Yield,
    Nap,
}

/// Why an actor has given the turn back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    New,
    At(Point),
    /// Until this time, if any.
    Asleep(Option<Duration>),
    Done,
    Panicked,
}

#[derive(Default)]
struct State {
    /// `None` while it is the actor's turn.
    stop: Option<Stop>,
    goal: Option<Point>,
    /// The address of the word that it sleeps on, until it is woken.
    word: Option<usize>,
    trail: Vec<Point>,
    is_dismissed: bool,
}

#[derive(Clone, Default)]
pub(super) struct Actor(Arc<(Mutex<State>, Condvar)>);

/// Unwinds an actor whose test is over.
struct Dismissed;

thread_local! {
    static CURRENT: OnceCell<Actor> = const { OnceCell::new() };
    static STEPS: Cell<u32> = const { Cell::new(0) };
}

fn current() -> Option<Actor> {
    CURRENT.with(|current| current.get().cloned())
}

fn count_step() {
    assert!(STEPS.replace(STEPS.get() + 1) < 100_000, "this thread is in a busy loop");
}

/// Gives the turn back if this thread was to run to `point`.
pub(super) fn pass(point: Point) {
    count_step();
    let Some(actor) = current() else { return };
    actor.state().trail.push(point);
    if actor.state().goal == Some(point) {
        actor.stop(Stop::At(point));
    }
}

impl Actor {
    /// Far longer than any turn. Only one that waits for a stopped actor's lock takes this long.
    const DEADLINE: Duration = Duration::from_secs(20);

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hand_back(&self, stop: Stop) {
        self.state().stop = Some(stop);
        self.0.1.notify_all();
    }

    fn await_turn(&self) {
        let waits = |state: &mut State| state.stop.is_some() && !state.is_dismissed;
        if self.0.1.wait_while(self.state(), waits).unwrap().is_dismissed {
            resume_unwind(Box::new(Dismissed));
        }
    }

    fn stop(&self, stop: Stop) {
        self.hand_back(stop);
        self.await_turn();
    }

    #[track_caller]
    fn take_turn(&self, goal: Option<Point>) -> Stop {
        let mut state = self.state();
        if state.stop != Some(Stop::Done) {
            (state.stop, state.goal) = (None, goal);
            self.0.1.notify_all();
        }
        let stop = self.0.1.wait_timeout_while(state, Self::DEADLINE, |state| state.stop.is_none());
        let stop = stop.unwrap().0.stop.expect("the actor is stuck");
        assert_ne!(stop, Stop::Panicked);
        stop
    }

    /// Runs until it sleeps or is done. One that sleeps goes on only if it is woken or its time is up.
    #[track_caller]
    pub(super) fn run(&self) -> Stop {
        self.take_turn(None)
    }

    #[track_caller]
    pub(super) fn run_to(&self, point: Point) {
        assert_eq!(self.take_turn(Some(point)), Stop::At(point));
    }

    #[track_caller]
    pub(super) fn finish(&self) {
        assert_eq!(self.run(), Stop::Done);
    }

    /// For an actor that is to wait for a lock that a stopped one holds, until `unlock` has run.
    #[track_caller]
    pub(super) fn finish_once_unlocked(&self, unlock: impl FnOnce()) {
        thread::scope(|threads| {
            let turn = threads.spawn(|| self.finish());
            // It cannot say that it has got to the lock. A slow machine only makes this miss a fault.
            thread::sleep(Duration::from_millis(20));
            assert!(!turn.is_finished());
            unlock();
        });
    }

    /// Whether it has been woken, and has not run since.
    pub(super) fn is_woken(&self) -> bool {
        let state = self.state();
        matches!(state.stop, Some(Stop::Asleep(_))) && state.word.is_none()
    }

    /// How often it has come to `point`.
    pub(super) fn visits(&self, point: Point) -> usize {
        self.state().trail.iter().filter(|&&visited| visited == point).count()
    }
}

/// The actors of one test, and their time.
#[derive(Default)]
pub(super) struct Scene {
    pub(super) clock: ManualClock,
    actors: Mutex<Vec<Actor>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Scene {
    /// An actor that will play `part` once it is run.
    pub(super) fn cast(&self, part: impl FnOnce() + Send + 'static) -> Actor {
        let actor = Actor::default();
        actor.hand_back(Stop::New);
        self.actors.lock().unwrap().push(actor.clone());
        let this = actor.clone();
        self.threads.lock().unwrap().push(thread::spawn(move || {
            CURRENT.with(|current| _ = current.set(this.clone()));
            let played = catch_unwind(AssertUnwindSafe(|| {
                this.await_turn();
                part();
            }));
            this.hand_back(if played.is_ok() { Stop::Done } else { Stop::Panicked });
        }));
        actor
    }

    /// Ends every actor where it stands.
    pub(super) fn clear(&self) {
        for actor in self.actors.lock().unwrap().iter() {
            actor.state().is_dismissed = true;
            actor.0.1.notify_all();
        }
        let threads = std::mem::take(&mut *self.threads.lock().unwrap());
        // After a failure, one may be stuck for good.
        if !thread::panicking() {
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        }
    }

    fn wake(&self, word: &WaitWord, count: usize) {
        pass(Point::Wake);
        let (actors, word) = (self.actors.lock().unwrap(), Some(std::ptr::from_ref(word).addr()));
        let sleepers = actors.iter().map(Actor::state).filter(|state| state.word == word);
        sleepers.take(count).for_each(|mut state| state.word = None);
    }
}

impl Platform for Scene {
    fn now(&self) -> Duration {
        count_step();
        self.clock.now()
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        count_step();
        let actor = current().expect("the test's own thread must not wait");
        actor.state().word = (word.load() == expected).then(|| std::ptr::from_ref(word).addr());
        while actor.state().word.is_some() && deadline.is_none_or(|deadline| self.now() < deadline) {
            actor.stop(Stop::Asleep(deadline));
        }
        actor.state().word = None;
    }

    fn wake_all(&self, word: &WaitWord) {
        self.wake(word, usize::MAX);
    }

    fn wake_one(&self, word: &WaitWord) {
        self.wake(word, 1);
    }

    fn nap(&self) {
        pass(Point::Nap);
    }

    fn yield_now(&self) {
        pass(Point::Yield);
    }
}
