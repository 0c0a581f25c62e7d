//! Refused with: core_threads must be at most MAX

mod support;
use support::*;

pub static POOL: StaticPool<Inert, Fifo<1>, Started<2>> =
    StaticPool::with_threads(Inert, Started::new().core_threads(2 + EXCESS));
