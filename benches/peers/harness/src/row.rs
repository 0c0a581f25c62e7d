//! The rows of the tables, and their goals. Every figure is in nanoseconds, and lower is better.

use crate::Shape;
use crate::goal::Rival::{Best, BestRust, Pool};
use crate::goal::Target::{AtMost, Times, TwiceOrRoundTrips, Within};
use crate::goal::{Goal, Target};
use crate::pool::Overflow;

/// One workload, on which several pools are compared.
pub struct Row {
    /// What the command line calls it.
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) table: Table,
    pub(crate) goals: &'static [Goal],
    /// Sets what the row fixes, whatever the command line says.
    reshape: fn(&mut Shape),
    /// The rows whose figures come from this row's runs, in the order that its workload returns them.
    followers: &'static [&'static Row],
}

impl Row {
    const fn new(name: &'static str, title: &'static str, table: Table, goals: &'static [Goal]) -> Self {
        Self { name, title, table, goals, reshape: |_| (), followers: &[] }
    }

    const fn reshaped(self, reshape: fn(&mut Shape)) -> Self {
        Self { reshape, ..self }
    }

    const fn followed_by(self, followers: &'static [&'static Row]) -> Self {
        Self { followers, ..self }
    }

    /// The shape that this row runs in.
    pub(crate) fn shape(&self, asked_for: &Shape) -> Shape {
        let mut shape = *asked_for;
        (self.reshape)(&mut shape);
        shape
    }

    /// This row and its followers.
    pub(crate) fn family(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.followers.iter().copied())
    }

    pub(crate) fn answers_to(&self, name: &str) -> bool {
        self.family().any(|row| row.name == name)
    }
}

/// Rows that compare the same pools are printed together.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Table {
    General,
    Tails,
    Rejection,
    Control,
    Handoff,
    Blocking,
    BackPressure,
    Priority,
    Timers,
    Scopes,
}

const BOTH: &[&str] = &["bounded", "fixed"];
const TWICE: Target = Times(2.0, Best);
const KERNEL_BOUND: &[Goal] = &[Goal(BOTH, Within(1.1))];

/// In the order of the tables, without the followers.
pub(crate) const ALL: &[&Row] = &[
    &ONE_PRODUCER,
    &MANY_PRODUCERS,
    &NESTED,
    &ROUND_TRIP,
    &BATCH,
    &PACED,
    &FORGET,
    &WORK,
    &TRICKLE_WAIT,
    &IDLE_CPU,
    &BURST,
    &SLEEPERS,
    &TAILS,
    &ABORT,
    &CALLER_RUNS,
    &DISCARD,
    &DISCARD_OLDEST,
    &HANDLER,
    &CANCEL,
    &STATS,
    &CREATE,
    &DETACH,
    &HANDOFF,
    &CACHED,
    &CACHED_ROUND_TRIP,
    &AWAIT_ONE,
    &AWAIT_MANY,
    &EXECUTE_ASYNC,
    &SUBMIT_ASYNC,
    &PRIORITY,
    &TIMER_CANCEL,
    &TIMER_LATENESS,
    &FLAT_SCOPE,
    &NESTED_SCOPES,
];

pub const ONE_PRODUCER: Row = Row::new(
    "one",
    "1 producer, empty tasks",
    Table::General,
    &[
        Goal(&["bounded"], Times(4.0, BestRust)),
        Goal(&["fixed"], Times(3.0, BestRust)),
        Goal(BOTH, Times(2.0, Pool("forkjoin"))),
        Goal(&["dyn"], TWICE),
        Goal(&["static"], TWICE),
        Goal(&["linked"], TWICE),
        Goal(&["threads-first"], TWICE),
    ],
);

pub const MANY_PRODUCERS: Row = Row::new(
    "many",
    "Several producers",
    Table::General,
    &[
        Goal(&["bounded"], Times(2.0, Pool("channel"))),
        Goal(&["bounded"], Times(1.0, BestRust)),
        Goal(&["fixed"], TWICE),
    ],
);

pub const NESTED: Row = Row::new(
    "nested",
    "Tasks that submit two more, 18 levels",
    Table::General,
    &[Goal(&["fixed"], Times(3.0, BestRust)), Goal(&["fixed"], Times(1.0, Pool("forkjoin")))],
);

pub const ROUND_TRIP: Row =
    Row::new("join", "Submit, then join", Table::General, &[Goal(BOTH, TwiceOrRoundTrips(1.4))]);

pub const BATCH: Row =
    Row::new("batch", "A batch of submits, then their joins", Table::General, &[Goal(BOTH, TWICE)]);

pub const PACED: Row =
    Row::new("paced", "1 producer that computes 0.1 µs a task", Table::General, &[Goal(BOTH, TWICE)]);

pub const FORGET: Row =
    Row::new("forget", "Submit, and drop the handle", Table::General, &[Goal(BOTH, TWICE)]);

pub const WORK: Row =
    Row::new("work", "Tasks of about 1 µs", Table::General, &[Goal(BOTH, Times(0.9, Pool("no-pool")))]);

pub const TRICKLE_WAIT: Row =
    Row::new("wake", "A task a millisecond: wait", Table::General, KERNEL_BOUND).followed_by(&[&TRICKLE_CPU]);

const TRICKLE_CPU: Row =
    Row::new("wake-cpu", "A task a millisecond: CPU", Table::General, &[Goal(BOTH, Within(1.15))]);

pub const IDLE_CPU: Row =
    Row::new("idle", "No tasks: CPU per millisecond", Table::General, &[Goal(BOTH, AtMost(10.0))]);

pub const BURST: Row =
    Row::new("burst", "100 tasks after a pause: to the last end", Table::General, KERNEL_BOUND);

pub const SLEEPERS: Row =
    Row::new("sleepers", "Sleeps of 100 µs on 64 workers", Table::General, KERNEL_BOUND)
        .reshaped(|shape| shape.workers = 64);

pub const TAILS: Row = tail("submit-p99", "8 producers, 8 workers: submit, p99")
    .reshaped(|shape| (shape.producers, shape.workers) = (8, 8))
    .followed_by(&[
        &tail("submit-p999", "8 producers, 8 workers: submit, p99.9"),
        &tail("wait-p99", "8 producers, 8 workers: wait, p99"),
        &tail("wait-p999", "8 producers, 8 workers: wait, p99.9"),
        &tail("delay-p99", "8 producers, 8 workers: delay, p99"),
        &tail("delay-p999", "8 producers, 8 workers: delay, p99.9"),
    ]);

const fn tail(name: &'static str, title: &'static str) -> Row {
    Row::new(name, title, Table::Tails, &[Goal(BOTH, Times(1.0, Best))])
}

pub const ABORT: Row = rejection("reject-abort", "Full pool: return the task")
    .reshaped(|shape| shape.overflow = Overflow::Abort);

pub const CALLER_RUNS: Row = rejection("reject-run", "Full pool: the caller runs it")
    .reshaped(|shape| shape.overflow = Overflow::CallerRuns);

pub const DISCARD: Row =
    rejection("reject-discard", "Full pool: discard it").reshaped(|shape| shape.overflow = Overflow::Discard);

pub const DISCARD_OLDEST: Row = rejection("reject-oldest", "Full pool: discard the oldest")
    .reshaped(|shape| shape.overflow = Overflow::DiscardOldest);

pub const HANDLER: Row = rejection("reject-custom", "Full pool: call a handler")
    .reshaped(|shape| shape.overflow = Overflow::Handler);

pub(crate) const REJECTIONS: &[&Row] = &[&ABORT, &CALLER_RUNS, &DISCARD, &DISCARD_OLDEST, &HANDLER];

const fn rejection(name: &'static str, title: &'static str) -> Row {
    Row::new(name, title, Table::Rejection, &[Goal(&["bounded"], TWICE)])
}

pub const CANCEL: Row = Row::new(
    "cancel",
    "Submit, then cancel",
    Table::Control,
    &[Goal(BOTH, TWICE), Goal(&["priority"], TWICE)],
);

pub const STATS: Row = Row::new("stats", "Read four gauges", Table::Control, &[Goal(BOTH, TWICE)]);

pub const CREATE: Row =
    Row::new("create", "Create, use every worker, join the threads", Table::Control, KERNEL_BOUND);

pub const DETACH: Row =
    Row::new("detach", "The same, but wait only for the tasks", Table::Control, KERNEL_BOUND);

pub const HANDOFF: Row =
    Row::new("handoff", "1 producer, no queue", Table::Handoff, &[Goal(&["handoff"], TWICE)]);

pub const CACHED: Row =
    Row::new("cached", "Growing pool: 1 producer", Table::Blocking, &[Goal(&["cached"], TWICE)]);

pub const CACHED_ROUND_TRIP: Row =
    Row::new("cached-join", "Growing pool: submit, then join", Table::Blocking, &[Goal(&["cached"], TWICE)]);

pub const AWAIT_ONE: Row =
    Row::new("await", "Awaited by 1 tokio task", Table::Blocking, &[Goal(BOTH, TWICE)]);

pub const AWAIT_MANY: Row =
    Row::new("await-many", "Awaited by 64 tokio tasks", Table::Blocking, &[Goal(BOTH, TWICE)]);

pub const EXECUTE_ASYNC: Row =
    Row::new("execute-async", "1 tokio task awaits room", Table::BackPressure, &[Goal(&["bounded"], TWICE)]);

pub const SUBMIT_ASYNC: Row = Row::new(
    "submit-async",
    "64 tokio tasks await 16 places, and results",
    Table::BackPressure,
    &[Goal(&["bounded"], TWICE)],
)
.reshaped(|shape| shape.capacity = 16);

pub const PRIORITY: Row =
    Row::new("priority", "1 producer, 16 priorities", Table::Priority, &[Goal(&["priority"], TWICE)]);

pub const TIMER_CANCEL: Row = Row::new(
    "timer-cancel",
    "Schedule and cancel, 100,000 pending",
    Table::Timers,
    &[Goal(&["scheduled"], TWICE)],
);

pub const TIMER_LATENESS: Row =
    Row::new("timer-late", "A timer a millisecond: lateness", Table::Timers, &[Goal(&["scheduled"], TWICE)])
        .followed_by(&[&TIMER_CPU]);

const TIMER_CPU: Row =
    Row::new("timer-cpu", "A timer a millisecond: CPU", Table::Timers, &[Goal(&["scheduled"], Within(1.15))]);

pub const FLAT_SCOPE: Row =
    Row::new("scope-flat", "A scope of 1,000 tasks", Table::Scopes, &[Goal(BOTH, Times(1.0, Best))]);

pub const NESTED_SCOPES: Row = Row::new(
    "scope-nested",
    "Scopes of two in scopes, 14 levels",
    Table::Scopes,
    &[Goal(BOTH, Times(1.0, Best))],
);
