//! The rows of the tables, and their goals. Lower is better on every row.

use crate::Shape;
use crate::goal::Goal;
use crate::goal::Target::{Ahead, AtMost, Level, Times, WithinJdk};
use crate::pool::Overflow;

/// One workload, on which several pools are compared.
#[derive(Clone, Copy)]
pub struct Row {
    /// What the command line calls it.
    pub(crate) name: &'static str,
    /// `{workers}` stands for their number.
    pub(crate) title: &'static str,
    pub(crate) table: Table,
    pub(crate) unit: Unit,
    pub(crate) goals: &'static [Goal],
    /// The size of the pools, unless the command line gives one.
    workers: usize,
    /// The measured time, as a multiple of what the command line gives.
    length: u32,
    overflow: Overflow,
    /// The rows whose figures come from this row's runs, in the order that its workload returns them.
    followers: &'static [Row],
}

impl Row {
    const fn new(table: Table, name: &'static str, title: &'static str) -> Self {
        let (unit, workers, length) = match table {
            Table::Real => (Unit::Micros, 2, 2),
            Table::Sleep => (Unit::TimesIdeal, 64, 1),
            Table::Empty | Table::Other | Table::Features => (Unit::Nanos, 2, 1),
        };
        Self {
            name,
            title,
            table,
            unit,
            goals: LEVEL,
            workers,
            length,
            overflow: Overflow::Block,
            followers: &[],
        }
    }

    /// The shape that this row runs in.
    pub(crate) fn shape(&self, asked_for: &Shape) -> Shape {
        Shape {
            time: self.length * asked_for.time,
            workers: asked_for.workers_asked_for.unwrap_or(self.workers),
            overflow: self.overflow,
            ..*asked_for
        }
    }

    /// This row and its followers.
    pub(crate) fn family(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.followers)
    }

    pub(crate) fn answers_to(&self, name: &str) -> bool {
        self.family().any(|row| row.name == name)
    }

    /// Whether the name is that of this row, of a follower or of their table.
    pub(crate) fn is_selected_by(&self, name: &str) -> bool {
        self.answers_to(name) || self.table.name() == name
    }
}

/// The rows that are printed together.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Table {
    Real,
    Sleep,
    Empty,
    Other,
    Features,
}

impl Table {
    fn name(self) -> &'static str {
        match self {
            Self::Real => "real",
            Self::Sleep => "sleep",
            Self::Empty => "empty",
            Self::Other => "other",
            Self::Features => "features",
        }
    }

    pub fn heading(self) -> &'static str {
        match self {
            Self::Real => "Real load, in µs",
            Self::Sleep => "Tasks that sleep, as a multiple of the ideal time",
            Self::Empty => "Empty tasks, in ns a task",
            Self::Other => "Other uses, in ns a task",
            Self::Features => "Features, in ns a task unless the row says otherwise",
        }
    }
}

/// How a figure is shown. Workloads give all times in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Micros,
    Nanos,
    Count,
    TimesIdeal,
}

const OURS: &[&str] = &["fixed", "bounded", "cached", "scheduled"];
const LEVEL: &[Goal] = &[Goal(OURS, Level)];
const TWICE: &[Goal] = &[Goal(OURS, Times(2.0))];

/// In the order of the tables, without the followers.
pub(crate) const ALL: &[&Row] = &[
    &ARRIVALS_1K,
    &ARRIVALS_5K,
    &ARRIVALS_30K,
    &ARRIVALS_100K,
    &ARRIVALS_300K,
    &BUSY_JOIN,
    &BUSY_POLLS,
    &BLOCKING,
    &TREES,
    &EIGHT,
    &TIMERS,
    &PEAK_THREADS,
    &SLEEP_FLOOD,
    &SLEEP_TREE,
    &SLEEP_SCOPES,
    &ONE_PRODUCER,
    &MANY_PRODUCERS,
    &NESTED,
    &ROUND_TRIP,
    &BATCH,
    &WORK,
    &AWAIT_ONE,
    &AWAIT_MANY,
    &CACHED_ROUND_TRIP,
    &FLAT_SCOPE,
    &NESTED_SCOPES,
    &REJECT,
    &TIMER_LATENESS,
    &KEYED_WAIT,
    &KEYED_FLOOD,
    &YIELDING_FUTURES,
    &WAKES_ONE_PAIR,
    &WAKES_MANY_PAIRS,
    &MAP_TINY,
    &MAP_2US,
    &MAP_20US,
    &MAP_500US,
    &FIBONACCI,
    &JOINED_WORK,
    &JOINED_SLEEPS,
];

const fn real(name: &'static str, title: &'static str) -> Row {
    Row::new(Table::Real, name, title)
}

/// The two rows of one rate of arrivals.
macro_rules! arrivals {
    ($name:literal, $rate:literal) => {
        Row {
            workers: 4,
            followers: &[const {
                real(concat!("p99-", $name), concat!("2 µs tasks at random, ", $rate, " a second: p99 wait"))
            }],
            ..real(
                concat!("cpu-", $name),
                concat!("2 µs tasks at random, ", $rate, " a second, {workers} workers: CPU a task"),
            )
        }
    };
}

// It runs for longer, so that a few tasks lie beyond the percentile.
pub const ARRIVALS_1K: Row = Row { length: 3, ..arrivals!("1k", "1,000") };
pub const ARRIVALS_5K: Row = arrivals!("5k", "5,000");
pub const ARRIVALS_30K: Row = arrivals!("30k", "30,000");
pub const ARRIVALS_100K: Row = arrivals!("100k", "100,000");
pub const ARRIVALS_300K: Row = arrivals!("300k", "300,000");

pub const BUSY_JOIN: Row = Row {
    followers: &[real("busy-join-p99", "Submit and join 5 µs, beside a busy thread a core: p99")],
    ..real("busy-join", "Submit and join 5 µs, beside a busy thread a core: mean")
};

pub const BUSY_POLLS: Row = Row {
    unit: Unit::Count,
    ..real("busy-polls", "64 futures beside those threads: number of polls over 1 ms in 2 s")
};

pub const BLOCKING: Row = Row {
    workers: 8,
    ..real("blocking", "20,000 empty tasks, then {workers} that block: first start to last")
};

pub const TREES: Row = Row {
    goals: &[Goal(OURS, Times(100.0))],
    ..real("trees", "A request's longest wait while trees of 50 µs tasks fill {workers} workers")
};

pub const EIGHT: Row =
    Row {
        goals: &[Goal(OURS, Ahead)], length: 1, ..real("eight", "Eight tasks of 20 µs, then their joins")
    };

pub const TIMERS: Row = real("timers", "Schedule 100,000 timers, then cancel them all: each");

pub const PEAK_THREADS: Row = Row {
    unit: Unit::Count,
    goals: &[Goal(OURS, WithinJdk(2.0))],
    ..real("threads", "A million empty tasks on a hand-off pool: peak number of threads")
};

const fn sleep(name: &'static str, title: &'static str) -> Row {
    Row { goals: &[Goal(OURS, AtMost(1.1))], ..Row::new(Table::Sleep, name, title) }
}

pub const SLEEP_FLOOD: Row = sleep("sleep-flood", "Sleeps on {workers} workers, from one producer");
pub const SLEEP_TREE: Row = sleep("sleep-tree", "Sleeps on {workers} workers, in a tree of tasks");
pub const SLEEP_SCOPES: Row = sleep("sleep-scopes", "Sleeps on {workers} workers, in nested scopes");

const fn empty(name: &'static str, title: &'static str) -> Row {
    Row { goals: TWICE, ..Row::new(Table::Empty, name, title) }
}

pub const ONE_PRODUCER: Row = Row {
    goals: &[Goal(&["bounded"], Times(4.0)), Goal(&["fixed"], Level)],
    ..empty("one", "One producer of empty tasks")
};
pub const MANY_PRODUCERS: Row = empty("many", "Several producers of empty tasks");
pub const NESTED: Row = empty("nested", "Empty tasks that submit two more, 18 levels");
pub const ROUND_TRIP: Row = empty("join", "Submit an empty task, then join it");
pub const BATCH: Row = empty("batch", "A batch of empty tasks, then their joins");

const fn other(name: &'static str, title: &'static str) -> Row {
    Row::new(Table::Other, name, title)
}

pub const WORK: Row = other("work", "One producer of 1 µs tasks");
pub const AWAIT_ONE: Row = other("await", "Empty tasks awaited by one tokio task");
pub const AWAIT_MANY: Row = other("await-many", "Empty tasks awaited by 64 tokio tasks");
pub const CACHED_ROUND_TRIP: Row = other("cached-join", "Submit, then join, on a pool that grows");
pub const FLAT_SCOPE: Row = other("scope-flat", "A scope of 1,000 empty tasks");
pub const NESTED_SCOPES: Row = other("scope-nested", "Scopes of two in scopes, 14 levels");
pub const REJECT: Row = Row { overflow: Overflow::Abort, ..other("reject", "A full pool refuses a task") };
pub const TIMER_LATENESS: Row = other("timer-late", "A timer a millisecond: median lateness");

const fn feature(name: &'static str, title: &'static str) -> Row {
    Row::new(Table::Features, name, title)
}

pub const KEYED_WAIT: Row = Row {
    unit: Unit::Micros,
    goals: &[Goal(OURS, Times(10.0))],
    workers: 6,
    length: 3,
    ..feature("keyed-p99", "Keyed tasks, one in 50 blocking for 5 ms, {workers} workers: p99 wait in µs")
};
pub const KEYED_FLOOD: Row = feature("keyed", "Keyed tasks of 0.1 µs, 4,096 keys");
pub const YIELDING_FUTURES: Row =
    Row { goals: TWICE, ..feature("futures", "Futures that yield twice, spawned from outside and awaited") };
pub const WAKES_ONE_PAIR: Row = feature("wakes", "Two futures wake each other: each message");
pub const WAKES_MANY_PAIRS: Row = feature("wakes-many", "64 such pairs: each message");

/// The goal is to use 90% of the cores.
const fn map(name: &'static str, title: &'static str) -> Row {
    Row { unit: Unit::TimesIdeal, goals: &[Goal(OURS, AtMost(1.11))], ..feature(name, title) }
}

pub const MAP_TINY: Row = Row { goals: TWICE, ..feature("map", "Ordered map of 0.03 µs items") };
pub const MAP_2US: Row = map("map-2us", "Ordered map of 2 µs items: times the ideal");
pub const MAP_20US: Row = map("map-20us", "Ordered map of 20 µs items: times the ideal");
pub const MAP_500US: Row = map("map-500us", "Ordered map of 500 µs items: times the ideal");
pub const FIBONACCI: Row = feature("fork", "Fibonacci by join, with no cut-off: each join");
pub const JOINED_WORK: Row = feature("fork-20us", "Joins over 300 leaves of 20 µs: each leaf");
pub const JOINED_SLEEPS: Row = Row {
    unit: Unit::Micros,
    workers: 16,
    ..feature("fork-sleeps", "Joins over 512 sleeps of 10 ms, {workers} workers: in µs")
};
