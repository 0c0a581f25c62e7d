//! Refused with: cannot be shared between threads safely

#[cfg(not(within_limits))]
use std::cell::Cell as Shared;
#[cfg(within_limits)]
use std::sync::Mutex as Shared;

pub fn run(pool: &ctlpool::ThreadPool, shared: &Shared<u8>) {
    pool.scope(|scope| scope.spawn(|| println!("{shared:?}")));
}
