//! The table of other shapes: a few rows, with one setting changed at a time.

use std::time::Duration;

use crate::goal::{Measured, Rival};
use crate::options::{Bytes, Options};
use crate::report::{cache_line, markdown, named, times};
use crate::suite::Cell;
use crate::{Shape, Side};

const MOST_ROUNDS: usize = 2;
const LONGEST_CELL: Duration = Duration::from_millis(100);

/// Measures the cells of one row in a shape, for a number of rounds.
type Measure<'a> = dyn Fn(&[&Cell], &Shape, usize) -> Vec<Measured> + 'a;

#[derive(Clone, Copy)]
enum Change {
    Workers(usize),
    Producers(usize),
    Bytes(Bytes),
    Capacity(usize),
    Batch(usize),
}

const CHANGES: [Change; 14] = [
    Change::Workers(1),
    Change::Workers(8),
    Change::Workers(64),
    Change::Producers(1),
    Change::Producers(16),
    Change::Bytes(Bytes::Empty),
    Change::Bytes(Bytes::Medium),
    Change::Bytes(Bytes::Large),
    Change::Capacity(1),
    Change::Capacity(16),
    Change::Capacity(1_000_000),
    Change::Batch(8),
    Change::Batch(64),
    Change::Batch(10_000),
];

impl Change {
    fn apply(self, shape: Shape) -> (String, Shape) {
        match self {
            Self::Workers(workers) => (format!("--workers {workers}"), Shape { workers, ..shape }),
            Self::Producers(producers) => (format!("--producers {producers}"), Shape { producers, ..shape }),
            Self::Bytes(bytes) => (format!("--bytes {}", bytes as usize), Shape { bytes, ..shape }),
            Self::Capacity(capacity) => (format!("--capacity {capacity}"), Shape { capacity, ..shape }),
            Self::Batch(batch) => (format!("--batch {batch}"), Shape { batch, ..shape }),
        }
    }

    /// One pool of ours, and the peers that win the row.
    fn pools(self, row: &str) -> &'static [&'static str] {
        match (self, row) {
            (Self::Capacity(_), "one" | "many" | "batch") => &["bounded", "channel"],
            (Self::Batch(_), "batch") => &["fixed", "channel", "channel-unbounded", "rayon", "forkjoin"],
            (Self::Capacity(_) | Self::Batch(_), _) => &[],
            (_, "many") => &["bounded", "channel", "channel-unbounded", "forkjoin"],
            (Self::Producers(_), _) => &[],
            (_, "one" | "batch") => &["bounded", "channel", "channel-unbounded", "forkjoin"],
            // ForkJoin's nested tasks have one size.
            (Self::Bytes(_), "nested") => &["fixed", "channel-unbounded", "rayon"],
            (_, "nested") => &["fixed", "channel-unbounded", "rayon", "forkjoin"],
            _ => &[],
        }
    }
}

/// Measures those of `rows` that have other shapes, and prints the table.
pub(crate) fn run(rows: &[Vec<&Cell>], options: &Options, measure: &Measure<'_>) -> Vec<Measured> {
    let rounds = options.rounds.min(MOST_ROUNDS);
    let base = Shape { time: options.shape.time.min(LONGEST_CELL), ..options.shape };
    let mut table = markdown(["Shape", "Row", "Ours", "Best peer", "Ratio", "Cache line"]);
    let mut all = Vec::new();
    for change in CHANGES {
        let (option, shape) = change.apply(base);
        for mut cells in rows.iter().cloned() {
            cells.retain(|cell| change.pools(cell.row.name).contains(&cell.pool));
            if cells.iter().any(|cell| cell.side == Side::Ours) {
                let measured = measure(&cells, &shape, rounds);
                table.add_rows(measured.iter().map(|row| line(&option, row)));
                all.extend(measured);
            }
        }
    }
    println!("\nOther shapes, median of {rounds} rounds. But for the option shown: {base}.\n\n{table}");
    all
}

fn line(option: &str, measured: &Measured) -> [String; 6] {
    // Ours is the first column.
    let (ours, best) = (&measured.figures[0], measured.best(Rival::Best));
    let ratio = best.and_then(|best| Some(best.nanos? / ours.nanos?));
    [
        format!("`{option}`"),
        measured.row.name.to_owned(),
        named(ours),
        best.map(named).unwrap_or_default(),
        ratio.map(times).unwrap_or_default(),
        cache_line(measured).unwrap_or_default(),
    ]
}
