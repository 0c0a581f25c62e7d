//! Offering the second closure of a `join` to the other workers.
//!
//! Such a *fork* is no submission. Its worker runs it unless another has stolen it first, so it
//! cannot be refused or stranded, and it holds no queue place while it lies in that worker's deque.

use super::{Engine, Host};
use crate::queue::{Grant, Origin, Queued};

impl<H: Host> Engine<H> {
    /// Whether a worker may fork. A pool that starts a thread whenever none is free has to count each
    /// task, and one that is shut down has nobody to offer it to.
    #[inline]
    pub(crate) fn allows_forks(&self) -> bool {
        self.ctl.load().admits(Origin::Worker) && !self.counts_free_workers() && !self.host.is_forked()
    }

    /// Sees that a free worker will come for a fork that has just been pushed. Call after a full barrier.
    #[inline]
    pub(crate) fn wake_for_fork(&self) {
        self.wake_for(Queued::Ready(Grant::Ordinary));
        if self.is_short_of_workers() {
            self.replace_departed();
        }
    }
}
