//! The thread that interrupts tasks at their time limits.
//!
//! It starts with the first task that has a limit, and ends with the pool. It sleeps until the
//! earliest limit that it knows of. A task that ends in time does not tell it so, and one that starts
//! wakes it only if its limit is earlier still. So a stream of short tasks costs it one wake-up for
//! each length of their limit, and an idle pool none.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::platform::{Platform, Signal};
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

    /// When a task that started at `start` reaches its limit: its `own`, or else the pool's, if any.
    #[inline]
    pub(super) fn end_of_limit(&self, own: Option<Duration>, start: Duration) -> Option<Duration> {
        let end = start.checked_add(own.or(self.pool_limit)?)?;
        (nanos(end) != NEVER).then_some(end)
    }

    /// Adds a limit to the list for `seat`. If there is no thread, `start_thread` is to start one that
    /// calls [`run`](Self::run), and say whether it has.
    pub(super) fn watch_until(
        &self,
        end: Duration,
        seat: usize,
        clock: &Arc<dyn Platform>,
        start_thread: impl FnOnce() -> bool,
    ) -> TimeLimit {
        let Self { lists, earliest_end, changed, has_thread, .. } = self;
        let new_list = |_| LimitList::new(Arc::clone(clock));
        let lists = lists.get_or_init(|| (0..LIMIT_LISTS).map(new_list).collect());
        let limit = lists[seat % lists.len()].add(end);
        // The watchdog looks at the list under the same lock, which stands in for the full barrier.
        if earliest_end.include(nanos(end)) == Bound::Lowered {
            changed.notify_all(&**clock);
        }
        if !has_thread.load(Relaxed) && !has_thread.swap(true, Relaxed) && !start_thread() {
            // The next task tries again. Until then, only the tasks that ask learn of their limit.
            has_thread.store(false, Relaxed);
        }
        limit
    }

    /// Call once the pool is tidying.
    pub(super) fn end(&self, clock: &dyn Platform) {
        fence(SeqCst);
        self.changed.notify_all(clock);
    }

    /// The loop of the thread.
    pub(super) fn run(&self, clock: &dyn Platform, has_ended: impl Fn() -> bool) {
        while !has_ended() {
            let (next, now) = (self.earliest_end.get(), clock.now());
            if next <= nanos(now).min(NEVER - 1) {
                self.lists().for_each(|list| list.interrupt_overdue(now));
                let earliest = || self.lists().filter_map(|list| list.earliest_end()).min();
                self.earliest_end.refresh(|| earliest().map_or(NEVER, nanos));
            } else {
                let deadline = (next != NEVER).then(|| Duration::from_nanos(next));
                self.changed.wait_until(clock, deadline, || has_ended() || self.earliest_end.get() < next);
            }
        }
    }
}
