//! The rows of the tables, and their goals. Every figure is in nanoseconds, and lower is better.

use crate::goal::Rival::{Best, BestRust, Pool};
use crate::goal::Target::{AtMost, Times, TwiceOrRoundTrips, Within};
use crate::goal::{Goal, Target};

/// One workload, on which several pools are compared.
pub struct Row {
    /// What the command line calls it.
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) table: Table,
    pub(crate) goals: &'static [Goal],
}

/// Rows that compare the same pools are printed together.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Table {
    General,
    Blocking,
    Priority,
    Timers,
    Scopes,
}

const BOTH: &[&str] = &["bounded", "fixed"];
const TWICE: Target = Times(2.0, Best);

/// In the order of the tables.
pub(crate) const ALL: &[&Row] = &[
    &ONE_PRODUCER,
    &MANY_PRODUCERS,
    &NESTED,
    &ROUND_TRIP,
    &BATCH,
    &WORK,
    &TRICKLE_WAIT,
    &TRICKLE_CPU,
    &IDLE_CPU,
    &CACHED,
    &CACHED_ROUND_TRIP,
    &AWAIT_ONE,
    &AWAIT_MANY,
    &PRIORITY,
    &TIMER_CANCEL,
    &TIMER_LATENESS,
    &TIMER_CPU,
    &FLAT_SCOPE,
    &NESTED_SCOPES,
];

pub const ONE_PRODUCER: Row = Row {
    name: "one",
    title: "1 producer, empty tasks",
    table: Table::General,
    goals: &[
        Goal(&["bounded"], Times(4.0, BestRust)),
        Goal(&["fixed"], Times(3.0, BestRust)),
        Goal(BOTH, Times(2.0, Pool("forkjoin"))),
    ],
};

pub const MANY_PRODUCERS: Row = Row {
    name: "many",
    title: "Several producers",
    table: Table::General,
    goals: &[
        Goal(&["bounded"], Times(2.0, Pool("channel"))),
        Goal(&["bounded"], Times(1.0, BestRust)),
        Goal(&["fixed"], TWICE),
    ],
};

pub const NESTED: Row = Row {
    name: "nested",
    title: "Tasks that submit two more, 18 levels",
    table: Table::General,
    goals: &[Goal(&["fixed"], Times(3.0, BestRust)), Goal(&["fixed"], Times(1.0, Pool("forkjoin")))],
};

pub const ROUND_TRIP: Row = Row {
    name: "join",
    title: "Submit, then join",
    table: Table::General,
    goals: &[Goal(BOTH, TwiceOrRoundTrips(1.4))],
};

pub const BATCH: Row = Row {
    name: "batch",
    title: "1,000 submits, then their joins",
    table: Table::General,
    goals: &[Goal(BOTH, TWICE)],
};

pub const WORK: Row = Row {
    name: "work",
    title: "Tasks of about 1 µs",
    table: Table::General,
    goals: &[Goal(BOTH, Times(0.9, Pool("no-pool")))],
};

pub const TRICKLE_WAIT: Row = Row {
    name: "wake",
    title: "A task a millisecond: wait",
    table: Table::General,
    goals: &[Goal(BOTH, Within(1.1))],
};

pub const TRICKLE_CPU: Row = Row {
    name: "wake-cpu",
    title: "A task a millisecond: CPU",
    table: Table::General,
    goals: &[Goal(BOTH, Within(1.15))],
};

pub const IDLE_CPU: Row = Row {
    name: "idle",
    title: "No tasks: CPU per millisecond",
    table: Table::General,
    goals: &[Goal(BOTH, AtMost(10.0))],
};

pub const CACHED: Row = Row {
    name: "cached",
    title: "Growing pool: 1 producer",
    table: Table::Blocking,
    goals: &[Goal(&["cached"], TWICE)],
};

pub const CACHED_ROUND_TRIP: Row = Row {
    name: "cached-join",
    title: "Growing pool: submit, then join",
    table: Table::Blocking,
    goals: &[Goal(&["cached"], TWICE)],
};

pub const AWAIT_ONE: Row = Row {
    name: "await",
    title: "Awaited by 1 tokio task",
    table: Table::Blocking,
    goals: &[Goal(BOTH, TWICE)],
};

pub const AWAIT_MANY: Row = Row {
    name: "await-many",
    title: "Awaited by 64 tokio tasks",
    table: Table::Blocking,
    goals: &[Goal(BOTH, TWICE)],
};

pub const PRIORITY: Row = Row {
    name: "priority",
    title: "1 producer, 16 priorities",
    table: Table::Priority,
    goals: &[Goal(&["priority"], TWICE)],
};

pub const TIMER_CANCEL: Row = Row {
    name: "timer-cancel",
    title: "Schedule and cancel, 100,000 pending",
    table: Table::Timers,
    goals: &[Goal(&["scheduled"], TWICE)],
};

pub const TIMER_LATENESS: Row = Row {
    name: "timer-late",
    title: "A timer a millisecond: lateness",
    table: Table::Timers,
    goals: &[Goal(&["scheduled"], TWICE)],
};

pub const TIMER_CPU: Row = Row {
    name: "timer-cpu",
    title: "A timer a millisecond: CPU",
    table: Table::Timers,
    goals: &[Goal(&["scheduled"], Within(1.15))],
};

pub const FLAT_SCOPE: Row = Row {
    name: "scope-flat",
    title: "A scope of 1,000 tasks",
    table: Table::Scopes,
    goals: &[Goal(BOTH, Times(1.0, Best))],
};

pub const NESTED_SCOPES: Row = Row {
    name: "scope-nested",
    title: "Scopes of two in scopes, 14 levels",
    table: Table::Scopes,
    goals: &[Goal(BOTH, Times(1.0, Best))],
};
