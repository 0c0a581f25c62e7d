//! Refused with: capacity must be at least 1

mod support;
use support::*;

pub static POOL: StaticPool<Inert, Fifo<{ 1 - EXCESS }>> = StaticPool::new(Inert);
