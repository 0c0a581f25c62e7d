//! The engine, one step at a time.
//!
//! Only one thread runs at once, and only as far as the test says. So a test can stage a race
//! exactly, and can see who was *not* woken, which real threads and loom's models both hide.

mod actor;
mod admission;
mod blocking;
mod limits;
mod rig;
mod roster;
mod termination;
mod waking;

use core::time::Duration;

use super::{Dispatch, Fallback, RunState};
use crate::Reason;
use crate::queue::{Effort, Store};
use actor::{Actor, Point, Stop};
use rig::{KEEP_ALIVE, Mishap, Rig};

const SECOND: Duration = Duration::from_secs(1);
/// Asleep with no deadline.
const AT_REST: Stop = Stop::Asleep(None);
