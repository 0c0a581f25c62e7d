//! The parts of a [`StaticPool`]: its queue, its workers, its policy, and results without a heap.
//!
//! Each part is a type, so the pool's size is known at link time, an image has only the code that
//! it uses, and the compiler knows which pools an interrupt may submit to.

#![forbid(unsafe_code)]
#![expect(private_bounds, reason = "the public traits are sealed by private ones")]

mod host;
mod policy;
mod pool;
mod queue;
mod submit;
mod timers;
mod workers;

pub use crate::engine::Step;
pub use crate::platform::StaticWorker;
pub use crate::queue::TimerId;
pub use crate::task::{NoReply, Pending, Reply, ReplySlot};
pub use policy::{Abort, CallerRuns, Discard, DiscardOldest, RejectionHandler, StaticPolicy};
pub use pool::StaticPool;
pub use queue::{Fifo, Priority, StaticQueue, Timers};
pub use submit::InterruptSafe;
pub use workers::{Lent, Started, Workers};
