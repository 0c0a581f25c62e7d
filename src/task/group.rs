//! Tasks that borrow from a stack frame, and the count that keeps the frame alive.
//!
//! A member is counted from when it is made until it has run. One that is dropped unrun goes back
//! to the frame's thread, and one that is leaked keeps that thread waiting, so no member outlives
//! the frame.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::Task;
use super::error::Payload;
use crate::platform::{Signal, StdPlatform};
use crate::sync::{
    AcqRel, Acquire, AtomicBool, AtomicUsize, Lock, Relaxed, Release, SeqCst, fence, fence_after_rmw,
};

pub(crate) struct Group {
    unfinished: CachePadded<AtomicUsize>,
    /// The group of the task that made this one. It outlives this one.
    parent: *const Group,
    /// Written under the lock of `leftovers`.
    has_orphans: AtomicBool,
    /// Set before the count of the member that panicked is released.
    has_panic: AtomicBool,
    leftovers: Lock<Leftovers>,
}

#[derive(Default)]
struct Leftovers {
    /// Members that the pool has dropped.
    orphans: Vec<Task>,
    panics: Vec<Payload>,
}

// SAFETY: the parent is only read, and is a `Group` too.
unsafe impl Sync for Group {}

thread_local! {
    static CURRENT: Cell<*const Group> = const { Cell::new(ptr::null()) };
}

/// A group may be gone the moment its count is zero, so its waiter sleeps on one of these.
fn signal_of(group: *const Group) -> &'static Signal {
    const COUNT: usize = 61;
    #[cfg(not(ctlpool_loom))]
    static SIGNALS: [Signal; COUNT] = [const { Signal::new() }; COUNT];
    #[cfg(ctlpool_loom)]
    loom::lazy_static!(static ref SIGNALS: [Signal; COUNT] = std::array::from_fn(|_| Signal::new()););
    &SIGNALS[if cfg!(ctlpool_loom) { 0 } else { group.addr() % COUNT }]
}

impl Group {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            unfinished: CachePadded::new(AtomicUsize::new(0)),
            parent: CURRENT.get(),
            has_orphans: AtomicBool::new(false),
            has_panic: AtomicBool::new(false),
            leftovers: Lock::new(Leftovers::default()),
        }
    }

    /// Makes a member.
    ///
    /// # Safety
    ///
    /// The group must stay where it is, and all that `closure` borrows must live, until
    /// `is_finished` has returned true after this call. The group must be finished before the code
    /// that made it returns.
    #[inline]
    pub(crate) unsafe fn member<F: FnOnce() + Send>(&self, closure: F) -> Task {
        self.unfinished.fetch_add(1, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { Task::from_member(Member { group: self, closure: MaybeUninit::new(closure) }) }
    }

    /// Acquires the effects of every member.
    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.unfinished.load(Acquire) == 0
    }

    /// Whether this group cannot finish before `task` has run.
    #[inline]
    pub(crate) fn waits_for(&self, task: &Task) -> bool {
        let mut group = task.group().unwrap_or(ptr::null());
        while !ptr::eq(group, self) && !group.is_null() {
            // SAFETY: a member keeps its group alive, and a group its parent.
            group = unsafe { (*group).parent };
        }
        !group.is_null()
    }

    /// Runs `code` as a part of this group, keeping its panic.
    #[inline]
    pub(crate) fn enter<R>(&self, code: impl FnOnce() -> R) -> Option<R> {
        // Loom's threads share the real thread's locals.
        let outer = CURRENT.replace(if cfg!(ctlpool_loom) { ptr::null() } else { self });
        let outcome = catch_unwind(AssertUnwindSafe(code));
        CURRENT.set(outer);
        outcome.map_err(|payload| self.keep_panic(payload)).ok()
    }

    #[cold]
    fn keep_panic(&self, payload: Payload) {
        self.leftovers.lock().panics.push(payload);
        self.has_panic.store(true, Relaxed);
    }

    /// The first panic and the later ones, for one call once the group is finished.
    #[inline]
    pub(crate) fn take_panics(&self) -> Option<(Payload, Vec<Payload>)> {
        self.has_panic.load(Relaxed).then(|| {
            let mut panics = std::mem::take(&mut self.leftovers.lock().panics);
            (panics.remove(0), panics)
        })
    }

    /// Takes a member that the pool has dropped, for the group's own thread to run.
    #[inline]
    pub(crate) fn take_orphan(&self) -> Option<Task> {
        self.has_orphans.load(Acquire).then(|| {
            let orphans = &mut self.leftovers.lock().orphans;
            self.has_orphans.store(orphans.len() > 1, Relaxed);
            orphans.pop()
        })?
    }

    /// Sleeps until the group is finished or has an orphan.
    pub(crate) fn wait(&self, deadline: Option<Duration>) {
        signal_of(self)
            .wait_until(&StdPlatform, deadline, || self.is_finished() || self.has_orphans.load(Acquire));
    }

    /// Takes one off the count, after which the group may be gone.
    ///
    /// # Safety
    ///
    /// The caller has a count of `group`.
    #[inline]
    unsafe fn release(group: *const Self) {
        // SAFETY: the caller's count keeps the group alive up to here.
        if unsafe { &(*group).unfinished }.fetch_sub(1, AcqRel) == 1 {
            fence_after_rmw();
            signal_of(group).notify_all(&StdPlatform);
        }
    }
}

/// A closure with a count of its group. `MaybeUninit` lets its borrows end while `run` still runs.
pub(super) struct Member<F: FnOnce() + Send> {
    pub(super) group: *const Group,
    closure: MaybeUninit<F>,
}

// SAFETY: the closure is `Send` and the group is `Sync`.
unsafe impl<F: FnOnce() + Send> Send for Member<F> {}

impl<F: FnOnce() + Send> Member<F> {
    #[inline]
    pub(super) fn run(self) {
        let this = ManuallyDrop::new(self);
        // SAFETY: our count keeps the group alive, and the closure is read once.
        unsafe {
            (*this.group).enter(|| this.closure.assume_init_read()());
            Group::release(this.group);
        }
    }
}

impl<F: FnOnce() + Send> Drop for Member<F> {
    fn drop(&mut self) {
        // SAFETY: our count keeps the group alive until the end, and the new member takes over the
        // closure under the same promise.
        unsafe {
            let group = &*self.group;
            let orphan = group.member(self.closure.assume_init_read());
            let mut leftovers = group.leftovers.lock();
            leftovers.orphans.push(orphan);
            group.has_orphans.store(true, Release);
            drop(leftovers);
            fence(SeqCst);
            signal_of(group).notify_all(&StdPlatform);
            Group::release(self.group);
        }
    }
}
