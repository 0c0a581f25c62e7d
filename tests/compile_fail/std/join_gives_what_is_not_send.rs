//! Refused with: cannot be sent between threads safely

#[cfg(not(within_limits))]
use std::rc::Rc as Shared;
#[cfg(within_limits)]
use std::sync::Arc as Shared;

pub fn run(pool: &ctlpool::ThreadPool) {
    pool.join(|| (), || Shared::new(1));
}
