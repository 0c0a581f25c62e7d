//! The thread that interrupts tasks at their time limits.
//!
//! It starts with the first task that has a limit, and ends with the pool. It sleeps until the
//! earliest limit that it knows of. A task that ends in time does not tell it so, and one that starts
//! wakes it only if its limit is earlier still. So a stream of short tasks costs it one wake-up for
//! each length of their limit, and an idle pool none.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::context::with_worker;
use super::host::{Hosted, Shared};
use crate::RunState;
use crate::platform::Signal;
use crate::queue::{Bound, Earliest, NEVER, nanos};
use crate::sync::{SeqCst, fence};
use crate::task::{LimitList, TimeLimit};
use crate::tuning::LIMIT_LISTS;

pub(super) struct Watchdog {
    /// The limit of the tasks that have none of their own.
    pool_limit: Option<Duration>,
    lists: OnceLock<Box<[Arc<LimitList>]>>,
    earliest_end: Earliest,
    /// Signalled when `earliest_end` falls, and when the pool ends.
    changed: Signal,
    has_thread: AtomicBool,
}

impl Watchdog {
    pub(super) fn new(pool_limit: Option<Duration>) -> Self {
        Self {
            pool_limit,
            lists: OnceLock::new(),
            earliest_end: Earliest::new(),
            changed: Signal::new(),
            has_thread: AtomicBool::new(false),
        }
    }

    fn lists(&self) -> impl Iterator<Item = &Arc<LimitList>> {
        self.lists.get().into_iter().flatten()
    }

    /// How many tasks have reached their limit.
    pub(super) fn timed_out(&self) -> u64 {
        self.lists().map(|list| list.exceeded()).sum()
    }
}

impl Hosted {
    /// Begins the time limit of a task that started at `start`: its `own`, or else the pool's, if any.
    #[inline]
    pub(super) fn start_time_limit(&self, own: Option<Duration>, start: Duration) -> Option<TimeLimit> {
        let end = start.checked_add(own.or(self.watchdog.pool_limit)?)?;
        (nanos(end) != NEVER).then(|| self.watch_until(end))
    }

    fn watch_until(&self, end: Duration) -> TimeLimit {
        let Watchdog { lists, earliest_end, changed, has_thread, .. } = &self.watchdog;
        let new_list = |_| LimitList::new(Arc::clone(&self.platform));
        let lists = lists.get_or_init(|| (0..LIMIT_LISTS).map(new_list).collect());
        let seat = with_worker(|worker| worker.map_or(0, |worker| worker.seat.index()));
        let limit = lists[seat % lists.len()].add(end);
        // The watchdog looks at the list under the same lock, which stands in for the full barrier.
        if earliest_end.include(nanos(end)) == Bound::Lowered {
            changed.notify_all(&*self.platform);
        }
        if !has_thread.load(Relaxed) && !has_thread.swap(true, Relaxed) && !self.start_watchdog() {
            // The next task tries again. Until then, only the tasks that ask learn of their limit.
            has_thread.store(false, Relaxed);
        }
        limit
    }

    #[cold]
    fn start_watchdog(&self) -> bool {
        let start = |pool: Arc<Shared>| self.launcher.start_helper("ctlpool-limits", move || watch(&pool));
        self.this.upgrade().is_some_and(start)
    }

    /// Call once the pool is tidying.
    pub(super) fn end_watchdog(&self) {
        fence(SeqCst);
        self.watchdog.changed.notify_all(&*self.platform);
    }
}

fn watch(pool: &Shared) {
    // A callback on this thread may drop the pool, which must then not wait for this thread.
    pool.host.id.adopt_thread();
    let (watchdog, clock) = (&pool.host.watchdog, &*pool.host.platform);
    let has_ended = || pool.state() > RunState::Stop;
    while !has_ended() {
        let (next, now) = (watchdog.earliest_end.get(), clock.now());
        if next <= nanos(now).min(NEVER - 1) {
            watchdog.lists().for_each(|list| list.interrupt_overdue(now));
            let earliest = || watchdog.lists().filter_map(|list| list.earliest_end()).min();
            watchdog.earliest_end.refresh(|| earliest().map_or(NEVER, nanos));
        } else {
            let deadline = (next != NEVER).then(|| Duration::from_nanos(next));
            watchdog
                .changed
                .wait_until(clock, deadline, || has_ended() || watchdog.earliest_end.get() < next);
        }
    }
}
