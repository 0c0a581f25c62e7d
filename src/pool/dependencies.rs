//! Running what a future or a keyed task depends on, for a worker that waits for it as the last resort.
//!
//! A future depends on the tasks whose handles it has polled and still holds, and a keyed task on those that have its key's
//! turns. Those may depend on others in turn. Any other task might itself wait for the worker's own,
//! which cannot go on while it is further up the stack, so none is run without need.

use std::collections::HashSet;

use super::context::WorkerContext;
use super::nested::{run_if_queued, run_next_nested};
use crate::engine::{Help, TurnHolder};
use crate::queue::{Effort, Store};
use crate::task::{Hold, Observer, Whereabouts};

/// A task on the way from the awaited one to a dependency.
struct Visit {
    task: Observer,
    /// The holders of its key that are still to be visited. It is `None` until they have been looked up.
    holders: Option<Vec<TurnHolder>>,
    /// The address of the last task that was visited of those that it awaits.
    last_awaited: usize,
    /// The walk's count of runs when this visit began, and when the task was last tried.
    first_count: usize,
    tried_at: Option<usize>,
}

impl Visit {
    fn new(task: Observer, runs: usize) -> Self {
        Self { task, holders: None, last_awaited: 0, first_count: runs, tried_at: None }
    }

    /// One dependency may be all that the task needs. But a poll may look at them all, so it is tried
    /// again only each time that the runs on its behalf have doubled.
    fn is_worth_a_try(&self, runs: usize) -> bool {
        self.tried_at.is_none_or(|tried_at| runs > tried_at && runs - tried_at >= tried_at - self.first_count)
    }

    fn next_holder(&mut self, worker: &WorkerContext) -> Option<TurnHolder> {
        self.holders.get_or_insert_with(|| worker.pool.turn_holders_before(&self.task)).pop()
    }

    fn next_awaited(&mut self) -> Option<Observer> {
        self.task.next_awaited(self.last_awaited).inspect(|next| self.last_awaited = next.address())
    }
}

/// What has come of a walk so far.
struct Progress {
    help: Help,
    runs: usize,
}

impl Progress {
    fn add(&mut self, attempt: Help) {
        self.runs += usize::from(matches!(attempt, Help::Ran | Help::Yielded));
        self.help = self.help.or(attempt);
    }
}

/// Goes once through `awaited` and all that it depends on, depth first, and runs whatever is queued. It
/// stops early once the wait `is_over`.
pub(super) fn run_with_dependencies(
    awaited: &Hold,
    worker: &WorkerContext,
    is_over: impl Fn() -> bool,
) -> Help {
    if !awaited.may_wait_outside_queue() {
        return run_if_queued(awaited, worker);
    }
    let store = &worker.pool.host.store;
    let mut path = vec![Visit::new(awaited.observe(), 0)];
    let mut seen = HashSet::from([awaited.address()]);
    let mut progress = Progress { help: Help::NothingQueued, runs: 0 };
    while !is_over()
        && (store.has_ready(Effort::Thorough) || store.next_due().is_some())
        && let Some(visit) = path.last_mut()
    {
        if visit.is_worth_a_try(progress.runs) {
            let (attempt, runs) = (run_if_queued(&visit.task, worker), progress.runs);
            progress.add(attempt);
            // Its own runs do not count as those of its dependencies.
            visit.first_count += progress.runs - runs;
            visit.tried_at = Some(progress.runs);
            continue;
        }
        let next = match visit.next_holder(worker) {
            Some(TurnHolder::Tracked(holder)) => Some(holder),
            Some(TurnHolder::Running(_)) => continue,
            // Without a handle it cannot be picked out of the queue, so what is ahead of it runs too.
            Some(TurnHolder::Queued) => {
                progress.add(run_next_nested());
                continue;
            }
            None => visit.next_awaited(),
        };
        match next {
            Some(next) if next.whereabouts(&*worker.pool) != Whereabouts::InPool => {}
            Some(next) => path.extend(seen.insert(next.address()).then(|| Visit::new(next, progress.runs))),
            // If something has run since its last try, the next walk tries it again.
            None => drop(path.pop()),
        }
    }
    progress.help
}
