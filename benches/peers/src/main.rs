//! Times ctlpool side by side with other thread pools, and prints Markdown tables.
//!
//! ```text
//! cargo run --release -p peers -- --chart ratios.svg       # every row; needs a JDK, or --no-java
//! cargo run --release -p peers -- --shapes                 # real load on one core, and on 64 workers
//! cargo run --release -p peers -- --list                   # the rows, and the pools on each
//! cargo run --release -p peers -- -r cpu-30k,eight -p fixed,channel --rounds 3
//! cargo run --release -p peers -- -r empty --workers 8 --producers 16 --bytes 512
//! perf record target/release/peers --cell one bounded --seconds 5
//! benches/peers/instructions                               # a task's, with 2 workers and with 64
//! ```
//!
//! # Method
//!
//! - A cell is one pool on one row. It runs in its own process, after a warm-up, through the
//!   pool's public API, with the default release profile and the system allocator.
//! - A round runs each cell of a row once, ours among the peers, and every round starts at a
//!   different cell. A figure is the median of the rounds. A ratio is the best Rust peer's
//!   figure over ours, so above 1 is better. Where two of our pools share a goal, the worse counts.
//! - Two pools are level if their medians are within 5%, or within 25% if the middle halves of their rounds
//!   overlap. Of five rounds, that leaves out each pool's best and worst.
//! - A task of so many microseconds is a fixed number of steps of arithmetic, which is calibrated
//!   once for the run. So a task that loses its core takes longer, as a real one does.
//! - Most figures follow the distance between the cores, which a virtual machine's host changes
//!   at will. So a cache line's round trip is measured before every cell and shown beside the row.
//!   If its range is wide, the pools were not all timed at the same distance.
//! - Tasks count themselves per thread, and a cell fails unless exactly those submitted ran.
//! - Some rows are read from the same runs, as are `cpu-5k` and `p99-5k`. Either name runs both.
//! - A cell that fails makes the exit status non-zero. A missed goal does not.
//!
//! The workloads and the peers are in the `harness` crate, which does not depend on ctlpool: a
//! change to the library recompiles only this one.

mod admitted;
mod ours;
mod parallel;

fn main() -> anyhow::Result<()> {
    let mut suite = harness::peers();
    ours::enter(&mut suite);
    parallel::enter(&mut suite);
    admitted::enter(&mut suite);
    harness::run(&suite)
}
