//! What the engine calls on a `ThreadPool`: running a task, starting a thread, and telling of events.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::hooks::Nesting;
use super::host::{GrowingRows, Hosted, Shared};
use super::identity::with_value;
use super::stack::NestingRoom;
use super::{boards, expiry, factory, nested};
use crate::engine::{Ending, Help, Host, MOST_INLINE_DEPTH, Ticket};
use crate::platform::Platform;
use crate::queue::HeapStore;
use crate::task::{Receipt, Task, interrupt};

impl Hosted {
    /// Runs a task between the hooks, and leaves it empty.
    #[inline(always)]
    pub(super) fn run_task(&self, task: &mut Task, nesting: Nesting) -> (Ending, Option<Receipt>) {
        match nesting {
            // With `|`, the two tests can share one branch.
            Nesting::TopLevel if boards::is_post_due() | task.is_future_or_noted() => self.post_and_run(task),
            Nesting::TopLevel => self.hooks.run(task, nesting.into()),
            Nesting::Nested if task.is_future() => self.run_step(task.take(), nesting),
            Nesting::Nested if task.has_notes() => self.run_noted(task.take(), nesting),
            // The outer task's time limit is not this one's.
            Nesting::Nested => interrupt::while_watched(None, || self.hooks.run(task, nesting.into())),
        }
    }

    #[cold]
    fn wake_first_waiter(&self) {
        self.room_waiters.first().into_iter().for_each(|waker| self.wake(waker));
    }

    #[cold]
    fn wake(&self, waker: Waker) {
        self.hooks.contain(|| waker.wake());
    }
}

/// Any thread may submit, and the size of its stack is not known. This much is small beside most.
const INLINE_STACK_BYTES: usize = 256 << 10;

thread_local! {
    /// How many tasks this thread is running for want of room in a pool, and where their stack ends.
    static INLINE_RUNS: Cell<Option<(u32, NestingRoom)>> = const { Cell::new(None) };
}

/// Whether this thread is inside a task that a caller-runs policy gave it.
pub(super) fn is_running_inline() -> bool {
    INLINE_RUNS.get().is_some()
}

impl Host for Hosted {
    type Platform = dyn Platform;
    type Store = HeapStore;
    type Rows = GrowingRows;
    type Receipt = Option<Receipt>;

    #[inline]
    fn platform(&self) -> &dyn Platform {
        &*self.platform
    }

    #[inline]
    fn real_time(&self) -> &dyn Platform {
        &crate::StdPlatform
    }

    #[inline]
    fn store(&self) -> &HeapStore {
        &self.store
    }

    #[inline]
    fn rows(&self) -> &GrowingRows {
        &self.rows
    }

    fn start_thread(&self, ticket: Ticket) -> bool {
        self.this.upgrade().is_some_and(|pool| factory::start(pool, ticket))
    }

    #[inline]
    fn most_spinners(&self) -> usize {
        self.most_spinners
    }

    fn is_starting_thread(&self) -> bool {
        self.launcher.is_starting_thread()
    }

    fn is_waiting_for_this_thread(&self) -> bool {
        self.is_starting_thread() || self.id.is_key_held_here()
    }

    #[inline(always)]
    fn is_forked(&self) -> bool {
        self.launcher.is_forked()
    }

    #[inline]
    fn wake_clock(&self) -> Option<Duration> {
        Some(crate::platform::real_time::precise())
    }

    fn start_error(&self) -> Option<Arc<std::io::Error>> {
        self.launcher.last_error()
    }

    #[inline(always)]
    fn run(&self, task: &mut Task) -> (Ending, Option<Receipt>) {
        self.run_task(task, Nesting::TopLevel)
    }

    #[inline]
    fn resolve(&self, receipt: Option<Receipt>) {
        if let Some(receipt) = receipt {
            // This may wake a user's waker, or drop a value that nobody waits for.
            self.hooks.contain(|| drop(receipt));
        }
    }

    #[inline]
    fn run_inline(&self, run: impl FnOnce()) -> bool {
        let (depth, room) =
            INLINE_RUNS.get().unwrap_or_else(|| (0, NestingRoom::from_here(INLINE_STACK_BYTES)));
        let may_nest = depth < MOST_INLINE_DEPTH && !room.is_used_up();
        may_nest.then(|| with_value(&INLINE_RUNS, Some((depth + 1, room)), run)).is_some()
    }

    #[inline]
    fn run_on_caller(&self, task: &mut Task) {
        if task.has_notes() { self.run_noted_on_caller(task.take()) } else { task.run_in_place() }
    }

    #[inline]
    fn discard(&self, task: &mut Task) {
        self.hooks.contain(|| task.clear());
    }

    #[inline]
    fn drop_expired(pool: &Shared) -> bool {
        expiry::drop_expired(pool)
    }

    fn next_expiry(pool: &Shared) -> Option<Duration> {
        expiry::next_expiry(pool)
    }

    fn run_next_nested(&self) -> Help {
        nested::run_next_nested()
    }

    #[inline(always)]
    fn on_room(&self) {
        if self.room_waiters.is_armed() {
            self.wake_first_waiter();
        }
    }

    #[inline]
    fn on_sleep(&self) {
        boards::post_next_task();
    }

    fn on_close(&self) {
        let keyed = self.this.upgrade().map(|pool| pool.take_waiting_room_wakers());
        keyed.into_iter().flatten().for_each(|waker| self.wake(waker));
        self.room_waiters.all().into_iter().for_each(|waker| self.wake(waker));
    }

    fn on_terminated(&self) {
        self.termination_waiters.all().into_iter().for_each(|waker| self.wake(waker));
    }

    fn on_stop(&self) {
        interrupt::notify(interrupt::Source::at(self.this.as_ptr()));
    }

    fn on_tidying(&self) {
        self.watchdog.end(&*self.platform);
        self.id.borrow_thread(|| self.hooks.terminated());
    }
}
