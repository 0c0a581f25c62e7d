//! What the current thread is to a pool.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::LocalKey;

use super::host::{Hosted, Shared};
use crate::engine::{SeatId, Submission, Ticket};
use crate::queue::{LaneOwner, Rank};
use crate::task::ThreadRef;

/// Numbers the pools of a process from 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PoolId(pub(super) usize);

impl PoolId {
    pub(super) fn next() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

pub(super) struct WorkerContext {
    pub(super) pool: Arc<Shared>,
    pub(super) seat: SeatId,
    pub(super) lane: LaneOwner,
}

thread_local! {
    static WORKER: ThreadRef<WorkerContext> = const { ThreadRef::new() };
    /// The pool that cannot finish terminating before this thread moves on. It outlasts the
    /// worker, for the sake of thread-local destructors.
    static PART_OF: Cell<Option<PoolId>> = const { Cell::new(None) };
}

/// Makes this thread a worker of `pool` until it retires.
pub(super) fn work(pool: Arc<Shared>, ticket: Ticket) {
    PART_OF.set(Some(pool.host.id));
    let worker = WorkerContext { seat: ticket.seat, lane: pool.host.store.adopt_lane(), pool };
    ThreadRef::lend(&WORKER, &worker, || worker.pool.run_worker(ticket, &worker.lane));
    worker.pool.host.store.disown_lane(worker.lane);
}

#[inline(always)]
pub(super) fn with_worker<R>(use_worker: impl FnOnce(Option<&WorkerContext>) -> R) -> R {
    ThreadRef::with(&WORKER, use_worker)
}

#[inline(always)]
pub(super) fn with_worker_of<R>(pool: &Shared, use_worker: impl FnOnce(Option<&WorkerContext>) -> R) -> R {
    with_worker(
        #[inline(always)]
        |worker| use_worker(worker.filter(|worker| std::ptr::eq(&*worker.pool, pool))),
    )
}

/// Describes a submission to `pool` from this thread.
#[inline(always)]
pub(super) fn with_submission<R>(
    pool: &Shared,
    rank: &Rank,
    submit: impl FnOnce(Submission<'_, Hosted>) -> R,
) -> R {
    with_worker_of(
        pool,
        #[inline(always)]
        |worker| submit(Submission { rank, local: worker.map(|worker| &worker.lane) }),
    )
}

/// Whether waiting for the pool to be idle or terminated would be waiting for this very thread.
pub(super) fn is_part_of(pool: &Shared) -> bool {
    let id = pool.host.id;
    PART_OF.get() == Some(id)
        || pool.host.launcher.is_starting_thread()
        || with_worker_of(pool, |worker| worker.is_some())
}

pub(super) fn as_part_of(pool: PoolId, run: impl FnOnce()) {
    with_value(&PART_OF, Some(pool), run);
}

/// Sets a thread-local for as long as `run` runs or unwinds.
#[inline]
pub(super) fn with_value<T: Copy, R>(
    key: &'static LocalKey<Cell<T>>,
    value: T,
    run: impl FnOnce() -> R,
) -> R {
    let _restore = scopeguard::guard(key.replace(value), |old| key.set(old));
    run()
}
