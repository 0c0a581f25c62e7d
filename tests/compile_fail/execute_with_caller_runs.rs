//! Refused with: is not safe in an interrupt

mod support;
use support::*;

#[cfg(within_limits)]
type Policy = DiscardOldest;
#[cfg(not(within_limits))]
type Policy = CallerRuns;

pub fn submit(pool: &StaticPool<Inert, Fifo<1>, Lent<1>, Policy>) {
    pool.execute(|| ());
}
