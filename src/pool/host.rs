//! The state of a `ThreadPool`. What the engine calls on it is in `host_impl.rs`.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::boards::Boards;
use super::factory::Launcher;
use super::hooks::Hooks;
use super::identity::PoolId;
use super::note_stock::NoteStock;
use super::policy::PolicySlot;
use super::queue::Queue;
use super::watchdog::Watchdog;
use crate::engine::{Engine, Row, RowOf, Rows, SEATS_PER_ROW};
use crate::platform::Platform;
use crate::queue::{HeapStore, Kept};
use crate::sync::Lock;
use crate::task::{Carriers, Waitlist};

/// A pool, as all its handles and workers share it.
pub(crate) type Shared = Engine<Hosted>;

/// A cheap, cloneable way to use a [`ThreadPool`](crate::ThreadPool). It does not keep the pool running.
#[derive(Clone)]
pub struct PoolHandle {
    pub(crate) shared: Arc<Shared>,
}

// A panic in user code never leaves a pool half changed.
impl std::panic::UnwindSafe for PoolHandle {}
impl std::panic::RefUnwindSafe for PoolHandle {}

/// What a pool's users may change after it is built.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sizes {
    Adjustable,
    /// One thread, for the sake of order.
    Single,
}

/// Whether a worker's own submissions keep their place in the order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Strict,
    Relaxed,
}

pub(crate) struct Hosted {
    pub(crate) id: PoolId,
    /// The pool that this is part of, for its new threads.
    pub(super) this: Weak<Shared>,
    pub(crate) platform: Arc<dyn Platform>,
    pub(crate) store: HeapStore,
    pub(super) rows: GrowingRows,
    /// The settings that cannot change.
    #[cfg(feature = "serde")]
    pub(super) built_with: super::Config,
    pub(super) queue: Queue,
    pub(super) order: Order,
    pub(super) sizes: Sizes,
    pub(super) policy: PolicySlot,
    pub(crate) hooks: Hooks,
    pub(super) launcher: Launcher,
    pub(super) runs_on_join: bool,
    pub(super) most_spinners: usize,
    pub(super) start_deadline: Option<Duration>,
    /// There is a start deadline, a time limit or a context, or there are histograms.
    pub(super) notes_every_task: bool,
    pub(super) note_stock: NoteStock,
    pub(super) carriers: Carriers,
    pub(super) watchdog: Watchdog,
    pub(super) boards: Boards,
    pub(super) kept_after_shutdown: Lock<Kept>,
    pub(super) room_waiters: Waitlist,
    pub(super) termination_waiters: Waitlist,
}

impl Hosted {
    /// With one thread, tasks are expected to run in order.
    pub(super) fn choose_deques(&self, max_threads: usize) {
        self.store.set_uses_deques(self.order == Order::Relaxed && max_threads > 1);
    }
}

/// The first row is in the pool itself, since few pools need a second.
pub(crate) struct GrowingRows {
    first: RowOf<SEATS_PER_ROW>,
    more: boxcar::Vec<Box<RowOf<SEATS_PER_ROW>>>,
}

impl GrowingRows {
    pub(super) fn new() -> Self {
        Self { first: RowOf::new(), more: boxcar::Vec::new() }
    }
}

impl Rows for GrowingRows {
    #[inline]
    fn row(&self, index: usize) -> Option<&Row> {
        let Some(index) = index.checked_sub(1) else { return Some(&self.first) };
        Some(&**self.more.get(index)?)
    }

    fn grow(&self) {
        self.more.push(Box::new(RowOf::new()));
    }
}
