//! When to give back the memory that a burst has left in the store.

use core::cell::Cell;
use core::time::Duration;

use crate::platform::{Platform, deadline_after, has_passed};
use crate::queue::{Bursts, Store};

/// The bursts that a worker has seen, and when their memory is to go.
#[derive(Default)]
pub(super) struct Linger(Cell<Option<(Bursts, Duration)>>);

impl Linger {
    /// About what it costs to get a large buffer's pages back.
    const TIME: Duration = Duration::from_millis(5);

    /// Trims the store if no burst has followed for a while, or says when to ask again.
    #[inline]
    pub(super) fn trim_if_due(
        &self,
        store: &impl Store,
        platform: &(impl Platform + ?Sized),
    ) -> Option<Duration> {
        let mut bursts = store.untrimmed()?;
        let mut end = self.0.get().filter(|&(seen, _)| seen == bursts).map(|(_, end)| end);
        if has_passed(platform, end) {
            store.trim();
            (bursts, end) = (store.untrimmed()?, None);
        }
        let end = end.or_else(|| deadline_after(platform, Self::TIME))?;
        self.0.set(Some((bursts, end)));
        Some(end)
    }
}
