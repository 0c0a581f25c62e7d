//! Refused with: cannot be sent between threads safely

use std::rc::Rc;

pub fn run(counters: &ctlpool::Stateful<Rc<u8>>) {
    #[cfg(within_limits)]
    let _ = counters.submit(|counter| **counter);
    #[cfg(not(within_limits))]
    let _ = counters.submit(|counter| Rc::clone(counter));
}
