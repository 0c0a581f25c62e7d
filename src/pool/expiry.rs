//! Making room in a full queue by dropping the tasks that have passed their start deadline.
//!
//! A worker drops such a task when it reaches it. But when all workers are stuck, none does, and the
//! queue would refuse fresh work for the sake of work that will never run. So the submitter that
//! finds the queue full drops them.

use std::cell::Cell;
use std::time::Duration;

use super::host::Shared;
use super::identity::with_value;
use crate::engine::{Ending, Host, MOST_INLINE_DEPTH};
use crate::queue::{Bound, Standing, Store};
use crate::task::Task;

thread_local! {
    /// The destructor of an expired task may submit, and so come here again.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// No task that this thread could drop expires before this time.
pub(super) fn next_expiry(pool: &Shared) -> Option<Duration> {
    // A task that was handed off has its worker already.
    let may_drop = || !pool.host.queue.is_handoff() && DEPTH.get() < MOST_INLINE_DEPTH;
    pool.host.store.next_expiry().filter(|_| may_drop())
}

/// Drops the expired tasks, and returns whether a submitter that found the queue full should try again.
#[inline]
pub(super) fn drop_expired(pool: &Shared) -> bool {
    pool.host.store.has_had_deadlines() && make_room(pool)
}

#[cold]
fn make_room(pool: &Shared) -> bool {
    let mut has_dropped = false;
    if let Some(expiry) = next_expiry(pool)
        && let now = pool.host.platform.now()
        && now >= expiry
    {
        let remove = || {
            pool.host.store.remove_expired(now, |task| {
                has_dropped = true;
                expire(pool, task, now);
            })
        };
        if with_value(&DEPTH, DEPTH.get() + 1, remove) == Bound::Lowered {
            pool.announce_room_to_all();
        }
        pool.wake_if_needed();
    }
    // Another submitter may have dropped them since this one was refused.
    let places = pool.host.store.places();
    has_dropped || places.held() + places.booked_from(Standing::Ordinary) < places.limit()
}

/// Ends a task that has left the queue, just as a worker that found it late at `now` would.
fn expire(pool: &Shared, task: Task, now: Duration) {
    pool.after_removal();
    let (ending, receipt) = pool.host.end_overdue(task, now);
    if ending == Ending::Expired {
        pool.count_expired();
    }
    pool.host.resolve(receipt);
}
