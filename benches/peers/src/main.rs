//! Times ctlpool side by side with other thread pools, and prints Markdown tables.
//!
//! ```text
//! cargo run --release -p peers                             # every row; needs a JDK
//! cargo run --release -p peers -- --no-java --chart ratios.svg
//! cargo run --release -p peers -- --shapes                 # and other sizes of pool and load
//! cargo run --release -p peers -- --list                   # the rows, and the pools on each
//! cargo run --release -p peers -- -r one,many -p bounded,channel --rounds 7
//! cargo run --release -p peers -- -r many --workers 8 --producers 16 --bytes 512
//! perf record target/release/peers --cell one bounded --seconds 5
//! ```
//!
//! # Method
//!
//! - A cell is one pool on one row. It runs in its own process, after a warm-up, through the
//!   pool's public API, with the default release profile and the system allocator.
//! - A round runs each cell of a row once, ours among the peers, and every round starts at a
//!   different cell. A figure is the median of the rounds. A ratio is the rival's figure over
//!   ours, so above 1 is better.
//! - Most figures follow the distance between the cores, which a virtual machine's host changes
//!   at will. So a cache line's round trip is measured before every cell and shown beside the row.
//!   If it more than doubled within the row, the results say "cores moved": run that row again.
//! - Tasks count themselves per thread, and a cell fails unless exactly those submitted ran.
//! - Some rows are read from the same runs, as are `wake` and `wake-cpu`. Either name runs both.
//! - A cell that fails makes the exit status non-zero. A missed goal does not.
//!
//! The workloads and the peers are in the `harness` crate, which does not depend on ctlpool: a
//! change to the library recompiles only this one.

mod ours;

fn main() -> anyhow::Result<()> {
    let mut suite = harness::peers();
    ours::enter(&mut suite);
    harness::run(&suite)
}
