//! The workloads, peers and reports of the side-by-side benchmark. The `peers` binary describes
//! its usage and method.

#![forbid(unsafe_code)]

mod cache_line;
mod chart;
mod cores;
mod goal;
mod java;
mod options;
mod peers;
pub mod pool;
mod report;
pub mod row;
mod runner;
mod suite;
mod tally;
pub mod workload;

pub use options::Shape;
pub use peers::peers;
pub use runner::run;
pub use suite::{Side, Suite};

/// The middle value, or the mean of the middle two. `None` if there are no values.
fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some((values[(values.len() - 1) / 2] + upper) / 2.0)
}

/// The lowest value that the given share of the values do not exceed. There must be some.
fn quantile(values: &mut [f64], share: f64) -> f64 {
    let rank = (values.len() as f64 * share).ceil() as usize;
    *values.select_nth_unstable_by(rank - 1, f64::total_cmp).1
}
