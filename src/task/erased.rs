//! `Task`: work of any type, in a few words and a table of functions.

#![allow(unsafe_code)]

use core::any::TypeId;
use core::fmt;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;

use super::storage::Storage;
#[cfg(feature = "std")]
use super::{Notes, Stock, Stub, stock::Lease};

/// Work with a type of its own, so that a rejection handler can tell what was refused.
///
/// ```
/// use ctlpool::{Job, Task};
///
/// struct Invoice(u32);
///
/// impl Job for Invoice {
///     fn run(self) {
///         println!("sending invoice {}", self.0);
///     }
/// }
///
/// let task = Task::from_job(Invoice(7));
/// assert_eq!(task.downcast::<Invoice>().unwrap().0, 7);
/// ```
#[doc(alias = "Runnable")]
pub trait Job: Sized + Send + 'static {
    /// Does the work.
    fn run(self);
}

const fn inline_bytes(setting: Option<&str>) -> usize {
    const DEFAULT: usize = 48;
    let Some(setting) = setting else { return DEFAULT };
    match usize::from_str_radix(setting, 10) {
        // The hosted pools keep closures of their own in tasks, and count on the default.
        Ok(bytes @ 8..) if bytes % 8 == 0 => {
            if cfg!(feature = "std") && bytes < DEFAULT {
                DEFAULT
            } else {
                bytes
            }
        }
        _ => panic!("CTLPOOL_INLINE_BYTES must be a multiple of 8, and at least 8"),
    }
}

type Body = Storage<{ Task::INLINE_BYTES / size_of::<u64>() }>;

/// A closure or [`Job`] that has not run yet.
///
/// Dropping it drops its captures, and resolves its handle, if it has one, as discarded.
#[must_use = "a task does nothing until it is run or given to a pool"]
#[repr(C)]
pub struct Task {
    body: Body,
    table: &'static Table,
    /// The captures may be neither `Sync` nor unwind safe.
    captures: PhantomData<dyn Send>,
}

// Nothing in a task is ever pinned.
impl Unpin for Task {}

// SAFETY: no method that takes `&self` touches the closure or job.
unsafe impl Sync for Task {}

struct Table {
    run: unsafe fn(&mut Body),
    drop: Option<unsafe fn(&mut Body)>,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    /// Tells `EMPTY` from the table of a closure that does nothing. Equal tables may share an address.
    Empty,
    Other,
    Job(fn() -> TypeId),
    #[cfg(feature = "std")]
    Scoped(unsafe fn(&Body) -> *const ()),
}

// The hot paths know these tables by their addresses.
static EMPTY: Table = Table { run: |_| (), drop: None, kind: Kind::Empty };
#[cfg(feature = "std")]
static SPECIAL: [Table; 4] = [Stub::TABLE, Stub::TABLE, NotedPointer::TABLE, NotedPointer::TABLE];

/// The indices of `SPECIAL`. They are in this order so that each question is about one range of them.
#[cfg(feature = "std")]
#[derive(Clone, Copy)]
enum Special {
    Tracked,
    Future,
    NotedFuture,
    Noted,
}

/// What a task can hold. Each implementer is a transparent wrapper, or the value itself.
trait Content: Send + Sized {
    const KIND: Kind = Kind::Other;
    const TABLE: Table = Table {
        run: run_as::<Self>,
        drop: if Body::needs_drop::<Self>() { Some(Body::drop_as::<Self>) } else { None },
        kind: Self::KIND,
    };

    fn run(self);
}

/// # Safety
///
/// `body` holds a `C`, which this takes.
unsafe fn run_as<C: Content>(body: &mut Body) {
    // SAFETY: the caller's promise.
    unsafe { body.take::<C>() }.run();
}

struct Closure<F>(F);

impl<F: FnOnce() + Send> Content for Closure<F> {
    #[inline]
    fn run(self) {
        (self.0)();
    }
}

struct Typed<J>(J);

impl<J: Job> Content for Typed<J> {
    const KIND: Kind = Kind::Job(TypeId::of::<J>);

    fn run(self) {
        self.0.run();
    }
}

#[cfg(feature = "std")]
impl Content for Stub {
    fn run(self) {
        if self.is_future() {
            self.block_on();
        } else if let Some(claim) = self.claim() {
            drop(claim.run());
        }
    }
}

/// A task and its notes. They do not fit a queue slot, so the slot points to them.
#[cfg(feature = "std")]
pub(crate) struct Noted {
    notes: Notes,
    task: Task,
}

#[cfg(feature = "std")]
enum NotedPointer {
    Leased(Lease<Noted>),
    Boxed(Box<Noted>),
}

#[cfg(feature = "std")]
impl NotedPointer {
    #[inline]
    fn get(&self) -> &Noted {
        match self {
            Self::Leased(noted) => noted,
            Self::Boxed(noted) => noted,
        }
    }

    #[inline]
    fn into_inner(self) -> Noted {
        match self {
            Self::Leased(noted) => noted.into_inner(),
            Self::Boxed(noted) => *noted,
        }
    }
}

#[cfg(feature = "std")]
impl Content for NotedPointer {
    fn run(self) {
        let Noted { notes, task } = self.into_inner();
        notes.context.enter(|| task.run());
    }
}

/// A task of a scope.
#[cfg(feature = "std")]
pub(super) trait Scoped: Send {
    fn group(&self) -> *const ();

    fn run(self);
}

#[cfg(feature = "std")]
#[repr(transparent)]
struct InScope<S>(S);

#[cfg(feature = "std")]
impl<S: Scoped> Content for InScope<S> {
    // SAFETY: the table's functions are called with a body of this type.
    const KIND: Kind = Kind::Scoped(|body| unsafe { &*body.as_ptr::<Self>() }.0.group());

    #[inline]
    fn run(self) {
        self.0.run();
    }
}

impl Task {
    /// The largest closure that is stored without allocating, if its alignment is at most 8.
    ///
    /// It is 48, unless the environment variable `CTLPOOL_INLINE_BYTES` has another multiple of 8 when
    /// this crate is compiled. That sets the size of every queue slot in the program, so it is meant for
    /// firmware. With the `std` feature it can only raise the size.
    pub const INLINE_BYTES: usize = inline_bytes(option_env!("CTLPOOL_INLINE_BYTES"));

    /// Wraps a closure. One larger than [`INLINE_BYTES`](Self::INLINE_BYTES) is boxed; without the
    /// `std` feature it is a compile error.
    #[inline]
    pub fn new<F: FnOnce() + Send + 'static>(closure: F) -> Self {
        Self::holding(Closure(closure))
    }

    /// Wraps a job, which [`downcast`](Self::downcast) gives back.
    #[inline]
    pub fn from_job<J: Job>(job: J) -> Self {
        Self::holding(Typed(job))
    }

    /// Does the work on this thread. For a future, that is to block until it ends.
    #[inline]
    pub fn run(mut self) {
        self.run_in_place();
    }

    /// Takes out the job that [`from_job`](Self::from_job) put in.
    ///
    /// # Errors
    ///
    /// Returns the task if it holds anything else.
    pub fn downcast<J: Job>(self) -> Result<J, Self> {
        match self.table.kind {
            // SAFETY: only `Typed<J>` has this kind.
            Kind::Job(id) if id() == TypeId::of::<J>() => Ok(unsafe { self.into_content::<Typed<J>>() }.0),
            #[cfg(feature = "std")]
            _ if self.has_notes() => match self.split_notes() {
                (Some(notes), task) => task.downcast().map_err(|task| task.with_notes(notes, None)),
                (None, task) => Err(task),
            },
            _ => Err(self),
        }
    }

    /// Fails the build if a `T` would have to be boxed.
    pub(crate) const fn assert_fits<T>() {
        assert!(
            Body::fits::<T>(),
            "this task does not fit a queue slot: the limit is 48 bytes, aligned to at most 8 \
             (CTLPOOL_INLINE_BYTES changes the 48)"
        );
    }

    #[inline]
    fn holding<C: Content>(content: C) -> Self {
        // SAFETY: the table is that of the content.
        unsafe { Self::with_table(const { &C::TABLE }, content) }
    }

    /// # Safety
    ///
    /// `table` is that of `C`.
    #[inline]
    unsafe fn with_table<C>(table: &'static Table, content: C) -> Self {
        #[cfg(not(feature = "std"))]
        const {
            Self::assert_fits::<C>()
        };
        let mut body = Body::empty();
        body.put(content);
        Self { table, body, captures: PhantomData }
    }

    /// # Safety
    ///
    /// The task holds a `C`.
    #[inline]
    unsafe fn into_content<C>(self) -> C {
        // SAFETY: the caller's promise, and the body is not dropped afterwards.
        unsafe { ManuallyDrop::new(self).body.take() }
    }
}

/// The hot paths pass a task by reference, and leave it empty when they have taken it. Passing it
/// by value copies it at each call, which costs more than all the atomic operations together.
impl Task {
    /// The size without the padding at the end. `move_to` and `move_from` touch no more than this.
    pub(crate) const UNPADDED_BYTES: usize = core::mem::offset_of!(Self, table) + size_of::<&Table>();

    #[inline]
    pub(crate) const fn empty() -> Self {
        Self { table: &EMPTY, body: Body::empty(), captures: PhantomData }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        core::ptr::eq(self.table, &EMPTY)
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Self {
        core::mem::replace(self, Self::empty())
    }

    /// The task that `fill` moves into an empty one, if it does.
    #[inline]
    pub(crate) fn filled<R>(fill: impl FnOnce(&mut Self) -> R) -> Option<Self> {
        let mut task = Self::empty();
        fill(&mut task);
        (!task.is_empty()).then_some(task)
    }

    /// Drops the content, and leaves the task empty.
    #[inline]
    pub(crate) fn clear(&mut self) {
        if let Some(drop) = core::mem::replace(&mut self.table, &EMPTY).drop {
            // SAFETY: the table was that of the body, which is not used again.
            unsafe { drop(&mut self.body) }
        }
    }

    /// Takes over `from`. This task must be empty, or it is leaked.
    #[inline(always)]
    pub(crate) fn fill_from(&mut self, from: &mut Self) {
        debug_assert!(self.is_empty());
        // SAFETY: an empty task needs no drop.
        unsafe { from.move_to(self) }
    }

    /// # Safety
    ///
    /// `to` is valid for writing, and is not this task.
    #[inline(always)]
    pub(crate) unsafe fn move_to(&mut self, to: *mut Self) {
        // SAFETY: the caller's promise.
        unsafe {
            (&raw mut (*to).table).write(core::mem::replace(&mut self.table, &EMPTY));
            self.body.copy_to(&raw mut (*to).body);
        }
    }

    /// As `fill_from`, for the task that `move_to` has put at `from`.
    ///
    /// # Safety
    ///
    /// The caller owns that task, and does not use it again.
    #[inline(always)]
    pub(crate) unsafe fn move_from(&mut self, from: *const Self) {
        debug_assert!(self.is_empty());
        // SAFETY: the caller's promise, and an empty task needs no drop.
        unsafe {
            self.table = (*from).table;
            (*from).body.copy_to(&raw mut self.body);
        }
    }

    #[inline]
    pub(crate) fn run_in_place(&mut self) {
        let table = core::mem::replace(&mut self.table, &EMPTY);
        // SAFETY: the table is that of the body, which is not used again.
        unsafe { (table.run)(&mut self.body) }
    }
}

#[cfg(feature = "std")]
impl Task {
    /// Whether the table is one of `SPECIAL` from `first` to `last`. It takes one comparison.
    #[inline(always)]
    fn is_among(&self, first: Special, last: Special) -> bool {
        let address = |table: &Table| core::ptr::from_ref(table).addr();
        let offset = address(self.table).wrapping_sub(address(&SPECIAL[first as usize]));
        offset <= (last as usize - first as usize) * size_of::<Table>()
    }

    /// Whether this is a step of a future, which keeps its queue place when a worker takes it.
    #[inline(always)]
    pub(crate) fn is_future(&self) -> bool {
        self.is_among(Special::Future, Special::NotedFuture)
    }

    #[inline(always)]
    pub(crate) fn is_future_or_noted(&self) -> bool {
        self.is_among(Special::Future, Special::Noted)
    }

    #[inline]
    pub(crate) fn from_stub(stub: Stub) -> Self {
        let table = if stub.is_future() { Special::Future } else { Special::Tracked };
        // SAFETY: the table is that of the content.
        unsafe { Self::with_table(&SPECIAL[table as usize], stub) }
    }

    /// The link to this task's handle, if it has one.
    #[inline]
    pub(crate) fn stub(&self) -> Option<&Stub> {
        if self.is_among(Special::Tracked, Special::Future) {
            // SAFETY: only `Stub` has this table. It is a pointer, and is `Sync`.
            Some(unsafe { &*self.body.as_ptr() })
        } else if self.has_notes() {
            self.noted_stub()
        } else {
            None
        }
    }

    #[cold]
    fn noted_stub(&self) -> Option<&Stub> {
        self.noted()?.task.stub()
    }

    /// Puts the task and its notes in a block of `stock`, or failing that in a box.
    #[inline]
    pub(crate) fn with_notes(self, notes: Notes, stock: Option<&Stock<Noted>>) -> Self {
        let table = if self.is_future() { Special::NotedFuture } else { Special::Noted };
        let noted = Noted { notes, task: self };
        let leased = match stock {
            Some(stock) => stock.lend(noted),
            None => Err(noted),
        };
        let pointer = leased.map_or_else(|noted| NotedPointer::Boxed(Box::new(noted)), NotedPointer::Leased);
        // SAFETY: the table is that of the content.
        unsafe { Self::with_table(&SPECIAL[table as usize], pointer) }
    }

    #[inline]
    pub(crate) fn has_notes(&self) -> bool {
        self.is_among(Special::NotedFuture, Special::Noted)
    }

    #[inline]
    fn noted(&self) -> Option<&Noted> {
        // SAFETY: only `NotedPointer` has this table, and it is only read.
        self.has_notes().then(|| unsafe { &*self.body.as_ptr::<NotedPointer>() }.get())
    }

    /// The task's start deadline, on its pool's clock.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<core::time::Duration> {
        self.noted()?.notes.deadline
    }

    #[inline]
    pub(crate) fn split_notes(self) -> (Option<Notes>, Self) {
        if !self.has_notes() {
            return (None, self);
        }
        // SAFETY: only `NotedPointer` has this table.
        let Noted { notes, task } = unsafe { self.into_content::<NotedPointer>() }.into_inner();
        (Some(notes), task)
    }

    /// # Safety
    ///
    /// What the member borrows must outlive the task.
    #[inline]
    pub(super) unsafe fn from_member(member: impl Scoped) -> Self {
        Self::holding(InScope(member))
    }

    /// The group of a scoped task.
    #[inline]
    pub(super) fn erased_group(&self) -> Option<*const ()> {
        let Kind::Scoped(group_of) = self.table.kind else { return None };
        // SAFETY: the function is that of the body.
        Some(unsafe { group_of(&self.body) })
    }

    /// Takes the stub out of a task that has a handle and no notes.
    #[inline]
    pub(crate) fn take_stub(&mut self) -> Option<Stub> {
        self.is_among(Special::Tracked, Special::Future).then(|| {
            self.table = &EMPTY;
            // SAFETY: only `Stub` has this table, and the body is not used again.
            unsafe { self.body.take() }
        })
    }

    #[inline]
    pub(crate) fn into_stub(mut self) -> Result<Stub, Self> {
        self.take_stub().ok_or(self)
    }
}

impl Drop for Task {
    #[inline]
    fn drop(&mut self) {
        self.clear();
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Task").finish_non_exhaustive()
    }
}
