//! The pool's side of a cell: queued as a stub, claimed to be run, and settled by a receipt.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::{Cell, Hold, Home, Observer, emptied};
use crate::task::error::Panic;
use crate::task::state::{Fate, Settled};
use crate::task::{Location, PanicHook, contain, interrupt};

/// The side of a cell that goes through the queue. Dropping it discards a pending task, and cancels
/// a future that has started.
pub(crate) struct Stub(pub(super) Hold);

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
        hold.state.claim().then(|| Claim::new(hold))
    }

    /// Drops a tombstone, leaving the task to the stub that replaced it.
    pub(crate) fn drop_tombstone(self) {
        // SAFETY: the hold is not dropped.
        if let Some((cell, last)) = unsafe { ManuallyDrop::new(self.into_hold()).let_go() } {
            // SAFETY: the box is ours alone.
            let hook = unsafe { cell.home() }.and_then(|home| home.panic_hook());
            // This drops the waker or value that the handle left there.
            contain(hook.as_ref(), || emptied(cell, last));
        }
    }

    pub(crate) fn observe(&self) -> Observer {
        self.0.observe()
    }

    pub(crate) fn into_hold(self) -> Hold {
        Hold(ManuallyDrop::new(self).0.0)
    }

    pub(in crate::task) fn unbind(&self) -> bool {
        self.state.unbind()
    }

    /// Makes `home` the task's pool. A task that was cancelled must not enter it, and is dropped.
    pub(crate) fn bind<H: Home + 'static>(self, home: &Arc<H>) -> Option<Self> {
        if !self.unbind() {
            return None;
        }
        // SAFETY: the handle reads the home only while the task is bound, and this is the only stub.
        unsafe { self.set_home(Some(home)) };
        self.set_location(Location::Nowhere);
        self.state.bind().then_some(self)
    }
}

impl Drop for Stub {
    #[inline]
    fn drop(&mut self) {
        if self.is_pending() && self.state.claim() {
            self.state.hold();
            drop(Claim::new(Hold(self.0.0)));
        } else if self.is_started_future() {
            self.state.hold();
            drop(Claim::new(Hold(self.0.0)).cancelled());
        }
    }
}

/// Owns the closure of a task. Dropping it drops the closure and then resolves the handle.
pub(crate) struct Claim(Receipt);

impl Claim {
    /// For a holder that owns the closure.
    #[inline]
    pub(super) fn new(hold: Hold) -> Self {
        Self(Receipt { hold: ManuallyDrop::new(hold), fate: Fate::Discarded })
    }

    #[inline]
    pub(super) fn hold(&self) -> &Hold {
        &self.0.hold
    }

    /// Makes dropping this resolve the handle as cancelled.
    pub(crate) fn cancelled(mut self) -> Self {
        self.0.fate = Fate::Cancelled;
        self
    }

    /// Drops the closure. The handle learns of the deadline when the receipt is dropped.
    pub(crate) fn expire(self, hook: Option<&PanicHook>) -> Receipt {
        self.end_unrun(Fate::Expired, hook)
    }

    /// Drops the closure. The handle learns of `fate` when the receipt is dropped.
    #[inline]
    pub(super) fn end_unrun(self, fate: Fate, hook: Option<&PanicHook>) -> Receipt {
        let mut receipt = self.into_receipt();
        receipt.fate = fate;
        // SAFETY: the claim owned the content, which is still the closure.
        contain(hook, || unsafe { receipt.hold.drop_closure() });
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
        let cell: &Hold = &receipt.hold;
        // SAFETY: the claim owns the content, which is the closure of this table.
        let run = || unsafe { cell.with_content(|content| (cell.table.run)(content)) };
        receipt.fate = match catch_unwind(AssertUnwindSafe(|| interrupt::while_running(Some(cell), run))) {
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
    pub(super) hold: ManuallyDrop<Hold>,
    fate: Fate,
}

impl Receipt {
    pub(crate) fn is_panic(&self) -> bool {
        self.fate == Fate::Panicked
    }

    pub(crate) fn is_expiry(&self) -> bool {
        self.fate == Fate::Expired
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
