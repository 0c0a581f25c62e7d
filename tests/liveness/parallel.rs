//! The ways to wait for copies of a task that `join`, `map`, `Scope::submit` and `with_state` give.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use crate::common::thread_id;
use crate::program::{Task, Wait};
use crate::run::World;
use crate::steps::{Value, total, value_of};

impl World {
    pub fn fork(self: &Arc<Self>, width: usize, task: &Task) -> Value {
        if width == 0 {
            return Some(0);
        }
        let (copy, _) = self.task(task.cost, |world| world.take_steps(task));
        let (rest, last) = self.pool.join(|| self.fork(width - 1, task), copy);
        total([rest, last])
    }

    /// Quick items come first, so that the copies may find themselves in a batch.
    pub fn map(self: &Arc<Self>, width: usize, task: &Arc<Task>, wait: Wait) -> Value {
        let copy = |task: Arc<Task>| Some(self.task(task.cost, move |world| world.take_steps(&task)).0);
        // They take queue places, as tasks with tickets do.
        let quick = || {
            drop(self.clocks.issue());
            None
        };
        let items = std::iter::repeat_with(quick).take(200).chain((0..width).map(|_| copy(task.clone())));
        let values = self.pool.map(items, |copy| copy.map_or(Some(0), |copy| copy()));
        total(if wait == Wait::Map { values } else { values.unordered() })
    }

    pub fn submit_in_scope(self: &Arc<Self>, width: usize, task: &Task) -> Value {
        self.pool.scope(|scope| {
            let submit = |_| scope.submit(self.task(task.cost, |world| world.take_steps(task)).0);
            let handles: Vec<_> = (0..width).map(submit).collect();
            total(handles.into_iter().map(|handle| value_of(handle.join())))
        })
    }

    pub fn submit_with_state(self: &Arc<Self>, width: usize, task: &Arc<Task>) -> Value {
        let view = self.pool.with_state(|| Ok::<_, Infallible>(Rc::new(thread_id())));
        let submit = |task: Arc<Task>| {
            let (copy, _) = self.task(task.cost, move |world| world.take_steps(&task));
            view.submit(|maker| {
                assert_eq!(**maker, thread_id(), "a state has left its thread");
                copy()
            })
        };
        let handles: Vec<_> = (0..width).filter_map(|_| submit(task.clone()).ok()).collect();
        let refused = self.run_here(width - handles.len(), task);
        total(handles.into_iter().map(|handle| value_of(handle.join())).chain([refused]))
    }
}
