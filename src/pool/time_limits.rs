//! Putting a pool's tasks under its watchdog, and starting that thread.

use std::time::Duration;

use super::context::with_worker;
use super::host::Hosted;
use crate::RunState;
use crate::task::TimeLimit;

impl Hosted {
    /// The limit of a task that began at `start`: its `own`, or else the pool's.
    #[inline]
    pub(super) fn start_time_limit(&self, own: Option<Duration>, start: Duration) -> Option<TimeLimit> {
        self.watchdog.end_of_limit(own, start).map(|end| self.watch_until(end))
    }

    fn watch_until(&self, end: Duration) -> TimeLimit {
        let seat = with_worker(|worker| worker.map_or(0, |worker| worker.seat.index()));
        self.watchdog.watch_until(end, seat, &self.platform, || self.start_watchdog())
    }

    #[cold]
    fn start_watchdog(&self) -> bool {
        let Some(pool) = self.this.upgrade() else { return false };
        self.launcher.start_helper("ctlpool-limits", move || {
            pool.host.id.adopt_thread();
            pool.host.watchdog.run(&*pool.host.platform, || pool.state() > RunState::Stop);
        })
    }
}
