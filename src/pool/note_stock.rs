//! The memory for tasks' notes, which keeps submissions to a bounded queue from allocating.

use std::sync::OnceLock;

use super::Queue;
use crate::task::{Noted, Stock};
use crate::tuning::STOCK_TRIES;

/// The memory for the notes of a bounded queue's tasks. It is allocated when it is first needed.
pub(super) struct NoteStock {
    queue: Queue,
    /// `None` for other queues, and if there was no memory. Notes are then boxed.
    stock: OnceLock<Option<Stock<Noted>>>,
}

impl NoteStock {
    pub(super) fn new(queue: Queue) -> Self {
        Self { queue, stock: OnceLock::new() }
    }

    #[inline]
    pub(super) fn get(&self) -> Option<&Stock<Noted>> {
        self.stock.get().unwrap_or_else(|| self.allocate()).as_ref()
    }

    #[cold]
    fn allocate(&self) -> &Option<Stock<Noted>> {
        // With a third of the blocks free, a submitter soon finds one. The rest are for the tasks that are
        // on their way in or out of a small queue.
        let stock =
            self.queue.fixed_capacity().and_then(|places| Stock::new(places + places / 2 + 2 * STOCK_TRIES));
        // Threads that race here each make a stock, so that none waits while another allocates.
        self.stock.get_or_init(|| stock)
    }
}
