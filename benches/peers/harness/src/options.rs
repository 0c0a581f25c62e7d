//! The command line.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, ValueEnum};

use crate::pool::Overflow;

/// Times ctlpool side by side with other thread pools.
#[derive(Parser)]
pub(crate) struct Options {
    /// Run only these rows
    #[arg(short, long = "row", value_delimiter = ',')]
    pub rows: Vec<String>,
    /// Run only these pools
    #[arg(short, long = "pool", value_delimiter = ',')]
    pub pools: Vec<String>,
    /// Leave out the JDK's pools
    #[arg(long)]
    pub no_java: bool,
    /// How often each cell runs
    #[arg(long, default_value_t = 3, value_parser = positive())]
    pub rounds: usize,
    /// Write an SVG chart of the ratios
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    /// Add a table of other numbers of workers and producers, closure sizes, capacities and batches
    #[arg(long)]
    pub shapes: bool,
    /// Print that table alone
    #[arg(long, conflicts_with = "chart")]
    pub only_shapes: bool,
    /// Name the rows and the pools on each
    #[arg(long)]
    pub list: bool,
    /// Run one cell in this process, for a profiler
    #[arg(long, num_args = 2, value_names = ["ROW", "POOL"])]
    pub cell: Option<Vec<String>>,
    #[command(flatten)]
    pub shape: Shape,
}

/// The size of the pools and of their load.
#[derive(Args, Clone, Copy)]
pub struct Shape {
    /// Measured time per cell
    #[arg(short = 's', long = "seconds", value_name = "SECONDS", default_value = "0.15", value_parser = seconds)]
    pub time: Duration,
    /// Threads in each pool
    #[arg(short, long, default_value_t = 2, value_parser = positive())]
    pub workers: usize,
    /// Submitting threads on the row `many`
    #[arg(long, default_value_t = 4, value_parser = positive())]
    pub producers: usize,
    /// Places in the bounded queues
    #[arg(short, long, default_value_t = 1024, value_parser = positive())]
    pub capacity: usize,
    /// Bytes that a closure captures (fixed on `paced`, `forget`, and the latency, timer and scope rows)
    #[arg(short, long, default_value = "28")]
    pub bytes: Bytes,
    /// Submits before their joins on the row `batch`
    #[arg(long, default_value_t = 1000, value_parser = positive())]
    pub batch: usize,
    /// Set by the row.
    #[arg(skip)]
    pub overflow: Overflow,
}

impl Shape {
    /// The options that give another process this shape.
    pub(crate) fn arguments(&self) -> [String; 6] {
        [
            format!("--seconds={}", self.time.as_secs_f64()),
            format!("--workers={}", self.workers),
            format!("--producers={}", self.producers),
            format!("--capacity={}", self.capacity),
            format!("--bytes={}", self.bytes as usize),
            format!("--batch={}", self.batch),
        ]
    }
}

/// The closure sizes that are compiled in.
#[derive(Clone, Copy, ValueEnum)]
pub enum Bytes {
    #[value(name = "0")]
    Empty = 0,
    #[value(name = "28")]
    Small = 28,
    #[value(name = "48")]
    Medium = 48,
    #[value(name = "512")]
    Large = 512,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} workers, {} producers on `many`, capacity {}, closures of {} bytes, batches of {}, {:?} a cell",
            self.workers, self.producers, self.capacity, self.bytes as usize, self.batch, self.time
        )
    }
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    let seconds = text.parse()?;
    ensure!((0.01..=3600.0).contains(&seconds), "must be from 0.01 to 3600");
    Ok(Duration::from_secs_f64(seconds))
}
