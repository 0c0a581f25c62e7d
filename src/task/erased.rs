//! `Task`: work of any type, in 48 bytes and a table of functions.

#![allow(unsafe_code)]

use core::any::TypeId;
use core::fmt;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;

use super::storage::Storage;
#[cfg(feature = "std")]
use super::{Group, Notes, Stub, group::Member};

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

type Body = Storage<{ Task::INLINE_BYTES }>;

/// A closure or [`Job`] that has not run yet.
///
/// Dropping it drops its captures, and resolves its handle, if it has one, as discarded.
#[must_use = "a task does nothing until it is run or given to a pool"]
#[repr(C)]
pub struct Task {
    table: &'static Table,
    body: Body,
    /// The captures may be neither `Sync` nor unwind safe.
    captures: PhantomData<dyn Send>,
}

// SAFETY: no method that takes `&self` touches the closure or job.
unsafe impl Sync for Task {}

struct Table {
    run: unsafe fn(&mut Body),
    drop: unsafe fn(&mut Body),
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Closure,
    Job(fn() -> TypeId),
    #[cfg(feature = "std")]
    Tracked,
    #[cfg(feature = "std")]
    Noted,
    #[cfg(feature = "std")]
    Scoped(unsafe fn(&Body) -> *const Group),
}

/// What a task can hold. Each implementer is a transparent wrapper, or the value itself.
trait Content: Send + Sized {
    const KIND: Kind;
    const TABLE: Table = Table { run: run_as::<Self>, drop: Body::drop_as::<Self>, kind: Self::KIND };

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
    const KIND: Kind = Kind::Closure;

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
    const KIND: Kind = Kind::Tracked;

    fn run(self) {
        if let Some(claim) = self.claim() {
            drop(claim.run());
        }
    }
}

#[cfg(feature = "std")]
struct Noted(Box<(Notes, Task)>);

#[cfg(feature = "std")]
impl Content for Noted {
    const KIND: Kind = Kind::Noted;

    fn run(self) {
        let (notes, task) = *self.0;
        notes.span.in_scope(|| task.run());
    }
}

#[cfg(feature = "std")]
impl<F: FnOnce() + Send> Content for Member<F> {
    // SAFETY: this is called on the body of a task of this type, and reads only the pointer.
    const KIND: Kind = Kind::Scoped(|body| unsafe { body.get::<Self>() }.group);

    #[inline]
    fn run(self) {
        Member::run(self);
    }
}

impl Task {
    /// The largest closure that is stored without allocating, if its alignment is at most 8.
    pub const INLINE_BYTES: usize = 48;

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

    /// Does the work on this thread.
    #[inline]
    pub fn run(self) {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: the table is that of the body, which is not used again.
        unsafe { (this.table.run)(&mut this.body) }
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
            Kind::Noted => match self.split_notes() {
                (Some(notes), task) => task.downcast().map_err(|task| task.with_notes(notes)),
                (None, task) => Err(task),
            },
            _ => Err(self),
        }
    }

    /// Fails the build if a `T` would have to be boxed.
    pub(crate) const fn assert_fits<T>() {
        assert!(
            Body::fits::<T>(),
            "this task does not fit a queue slot: the limit is 48 bytes, aligned to at most 8"
        );
    }

    #[inline]
    fn holding<C: Content>(content: C) -> Self {
        #[cfg(not(feature = "std"))]
        const {
            Self::assert_fits::<C>()
        };
        let mut body = Body::empty();
        body.put(content);
        Self { table: const { &C::TABLE }, body, captures: PhantomData }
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

#[cfg(feature = "std")]
impl Task {
    #[inline]
    pub(crate) fn from_stub(stub: Stub) -> Self {
        Self::holding(stub)
    }

    /// The link to this task's handle, if it has one.
    #[inline]
    pub(crate) fn stub(&self) -> Option<&Stub> {
        match self.table.kind {
            // SAFETY: only `Stub` has this kind. It is a pointer, and is `Sync`.
            Kind::Tracked => Some(unsafe { self.body.get() }),
            // SAFETY: only `Noted` has this kind. It is a pointer.
            Kind::Noted => unsafe { self.body.get::<Noted>() }.0.1.stub(),
            _ => None,
        }
    }

    pub(crate) fn with_notes(self, notes: Notes) -> Self {
        Self::holding(Noted(Box::new((notes, self))))
    }

    #[inline]
    pub(crate) fn has_notes(&self) -> bool {
        matches!(self.table.kind, Kind::Noted)
    }

    pub(crate) fn split_notes(self) -> (Option<Notes>, Self) {
        if !self.has_notes() {
            return (None, self);
        }
        // SAFETY: only `Noted` has this kind.
        let (notes, task) = *unsafe { self.into_content::<Noted>() }.0;
        (Some(notes), task)
    }

    /// # Safety
    ///
    /// What the member borrows must outlive the task.
    #[inline]
    pub(super) unsafe fn from_member<F: FnOnce() + Send>(member: Member<F>) -> Self {
        Self::holding(member)
    }

    /// The group of a scoped task.
    #[inline]
    pub(super) fn group(&self) -> Option<*const Group> {
        let Kind::Scoped(group_of) = self.table.kind else { return None };
        // SAFETY: the function is that of the body.
        Some(unsafe { group_of(&self.body) })
    }

    #[inline]
    pub(crate) fn into_stub(self) -> Result<Stub, Self> {
        match self.table.kind {
            // SAFETY: only `Stub` has this kind.
            Kind::Tracked => Ok(unsafe { self.into_content() }),
            _ => Err(self),
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        // SAFETY: the table is that of the body, which is not used again.
        unsafe { (self.table.drop)(&mut self.body) }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Task").finish_non_exhaustive()
    }
}
