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
    let earliest = next_in_queue(pool).into_iter().chain(pool.next_waiting_expiry()).min();
    earliest.filter(|_| DEPTH.get() < MOST_INLINE_DEPTH)
}

fn next_in_queue(pool: &Shared) -> Option<Duration> {
    // A task that was handed off has its worker already.
    pool.host.store.next_expiry().filter(|_| !pool.is_all_handed_off())
}

/// Drops the expired tasks, and returns whether a submitter that found the queue full should try again.
#[inline]
pub(super) fn drop_expired(pool: &Shared) -> bool {
    (pool.host.store.has_had_deadlines() || pool.next_waiting_expiry().is_some()) && make_room(pool)
}

#[cold]
fn make_room(pool: &Shared) -> bool {
    let mut has_dropped = false;
    if let Some(expiry) = next_expiry(pool)
        && let now = pool.host.platform.now()
        && now >= expiry
    {
        let remove = || {
            for task in pool.take_expired_from_rooms(now) {
                has_dropped = true;
                expire(pool, task, now);
            }
            if next_in_queue(pool).is_none_or(|expiry| now < expiry) {
                return Bound::NotLowered;
            }
            pool.host.store.remove_expired(now, |task| {
                has_dropped = true;
                pool.after_removal();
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
    let has_room = places.held() + places.booked_from(Standing::Ordinary) < places.limit();
    has_dropped || (has_room && !pool.host.queue.is_handoff())
}

/// Ends a task that has left the queue, just as a worker that found it late at `now` would.
fn expire(pool: &Shared, task: Task, now: Duration) {
    let (ending, receipt) = pool.host.end_overdue(task, now);
    if ending == Ending::Expired {
        pool.count_expired();
    }
    pool.host.resolve(receipt);
}
