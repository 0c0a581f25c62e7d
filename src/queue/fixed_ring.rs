//! The store of a FIFO `StaticPool`: the lock-free ring, over an array.

use super::ring::{Ring, SLOTS_PER_PLACE, Slots};
use super::slot::Slot;
use super::{Effort, Origin, Places, Queued, Rank, Refusal, Store, Took};
use crate::platform::Platform;
use crate::sync::const_fn;
use crate::task::Task;

impl<const CAPACITY: usize> Slots for [[Slot; SLOTS_PER_PLACE]; CAPACITY] {
    const COUNT: Option<usize> = Some(CAPACITY * SLOTS_PER_PLACE);

    #[inline]
    fn slots(&self) -> &[Slot] {
        self.as_flattened()
    }
}

/// A new one is all zeroes, so that a `static` takes no flash for its initial value.
pub(crate) struct FixedRing<const CAPACITY: usize>(Ring<[[Slot; SLOTS_PER_PLACE]; CAPACITY]>);

impl<const CAPACITY: usize> FixedRing<CAPACITY> {
    const_fn! {
        pub(crate) fn new() -> Self {
            #[cfg(not(ctlpool_loom))]
            let slots = [const { [const { Slot::new() }; SLOTS_PER_PLACE] }; CAPACITY];
            #[cfg(ctlpool_loom)]
            let slots = core::array::from_fn(|_| core::array::from_fn(|_| Slot::new()));
            Self(Ring::new(slots, CAPACITY * SLOTS_PER_PLACE, 0))
        }
    }
}

impl<const CAPACITY: usize> Store for FixedRing<CAPACITY> {
    type Local = ();

    #[inline]
    fn places(&self) -> Places<'_> {
        self.0.places()
    }

    #[inline]
    fn offer(&self, task: &mut Task, _: &Rank, _: Option<&()>) -> Result<Queued, Refusal> {
        // Bare metal would pay in flash for the short cut.
        let quickly = cfg!(feature = "std").then(|| self.places().reserve_quickly(CAPACITY)).flatten();
        let grant = quickly.map_or_else(|| self.places().reserve(|| CAPACITY, Origin::Outside), Ok)?;
        if !self.0.push_from(task) {
            self.places().free();
            return Err(Refusal::NoSlot);
        }
        Ok(Queued::Ready(grant))
    }

    #[inline]
    fn take(
        &self,
        into: &mut Task,
        (): &(),
        effort: Effort,
        _: &(impl Platform + ?Sized),
        on_taken: impl FnOnce(),
    ) -> Took {
        self.places().free_if(self.0.pop_into(into, effort), on_taken)
    }

    fn remove(&self) -> Option<Task> {
        self.places().freeing(self.0.pop(Effort::Thorough))
    }

    #[inline]
    fn has_ready(&self, effort: Effort) -> bool {
        self.0.has_ready(effort)
    }
}
