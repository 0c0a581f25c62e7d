//! The soak's own account of what became of each task, and the user code that misbehaves.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;

use ctlpool::{Stats, Task};

use crate::common::fail;

pub fn one_in(chances: u32) -> bool {
    fastrand::u32(..chances) == 0
}

/// Panics now and then, unless that would abort.
pub fn misbehave(once_in: u32) {
    if one_in(once_in) && !thread::panicking() {
        fail("injected");
    }
}

/// A result or a panic's payload, whose destructor may panic.
pub struct Fuse;

impl Drop for Fuse {
    fn drop(&mut self) {
        misbehave(8);
    }
}

/// Runs `code`, which injected panics may cut short.
pub fn absorb(code: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(code)) {
        let _ = catch_unwind(AssertUnwindSafe(|| drop(payload)));
    }
}

/// Relaxed, so that it hides no missing barrier of the pool's.
#[derive(Debug, Default)]
pub struct Count(AtomicU64);

impl Count {
    /// Returns the count before.
    pub fn add(&self) -> u64 {
        self.0.fetch_add(1, Relaxed)
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub struct Ledger {
    pub made: Count,
    pub dropped: Count,
    pub ran: Count,
    /// Tasks that the pool gave back.
    pub returned: Count,
    /// Bodies that ran between the hooks, those of them that panicked, and those of caller-runs.
    pub on_worker: Count,
    pub panicked: Count,
    pub inline: Count,
    /// Polls between the hooks that left their future unfinished.
    pub suspensions: Count,
    pub series: Count,
    /// The most tasks that the pool may have counted beside those with tokens.
    pub unseen: Count,
    pub states_made: Count,
    pub states_dropped: Count,
    pub before_hooks: Count,
    pub after_hooks: Count,
    pub terminations: Count,
    pub threads_started: Count,
    pub threads_exited: Count,
}

thread_local! {
    /// The before-hook has run, and its task has not begun.
    static IS_ANNOUNCED: Cell<bool> = const { Cell::new(false) };
}

impl Ledger {
    pub fn announce_task(&self) {
        self.before_hooks.add();
        IS_ANNOUNCED.set(true);
    }

    /// Returns whether a worker runs this body as its task.
    pub fn begin_body(&self) -> bool {
        IS_ANNOUNCED.replace(false).then(|| self.on_worker.add()).is_some()
    }

    pub fn end_body(&self, is_on_worker: bool) {
        if one_in(24) {
            is_on_worker.then(|| self.panicked.add());
            resume_unwind(Box::new(Fuse));
        }
    }

    pub fn take_back(&self, task: Task) {
        self.returned.add();
        absorb(|| drop(task));
    }

    /// Compares this account with that of a pool that has terminated.
    pub fn audit(&self, stats: Stats) {
        let check = |holds: bool, promise: &str| assert!(holds, "{promise}: {self:#?} {stats:#?}");
        // A series has a last task that no body sees, or none.
        let agrees = |theirs: u64, ours: &Count| {
            (ours.get()..=ours.get() + self.series.get() + self.unseen.get()).contains(&theirs)
        };
        let fates = self.ran.get() + self.returned.get() + stats.cancelled + stats.discarded;
        check(agrees(fates, &self.made), "each task has one fate");
        let steps = stats.completed + self.suspensions.get();
        check(agrees(steps, &self.on_worker), "`completed` is exact");
        check(stats.panicked == self.panicked.get(), "`panicked` is exact");
        check(stats.ran_inline == self.inline.get(), "`ran_inline` is exact");
        check([self.before_hooks.get(), self.after_hooks.get()] == [steps; 2], "hooks pair up");
        check((stats.threads, stats.active, stats.queued) == (0, 0, 0), "the gauges are at zero");
        check(self.terminations.get() == 1, "the pool terminates once");
        check(self.threads_exited.get() == self.threads_started.get(), "every thread has exited");
        check(self.dropped.get() == self.made.get(), "captures are dropped once");
    }
}

/// What became of one task.
#[derive(Default)]
pub struct Fate {
    pub has_run: AtomicBool,
    pub is_dropped: AtomicBool,
}

/// What every task captures. Dropped unrun, it may panic.
pub struct Token {
    ledger: Arc<Ledger>,
    pub fate: Arc<Fate>,
}

impl Token {
    pub fn new(ledger: &Arc<Ledger>) -> Self {
        ledger.made.add();
        Self { ledger: ledger.clone(), fate: Arc::default() }
    }

    pub fn redeem(self) {
        assert!(!self.fate.has_run.swap(true, Relaxed), "a task ran twice");
        self.ledger.ran.add();
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        assert!(!self.fate.is_dropped.swap(true, Relaxed), "captures were dropped twice");
        self.ledger.dropped.add();
        if !self.fate.has_run.load(Relaxed) {
            misbehave(8);
        }
    }
}
