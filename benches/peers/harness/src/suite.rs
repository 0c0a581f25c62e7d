//! The cells: which pool runs which row.

use crate::pool::{Execute, Offload, Schedule, Scope, Submit};
use crate::row::{self, Row};
use crate::{Shape, workload};

/// Whose a pool is. The columns come in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Ours,
    Rust,
    Java,
    /// Not a pool, but what the hardware can do without one.
    Limit,
}

/// How a cell is measured.
pub(crate) enum Measure {
    Native(Box<dyn Fn(&Shape) -> f64>),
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
        let mut cells: Vec<_> = self.cells.iter().filter(|cell| cell.row.name == row).collect();
        cells.sort_by_key(|cell| cell.side);
        cells
    }
}

impl<P: 'static> Entry<'_, P> {
    /// Enters the pool for one row.
    pub fn row(self, row: &'static Row, workload: fn(&'static P, &Shape) -> f64) -> Self {
        let Self { side, pool, build, .. } = self;
        // The pool ends with the cell's process, so tasks can refer to it without a count.
        let measure = move |shape: &Shape| workload(Box::leak(Box::new(build(shape))), shape);
        let measure = Measure::Native(Box::new(measure));
        self.suite.cells.push(Cell { row, pool, side, measure });
        self
    }

    /// The rows that any pool of a fixed size can run.
    pub fn general_rows(self) -> Self
    where
        P: Execute + Submit,
    {
        self.row(&row::ONE_PRODUCER, workload::one_producer)
            .row(&row::MANY_PRODUCERS, workload::many_producers)
            .row(&row::ROUND_TRIP, workload::round_trip)
            .row(&row::BATCH, workload::batch)
            .row(&row::WORK, workload::work)
            .row(&row::TRICKLE_WAIT, workload::trickle_wait)
            .row(&row::TRICKLE_CPU, workload::trickle_cpu)
            .row(&row::IDLE_CPU, workload::idle_cpu)
    }

    /// The general rows, and the one on which a bounded queue would fill up and deadlock.
    pub fn unbounded_rows(self) -> Self
    where
        P: Execute + Submit,
    {
        self.general_rows().row(&row::NESTED, workload::nested)
    }

    pub fn cached_rows(self) -> Self
    where
        P: Execute + Submit,
    {
        self.row(&row::CACHED, workload::one_producer).row(&row::CACHED_ROUND_TRIP, workload::round_trip)
    }

    pub fn await_rows(self) -> Self
    where
        P: Offload,
    {
        self.row(&row::AWAIT_ONE, workload::await_one).row(&row::AWAIT_MANY, workload::await_many)
    }

    pub fn timer_rows(self) -> Self
    where
        P: Schedule,
    {
        self.row(&row::TIMER_CANCEL, workload::schedule_and_cancel)
            .row(&row::TIMER_LATENESS, workload::timer_lateness)
            .row(&row::TIMER_CPU, workload::timer_cpu)
    }

    pub fn scope_rows(self) -> Self
    where
        P: Scope,
    {
        self.row(&row::FLAT_SCOPE, workload::flat_scope).row(&row::NESTED_SCOPES, workload::nested_scopes)
    }
}
