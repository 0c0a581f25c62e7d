//! The cells: which pool runs which row.

use crate::pool::{Execute, ExecuteKeyed, Join, MapInOrder, Offload, Schedule, Scope, Spawn, Submit};
use crate::row::{self, Row};
use crate::{Shape, workload};

/// Whose a pool is. The columns come in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Ours,
    Rust,
    Java,
}

/// What a workload returns: its row's figure, then those of the row's followers.
pub trait Figures: 'static {
    fn into_vec(self) -> Vec<f64>;
}

impl Figures for f64 {
    fn into_vec(self) -> Vec<f64> {
        vec![self]
    }
}

impl<const N: usize> Figures for [f64; N] {
    fn into_vec(self) -> Vec<f64> {
        self.into()
    }
}

type Workload = Box<dyn Fn(&Shape) -> Vec<f64>>;

/// How a cell is measured.
pub(crate) enum Measure {
    Native(Workload),
    /// By the Java program, which knows the row and the pool by name.
    Java,
}

/// One pool on one row.
pub(crate) struct Cell {
    pub row: &'static Row,
    pub pool: &'static str,
    pub side: Side,
    pub measure: Measure,
}

/// All the cells that can be run.
#[derive(Default)]
pub struct Suite {
    pub(crate) cells: Vec<Cell>,
}

/// A pool that is being entered for rows.
pub struct Entry<'a, P> {
    suite: &'a mut Suite,
    side: Side,
    pool: &'static str,
    build: fn(&Shape) -> P,
}

impl Suite {
    /// Names a pool and says how to build it. The methods of the result enter it for rows.
    pub fn pool<P>(&mut self, side: Side, pool: &'static str, build: fn(&Shape) -> P) -> Entry<'_, P> {
        Entry { suite: self, side, pool, build }
    }

    pub(crate) fn java_pool(&mut self, pool: &'static str, rows: &[&'static Row]) {
        let cell = |&row| Cell { row, pool, side: Side::Java, measure: Measure::Java };
        self.cells.extend(rows.iter().map(cell));
    }

    /// The cells of a row, in the order of the columns.
    pub(crate) fn cells_of(&self, row: &str) -> Vec<&Cell> {
        let mut cells: Vec<_> = self.cells.iter().filter(|cell| cell.row.answers_to(row)).collect();
        cells.sort_by_key(|cell| cell.side);
        cells
    }
}

impl<P: 'static> Entry<'_, P> {
    /// Enters the pool for one row.
    pub fn row<F: Figures>(self, row: &'static Row, workload: fn(&'static P, &Shape) -> F) -> Self {
        let build = self.build;
        // The pool ends with the cell's process, so tasks can refer to it without a count.
        let workload: Workload =
            Box::new(move |shape| workload(Box::leak(Box::new(build(shape))), shape).into_vec());
        self.suite.cells.push(Cell {
            row,
            pool: self.pool,
            side: self.side,
            measure: Measure::Native(workload),
        });
        self
    }

    /// The rows of real load that any pool of a fixed size can run, and those of empty tasks.
    pub fn general_rows(self) -> Self
    where
        P: Execute + Submit + Offload,
    {
        self.row(&row::ARRIVALS_1K, |pool, shape| workload::arrivals(pool, shape, 1_000))
            .row(&row::ARRIVALS_5K, |pool, shape| workload::arrivals(pool, shape, 5_000))
            .row(&row::ARRIVALS_30K, |pool, shape| workload::arrivals(pool, shape, 30_000))
            .row(&row::ARRIVALS_100K, |pool, shape| workload::arrivals(pool, shape, 100_000))
            .row(&row::ARRIVALS_300K, |pool, shape| workload::arrivals(pool, shape, 300_000))
            .row(&row::BUSY_JOIN, workload::join_beside_busy_threads)
            .row(&row::BUSY_POLLS, workload::slow_polls)
            .row(&row::BLOCKING, workload::blocking_after_flood)
            .row(&row::EIGHT, workload::eight_then_join)
            .row(&row::WORK, workload::work)
            .empty_rows()
    }

    /// The rows of empty tasks that any pool of a fixed size can run.
    pub fn empty_rows(self) -> Self
    where
        P: Execute + Submit,
    {
        self.row(&row::ONE_PRODUCER, workload::one_producer)
            .row(&row::MANY_PRODUCERS, workload::many_producers)
            .row(&row::ROUND_TRIP, workload::round_trip)
            .row(&row::BATCH, workload::batch)
    }

    /// The rows on which a bounded queue would fill up and deadlock.
    pub fn unbounded_rows(self) -> Self
    where
        P: Execute,
    {
        self.row(&row::TREES, workload::requests_among_trees).row(&row::NESTED, workload::nested)
    }

    pub fn sleep_rows(self) -> Self
    where
        P: Execute + Scope,
    {
        self.row(&row::SLEEP_FLOOD, workload::sleeping_flood)
            .row(&row::SLEEP_TREE, workload::sleeping_tree)
            .row(&row::SLEEP_SCOPES, workload::sleeping_scopes)
    }

    pub fn await_rows(self) -> Self
    where
        P: Offload,
    {
        self.row(&row::AWAIT_ONE, workload::await_one).row(&row::AWAIT_MANY, workload::await_many)
    }

    pub fn keyed_rows(self) -> Self
    where
        P: ExecuteKeyed,
    {
        self.row(&row::KEYED_WAIT, workload::keyed_wait).row(&row::KEYED_FLOOD, workload::keyed_flood)
    }

    pub fn future_rows(self) -> Self
    where
        P: Spawn,
    {
        self.row(&row::YIELDING_FUTURES, workload::yielding_futures)
            .row(&row::WAKES_ONE_PAIR, |pool, shape| workload::wakes(pool, shape, 1))
            .row(&row::WAKES_MANY_PAIRS, |pool, shape| workload::wakes(pool, shape, 64))
    }

    pub fn join_rows(self) -> Self
    where
        P: Join,
    {
        self.row(&row::FIBONACCI, workload::fibonacci)
            .row(&row::JOINED_WORK, workload::joined_work)
            .row(&row::JOINED_SLEEPS, workload::joined_sleeps)
    }

    /// The row for maps that hand out each item by itself, so that a slow one holds up no other.
    pub fn tiny_map_rows(self) -> Self
    where
        P: MapInOrder,
    {
        self.row(&row::MAP_TINY, |pool, shape| workload::mapped(pool, shape, 30))
    }

    pub fn map_rows(self) -> Self
    where
        P: MapInOrder,
    {
        self.row(&row::MAP_2US, |pool, shape| workload::mapped_over_ideal(pool, shape, 2_000))
            .row(&row::MAP_20US, |pool, shape| workload::mapped_over_ideal(pool, shape, 20_000))
            .row(&row::MAP_500US, |pool, shape| workload::mapped_over_ideal(pool, shape, 500_000))
    }

    pub fn timer_rows(self) -> Self
    where
        P: Schedule,
    {
        self.row(&row::TIMERS, workload::schedule_then_cancel).row(&row::TIMER_LATENESS, workload::ticking)
    }

    pub fn scope_rows(self) -> Self
    where
        P: Scope,
    {
        self.row(&row::FLAT_SCOPE, workload::flat_scope).row(&row::NESTED_SCOPES, workload::nested_scopes)
    }
}
