//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, ValueEnum};

use crate::pool::Overflow;
use crate::workload::Speed;

/// Times ctlpool side by side with other thread pools.
#[derive(Parser)]
pub(crate) struct Options {
    /// Run only these rows, or these tables: real, sleep, empty, other, features
    #[arg(short, long = "row", value_delimiter = ',')]
    pub rows: Vec<String>,
    /// Run only these pools
    #[arg(short, long = "pool", value_delimiter = ',')]
    pub pools: Vec<String>,
    /// Leave out the JDK's pools
    #[arg(long)]
    pub no_java: bool,
    /// How often each cell runs
    #[arg(long, default_value_t = 5, value_parser = positive())]
    pub rounds: usize,
    /// Write an SVG chart of the ratios
    #[arg(long, value_name = "FILE", conflicts_with = "shapes")]
    pub chart: Option<PathBuf>,
    /// Run only the real load, first on one core and then with 64 workers
    #[arg(long, conflicts_with_all = ["one_core", "workers_asked_for"])]
    pub shapes: bool,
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
    /// Measured time per cell. The rows of real load take two or three times as long
    #[arg(short = 's', long = "seconds", value_name = "SECONDS", default_value = "0.15", value_parser = seconds)]
    pub time: Duration,
    /// Threads in each pool, in place of the row's own number
    #[arg(short, long = "workers", value_name = "WORKERS", value_parser = positive())]
    pub(crate) workers_asked_for: Option<usize>,
    /// Pin each cell's process to one core
    #[arg(long)]
    pub(crate) one_core: bool,
    /// Steps of computation that count as a microsecond. It is measured once for the whole run
    #[arg(long, default_value_t = Speed::measure(), hide_default_value = true, value_parser = speed)]
    pub(crate) speed: Speed,
    /// Submitting threads on the row `many`
    #[arg(long, default_value_t = 4, value_parser = positive())]
    pub producers: usize,
    /// Places in the bounded queues
    #[arg(short, long, default_value_t = 1024, value_parser = positive())]
    pub capacity: usize,
    /// Bytes that an empty task captures, except on the rows of timers and scopes
    #[arg(short, long, default_value = "28")]
    pub bytes: Bytes,
    /// Submits before their joins on the row `batch`
    #[arg(long, default_value_t = 1000, value_parser = positive())]
    pub batch: usize,
    /// Set by the row.
    #[arg(skip)]
    pub workers: usize,
    /// Set by the row.
    #[arg(skip)]
    pub overflow: Overflow,
}

impl Shape {
    /// The options that give another process this shape.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let mut arguments = vec![
            format!("--seconds={}", self.time.as_secs_f64()),
            format!("--speed={}", self.speed),
            format!("--producers={}", self.producers),
            format!("--capacity={}", self.capacity),
            format!("--bytes={}", self.bytes as usize),
            format!("--batch={}", self.batch),
        ];
        arguments.extend(self.workers_asked_for.map(|workers| format!("--workers={workers}")));
        arguments.extend(self.one_core.then(|| "--one-core".to_owned()));
        arguments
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

fn speed(text: &str) -> anyhow::Result<Speed> {
    Ok(Speed(text.parse()?))
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    let seconds = text.parse()?;
    ensure!((0.01..=3600.0).contains(&seconds), "must be from 0.01 to 3600");
    Ok(Duration::from_secs_f64(seconds))
}
