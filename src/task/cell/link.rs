//! A handle's hold on its cell, and its entry in the list of the future that awaits it.
//!
//! A handle must stay one word. Two are returned through memory, where reading them back waits for the
//! submitter's writes to the queue, and that makes a batch of tasks twice as slow.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use super::Hold;
use super::list::TaskList;

/// The bit of the address that says that it is that of a `Listed`. Both kinds are aligned.
const LISTED: usize = 1;

/// Dropping it gives up neither the hold nor the entry.
///
/// While the task is listed, the field only looks like a hold, and must not be used as one.
pub(in crate::task) struct Link(ManuallyDrop<Hold>);

struct Listed {
    hold: ManuallyDrop<Hold>,
    list: Arc<TaskList>,
}

impl Link {
    #[inline]
    pub(super) fn new(hold: Hold) -> Self {
        Self(ManuallyDrop::new(hold))
    }

    #[inline]
    fn listed(&self) -> Option<*mut Listed> {
        let pointer = self.0.0.as_ptr();
        (pointer.addr() & LISTED != 0).then(|| pointer.map_addr(|address| address - LISTED).cast())
    }

    pub(super) fn is_in(&self, list: &Arc<TaskList>) -> bool {
        // SAFETY: the pointer came from a box, which this link owns.
        self.listed().is_some_and(|listed| Arc::ptr_eq(unsafe { &(*listed).list }, list))
    }

    /// Moves the task to `list`.
    pub(super) fn enter(&mut self, list: &Arc<TaskList>) {
        self.leave_list();
        list.insert(&self.0);
        let listed = Box::new(Listed { hold: ManuallyDrop::new(Hold(self.0.0)), list: Arc::clone(list) });
        self.0.0 = NonNull::from(Box::leak(listed)).map_addr(|address| address | LISTED).cast();
    }

    #[inline]
    pub(super) fn leave_list(&mut self) {
        #[cold]
        #[inline(never)]
        #[expect(clippy::boxed_local, reason = "it is freed here, out of line")]
        fn leave(listed: Box<Listed>) -> Hold {
            listed.list.remove(listed.hold.address());
            ManuallyDrop::into_inner(listed.hold)
        }

        if let Some(listed) = self.listed() {
            // SAFETY: the pointer came from a box, and is overwritten here.
            *self = Self::new(leave(unsafe { Box::from_raw(listed) }));
        }
    }
}

impl Deref for Link {
    type Target = Hold;

    #[inline]
    fn deref(&self) -> &Hold {
        // SAFETY: the pointer came from a box, which this link owns.
        self.listed().map_or(&self.0, |listed| unsafe { &(*listed).hold })
    }
}
