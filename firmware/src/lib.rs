//! What the images share: a `Platform` for each board, and a ledger of tasks.

#![no_std]

#[cfg_attr(target_arch = "arm", path = "board/cortex_m.rs")]
#[cfg_attr(target_arch = "riscv32", path = "board/riscv.rs")]
pub mod board;
pub mod ledger;

pub use semihosting::println;
pub use semihosting::process::exit;

#[cfg(not(feature = "report-panics"))]
#[panic_handler]
fn exit_silently(_: &core::panic::PanicInfo) -> ! {
    exit(1)
}
