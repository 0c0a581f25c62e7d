//! Programs as data: what they do, what they must give, and their text.
//!
//! A new kind of step is a variant of [`Step`]. The compiler then asks for its value, its demand for
//! workers, its text and its meaning in `steps.rs`. Add it to `generate.rs` too, and to
//! `Interpreter.java` if Java can express it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

/// A declared cost, or a sum of them.
pub type Micros = u64;

/// How many keys a program has.
pub const KEYS: usize = 4;

pub struct Program {
    pub seed: u64,
    pub pool: Settings,
    /// Each runs on a thread of its own outside the pool, so its cost is the time of its arrival.
    pub outsiders: Vec<Task>,
    pub stop: Stop,
    /// The stop comes when this many tasks have started, or else when the work is done.
    pub stop_after: u64,
}

pub struct Settings {
    pub queue: QueueKind,
    pub core: usize,
    pub max: usize,
    /// With task hooks, a join runs its task only as the last resort.
    pub has_hooks: bool,
    pub is_strict_fifo: bool,
    /// Whether outsiders wait for room instead of being refused.
    pub blocks: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum QueueKind {
    Bounded(usize),
    Linked(usize),
    Unbounded,
    Priority(usize),
    PriorityUnbounded,
    Handoff,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Shutdown,
    /// The list of unstarted tasks is kept until the pool has terminated.
    ShutdownNow,
    Drop,
    Drain,
}

/// Takes at least `cost`, then takes its steps. It gives one more than the sum of their values.
pub struct Task {
    pub cost: Micros,
    pub steps: Vec<Step>,
}

/// Whoever is refused a task does its work instead, so a refusal changes no value.
pub enum Step {
    /// Starts `width` copies of a task, and waits for them all.
    Fan { wait: Wait, width: usize, task: Arc<Task> },
    /// `invoke_any` of `losers` tasks that run until cancelled, and one at index `winner` that returns.
    Race { losers: usize, winner: usize, cost: Micros },
    /// Submits tasks that each join the one before, and joins the last.
    Backward { links: u64 },
    /// Submits and joins a task that submits and joins the next.
    Forward { links: u64 },
    /// Starts a binary tree of tasks that nobody waits for.
    Tree { depth: u32, cost: Micros },
    /// Starts tasks that resubmit themselves until they are refused or all other work is done.
    Repeat { count: usize, cost: Micros, child: Child },
    /// Submits a task of the highest priority, and joins it.
    Urgent,
    /// A binary tree of tasks that all belong to one scope.
    ScopeTree { depth: u32, cost: Micros },
    /// A scope on which `threads` other threads spawn `width` tasks each.
    SpawnFromThreads { threads: usize, width: usize },
    /// A scope whose body holds a mutex while it spawns `width` tasks that lock it.
    SpawnUnderLock { width: usize },
    /// Only programs of one theme have these.
    Admitted(Admitted),
}

/// A step whose work is admitted once. None of its tasks holds a worker while it waits.
#[derive(Clone, Copy, Debug)]
pub enum Admitted {
    /// Spawns futures that yield, and joins them.
    Futures { width: usize, yields: u32, cost: Micros },
    /// Spawns futures that each await the one before, and joins the last.
    Awaits { links: u64 },
    /// Deals `width` closures and futures to the first `keys` keys, and joins them.
    Keyed { keys: usize, width: usize, cost: Micros },
    /// Spawns futures that yield until all other work is done.
    Spin { count: usize, cost: Micros },
    /// Starts a task that resubmits itself to its key until it is refused or all other work is done.
    HotKey { key: usize, cost: Micros },
    /// Starts a binary tree of tasks that overflow the queue, and that nobody waits for.
    Crawl { depth: u32, cost: Micros },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Join,
    InvokeAll,
    Completions,
    Scope,
    /// `PoolHandle::join`.
    Fork,
    Map,
    UnorderedMap,
    ScopedHandles,
    Stateful,
}

/// Whether a repeating task also submits a child, before or after it resubmits itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Child {
    None,
    Before,
    After,
}

/// The order in which a pool may start tasks.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Fifo,
    Any,
}

impl QueueKind {
    pub fn capacity(self) -> usize {
        match self {
            Self::Bounded(limit) | Self::Linked(limit) | Self::Priority(limit) => limit,
            Self::Unbounded | Self::PriorityUnbounded => usize::MAX,
            Self::Handoff => 0,
        }
    }

    pub fn has_priorities(self) -> bool {
        matches!(self, Self::Priority(_) | Self::PriorityUnbounded)
    }
}

impl Program {
    /// The most workers that can be held at once by tasks that wait for other tasks. With one core
    /// thread more, the program ends even on a pool whose waits never run a task.
    pub fn demand(&self, order: Order) -> usize {
        self.outsiders.iter().flat_map(|task| &task.steps).map(|step| step.demand(order)).sum()
    }

    pub fn has_step(&self, is_wanted: fn(&Step) -> bool) -> bool {
        self.outsiders.iter().any(|task| task.has_step(is_wanted))
    }

    /// Whether Java can express the program, and it is certain to end on a `ThreadPoolExecutor`.
    pub fn ends_on_the_jdk(&self) -> bool {
        !self.pool.queue.has_priorities()
            && !self.pool.blocks
            && self.stop != Stop::Drain
            && !self.has_step(|step| !step.is_in_java())
            && self.demand(Order::Fifo) < self.pool.core
    }
}

impl Task {
    pub fn value(&self) -> u64 {
        1 + self.steps.iter().map(Step::value).sum::<u64>()
    }

    /// Counts the task's own worker too.
    fn demand(&self, order: Order) -> usize {
        let waits = self.steps.iter().any(|step| !matches!(step, Step::Tree { .. } | Step::Repeat { .. }));
        usize::from(waits) + self.steps.iter().map(|step| step.demand(order)).sum::<usize>()
    }

    fn has_step(&self, is_wanted: fn(&Step) -> bool) -> bool {
        self.steps
            .iter()
            .any(|step| is_wanted(step) || matches!(step, Step::Fan { task, .. } if task.has_step(is_wanted)))
    }
}

impl Step {
    fn value(&self) -> u64 {
        match *self {
            Self::Fan { width, ref task, .. } => width as u64 * task.value(),
            Self::Race { .. } | Self::Urgent => 1,
            Self::Backward { links } | Self::Forward { links } => links,
            Self::Tree { .. } | Self::Repeat { .. } => 0,
            Self::ScopeTree { depth, .. } => (2 << depth) - 1,
            Self::SpawnFromThreads { threads, width } => (threads * width) as u64,
            Self::SpawnUnderLock { width } => width as u64,
            Self::Admitted(Admitted::Futures { width, .. } | Admitted::Keyed { width, .. }) => width as u64,
            Self::Admitted(Admitted::Awaits { links }) => links,
            Self::Admitted(Admitted::Spin { .. } | Admitted::HotKey { .. } | Admitted::Crawl { .. }) => 0,
        }
    }

    /// Does not count the thread that takes the step.
    fn demand(&self, order: Order) -> usize {
        match *self {
            // After a refusal, the copies that had started run on beside the caller's own.
            Self::Fan { wait: Wait::InvokeAll, width, ref task } => 2 * width * task.demand(order),
            Self::Fan { width, ref task, .. } => width * task.demand(order),
            Self::Race { losers, .. } => losers,
            // Each link then waits for one that has started already.
            Self::Backward { .. } if order == Order::Fifo => 0,
            Self::Backward { links } | Self::Forward { links } => links as usize - 1,
            Self::Tree { .. }
            | Self::Repeat { .. }
            | Self::Urgent
            | Self::ScopeTree { .. }
            | Self::SpawnFromThreads { .. }
            | Self::SpawnUnderLock { .. }
            | Self::Admitted(_) => 0,
        }
    }

    fn is_in_java(&self) -> bool {
        match self {
            Self::Fan { wait, .. } => matches!(wait, Wait::Join | Wait::InvokeAll | Wait::Completions),
            Self::Race { .. }
            | Self::Backward { .. }
            | Self::Forward { .. }
            | Self::Tree { .. }
            | Self::Repeat { .. }
            | Self::Urgent => true,
            Self::ScopeTree { .. }
            | Self::SpawnFromThreads { .. }
            | Self::SpawnUnderLock { .. }
            | Self::Admitted(_) => false,
        }
    }
}

impl Display for Program {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "(Program {} {} ({:?} {})", self.seed, self.pool, self.stop, self.stop_after)?;
        self.outsiders.iter().try_for_each(|task| write!(out, " {task}"))?;
        write!(out, ")")
    }
}

impl Display for Settings {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "(Pool {} {} {}", self.core, self.max, self.queue)?;
        let options =
            [(self.has_hooks, "Hooks"), (self.is_strict_fifo, "StrictFifo"), (self.blocks, "Block")];
        options.iter().filter(|(is_set, _)| *is_set).try_for_each(|(_, name)| write!(out, " {name}"))?;
        write!(out, ")")
    }
}

impl Display for QueueKind {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bounded(limit) => write!(out, "(Bounded {limit})"),
            Self::Linked(limit) => write!(out, "(Linked {limit})"),
            Self::Unbounded => write!(out, "(Unbounded)"),
            Self::Priority(limit) => write!(out, "(Priority {limit})"),
            Self::PriorityUnbounded => write!(out, "(PriorityUnbounded)"),
            Self::Handoff => write!(out, "(Handoff)"),
        }
    }
}

impl Display for Task {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "(Task {}", self.cost)?;
        self.steps.iter().try_for_each(|step| write!(out, " {step}"))?;
        write!(out, ")")
    }
}

impl Display for Step {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fan { wait, width, task } => write!(out, "({wait:?} {width} {task})"),
            Self::Race { losers, winner, cost } => write!(out, "(Race {losers} {winner} {cost})"),
            Self::Backward { links } => write!(out, "(Backward {links})"),
            Self::Forward { links } => write!(out, "(Forward {links})"),
            Self::Tree { depth, cost } => write!(out, "(Tree {depth} {cost})"),
            Self::Repeat { count, cost, child } => write!(out, "(Repeat {count} {cost} {child:?})"),
            Self::Urgent => write!(out, "(Urgent)"),
            Self::ScopeTree { depth, cost } => write!(out, "(ScopeTree {depth} {cost})"),
            Self::SpawnFromThreads { threads, width } => write!(out, "(SpawnFromThreads {threads} {width})"),
            Self::SpawnUnderLock { width } => write!(out, "(SpawnUnderLock {width})"),
            Self::Admitted(step) => write!(out, "({step:?})"),
        }
    }
}
