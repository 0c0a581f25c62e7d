//! Refused with: the limit is 48 bytes, aligned to at most 8

mod support;
use support::*;

static POOL: StaticPool<Inert, Fifo<1>> = StaticPool::new(Inert);

pub fn submit(frame: [u8; 48 + EXCESS]) {
    POOL.execute(move || drop(frame));
}
