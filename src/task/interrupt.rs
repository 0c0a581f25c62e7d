//! Telling a running task to stop, even in its sleep.
//!
//! Three things can *interrupt* a task: its handle, its time limit, and the stopping of its pool. The
//! task can ask each of them. To be told instead, it leaves a waker under each one's [`Source`] and then
//! asks. Whoever interrupts first makes the answer true and then takes the wakers, so none is missed.

use std::task::Waker;

use super::listeners::Registration;
pub(crate) use super::listeners::{Source, notify};
use super::{Hold, Home, Label, LimitEnd, ThreadRef, TimeLimit};

/// What a pool watches a task by. The tasks of its scopes share it.
#[derive(Default)]
pub(crate) struct Watch {
    pub(crate) label: Option<Label>,
    pub(crate) limit: Option<TimeLimit>,
    pub(crate) makers: Makers,
}

/// The tasks that an item of a map belongs to. What interrupts them interrupts it.
#[derive(Default)]
pub(crate) struct Makers {
    cells: Vec<Hold>,
    limits: Vec<LimitEnd>,
}

impl Watch {
    /// For work that belongs to the task on this thread, but may outlive it. `None` if that task has no
    /// handle and is not watched.
    pub(crate) fn inherited() -> Option<Self> {
        let cells = cells();
        with_watch(|watch| {
            let label = watch.and_then(|watch| watch.label.clone());
            let limits = watch.iter().flat_map(|watch| watch.limits()).cloned().collect();
            (watch.is_some() || !cells.is_empty()).then_some(Self {
                label,
                limit: None,
                makers: Makers { cells, limits },
            })
        })
    }

    pub(crate) fn is_timed_out(&self) -> bool {
        self.limits().any(LimitEnd::is_reached)
    }

    fn limits(&self) -> impl Iterator<Item = &LimitEnd> {
        self.limit.as_deref().into_iter().chain(&self.makers.limits)
    }
}

/// The cells whose handles can interrupt the task on this thread.
fn cells() -> Vec<Hold> {
    with_running(|own| {
        with_watch(|watch| {
            watch.iter().flat_map(|watch| &watch.makers.cells).chain(own).map(Hold::share).collect()
        })
    })
}

thread_local! {
    static RUNNING: ThreadRef<Hold> = const { ThreadRef::new() };
    static WATCH: ThreadRef<Watch> = const { ThreadRef::new() };
}

/// Runs code that belongs to the task of `cell`, and is told when that is cancelled.
#[inline]
pub(crate) fn while_running<R>(cell: Option<&Hold>, run: impl FnOnce() -> R) -> R {
    // Loom's threads share the real thread's locals.
    if cfg!(ctlpool_loom) { run() } else { ThreadRef::lend(&RUNNING, cell, run) }
}

#[inline]
pub(crate) fn with_running<R>(use_cell: impl FnOnce(Option<&Hold>) -> R) -> R {
    ThreadRef::with(&RUNNING, use_cell)
}

/// Runs code that belongs to the task of `watch`, and is told when that reaches its time limit.
#[inline]
pub(crate) fn while_watched<R>(watch: Option<&Watch>, run: impl FnOnce() -> R) -> R {
    if cfg!(ctlpool_loom) { run() } else { ThreadRef::lend(&WATCH, watch, run) }
}

#[inline]
pub(crate) fn with_watch<R>(use_watch: impl FnOnce(Option<&Watch>) -> R) -> R {
    ThreadRef::with(&WATCH, use_watch)
}

/// Whether the task on this thread has reached its time limit.
pub(crate) fn is_timed_out() -> bool {
    with_watch(|watch| watch.is_some_and(Watch::is_timed_out))
}

/// Whether the task on this thread was cancelled through its handle, or has reached its time limit.
pub(crate) fn is_interrupted() -> bool {
    with_running(|cell| cell.is_some_and(|cell| cell.is_interrupted()))
        || with_watch(|watch| {
            watch.is_some_and(|watch| watch.makers.cells.iter().any(|cell| cell.is_interrupted()))
        })
        || is_timed_out()
}

/// Has a waker woken when a task is interrupted, until this is dropped.
pub(crate) struct Listener {
    _registration: Registration,
    /// Cells are reused. This keeps another task from getting the address that we listen to.
    _cells: Vec<Hold>,
}

impl Listener {
    /// Listens for the task on this thread, which the stopping of either of the `pools` interrupts too.
    /// The caller then asks whether it has been interrupted already. The waker must not panic.
    pub(crate) fn new(pools: [Option<&dyn Home>; 2], waker: &Waker) -> Self {
        let cells = cells();
        let mut sources: Vec<_> = pools.into_iter().flatten().map(|pool| Source::at(pool)).collect();
        sources.extend(cells.iter().map(|cell| Source::at(&raw const **cell)));
        with_watch(|watch| {
            sources.extend(watch.iter().flat_map(|watch| watch.limits()).map(LimitEnd::source))
        });
        Self { _registration: Registration::new(sources, waker), _cells: cells }
    }

    /// Listens for one time limit. The caller then asks whether that has been reached.
    pub(super) fn for_limit(limit: &TimeLimit, waker: &Waker) -> Self {
        Self { _registration: Registration::new(vec![limit.source()], waker), _cells: Vec::new() }
    }
}
