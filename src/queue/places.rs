//! The gate of a queue: exact capacity, and closing.
//!
//! A task holds a place from before it is queued until after it is taken, so the number of queued
//! tasks is admitted minus freed. The gate's flags share a word with the admitted count, which
//! makes "the queue is open" and "I have a place" one atomic step. A worker that sees the gate
//! shut and no place held therefore knows that nothing more will come.

use super::Took;
use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, Release, back_off, const_fn, fence_after_rmw};
#[cfg(feature = "std")]
use crate::task::Task;

/// The pool is shut down.
const CLOSED: usize = 1;
/// The pool's owner is gone, and only its workers may add tasks.
const DRAINING: usize = 1 << 1;
/// The pool has no worker.
const DORMANT: usize = 1 << 2;
/// Both counts move in this step, and wrap.
const PLACE: usize = 1 << 3;

/// The limit of a queue that has none. Differences of the counts stay far from wrapping.
pub(crate) const UNLIMITED: usize = usize::MAX / PLACE / 4;

/// Who submits a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Outside,
    /// One of the pool's own workers.
    Worker,
}

/// Which places a submitter may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Those that nobody has booked.
    Ordinary,
    /// The same, for a submitter that will be woken to try again, so that it need not wait here.
    #[cfg(feature = "std")]
    Waiting,
    /// Any: it is such a submitter, and has booked one.
    #[cfg(feature = "std")]
    Booked,
    /// As many as it needs, whatever the limit.
    #[cfg(feature = "std")]
    PastLimit,
}

/// Why a queue takes no task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Full,
    /// There was a place, but no memory for the task.
    NoSlot,
    Closed,
    Dormant,
}

/// How a place was granted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grant {
    Ordinary,
    /// This submitter is to make sure that a backlog is being worked on.
    Checkpoint,
}

impl Grant {
    pub(crate) const CHECKPOINT_INTERVAL: usize = 64;

    #[inline]
    fn after(admitted: usize) -> Self {
        if (admitted / PLACE).is_multiple_of(Self::CHECKPOINT_INTERVAL) {
            Self::Checkpoint
        } else {
            Self::Ordinary
        }
    }
}

/// The half that submitters write.
pub(super) struct Intake {
    admitted: AtomicUsize,
    /// An old value of the freed count, which spares submitters the workers' cache line.
    freed_seen: AtomicUsize,
    limit: AtomicUsize,
    /// How many places are set aside for submitters that have waited for room and been overtaken.
    #[cfg(feature = "std")]
    booked: AtomicUsize,
}

impl Intake {
    const_fn! {
        /// The gate starts open.
        pub(super) fn new(limit: usize) -> Self {
            Self {
                admitted: AtomicUsize::new(super::FIRST_COUNT),
                freed_seen: AtomicUsize::new(super::FIRST_COUNT),
                limit: AtomicUsize::new(limit),
                #[cfg(feature = "std")]
                booked: AtomicUsize::new(0),
            }
        }
    }
}

/// The two halves live beside the ring's tail and head, on the cache lines that each side owns.
#[derive(Clone, Copy)]
pub(crate) struct Places<'a> {
    pub(super) intake: &'a Intake,
    pub(super) freed: &'a AtomicUsize,
}

/// Places held. A freed count that was read later than the admitted one may have overtaken it.
#[inline]
fn held(admitted: usize, freed: usize) -> usize {
    ((admitted & !(PLACE - 1)).wrapping_sub(freed).cast_signed().max(0)).cast_unsigned() / PLACE
}

#[inline]
fn check_gate(admitted: usize, origin: Origin) -> Result<(), Refusal> {
    let closing = match origin {
        Origin::Outside => CLOSED | DRAINING,
        Origin::Worker => CLOSED,
    };
    match admitted & (closing | DORMANT) {
        0 => Ok(()),
        DORMANT => Err(Refusal::Dormant),
        _ => Err(Refusal::Closed),
    }
}

impl Places<'_> {
    /// Whether the gate is open and `limit` places are held.
    #[cfg(feature = "std")]
    #[inline(always)]
    pub(super) fn is_full(self, limit: usize) -> bool {
        let admitted = self.intake.admitted.load(Acquire);
        admitted.is_multiple_of(PLACE) && held(admitted, self.freed.load(Acquire)) >= limit
    }

    /// Takes a place if that needs neither the workers' cache line nor a second try.
    #[inline(always)]
    pub(super) fn reserve_quickly(self, limit: usize) -> Option<Grant> {
        let Intake { admitted, freed_seen, .. } = self.intake;
        let before = admitted.load(Acquire);
        // The rotation divides by `PLACE`, and moves the flags to the top bits. So a raised flag makes
        // this huge, as does a freed count that is ahead of ours, and both fail the test below.
        let held = before.wrapping_sub(freed_seen.load(Acquire)).rotate_right(PLACE.ilog2());
        if held >= limit {
            None
        } else if admitted.compare_exchange(before, before.wrapping_add(PLACE), AcqRel, Relaxed).is_ok() {
            Some(Grant::after(before))
        } else {
            back_off();
            None
        }
    }

    /// Takes a place, unless `limit` are held.
    #[inline]
    pub(crate) fn reserve(self, limit: impl Fn() -> usize, origin: Origin) -> Result<Grant, Refusal> {
        let Intake { admitted, freed_seen, .. } = self.intake;
        loop {
            let before = admitted.load(Acquire);
            check_gate(before, origin)?;
            // Acquires the release of a slot, from `free` directly or by way of `freed_seen`.
            if held(before, freed_seen.load(Acquire)) >= limit() {
                let freed = self.freed.load(Acquire);
                if held(before, freed) >= limit() {
                    return Err(Refusal::Full);
                }
                freed_seen.store(freed, Release);
            }
            if admitted.compare_exchange(before, before.wrapping_add(PLACE), AcqRel, Relaxed).is_ok() {
                return Ok(Grant::after(before));
            }
            back_off();
        }
    }

    /// Takes a place past the gate and the limit. Only a worker may, since it stays to serve it.
    #[cfg(feature = "std")]
    pub(crate) fn force(self) {
        self.intake.admitted.fetch_add(PLACE, AcqRel);
    }

    /// Ends with a full barrier, so that the caller may look for threads that wait for room.
    #[inline]
    pub(crate) fn free(self) {
        self.freed.fetch_add(PLACE, AcqRel);
        fence_after_rmw();
    }

    /// Frees the place of a task that was taken, if one was.
    #[inline]
    pub(super) fn freeing<T>(self, task: Option<T>) -> Option<T> {
        task.inspect(|_| self.free())
    }

    /// Whether the gate would let `origin` in, given room.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn check(self, origin: Origin) -> Result<(), Refusal> {
        check_gate(self.intake.admitted.load(Acquire), origin)
    }

    /// Frees the place of a task that was taken, if one was, once `on_taken` has been told.
    #[cfg_attr(feature = "std", inline(always))]
    pub(super) fn free_if(self, took: Took, on_taken: impl FnOnce()) -> Took {
        if took == Took::Task {
            on_taken();
            self.free();
        }
        took
    }

    /// As `free_if`, except that a future keeps its place. That costs other tasks no branch.
    #[cfg(feature = "std")]
    #[inline(always)]
    pub(super) fn free_unless_kept(self, took: Took, task: &Task, on_taken: impl FnOnce()) -> Took {
        if took == Took::Task {
            on_taken();
            self.freed.fetch_add(usize::from(!task.is_future()) * PLACE, AcqRel);
            fence_after_rmw();
        }
        took
    }

    /// Whether each place was freed exactly once, which `held` would not show.
    #[cfg(all(test, ctlpool_loom))]
    pub(crate) fn is_balanced(self) -> bool {
        self.intake.admitted.load(Acquire) & !(PLACE - 1) == self.freed.load(Acquire)
    }

    /// Returns a function that says how many places have been freed since this call.
    #[cfg(feature = "std")]
    pub(crate) fn count_frees(self) -> impl Fn() -> usize {
        let before = self.freed.load(Acquire);
        move || self.freed.load(Acquire).wrapping_sub(before) / PLACE
    }

    /// The places held: never too few, and exact when nothing moves.
    #[inline]
    pub(crate) fn held(self) -> usize {
        let freed = self.freed.load(Acquire);
        held(self.intake.admitted.load(Acquire), freed)
    }

    #[inline]
    pub(crate) fn limit(self) -> usize {
        self.intake.limit.load(Relaxed)
    }

    /// How many of the places a submitter must leave to others.
    #[inline]
    pub(crate) fn booked_from(self, standing: Standing) -> usize {
        match standing {
            #[cfg(feature = "std")]
            Standing::Ordinary | Standing::Waiting => self.intake.booked.load(Relaxed),
            _ => 0,
        }
    }

    /// Sets the next free place aside, until `unbook`.
    #[cfg(feature = "std")]
    pub(crate) fn book(self) {
        self.intake.booked.fetch_add(1, Relaxed);
    }

    /// Passes a full barrier, so that the caller may look for threads that wait for room.
    #[cfg(feature = "std")]
    pub(crate) fn unbook(self) {
        self.intake.booked.fetch_sub(1, AcqRel);
        fence_after_rmw();
    }

    /// Whether more than `limit` places are held, as they can be after it was lowered.
    #[cfg(feature = "std")]
    #[inline]
    pub(super) fn is_over(self, limit: usize) -> bool {
        let admitted = self.intake.admitted.load(Acquire);
        let is_over = |freed: &AtomicUsize| held(admitted, freed.load(Acquire)) > limit;
        // The old count mostly settles it, without the workers' cache line.
        is_over(&self.intake.freed_seen) && is_over(self.freed)
    }

    #[cfg(feature = "std")]
    pub(super) fn set_limit(self, limit: usize) {
        self.intake.limit.store(limit, Relaxed);
    }

    /// Passes a full barrier.
    fn raise(self, flag: usize) {
        self.intake.admitted.fetch_or(flag, AcqRel);
        fence_after_rmw();
    }

    pub(crate) fn close(self) {
        self.raise(CLOSED);
    }

    pub(crate) fn close_to_outsiders(self) {
        self.raise(DRAINING);
    }

    /// Shuts the gate until a worker comes, whatever is queued.
    pub(crate) fn make_dormant(self) {
        self.raise(DORMANT);
    }

    /// Shuts the gate until a worker comes, unless a place is held.
    pub(crate) fn try_make_dormant(self) -> bool {
        let freed = self.freed.load(Acquire);
        let shut = |admitted| (held(admitted, freed) == 0).then_some(admitted | DORMANT);
        self.intake.admitted.fetch_update(AcqRel, Acquire, shut).is_ok()
    }

    pub(crate) fn end_dormancy(self) {
        self.intake.admitted.fetch_and(!DORMANT, AcqRel);
    }
}

#[cfg(all(test, feature = "std", not(ctlpool_loom)))]
mod tests;
