//! An image with no pool, which the other `size_` images are measured against.

#![no_std]
#![no_main]

use firmware::board::entry;
use firmware::exit;

#[entry]
fn main() -> ! {
    exit(0)
}
