//! Refused with: the limit is 48 bytes, aligned to at most 8

mod support;
use support::*;

static POOL: StaticPool<Inert, Priority<1>> = StaticPool::new(Inert);

#[cfg_attr(within_limits, repr(align(8)))]
#[cfg_attr(not(within_limits), repr(align(16)))]
pub struct Aligned(u8);

pub fn submit(aligned: Aligned) {
    POOL.spawn(move || drop(aligned));
}
