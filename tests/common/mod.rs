//! What the test binaries share. Every wait here has a deadline, so a hang is a failure.

#![allow(dead_code, unused_imports, reason = "each binary uses a part")]

mod observe;
mod poll;
mod pools;
mod wait;

pub use observe::*;
pub use poll::*;
pub use pools::*;
pub use wait::*;
