//! A cell with a future behind it, in one allocation.
//!
//! Until its first poll, the future is a pending task like any other. That poll claims the cell, and the
//! claim lasts until the future ends. In between, one stub stands for the claim. It is queued as a
//! *step*, becomes a `Polling` on a worker, and is given up while the future is suspended. `wakes.rs`
//! decides who makes it again. Wakers point to the cell, and count no holder while that stub's count is there.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Wake, Waker};

use super::list::TaskList;
use super::stub::{Claim, Receipt};
use super::suspended::{Listing, SuspendedFutures};
use super::{Cell, Content, Hold, Home, Observer, Purpose, Receiver, Record, Stub, Table};
use crate::sync::{AtomicUsize, UnsafeCell, fence_after_rmw};
use crate::task::error::Panic;
use crate::task::interrupt::{self, Listener, Source, Watch};
use crate::task::state::{Fate, State};
use crate::task::wakes::{Suspend, WakerDropped, Wakes};
use crate::task::{Location, PanicHook};

/// The part of the allocation that is the same for every future.
#[repr(C)]
struct Header {
    cell: Cell,
    wakes: Wakes,
    table: &'static FutureTable,
    priority: i64,
    /// The tasks whose handles it has polled, for as long as those handles live.
    awaited: OnceLock<Arc<TaskList>>,
    /// These two belong to the future's owner.
    listing: UnsafeCell<Option<Listing>>,
    record: UnsafeCell<Option<Box<Record>>>,
}

#[repr(C)]
struct FutureCell<F, G> {
    header: Header,
    /// The future, and a guard that is dropped straight after it.
    future: UnsafeCell<MaybeUninit<(F, G)>>,
}

struct FutureTable {
    /// On `Ready`, the future has been left in place, and `Content` holds its value.
    poll: unsafe fn(NonNull<Header>, &mut Context<'_>, &mut Content) -> Poll<()>,
    drop_future: unsafe fn(NonNull<Header>),
    resume_here: fn(Stub) -> Result<(), Stub>,
    free: unsafe fn(NonNull<Header>),
}

/// Wakes a future at its time limit. It does not count as one of the future's wakers, so a future that
/// nothing else can wake is discarded at once instead of holding its place until then.
struct LimitWaker(Observer);

impl Wake for LimitWaker {
    fn wake(self: Arc<Self>) {
        self.0.wake_future().into_iter().for_each(Stub::resume);
    }
}

/// # Safety
///
/// The caller owns the future, which is of this type and has not been dropped.
unsafe fn future_of<F, G>(header: NonNull<Header>) -> *mut (F, G) {
    // SAFETY: the header begins an allocation of this type.
    unsafe { header.cast::<FutureCell<F, G>>().as_ref() }.future.with_mut(|future| future.cast())
}

/// # Safety
///
/// As for `future_of`.
unsafe fn poll_as<F: Future, G>(
    header: NonNull<Header>,
    context: &mut Context<'_>,
    value: &mut Content,
) -> Poll<()> {
    // SAFETY: the caller's promise. The future is dropped where it is, so it is pinned.
    let future = unsafe { Pin::new_unchecked(&mut (*future_of::<F, G>(header)).0) };
    future.poll(context).map(|output| value.put(output))
}

/// # Safety
///
/// As for `future_of`.
unsafe fn drop_as<F, G>(header: NonNull<Header>) {
    // SAFETY: the caller's promise.
    unsafe { future_of::<F, G>(header).drop_in_place() }
}

/// Drops the future and all that is kept for it. It stands in for dropping a closure.
///
/// # Safety
///
/// The caller owns the future and holds its cell, and `content` points to its header.
unsafe fn end(content: &mut Content) {
    // SAFETY: the caller's promise.
    let pointer = unsafe { content.take::<NonNull<Header>>() };
    // SAFETY: the caller holds the cell.
    let header = unsafe { pointer.as_ref() };
    let _even_after_a_panic = scopeguard::guard((), |()| {
        // Wakers that outlive the future hold the cell once, for them all.
        if header.wakes.has_wakers() {
            header.cell.state.hold();
            if !header.wakes.end() {
                drop(Hold(pointer.cast()));
            }
        }
    });
    // SAFETY: the caller owns the future, and so these fields.
    unsafe {
        drop(header.listing.with_mut(|listing| (*listing).take()));
        let drop_future = || (header.table.drop_future)(pointer);
        match header.record.with_mut(|record| (*record).take()) {
            Some(record) => record.notes.context.enter(drop_future),
            None => drop_future(),
        }
    }
}

/// Makes a cell for `future`, bound to `home`. `guard` is dropped straight after the future.
#[inline]
pub(in crate::task) fn track_future<H, F, G>(
    home: &Arc<H>,
    priority: i64,
    future: F,
    guard: G,
) -> (Stub, Receiver<F::Output>)
where
    H: Home + 'static,
    F: Future + Send + 'static,
    F::Output: Send + 'static,
    G: Send + 'static,
{
    let table = const {
        &Table {
            run: |_| unreachable!("a future is polled, not run"),
            drop_closure: end,
            drop_value: Content::drop_as::<F::Output>,
        }
    };
    let future_table = const {
        &FutureTable {
            poll: poll_as::<F, G>,
            drop_future: drop_as::<F, G>,
            resume_here: H::resume_here,
            free: free_as::<F, G>,
        }
    };
    let pointer = NonNull::from(Box::leak(Box::<FutureCell<F, G>>::new_uninit())).cast::<FutureCell<F, G>>();
    let mut content = Content::empty();
    content.put(pointer.cast::<Header>());
    let cell = Cell {
        state: State::new(),
        purpose: Purpose::Future,
        allows_spinning: home.allows_spinning(),
        location: AtomicUsize::new(Location::Nowhere.to_word()),
        table,
        content: UnsafeCell::new(content),
        waker: UnsafeCell::new(None),
        home: UnsafeCell::new(Arc::downgrade(home) as Weak<dyn Home>),
    };
    cell.state.reset();
    let header = Header {
        cell,
        wakes: Wakes::new(),
        table: future_table,
        priority,
        awaited: OnceLock::new(),
        listing: UnsafeCell::new(None),
        record: UnsafeCell::new(None),
    };
    // SAFETY: the memory was allocated for this type.
    unsafe {
        pointer.write(FutureCell { header, future: UnsafeCell::new(MaybeUninit::new((future, guard))) })
    };
    (Stub(Hold(pointer.cast())), Receiver::new(Hold(pointer.cast())))
}

/// Frees the allocation that begins with `cell`.
///
/// # Safety
///
/// The cell is that of a future, and has no holder left.
pub(super) unsafe fn free(cell: NonNull<Cell>) {
    // SAFETY: the caller's promise.
    unsafe { (cell.cast::<Header>().as_ref().table.free)(cell.cast()) }
}

/// # Safety
///
/// As for `free`, and the future was of this type.
unsafe fn free_as<F, G>(header: NonNull<Header>) {
    // SAFETY: the caller's promise. The allocation came from a box.
    drop(unsafe { Box::from_raw(header.cast::<FutureCell<F, G>>().as_ptr()) });
}

impl Hold {
    #[inline]
    fn header(&self) -> &Header {
        assert!(self.is_future());
        // SAFETY: the cell of a future begins its header, and our pointer is to the whole allocation.
        unsafe { self.0.cast().as_ref() }
    }

    /// The list of the tasks that this future awaits.
    pub(super) fn awaited(&self) -> &Arc<TaskList> {
        self.header().awaited.get_or_init(|| Arc::new(TaskList::new()))
    }

    /// If this is a future that has started, the next task above `address` whose handle it awaits.
    pub(crate) fn next_awaited(&self, address: usize) -> Option<Observer> {
        self.is_started_future().then(|| self.header().awaited.get()?.after(address))?
    }

    /// Wakes a future, and returns its step instead of queueing it if it was suspended.
    pub(crate) fn wake_future(&self) -> Option<Stub> {
        self.header().wakes.wake().then(|| Stub(Self(self.0)))
    }
}

impl Stub {
    /// The priority that the steps of this future are queued with.
    #[inline]
    pub(crate) fn future_priority(&self) -> i64 {
        self.0.header().priority
    }

    /// Whether `pool` is the home of this future, which has started.
    #[inline]
    pub(crate) fn is_step_in<H>(&self, pool: &H) -> bool {
        // SAFETY: only a pending task changes its home.
        self.is_started_future() && unsafe { self.has_home(pool) }
    }

    /// Takes the right to poll the future, unless it was cancelled before it started. If so it passes a
    /// full barrier.
    #[inline]
    pub(crate) fn begin_poll(self) -> Option<Polling> {
        let hold = self.into_hold();
        let stage = if hold.is_started_future() {
            if hold.header().wakes.begin_poll() { Stage::Started } else { Stage::Abandoned }
        } else if hold.is_future() && hold.state.claim() {
            fence_after_rmw();
            Stage::New
        } else {
            return None;
        };
        // The slot that this step had may be used again, and the handle must not look there.
        hold.set_location(Location::Nowhere);
        Some(Polling { claim: Claim::new(hold), stage })
    }

    /// Queues the step of a future that was suspended.
    #[inline]
    fn resume(self) {
        let Err(step) = (self.0.header().table.resume_here)(self) else { return };
        // SAFETY: only a pending task changes its home.
        if let Some(home) = unsafe { step.home() } {
            home.resume(step);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    New,
    Started,
    Abandoned,
}

/// Owns a future between being taken from the queue and being suspended.
pub(crate) struct Polling {
    claim: Claim,
    stage: Stage,
}

pub(crate) enum Polled {
    /// The future has been dropped.
    Ready(Receipt),
    Pending(Polling),
}

/// What came of giving up a future after a poll.
pub(crate) enum Suspension {
    Suspended,
    /// It was woken during the poll.
    Woken(Polling),
    /// Nothing can wake it.
    Abandoned(Polling),
}

impl Polling {
    #[inline]
    fn header(&self) -> &Header {
        self.claim.hold().header()
    }

    /// Whether it has yet to be polled.
    #[inline]
    pub(crate) fn is_new(&self) -> bool {
        self.stage == Stage::New
    }

    #[inline]
    pub(crate) fn is_abandoned(&self) -> bool {
        self.stage == Stage::Abandoned
    }

    /// Whether it has been woken since its last poll began.
    #[inline]
    pub(crate) fn is_woken(&self) -> bool {
        self.header().wakes.is_woken()
    }

    /// Uses up that wake, for a poll that follows without a suspension.
    #[inline]
    pub(crate) fn begin_next_poll(&self) {
        self.header().wakes.begin_poll();
    }

    /// Whether it has been told to stop.
    #[inline]
    pub(crate) fn is_cancelled(&self) -> bool {
        self.claim.hold().is_interrupted() || self.is_timed_out()
    }

    #[inline]
    fn is_timed_out(&self) -> bool {
        // SAFETY: the record belongs to the future's owner.
        self.header()
            .record
            .with(|record| unsafe { &*record }.as_ref().is_some_and(|it| it.watch.is_timed_out()))
    }

    /// Has the future woken at the time limit of `watch`, if there is one, until the result is dropped.
    /// The caller asks whether the limit has been reached before it first suspends the future.
    pub(crate) fn wake_at_limit(&self, watch: &Watch) -> Option<Listener> {
        let limit = watch.limit.as_ref()?;
        Some(Listener::for_limit(limit, &Arc::new(LimitWaker(self.claim.hold().observe())).into()))
    }

    #[inline]
    pub(crate) fn record(&mut self) -> &mut Option<Box<Record>> {
        // SAFETY: the record belongs to the future's owner.
        self.header().record.with_mut(|record| unsafe { &mut *record })
    }

    /// Polls once. A panic of the future goes to its handle, and one of its destructor to `hook`.
    #[inline]
    pub(crate) fn poll(mut self, hook: Option<&PanicHook>) -> Polled {
        let (hold, mut outcome) = (self.claim.hold(), Content::empty());
        // SAFETY: this waker counts for nothing and is never dropped. The cell outlives the borrow.
        let waker = ManuallyDrop::new(unsafe { Waker::new(hold.0.as_ptr().cast(), &WAKER) });
        let context = &mut Context::from_waker(&waker);
        // SAFETY: the claim owns the future, which is that of this table.
        let poll = || unsafe { (hold.header().table.poll)(hold.0.cast(), context, &mut outcome) };
        let fate = match catch_unwind(AssertUnwindSafe(|| interrupt::while_running(Some(hold), poll))) {
            Ok(Poll::Pending) => {
                self.stage = Stage::Started;
                return Polled::Pending(self);
            }
            Ok(Poll::Ready(())) => Fate::Returned,
            Err(payload) => {
                outcome.put(Panic::new(payload, hook.cloned()));
                Fate::Panicked
            }
        };
        let receipt = self.claim.end_unrun(fate, hook);
        // SAFETY: the content is empty now, and is ours until the receipt is dropped.
        unsafe { receipt.hold.with_content(|content| *content = outcome) };
        Polled::Ready(receipt)
    }

    /// Lists the future in `futures`, if it is about to be suspended for the first time.
    #[inline]
    pub(crate) fn list_in(&mut self, futures: &SuspendedFutures) {
        let header = self.header();
        // SAFETY: the listing belongs to the future's owner.
        let listing = header.listing.with_mut(|listing| unsafe { &mut *listing });
        if listing.is_none() && !header.wakes.is_woken() {
            *listing = Some(futures.list(self.claim.hold()));
        }
    }

    /// Leaves the future to its wakers, and passes a full barrier.
    #[inline]
    pub(crate) fn suspend(self) -> Suspension {
        // Once the future is suspended, a waker may take over our count of the cell and free it.
        let (this, wakes) = (ManuallyDrop::new(self), std::mem::offset_of!(Header, wakes));
        // SAFETY: the field is in the allocation, which lives until the word has changed.
        match unsafe { this.claim.hold().0.byte_add(wakes).cast::<Wakes>().as_ref() }.suspend() {
            Suspend::Suspended => Suspension::Suspended,
            Suspend::Woken => Suspension::Woken(ManuallyDrop::into_inner(this)),
            Suspend::Abandoned => {
                Suspension::Abandoned(Self { stage: Stage::Abandoned, ..ManuallyDrop::into_inner(this) })
            }
        }
    }

    /// The step for the next poll of a future that has been woken.
    #[inline]
    pub(crate) fn into_step(self) -> Stub {
        Stub(Hold(ManuallyDrop::new(self).claim.hold().0))
    }

    /// Drops the future before its end: as discarded if it was abandoned, and otherwise as cancelled or
    /// timed out.
    pub(crate) fn abort(self, hook: Option<&PanicHook>) -> Receipt {
        if self.is_abandoned() {
            return self.claim.end_unrun(Fate::Discarded, hook);
        }
        let fate = if self.is_timed_out() { Fate::TimedOut } else { Fate::Cancelled };
        self.end_interrupted(fate, hook)
    }

    pub(super) fn end_interrupted(self, fate: Fate, hook: Option<&PanicHook>) -> Receipt {
        // Whoever interrupted the future may not have got to its callbacks yet, and this unregisters them.
        interrupt::notify(Source::at::<Cell>(&**self.claim.hold()));
        self.claim.end_unrun(fate, hook)
    }

    /// Drops a future that has waited past its start deadline.
    pub(crate) fn expire(self, hook: Option<&PanicHook>) -> Receipt {
        self.claim.expire(hook)
    }
}

static WAKER: RawWakerVTable = RawWakerVTable::new(clone_waker, wake, wake_by_ref, drop_waker);

/// # Safety
///
/// `data` is that of a waker of `WAKER`, as for each function of that table.
#[inline]
unsafe fn cell_of(data: *const ()) -> NonNull<Cell> {
    // SAFETY: the caller's promise.
    unsafe { NonNull::new_unchecked(data.cast_mut().cast()) }
}

/// # Safety
///
/// As for `cell_of`. The reference is not used once the waker has been counted out.
#[inline]
unsafe fn wakes_of<'a>(data: *const ()) -> &'a Wakes {
    // SAFETY: a waker keeps the allocation alive.
    unsafe { &(*data.cast::<Header>()).wakes }
}

unsafe fn clone_waker(data: *const ()) -> RawWaker {
    // SAFETY: the contract of a waker's table.
    unsafe { wakes_of(data) }.add_waker();
    RawWaker::new(data, &WAKER)
}

unsafe fn wake(data: *const ()) {
    // SAFETY: the contract of a waker's table. Whoever ends a suspension takes over the stub's count.
    unsafe {
        let step = wakes_of(data).wake().then(|| Stub(Hold(cell_of(data))));
        // The waker goes first, while the cell's cache line is still ours.
        drop_waker(data);
        step.into_iter().for_each(Stub::resume);
    }
}

unsafe fn wake_by_ref(data: *const ()) {
    // SAFETY: as in `wake`.
    unsafe {
        if wakes_of(data).wake() {
            Stub(Hold(cell_of(data))).resume();
        }
    }
}

unsafe fn drop_waker(data: *const ()) {
    // SAFETY: the contract of a waker's table. Each outcome gives us the count that it uses.
    unsafe {
        match wakes_of(data).drop_waker() {
            WakerDropped::Nothing => {}
            // A worker drops the future. This thread may hold a lock that its destructor needs.
            WakerDropped::Abandoned => Stub(Hold(cell_of(data))).resume(),
            // This may drop a value that nobody waits for, whose panic is not the caller's business.
            WakerDropped::LetGo => Stub(Hold(cell_of(data))).drop_tombstone(),
        }
    }
}
