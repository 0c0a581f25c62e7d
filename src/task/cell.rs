//! The cell that a task and its handle share: first the closure, then its outcome.
//!
//! `state.rs` decides who may touch each field. The types here turn its answers into ownership.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::{Arc, Weak};
use std::task::Waker;

use super::error::Panic;
use super::state::{Cancel, Fate, Settled, Snapshot, State};
use super::storage::Storage;
use super::{JoinError, PanicHook, Place, interrupt, report_panic};
use crate::sync::{AcqRel, Acquire, AtomicUsize, Release, UnsafeCell, prefetch};

/// The pool that holds a task, as its handle sees it.
pub(crate) trait Home: Send + Sync {
    /// Counts a cancelled task and frees its queue place.
    fn cancel(&self, task: &Hold);

    fn panic_hook(&self) -> Option<PanicHook>;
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

/// With a closure and a value of up to 32 bytes, a worker touches only the first cache line.
#[repr(C, align(64))]
pub(crate) struct Cell {
    state: State,
    place: AtomicUsize,
    table: &'static Table,
    /// The address of a cell that the submitter was to use soon after this one. It is only prefetched.
    later: usize,
    content: UnsafeCell<Content>,
    waker: UnsafeCell<Option<Waker>>,
    /// Kept when the cell is reused, which saves counting references to the same pool.
    home: UnsafeCell<Weak<dyn Home>>,
}

// SAFETY: the state gives each field one user at a time, or readers only. The content is `Send`.
unsafe impl Sync for Cell {}

impl Cell {
    #[inline]
    pub(crate) fn place(&self) -> Place {
        Place::from_word(self.place.load(Acquire))
    }

    #[inline]
    pub(crate) fn set_place(&self, place: Place) {
        self.place.store(place.to_word(), Release);
    }

    /// Settles the race between a worker and the handle for a task in a deque. The winner frees
    /// its queue place.
    pub(crate) fn leave_lane(&self, to: Place) -> bool {
        self.place.compare_exchange(Place::Lane.to_word(), to.to_word(), AcqRel, Acquire).is_ok()
    }

    /// In a batch, the thread that is at this cell soon gets to that one.
    #[inline]
    fn prefetch_later(&self) {
        prefetch(std::ptr::without_provenance::<Self>(self.later));
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.state.load().is_pending()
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
    /// The task ended while it was awaited, so the waker is only read from here on.
    unsafe fn wake(&self) {
        // SAFETY: the caller's promise.
        self.waker.with(|waker| unsafe { &*waker }.iter().for_each(Waker::wake_by_ref));
    }
}

const PREFETCH_AHEAD: usize = 6;

/// Enough for the usual batch of results, at 128 bytes each.
const MOST_SPARE_CELLS: usize = if cfg!(ctlpool_loom) { 0 } else { 1024 };

thread_local! {
    #[expect(clippy::vec_box, reason = "cells are handed out by address")]
    static SPARE_CELLS: RefCell<Vec<Box<Cell>>> = const { RefCell::new(Vec::new()) };
}

/// A spare cell, and the address of the one that is due a few submissions later.
#[inline]
fn take_spare_cell() -> (Option<Box<Cell>>, usize) {
    let take = |spare: &RefCell<Vec<Box<Cell>>>| {
        let mut spare = spare.borrow_mut();
        let later = spare.get(spare.len().wrapping_sub(PREFETCH_AHEAD));
        let later = later.map_or(0, |cell| std::ptr::from_ref::<Cell>(cell).addr());
        (spare.pop(), later)
    };
    SPARE_CELLS.try_with(take).unwrap_or_default()
}

/// Gives this thread's spare cells back to the allocator.
pub(super) fn release_spare_cells() {
    let _ = SPARE_CELLS.try_with(RefCell::take);
}

/// One count of the cell's holders.
pub(crate) struct Hold(NonNull<Cell>);

// SAFETY: the cell is `Sync`, and all that it holds is `Send`.
unsafe impl Send for Hold {}
// SAFETY: as above.
unsafe impl Sync for Hold {}

impl Hold {
    /// Another stub for a task whose first one stays behind as a husk.
    pub(crate) fn new_stub(&self) -> Stub {
        self.state.hold();
        Stub(Self(self.0))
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
        if let Some(last) = self.state.let_go() {
            // SAFETY: the cell came from a box, and we were its last holder.
            recycle(unsafe { Box::from_raw(self.0.as_ptr()) }, last);
        }
    }
}

#[inline]
fn recycle(cell: Box<Cell>, last: Snapshot) {
    // SAFETY: the box is ours alone, and the fate says what the content is.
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
    let _ = SPARE_CELLS.try_with(|spare| {
        let mut spare = spare.borrow_mut();
        if spare.len() < MOST_SPARE_CELLS {
            spare.push(cell);
        }
    });
}

/// Makes a cell for `closure`, bound to `home`.
#[inline]
pub(super) fn track<H, F, T>(home: Option<&Arc<H>>, closure: F) -> (Stub, Receiver<T>)
where
    H: Home + 'static,
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let table = const {
        &Table { run: run_as::<F, T>, drop_closure: Content::drop_as::<F>, drop_value: Content::drop_as::<T> }
    };
    let (spare, later) = take_spare_cell();
    let mut cell = spare.unwrap_or_else(|| {
        Box::new(Cell {
            state: State::new(),
            place: AtomicUsize::new(0),
            table,
            later,
            content: UnsafeCell::new(Content::empty()),
            waker: UnsafeCell::new(None),
            home: UnsafeCell::new(Weak::<H>::new()),
        })
    });
    (cell.table, cell.later) = (table, later);
    cell.state.reset();
    cell.set_place(Place::Nowhere);
    // SAFETY: the box is ours alone.
    unsafe {
        cell.set_home(home);
        cell.with_content(|content| content.put(closure));
    }
    let cell = NonNull::from(Box::leak(cell));
    (Stub(Hold(cell)), Receiver { hold: Hold(cell), value: PhantomData })
}

/// The side of a cell that goes through the queue. Dropping it discards a pending task.
pub(crate) struct Stub(Hold);

impl Deref for Stub {
    type Target = Cell;

    #[inline]
    fn deref(&self) -> &Cell {
        &self.0
    }
}

impl Stub {
    /// Takes the right to run the task, unless it was cancelled.
    #[inline]
    pub(crate) fn claim(self) -> Option<Claim> {
        let hold = self.into_hold();
        hold.prefetch_later();
        hold.state.claim().then(|| Claim(Receipt { hold: ManuallyDrop::new(hold), fate: Fate::Discarded }))
    }

    /// Drops a husk, leaving the task to the stub that replaced it.
    pub(crate) fn into_hold(self) -> Hold {
        Hold(ManuallyDrop::new(self).0.0)
    }

    pub(super) fn unbind(&self) -> bool {
        self.state.unbind()
    }

    /// Makes `home` the task's pool. A task that was cancelled must not enter it, and is dropped.
    pub(crate) fn bind<H: Home + 'static>(self, home: &Arc<H>) -> Option<Self> {
        if !self.unbind() {
            return None;
        }
        // SAFETY: the handle reads the home only while the task is bound, and this is the only stub.
        unsafe { self.set_home(Some(home)) };
        self.set_place(Place::Nowhere);
        self.state.bind().then_some(self)
    }
}

impl Drop for Stub {
    #[inline]
    fn drop(&mut self) {
        if self.is_pending() && self.state.claim() {
            self.state.hold();
            drop(Claim(Receipt { hold: ManuallyDrop::new(Hold(self.0.0)), fate: Fate::Discarded }));
        }
    }
}

/// Owns the closure of a task. Dropping it drops the closure and then resolves the handle.
pub(crate) struct Claim(Receipt);

impl Claim {
    /// Makes dropping this resolve the handle as cancelled.
    pub(crate) fn cancelled(mut self) -> Self {
        self.0.fate = Fate::Cancelled;
        self
    }

    /// Drops the closure. The handle learns of the deadline when the receipt is dropped.
    pub(crate) fn expire(self, hook: Option<&PanicHook>) -> Receipt {
        let mut receipt = self.into_receipt();
        receipt.fate = Fate::Expired;
        // SAFETY: the claim owned the content, which is still the closure.
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| unsafe { receipt.hold.drop_closure() })) {
            report_panic(hook, payload);
        }
        receipt
    }

    #[inline]
    fn into_receipt(self) -> Receipt {
        // SAFETY: `self` is not dropped, so the receipt is moved out once.
        unsafe { std::ptr::read(&ManuallyDrop::new(self).0) }
    }

    /// Runs the closure. Its handle is resolved when the receipt is dropped.
    #[inline]
    pub(crate) fn run(self) -> Receipt {
        let mut receipt = self.into_receipt();
        let cell: &Cell = &receipt.hold;
        // SAFETY: the claim owns the content, which is the closure of this table.
        let run = || unsafe { cell.with_content(|content| (cell.table.run)(content)) };
        receipt.fate = match catch_unwind(AssertUnwindSafe(|| interrupt::while_running(cell, run))) {
            Ok(()) => Fate::Returned,
            Err(payload) => {
                // SAFETY: only a pending task changes its home, and the claim owns the content.
                unsafe {
                    let panic = Panic::new(payload, cell.home().and_then(|home| home.panic_hook()));
                    cell.with_content(|content| content.put(panic));
                }
                Fate::Panicked
            }
        };
        receipt
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // SAFETY: the claim owns the content, which is still the closure.
        unsafe { self.0.hold.drop_closure() };
    }
}

/// The outcome of a task, which its handle gets when this is dropped.
pub(crate) struct Receipt {
    hold: ManuallyDrop<Hold>,
    fate: Fate,
}

impl Receipt {
    pub(crate) fn is_panic(&self) -> bool {
        self.fate == Fate::Panicked
    }
}

impl Drop for Receipt {
    #[inline]
    fn drop(&mut self) {
        let cell = self.hold.0;
        match self.hold.state.settle(self.fate) {
            Settled::LetGo => {}
            Settled::Alone => drop(Hold(cell)),
            // SAFETY: the task ended while it was awaited.
            Settled::Awaited => unsafe { Hold(cell).wake() },
        }
    }
}

/// The side of a cell that the handle owns.
pub(super) struct Receiver<T> {
    hold: Hold,
    value: PhantomData<fn() -> T>,
}

impl<T> Receiver<T> {
    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        self.hold.state.load().fate().is_some()
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.hold.state.load().is_awaited()
    }

    /// Takes the outcome, if there is one.
    ///
    /// # Panics
    ///
    /// If it was taken before.
    #[inline]
    pub(super) fn collect(&mut self) -> Option<Result<T, JoinError>> {
        let state = self.hold.state.load();
        state.fate()?;
        let fate = state.uncollected().expect("`TaskHandle` polled after it finished");
        self.hold.state.collect(state);
        self.hold.prefetch_later();
        // SAFETY: an ended task's content belongs to its handle, and the fate says what it is.
        Some(unsafe {
            match fate {
                Fate::Returned => Ok(self.hold.with_content(|content| content.take())),
                Fate::Panicked => Err(self.hold.with_content(|content| content.take::<Panic>()).into()),
                Fate::Cancelled => Err(JoinError::CANCELLED),
                Fate::Discarded => Err(JoinError::DISCARDED),
                Fate::Expired => Err(JoinError::EXPIRED),
            }
        })
    }

    /// Has `waker` woken when the task ends. Returns false if it has already.
    pub(super) fn register(&mut self, waker: &Waker) -> bool {
        let cell: &Cell = &self.hold;
        if cell.state.load().is_awaited() {
            // SAFETY: a published waker is only read.
            let same =
                cell.waker.with(|old| unsafe { &*old }.as_ref().is_some_and(|old| old.will_wake(waker)));
            if same {
                return !self.is_finished();
            } else if !cell.state.retract_waker() {
                return false;
            }
        }
        // SAFETY: an unpublished waker belongs to the handle.
        let replace = |new| drop(cell.waker.with_mut(|old| unsafe { old.replace(new) }));
        replace(Some(waker.clone()));
        let published = cell.state.publish_waker();
        if !published {
            replace(None);
        }
        published
    }

    pub(super) fn cancel(&self) -> bool {
        let cell: &Cell = &self.hold;
        let before = match cell.state.cancel() {
            Cancel::Won(before) => before,
            Cancel::Interrupted => {
                interrupt::wake_sleepers(cell);
                return false;
            }
            Cancel::TooLate => return false,
        };
        // SAFETY: only a pending task is unbound, so a bound one now keeps its home.
        let home = before.is_bound().then(|| unsafe { cell.home() }).flatten();
        if let Some(home) = &home {
            home.cancel(&self.hold);
        }
        // SAFETY: cancelling won the content, which is still the closure.
        let drop_closure = || unsafe { cell.drop_closure() };
        if let Err(payload) = catch_unwind(AssertUnwindSafe(drop_closure)) {
            report_panic(home.and_then(|home| home.panic_hook()).as_ref(), payload);
        }
        if before.is_awaited() {
            // SAFETY: the task ended while it was awaited.
            unsafe { cell.wake() };
        }
        true
    }

    /// Runs `look_up` if the task is pending in `pool`, and keeps it from entering another.
    pub(super) fn while_pending_in<H, R>(
        &mut self,
        pool: &H,
        look_up: impl FnOnce(&Hold) -> Option<R>,
    ) -> Option<R> {
        let in_pool = || {
            // SAFETY: a pinned task keeps its home.
            let is_home = self.hold.home.with(|home| std::ptr::addr_eq(unsafe { &*home }.as_ptr(), pool));
            is_home.then(|| look_up(&self.hold))?
        };
        self.hold.state.pinned(in_pool)?
    }
}
