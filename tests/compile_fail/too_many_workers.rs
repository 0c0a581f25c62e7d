//! Refused with: from 1 to 32 workers

mod support;
use support::*;

pub static POOL: StaticPool<Inert, Fifo<1>, Lent<{ 32 + EXCESS }>> = StaticPool::new(Inert);
