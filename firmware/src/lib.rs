//! What the images share: a `Platform` for each board, a ledger of tasks, and a heartbeat.

#![no_std]

#[cfg_attr(target_arch = "arm", path = "board/cortex_m.rs")]
#[cfg_attr(target_arch = "riscv32", path = "board/riscv.rs")]
pub mod board;
#[cfg(feature = "frameworks")]
pub mod heartbeat;
pub mod ledger;

// Brings the table of interrupt vectors into every image.
#[cfg(feature = "frameworks")]
use lm3s6965 as _;
pub use semihosting::println;
pub use semihosting::process::exit;

#[cfg(not(feature = "report-panics"))]
#[panic_handler]
fn exit_silently(_: &core::panic::PanicInfo) -> ! {
    exit(1)
}
