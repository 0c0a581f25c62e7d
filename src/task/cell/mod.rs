//! The cell that a task and its handle share: first the closure, then its outcome.
//!
//! `state.rs` decides who may touch each field. The types here turn its answers into ownership.

#![allow(unsafe_code)]

mod blocking;
mod cache;
mod future;
mod link;
mod list;
mod lookup;
mod receiver;
mod record;
mod stub;
mod suspended;

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::{Arc, Weak};
use std::task::Waker;

use super::error::{Failure, Panic};
use super::state::{Fate, Snapshot, State};
use super::storage::Storage;
use super::{Location, PanicHook};
use crate::sync::{AcqRel, Acquire, AtomicUsize, Release, UnsafeCell};

pub(crate) use cache::release_cached_cells;
pub(super) use future::track_future;
pub(crate) use future::{Polled, Polling, Suspension};
pub(crate) use lookup::{Observer, Whereabouts};
pub(super) use receiver::Receiver;
pub(crate) use record::Record;
pub(crate) use stub::{Claim, Receipt, Stub};
pub(crate) use suspended::SuspendedFutures;

/// The pool that holds a task, as its handle sees it.
pub(crate) trait Home: Send + Sync {
    /// Counts a cancelled task and frees its queue place.
    fn cancel(&self, task: &Hold);

    fn panic_hook(&self) -> Option<PanicHook>;

    /// Queues the step of a future that has been woken.
    fn resume(&self, _step: Stub) {}

    /// As `resume`, if this thread knows the future's home. That spares counting a reference to it.
    fn resume_here(step: Stub) -> Result<(), Stub>
    where
        Self: Sized,
    {
        Err(step)
    }

    /// Sees that a future that has started and has been told to stop ends soon. Returns true if it has.
    fn cancel_future(&self, future: &Hold) -> bool {
        future.wake_future().into_iter().for_each(|step| self.resume(step));
        false
    }

    /// Whether the pool has told its running tasks to stop.
    fn is_stopped(&self) -> bool {
        false
    }

    /// Whether a thread that waits for a task may spin before it sleeps.
    fn allows_spinning(&self) -> bool {
        false
    }
}

/// Who has the handle of a cell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A user, who wants the result.
    Result,
    /// A scope, which only wants to find its task again. The pool must never hand that task out.
    Scope,
    /// As `Result`, where the value in the cell is a `Result<T, Failure>`.
    Fallible,
    /// A user, who wants the result of a task that may have to wait for its key outside the queue.
    Keyed,
    /// A user, who wants the result of the future behind the cell.
    Future,
}

type Content = Storage<8>;

struct Table {
    /// Replaces the closure by its value.
    run: unsafe fn(&mut Content),
    drop_closure: unsafe fn(&mut Content),
    drop_value: unsafe fn(&mut Content),
}

/// # Safety
///
/// `content` holds an `F`. It holds a `T` afterwards, or nothing after a panic.
unsafe fn run_as<F: FnOnce() -> T, T>(content: &mut Content) {
    // SAFETY: the caller's promise.
    let closure = unsafe { content.take::<F>() };
    content.put(closure());
}

/// # Safety
///
/// `content` holds a `T`, which the handle has not taken.
unsafe fn drop_value_as<T>(content: &mut Content) {
    super::unpolled::warn_if_future::<T>();
    // SAFETY: the caller's promise.
    unsafe { content.drop_as::<T>() }
}

/// The fields that a worker touches come first, so that they span few cache lines.
#[repr(C)]
pub(crate) struct Cell {
    state: State,
    purpose: Purpose,
    /// A copy of the answer of the first home, which spares a waiter the look-up.
    allows_spinning: bool,
    location: AtomicUsize,
    table: &'static Table,
    content: UnsafeCell<Content>,
    waker: UnsafeCell<Option<Waker>>,
    /// Kept when the cell is reused, which saves counting references to the same pool.
    home: UnsafeCell<Weak<dyn Home>>,
}

// SAFETY: the state gives each field one user at a time, or readers only. The content is `Send`.
unsafe impl Sync for Cell {}

impl Cell {
    #[inline]
    pub(crate) fn location(&self) -> Location {
        Location::from_word(self.location.load(Acquire))
    }

    #[inline]
    pub(crate) fn set_location(&self, location: Location) {
        self.location.store(location.to_word(), Release);
    }

    /// Settles the race between a worker and the handle for a task in a deque. The winner frees
    /// its queue place.
    pub(crate) fn leave_deque(&self, to: Location) -> bool {
        self.location.compare_exchange(Location::Deque.to_word(), to.to_word(), AcqRel, Acquire).is_ok()
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.state.load().is_pending()
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.state.load().fate().is_some()
    }

    /// Tells it from every other cell that is alive.
    pub(crate) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Whether the task can be in a pool and unfinished, yet neither queued nor running.
    pub(crate) fn may_wait_outside_queue(&self) -> bool {
        matches!(self.purpose, Purpose::Keyed | Purpose::Future)
    }

    pub(super) fn is_scoped(&self) -> bool {
        self.purpose == Purpose::Scope
    }

    #[inline]
    pub(crate) fn is_future(&self) -> bool {
        self.purpose == Purpose::Future
    }

    /// Whether this is a future that has been polled and has not ended.
    #[inline]
    pub(crate) fn is_started_future(&self) -> bool {
        self.is_future() && self.state.load().is_claimed()
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.state.load().is_interrupted()
    }

    /// # Safety
    ///
    /// Nobody may change the home meanwhile.
    unsafe fn home(&self) -> Option<Arc<dyn Home>> {
        // SAFETY: the caller's promise.
        self.home.with(|home| unsafe { &*home }.upgrade())
    }

    /// # Safety
    ///
    /// Nobody may change the home meanwhile.
    unsafe fn has_home<H>(&self, pool: &H) -> bool {
        // SAFETY: the caller's promise.
        self.home.with(|home| std::ptr::addr_eq(unsafe { &*home }.as_ptr(), pool))
    }

    /// # Safety
    ///
    /// Nobody else may use the home meanwhile.
    #[inline]
    unsafe fn set_home<H: Home + 'static>(&self, pool: Option<&Arc<H>>) {
        self.home.with_mut(|home| {
            // SAFETY: the caller's promise.
            let home = unsafe { &mut *home };
            if pool.is_none_or(|pool| !std::ptr::addr_eq(home.as_ptr(), Arc::as_ptr(pool))) {
                *home = pool.map_or_else(Weak::<H>::new, Arc::downgrade);
            }
        });
    }

    /// # Safety
    ///
    /// The caller owns the content.
    #[inline]
    unsafe fn with_content<R>(&self, use_content: impl FnOnce(&mut Content) -> R) -> R {
        // SAFETY: the caller's promise.
        self.content.with_mut(|content| use_content(unsafe { &mut *content }))
    }

    /// # Safety
    ///
    /// The caller owns the content, which is the closure.
    unsafe fn drop_closure(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.with_content(|content| (self.table.drop_closure)(content)) }
    }

    /// # Safety
    ///
    /// The caller has ended the task while it was awaited, and calls this once.
    unsafe fn wake(&self) {
        // SAFETY: the caller's promise.
        self.waker.with(|waker| unsafe { &*waker }.iter().for_each(Waker::wake_by_ref));
        // SAFETY: as above.
        drop(unsafe { self.release_waker() });
    }

    /// Returns the waker once nobody needs it. A tombstone can keep the cell for long, and a waker that
    /// stayed in it would keep a future from being discarded that nothing else can wake.
    ///
    /// # Safety
    ///
    /// The waker is published, and the caller is the handle or has ended the task. It is done with the waker.
    unsafe fn release_waker(&self) -> Option<Waker> {
        // SAFETY: the other of the two is done with it as well.
        self.state.release_waker().then(|| self.waker.with_mut(|waker| unsafe { (*waker).take() }))?
    }
}

/// One count of the cell's holders.
pub(crate) struct Hold(NonNull<Cell>);

// SAFETY: the cell is `Sync`, and all that it holds is `Send`.
unsafe impl Send for Hold {}
// SAFETY: as above.
unsafe impl Sync for Hold {}

impl Hold {
    #[inline]
    fn as_ptr(&self) -> NonNull<Cell> {
        self.0
    }

    /// Another stub for a task whose first one stays behind as a tombstone.
    pub(crate) fn new_stub(&self) -> Stub {
        Stub(self.share())
    }

    /// Another count of the same cell.
    pub(in crate::task) fn share(&self) -> Self {
        self.state.hold();
        Self(self.0)
    }

    /// Returns the cell and its final state to the last holder.
    ///
    /// # Safety
    ///
    /// The hold is neither used nor dropped afterwards.
    #[inline]
    unsafe fn let_go(&self) -> Option<(Unshared, Snapshot)> {
        self.state.let_go().map(|last| (Unshared(self.0), last))
    }
}

/// A cell that has no holder left. Dropping this frees it.
struct Unshared(NonNull<Cell>);

impl Unshared {
    /// Keeps the cell for this thread's next submission, unless it was made to fit a future.
    #[inline]
    fn recycle(self) {
        if !self.is_future() {
            // SAFETY: such a cell came from a box, and `self` is not dropped.
            cache::keep(unsafe { Box::from_raw(ManuallyDrop::new(self).0.as_ptr()) });
        }
    }
}

impl Deref for Unshared {
    type Target = Cell;

    #[inline]
    fn deref(&self) -> &Cell {
        // SAFETY: the cell is ours.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Unshared {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the cell is ours, and its purpose says how it was allocated.
        unsafe { if self.is_future() { future::free(self.0) } else { drop(Box::from_raw(self.0.as_ptr())) } }
    }
}

impl Deref for Hold {
    type Target = Cell;

    #[inline]
    fn deref(&self) -> &Cell {
        // SAFETY: the cell lives while it has a holder.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Hold {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the end of the hold.
        if let Some((cell, last)) = unsafe { self.let_go() } {
            drop(emptied(cell, last));
        }
    }
}

/// Drops the outcome and the waker, if the handle has left them in the cell.
#[inline]
fn emptied(cell: Unshared, last: Snapshot) -> Unshared {
    // SAFETY: the cell is ours alone, and the fate says what the content is.
    unsafe {
        match last.uncollected() {
            Some(Fate::Returned) => cell.with_content(|content| (cell.table.drop_value)(content)),
            Some(Fate::Panicked) => cell.with_content(|content| content.drop_as::<Panic>()),
            _ => {}
        }
        if last.is_awaited() {
            drop(cell.waker.with_mut(|waker| (*waker).take()));
        }
    }
    cell
}

/// Makes a cell for `closure`, bound to `home`.
#[inline]
pub(super) fn track<H, F, T>(home: Option<&Arc<H>>, purpose: Purpose, closure: F) -> (Stub, Receiver<T>)
where
    H: Home + 'static,
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: nothing is borrowed.
    unsafe { track_borrowing(home, purpose, closure) }
}

/// As `track`, for a closure whose failure its handle is to give as an error.
#[inline]
pub(super) fn track_fallible<H, F, T>(home: &Arc<H>, closure: F) -> (Stub, Receiver<T>)
where
    H: Home + 'static,
    F: FnOnce() -> Result<T, Failure> + Send + 'static,
    T: Send + 'static,
{
    let (stub, receiver) = track(Some(home), Purpose::Fallible, closure);
    // The hold moves to a receiver of the other type. The purpose tells that one what the value is.
    (stub, Receiver::new(Hold(Hold::as_ptr(&ManuallyDrop::new(receiver).hold))))
}

/// # Safety
///
/// What `F` and `T` borrow must live until the receiver has collected the outcome.
#[inline]
pub(super) unsafe fn track_borrowing<H, F, T>(
    home: Option<&Arc<H>>,
    purpose: Purpose,
    closure: F,
) -> (Stub, Receiver<T>)
where
    H: Home + 'static,
    F: FnOnce() -> T + Send,
    T: Send,
{
    let table = const {
        &Table { run: run_as::<F, T>, drop_closure: Content::drop_as::<F>, drop_value: drop_value_as::<T> }
    };
    let allows_spinning = home.is_some_and(|home| home.allows_spinning());
    let fresh = || Cell {
        state: State::new(),
        purpose,
        allows_spinning,
        location: AtomicUsize::new(0),
        table,
        content: UnsafeCell::new(Content::empty()),
        waker: UnsafeCell::new(None),
        home: UnsafeCell::new(Weak::<H>::new()),
    };
    let mut cell = cache::take().unwrap_or_else(|| Box::new(fresh()));
    (cell.table, cell.purpose, cell.allows_spinning) = (table, purpose, allows_spinning);
    cell.state.reset();
    cell.set_location(Location::Nowhere);
    // SAFETY: the box is ours alone.
    unsafe {
        cell.set_home(home);
        cell.with_content(|content| content.put(closure));
    }
    let cell = NonNull::from(Box::leak(cell));
    (Stub(Hold(cell)), Receiver::new(Hold(cell)))
}
