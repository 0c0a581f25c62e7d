//! Running a queued task on a worker that is waiting inside another.

use super::context::{self, WorkerContext};
use super::current::watch_for_stop;
use super::hooks::Nesting;
use crate::engine::Help;
use crate::platform::real_time;
use crate::queue::Took;
use crate::task::{Hold, Home, Task, Whereabouts, interrupt};
use crate::tuning::TIME_SLICE;

/// Runs the task between the pool's hooks, if it is queued in the worker's pool.
pub(super) fn run_if_queued(awaited: &Hold, worker: &WorkerContext) -> Help {
    if awaited.may_wait_outside_queue() { run_steps(awaited, worker) } else { run_step(awaited, worker) }
}

fn run_step(awaited: &Hold, worker: &WorkerContext) -> Help {
    let mut task = Task::empty();
    let help = withdraw(awaited, worker, &mut task);
    if help == Help::Ran {
        run_nested(worker, &mut task);
    }
    help
}

/// Runs the steps of a future or keyed task while they are queued, for one time slice at most.
fn run_steps(awaited: &Hold, worker: &WorkerContext) -> Help {
    let (end, mut help) = (real_time::precise() + TIME_SLICE, Help::Indirect);
    while help != Help::Yielded && !awaited.is_finished() && run_step(awaited, worker) == Help::Ran {
        help = if real_time::precise() < end { Help::Ran } else { Help::Yielded };
    }
    if help == Help::Indirect && awaited.whereabouts(&*worker.pool) != Whereabouts::InPool {
        return Help::NothingQueued;
    }
    help
}

/// Moves the task out of the worker's pool, `into` an empty one. On `Ran`, the caller is to run it.
pub(super) fn withdraw(awaited: &Hold, worker: &WorkerContext, into: &mut Task) -> Help {
    let pool = &*worker.pool;
    // A task that is handed off has its worker, and a stopped pool starts no task.
    if pool.host.queue.is_handoff() || pool.is_stopped() {
        return Help::NothingQueued;
    }
    let store = &pool.host.store;
    let help = awaited.while_pending_in(pool, |hold| {
        let due = store.timers().and_then(|timers| timers.due_of(hold));
        match due.filter(|&due| due > pool.host.platform.now()) {
            Some(due) => Some(Help::NotBefore(due)),
            None => (store.withdraw(hold, Some(&worker.local), into) == Took::Task).then_some(Help::Ran),
        }
    });
    if help == Some(Help::Ran) {
        pool.after_removal();
    }
    help.unwrap_or(Help::NothingQueued)
}

fn run_nested(worker: &WorkerContext, task: &mut Task) {
    worker.with_room_to_nest(|worker| {
        let run = || worker.pool.host.run_task(task, Nesting::Nested);
        // Only a periodic body itself may end its series.
        watch_for_stop(|| worker.pool.run_nested(worker.seat, run));
    });
}

/// Runs the next queued task on this worker, which is waiting inside another.
pub(super) fn run_next_nested() -> Help {
    context::with_worker(|worker| {
        let worker = worker.expect("only a worker waits in its pool");
        let next = Task::filled(|into| worker.pool.take_nested(&worker.local, into));
        next.map_or(Help::NothingQueued, |mut task| {
            // The task may have no handle, and that of the waiting one must not interrupt it.
            interrupt::while_running(None, || run_nested(worker, &mut task));
            Help::Ran
        })
    })
}
