//! Running what a future or a keyed task depends on, for a worker that waits for it as the last resort.
//!
//! A future depends on the tasks whose handles it awaits, and a keyed task on those that have its key's
//! turns. Those may depend on others in turn. Any other task might itself wait for the worker's own,
//! which cannot go on while it is further up the stack, so none is run without need.

use std::collections::HashSet;

use super::context::WorkerContext;
use super::nested::{run_if_queued, run_next_nested};
use crate::engine::{Help, TurnHolder};
use crate::task::{Hold, Observer, Whereabouts};

/// A task on the way from the awaited one to a dependency.
struct Visit {
    task: Observer,
    /// The holders of its key that are still to be visited. It is `None` until they have been looked up.
    holders: Option<Vec<TurnHolder>>,
    /// The address of the last task that was visited of those that it awaits.
    last_awaited: usize,
}

impl Visit {
    fn new(task: Observer) -> Self {
        Self { task, holders: None, last_awaited: 0 }
    }

    fn next_holder(&mut self, worker: &WorkerContext) -> Option<TurnHolder> {
        self.holders.get_or_insert_with(|| worker.pool.turn_holders_before(&self.task)).pop()
    }

    fn next_awaited(&mut self) -> Option<Observer> {
        self.task.next_awaited(self.last_awaited).inspect(|next| self.last_awaited = next.address())
    }
}

/// Goes once through `awaited` and all that it depends on, depth first, and runs whatever is queued.
pub(super) fn run_with_dependencies(awaited: &Hold, worker: &WorkerContext) -> Help {
    if !awaited.may_wait_outside_queue() {
        return run_if_queued(awaited, worker);
    }
    let (mut path, mut help) = (vec![Visit::new(awaited.observe())], Help::NothingQueued);
    let mut seen = HashSet::from([awaited.address()]);
    while !awaited.is_finished()
        && let Some(visit) = path.last_mut()
    {
        // This is tried again after each of its dependencies, since one may be all that it needs.
        help = help.or(run_if_queued(&visit.task, worker));
        let next = match visit.next_holder(worker) {
            Some(TurnHolder::Tracked(holder)) => Some(holder),
            Some(TurnHolder::Running(_)) => continue,
            // Without a handle it cannot be picked out of the queue, so what is ahead of it runs too.
            Some(TurnHolder::Queued) => {
                help = help.or(run_next_nested());
                continue;
            }
            None => visit.next_awaited(),
        };
        match next {
            Some(next) if next.whereabouts(&*worker.pool) != Whereabouts::InPool => {}
            Some(next) => path.extend(seen.insert(next.address()).then(|| Visit::new(next))),
            None => drop(path.pop()),
        }
    }
    help
}
