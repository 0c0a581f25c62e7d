//! What each step does on the pool.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use ctlpool::{Completions, InvokeError, JoinError, Scope, TaskHandle, current};

use crate::clock::{Receipt, Route, is_on_worker, spend};
use crate::common::{HOUR, thread_id};
use crate::program::{Child, Micros, Step, Task, Wait};
use crate::run::{Unfinished, World};

/// `None` if a task that the value depends on never ran.
pub type Value = Option<u64>;

/// A program is not done until each repeating task has run this often.
const ROUNDS_OWED: u32 = 3;
/// A repeating task has children in this many rounds, so that the backlog has a limit.
const ROUNDS_WITH_CHILD: u32 = 100;

pub fn value_of(joined: Result<Value, JoinError>) -> Value {
    joined.ok().flatten()
}

/// Unlike `sum`, it goes on after a `None`, so that every wait is made.
pub fn total(values: impl IntoIterator<Item = Value>) -> Value {
    values.into_iter().collect::<Vec<_>>().into_iter().sum()
}

pub fn plain_route() -> Route {
    if is_on_worker() { Route::Deque } else { Route::SharedQueue }
}

/// A link of a chain in which each waits for the one before.
pub enum Link {
    Submitted(TaskHandle<Value>),
    Done(Value),
}

impl Link {
    /// Shared, since a refusal must not take the link before with it.
    pub fn shared(self) -> Arc<Mutex<Option<Self>>> {
        Arc::new(Mutex::new(Some(self)))
    }

    pub fn finish(link: &Mutex<Option<Self>>) -> Value {
        let link = link.lock().unwrap().take();
        match link? {
            Self::Submitted(handle) => value_of(handle.join()),
            Self::Done(value) => value,
        }
    }
}

/// A task that resubmits itself.
#[derive(Clone)]
struct Repeater {
    cost: Micros,
    child: Child,
    round: u32,
    unfinished: Option<Arc<Unfinished>>,
}

impl World {
    pub fn take_steps(self: &Arc<Self>, task: &Task) -> Value {
        Some(1 + total(task.steps.iter().map(|step| self.take_step(step)))?)
    }

    fn take_step(self: &Arc<Self>, step: &Step) -> Value {
        match *step {
            Step::Fan { wait: Wait::Join, width, ref task } => {
                let (handles, refused) = self.submit_copies(width, task);
                total(handles.into_iter().map(|handle| value_of(handle.join())).chain([refused]))
            }
            Step::Fan { wait: Wait::Completions, width, ref task } => {
                let (handles, refused) = self.submit_copies(width, task);
                let mut completions = Completions::new();
                handles.into_iter().for_each(|handle| completions.push(handle));
                total(completions.map(value_of).chain([refused]))
            }
            Step::Fan { wait: Wait::InvokeAll, width, ref task } => self.invoke_all(width, task),
            Step::Fan { wait: Wait::Scope, width, ref task } => self.scope(width, task),
            Step::Fan { wait: Wait::Fork, width, ref task } => self.fork(width, task),
            Step::Fan { wait: wait @ (Wait::Map | Wait::UnorderedMap), width, ref task } => {
                self.map(width, task, wait)
            }
            Step::Fan { wait: Wait::ScopedHandles, width, ref task } => self.submit_in_scope(width, task),
            Step::Fan { wait: Wait::Stateful, width, ref task } => self.submit_with_state(width, task),
            Step::Race { losers, winner, cost } => self.race(losers, winner, cost),
            Step::Backward { links } => self.backward(links),
            Step::Forward { links } => self.forward(links),
            Step::Tree { depth, cost } => {
                self.tree(depth, cost);
                Some(0)
            }
            Step::Repeat { count, cost, child } => {
                let repeater = Repeater { cost, child, round: 0, unfinished: self.unfinished.upgrade() };
                (0..count).for_each(|_| self.repeat(repeater.clone()));
                Some(0)
            }
            Step::Urgent => self.urgent(),
            Step::ScopeTree { depth, cost } => {
                let count = AtomicU64::new(0);
                self.pool.scope(|scope| self.scope_tree(scope, depth, cost, &count));
                Some(count.into_inner())
            }
            Step::SpawnFromThreads { threads, width } => self.spawn_from_threads(threads, width),
            Step::SpawnUnderLock { width } => self.spawn_under_lock(width),
            Step::Admitted(step) => self.take_admitted_step(step),
        }
    }

    /// Makes a closure for the pool, which spends `cost` and goes on to `rest`. Its wait is measured
    /// if the receipt is stamped.
    pub fn task<T, F: FnOnce(&Arc<Self>) -> T + Send>(
        self: &Arc<Self>,
        cost: Micros,
        rest: F,
    ) -> (impl FnOnce() -> T + Send + use<T, F>, Receipt) {
        let (world, unfinished) = (self.clone(), self.unfinished.upgrade());
        let (ticket, receipt) = self.clocks.issue();
        let closure = move || {
            let _unfinished = unfinished;
            world.note_progress();
            ticket.run(cost, || rest(&world))
        };
        (closure, receipt)
    }

    /// Returns `None` if the task is refused.
    fn submit(
        self: &Arc<Self>,
        cost: Micros,
        rest: impl FnOnce(&Arc<Self>) -> Value + Send + 'static,
    ) -> Option<TaskHandle<Value>> {
        let (closure, receipt) = self.task(cost, rest);
        self.pool.submit(closure).ok().inspect(|_| receipt.stamp(plain_route()))
    }

    fn spawn<'scope>(
        self: &Arc<Self>,
        scope: &'scope Scope<'scope, '_>,
        cost: Micros,
        rest: impl FnOnce() + Send + 'scope,
    ) {
        let (closure, receipt) = self.task(cost, |_| rest());
        scope.spawn(closure);
        receipt.stamp(Route::Deque);
    }

    pub fn run_here(self: &Arc<Self>, copies: usize, task: &Task) -> Value {
        total((0..copies).map(|_| {
            self.note_progress();
            spend(task.cost);
            self.take_steps(task)
        }))
    }

    /// Returns the handles of the accepted copies, and the value of the refused ones.
    fn submit_copies(self: &Arc<Self>, width: usize, task: &Arc<Task>) -> (Vec<TaskHandle<Value>>, Value) {
        let submit = |task: Arc<Task>| self.submit(task.cost, move |world| world.take_steps(&task));
        let handles: Vec<_> = (0..width).filter_map(|_| submit(task.clone())).collect();
        let refused = self.run_here(width - handles.len(), task);
        (handles, refused)
    }

    fn invoke_all(self: &Arc<Self>, width: usize, task: &Arc<Task>) -> Value {
        let copy = |task: Arc<Task>| self.task(task.cost, move |world| world.take_steps(&task)).0;
        match self.pool.invoke_all((0..width).map(|_| copy(task.clone()))) {
            Ok(results) => total(results.into_iter().map(value_of)),
            Err(_) => self.run_here(width, task),
        }
    }

    fn scope(self: &Arc<Self>, width: usize, task: &Task) -> Value {
        let mut values = vec![None; width];
        self.pool.scope(|scope| {
            for value in &mut values {
                self.spawn(scope, task.cost, || *value = self.take_steps(task));
            }
        });
        total(values)
    }

    fn race(self: &Arc<Self>, losers: usize, winner: usize, cost: Micros) -> Value {
        let runner = |index| {
            let run = move |_: &Arc<Self>| {
                while index != winner && current::sleep(HOUR) {}
                if index == winner { Ok(1) } else { Err(()) }
            };
            self.task(cost, run).0
        };
        match self.pool.invoke_any((0..=losers).map(runner)) {
            Err(InvokeError::Rejected(_)) => Some(1),
            outcome => outcome.ok(),
        }
    }

    fn backward(self: &Arc<Self>, links: u64) -> Value {
        let mut last = Link::shared(Link::Done(Some(0)));
        for _ in 0..links {
            let next = move |before: &Mutex<Option<Link>>| Some(Link::finish(before)? + 1);
            let before = last.clone();
            let handle = self.submit(0, move |_| next(&before));
            last = Link::shared(handle.map_or_else(|| Link::Done(next(&last)), Link::Submitted));
        }
        Link::finish(&last)
    }

    fn forward(self: &Arc<Self>, links: u64) -> Value {
        // Refused links are counted in a loop, so that only the pool can overflow the stack.
        for done in 1..=links {
            if let Some(handle) = self.submit(0, move |world| world.forward(links - done)) {
                return Some(value_of(handle.join())? + done);
            }
        }
        Some(links)
    }

    fn tree(self: &Arc<Self>, depth: u32, cost: Micros) {
        let branch = move |world: &Arc<Self>| {
            if depth > 0 {
                (0..2).for_each(|_| world.tree(depth - 1, cost));
            }
        };
        let (closure, receipt) = self.task(cost, branch);
        match self.pool.execute(closure) {
            Ok(()) => receipt.stamp(plain_route()),
            Err(_) => branch(self),
        }
    }

    fn repeat(self: &Arc<Self>, mut repeater: Repeater) {
        let (world, cost) = (self.clone(), repeater.cost);
        let (ticket, receipt) = self.clocks.issue();
        let round = move || {
            repeater.round += 1;
            if repeater.round <= ROUNDS_OWED {
                world.note_progress();
            } else {
                repeater.unfinished = None;
            }
            let child = if repeater.round <= ROUNDS_WITH_CHILD { repeater.child } else { Child::None };
            if world.unfinished.strong_count() > 0 {
                (child == Child::Before).then(|| world.leaf());
                world.repeat(repeater);
                (child == Child::After).then(|| world.leaf());
            }
        };
        if self.pool.execute(move || ticket.run(cost, round)).is_ok() {
            receipt.stamp(plain_route());
        }
    }

    /// The child of a repeating task. It does not keep its parent going.
    fn leaf(&self) {
        let (ticket, receipt) = self.clocks.issue();
        if self.pool.execute(move || ticket.run(0, || ())).is_ok() {
            receipt.stamp(plain_route());
        }
    }

    fn urgent(self: &Arc<Self>) -> Value {
        let (closure, receipt) = self.task(0, |_| Some(1));
        let Ok(handle) = self.pool.options().priority(i64::MAX).submit(closure) else { return Some(1) };
        receipt.stamp(if self.queue.has_priorities() { Route::Urgent } else { plain_route() });
        value_of(handle.join())
    }

    fn scope_tree<'scope>(
        self: &'scope Arc<Self>,
        scope: &'scope Scope<'scope, '_>,
        depth: u32,
        cost: Micros,
        count: &'scope AtomicU64,
    ) {
        self.spawn(scope, cost, move || {
            count.fetch_add(1, SeqCst);
            if depth > 0 {
                (0..2).for_each(|_| self.scope_tree(scope, depth - 1, cost, count));
            }
        });
    }

    fn spawn_from_threads(self: &Arc<Self>, threads: usize, width: usize) -> Value {
        let count = AtomicU64::new(0);
        self.pool.scope(|scope| {
            let spawn_all =
                || (0..width).for_each(|_| self.spawn(scope, 0, || _ = count.fetch_add(1, SeqCst)));
            thread::scope(|others| (0..threads).for_each(|_| _ = others.spawn(spawn_all)));
        });
        Some(count.into_inner())
    }

    /// A task that finds itself inside `spawn` would deadlock if it took the lock. That is a fault if
    /// the queue had room for certain, and otherwise the task does without the lock.
    fn spawn_under_lock(self: &Arc<Self>, width: usize) -> Value {
        let (lock, count) = (Mutex::new(()), AtomicU64::new(0));
        let (owner, is_spawning) = (thread_id(), AtomicBool::new(true));
        let task = || {
            if thread_id() == owner && is_spawning.load(SeqCst) {
                let had_room =
                    self.clocks.issued() <= self.queue.capacity() && !self.is_stopping.load(SeqCst);
                assert!(
                    !had_room,
                    "deadlock: `spawn` ran its closure in the call, though the queue had room"
                );
            } else {
                drop(lock.lock());
            }
            count.fetch_add(1, SeqCst);
        };
        self.pool.scope(|scope| {
            let _held = lock.lock();
            (0..width).for_each(|_| self.spawn(scope, 0, task));
            is_spawning.store(false, SeqCst);
        });
        Some(count.into_inner())
    }
}
