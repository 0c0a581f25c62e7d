//! Telling a running task to stop, even in its sleep.
//!
//! Three things can *interrupt* a task: its handle, its time limit, and the stopping of its pool. The
//! task can ask each of them. To be told instead, it leaves a waker under each one's [`Source`] and then
//! asks. Whoever interrupts first makes the answer true and then takes the wakers, so none is missed.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;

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
pub(super) fn with_running<R>(use_cell: impl FnOnce(Option<&Hold>) -> R) -> R {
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

/// Something that can interrupt a task.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    /// The address of a cell or a pool.
    Address(usize),
    TimeLimit {
        list: usize,
        serial: u64,
    },
}

impl Source {
    pub(crate) fn at<T: ?Sized>(cell_or_pool: *const T) -> Self {
        Self::Address(cell_or_pool.addr())
    }
}

struct Listeners {
    /// By source, and the number of the listener.
    wakers: BTreeMap<(Source, u64), Waker>,
    last_number: u64,
}

fn listeners() -> MutexGuard<'static, Listeners> {
    static LISTENERS: Mutex<Listeners> = Mutex::new(Listeners { wakers: BTreeMap::new(), last_number: 0 });
    LISTENERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Wakes those who listen to `source`, which has just interrupted its tasks.
pub(crate) fn notify(source: Source) {
    let keys = (source, 0)..=(source, u64::MAX);
    // A waker may run a user's callback, so it is woken outside the lock.
    let wakers: Vec<_> = listeners().wakers.range(keys).map(|(_, waker)| waker.clone()).collect();
    wakers.into_iter().for_each(Waker::wake);
}

/// Has a waker woken when a task is interrupted, until this is dropped.
pub(crate) struct Listener {
    sources: Vec<Source>,
    number: u64,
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
        Self::register(sources, cells, waker)
    }

    /// Listens for one time limit. The caller then asks whether that has been reached.
    pub(super) fn for_limit(limit: &TimeLimit, waker: &Waker) -> Self {
        Self::register(vec![limit.source()], Vec::new(), waker)
    }

    fn register(sources: Vec<Source>, cells: Vec<Hold>, waker: &Waker) -> Self {
        let mut listeners = listeners();
        listeners.last_number += 1;
        let number = listeners.last_number;
        listeners.wakers.extend(sources.iter().map(|&source| ((source, number), waker.clone())));
        Self { sources, number, _cells: cells }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut listeners = listeners();
        let wakers: Vec<_> =
            self.sources.iter().map(|&source| listeners.wakers.remove(&(source, self.number))).collect();
        drop(listeners);
        drop(wakers);
    }
}
