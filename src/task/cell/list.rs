//! A set of tasks that any thread can add to and look through.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use super::{Hold, Observer};
use crate::sync::Lock;

/// Tasks by the address of their cell.
pub(super) struct TaskList(Lock<BTreeMap<usize, Hold>>);

impl TaskList {
    pub(super) fn new() -> Self {
        Self(Lock::new(BTreeMap::new()))
    }

    pub(super) fn insert(&self, task: &Hold) {
        self.0.lock().insert(task.address(), task.share());
    }

    /// The caller holds the cell too, so this never frees it, and runs no user code.
    pub(super) fn remove(&self, address: usize) {
        self.0.lock().remove(&address);
    }

    /// Calls `visit` under the lock.
    pub(super) fn for_each(&self, visit: impl FnMut(&Hold)) {
        self.0.lock().values().for_each(visit);
    }

    /// The next task whose cell is above `address`.
    pub(super) fn after(&self, address: usize) -> Option<Observer> {
        self.0.lock().range(address + 1..).next().map(|(_, task)| task.observe())
    }
}
