//! Refused with: is not safe in an interrupt

mod support;
use support::*;

#[cfg(within_limits)]
type Queue = Fifo<1>;
#[cfg(not(within_limits))]
type Queue = Priority<1>;

pub fn submit(pool: &StaticPool<Inert, Queue>) {
    pool.execute(|| ());
}
