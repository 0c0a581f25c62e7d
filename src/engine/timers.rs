//! Keeping a worker free for the timers that are pending.
//!
//! A timer starts a core thread when it is queued, but that thread may time out long before the
//! timer is due. The timer would then wait behind a long task, in a pool that has room for another
//! thread. Two rules prevent that, up to the core size:
//!
//! 1. The last free worker does not time out while a timer is pending.
//! 2. Whoever finds timers pending and no worker free starts one.
//!
//! A worker may time out just as the only other free one takes a task. Each makes its change, passes
//! a full barrier and applies rule 2, so at least one of them sees both changes.

use super::{Engine, Host};
use crate::queue::Store;

impl<H: Host> Engine<H> {
    /// Rule 1, for a free worker whose keep-alive has run out.
    pub(super) fn is_needed_for_timers(&self) -> bool {
        let workers = self.live_workers();
        H::HAS_TIMERS
            && workers <= self.limits.core()
            && self.store().next_due().is_some()
            && self.stats().active + 1 >= workers
    }

    /// Rule 2. Call after a full barrier, when a worker has taken a timer or has left.
    #[inline]
    pub(crate) fn start_worker_for_timers(&self) {
        let workers = self.ctl.load().workers();
        if H::STARTS_THREADS
            && H::HAS_TIMERS
            && workers < self.limits.core()
            && self.store().next_due().is_some()
            && self.stats().active >= workers
        {
            self.prestart();
        }
    }
}
