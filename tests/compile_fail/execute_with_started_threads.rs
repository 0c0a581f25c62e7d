//! Refused with: is not safe in an interrupt

mod support;
use support::*;

#[cfg(within_limits)]
type Threads = Lent<1>;
#[cfg(not(within_limits))]
type Threads = Started<1>;

pub fn submit(pool: &StaticPool<Inert, Fifo<1>, Threads>) {
    pool.execute(|| ());
}
