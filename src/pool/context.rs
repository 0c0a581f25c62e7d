//! What a thread knows while it is a worker, and the parts of a pool that depend on who calls them.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

use super::boards::Poster;
use super::factory::{self, Launcher};
use super::host::{Hosted, Shared};
use super::stack::{self, NestingRoom};
use super::states::States;
use crate::engine::{Awaited, Helping, Host, SeatId, Submission, Ticket};
use crate::queue::{LocalQueue, Rank};
use crate::task::{Owner, Parker, ThreadRef};

/// How much of a fresh stack is for nesting. Its pages cost nothing until they are used. Much more would
/// hold more frames than ThreadSanitizer can follow on one thread.
const FRESH_NESTING_BYTES: usize = 4 << 20;

pub(super) struct WorkerContext {
    pub(super) pool: Arc<Shared>,
    pub(super) seat: SeatId,
    pub(super) local: LocalQueue,
    /// The address of the newest scope that this worker has open on its pool. It is 0 if there is none.
    pub(super) innermost_scope: Cell<usize>,
    pub(super) poster: Poster,
    stack_size: usize,
    nesting_room: Cell<NestingRoom>,
}

thread_local! {
    static WORKER: ThreadRef<WorkerContext> = const { ThreadRef::new() };
}

impl WorkerContext {
    /// This worker, as the groups that it opens know it.
    #[inline]
    pub(super) fn as_owner(&self) -> Owner {
        Owner { pool: self.pool.host.id.0, queue: self.local.index() }
    }

    /// Whether the stack has room for a task inside the running one.
    #[inline]
    pub(super) fn can_nest(&self) -> bool {
        !self.nesting_room.get().is_used_up()
    }

    /// Whether the worker may run what it waits for at once, and not only as the last resort.
    #[inline]
    pub(super) fn may_run_on_join(&self) -> bool {
        self.pool.host.runs_on_join && self.can_nest()
    }

    /// Calls `run` on a stack that has room for nested tasks.
    #[inline]
    pub(super) fn with_room_to_nest(&self, run: impl FnOnce(&Self) + Send) {
        if self.can_nest() { run(self) } else { self.on_fresh_stack(run) }
    }

    /// Lets a new thread be this worker for the length of `run`, while this one sleeps.
    #[cold]
    #[inline(never)]
    fn on_fresh_stack(&self, run: impl FnOnce(&Self) + Send) {
        struct Lent<'a>(&'a WorkerContext);
        // SAFETY: a context is not `Sync` only because one thread at a time may use it. This thread
        // does nothing but start and join the other, and both of those order their accesses.
        unsafe impl Send for Lent<'_> {}

        let mut unrun = Some(run);
        let (lent, run) = (Lent(self), &mut unrun);
        let stand_in = move || {
            let Lent(worker) = { lent };
            worker.pool.host.id.adopt_thread();
            worker.nesting_room.set(NestingRoom::from_here(FRESH_NESTING_BYTES));
            States::keep_during(&worker.pool, || {
                ThreadRef::lend(&WORKER, Some(worker), || run.take().map(|run| run(worker)));
            });
        };
        let launcher = &self.pool.host.launcher;
        let task_bytes = launcher.stack_size().unwrap_or(0).max(self.stack_size);
        let mut builder = thread::Builder::new().stack_size(task_bytes.saturating_add(FRESH_NESTING_BYTES));
        if let Some(name) = thread::current().name() {
            builder = builder.name(name.to_owned());
        }
        let room = self.nesting_room.get();
        let ended =
            thread::scope(|threads| builder.spawn_scoped(threads, stand_in).map(|thread| thread.join()));
        self.nesting_room.set(room);
        if let Ok(Err(panic)) = ended {
            resume_unwind(panic);
        }
        // With no thread to be had, the rest of this stack is all that there is.
        unrun.into_iter().for_each(|run| run(self));
    }

    /// Waits for `awaited`, and returns false if the deadline came first. That is in real time.
    pub(super) fn wait_for(&self, awaited: &mut dyn Awaited, helping: Helping) -> bool {
        let host = &self.pool.host;
        let may_wait_for_timer = host.store.timers().is_some() && !matches!(helping, Helping::Never { .. });
        let parker = Parker::new(may_wait_for_timer.then(|| Arc::clone(&host.platform)));
        self.pool.wait_on_worker(self.seat, parker, helping, awaited)
    }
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
        |worker| submit(Submission::new(rank, worker.map(|worker| &worker.local))),
    )
}

/// Whether waiting for the pool to be idle or terminated would be waiting for this very thread.
pub(super) fn is_part_of(pool: &Shared) -> bool {
    // Where thread-locals are not native, as on Android and with MinGW, even those with no destructor
    // are reset while a thread exits. The user's destructors may therefore find ours empty.
    is_working_for(pool) || (cfg!(not(target_os = "linux")) && pool.host.launcher.is_exiting_thread())
}

/// As `is_part_of`, but it takes no lock, and may miss a thread that is exiting.
pub(super) fn is_working_for(pool: &Shared) -> bool {
    pool.host.id.has_this_thread()
        || pool.host.is_waiting_for_this_thread()
        || with_worker_of(pool, |worker| worker.is_some())
}

impl factory::Pool for Shared {
    fn launcher(&self) -> &Launcher {
        &self.host.launcher
    }

    /// Makes this thread a worker until it retires.
    fn work(self: Arc<Self>, ticket: Ticket) {
        self.host.id.adopt_thread();
        self.host.hooks.recorders.iter().for_each(|recorders| recorders.add_worker(ticket.seat));
        let stack_size = stack::size(self.host.launcher.stack_size());
        let worker = WorkerContext {
            seat: ticket.seat,
            local: self.host.store.adopt_local_queue(),
            innermost_scope: Cell::new(0),
            poster: Poster::new(&self.host.boards, ticket.seat),
            stack_size,
            nesting_room: Cell::new(NestingRoom::usual_share_of(stack_size)),
            pool: self,
        };
        States::keep_during(&worker.pool, || {
            ThreadRef::lend(&WORKER, Some(&worker), || worker.pool.run_worker(ticket, &worker.local));
        });
        worker.pool.host.store.disown_local_queue(worker.local);
    }

    fn abandon_worker(&self, ticket: Ticket) {
        self.abandon(ticket);
    }
}
