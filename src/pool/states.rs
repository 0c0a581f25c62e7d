//! The states that a worker's thread keeps for `Stateful` views.
//!
//! A state need not be `Send`, so it belongs to a thread and not to a seat: a thread that stands in
//! for a worker, or replaces one, makes its own.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};

use super::host::Shared;
use super::identity::PoolId;
use crate::task::ThreadRef;

thread_local!(static STATES: ThreadRef<States> = const { ThreadRef::new() });

/// What tells one view from another, and shows whether any clone or task of it is left.
type View = dyn Send + Sync;

pub(super) struct States {
    pool: Arc<Shared>,
    shelves: RefCell<Vec<Shelf>>,
    /// Whether this thread has told the pool to wait for its states.
    delays_termination: Cell<bool>,
}

/// One view's states. A task takes one off the shelf while it runs, so none is ever borrowed twice.
struct Shelf {
    view: Weak<View>,
    /// There are several only while tasks of the view run inside one another.
    states: Vec<Box<dyn Any>>,
    borrowers: usize,
}

impl States {
    /// Gives this thread of `pool` a place for states while it does `work`, and then drops them.
    pub(super) fn keep_during(pool: &Arc<Shared>, work: impl FnOnce()) {
        let states = Self {
            pool: Arc::clone(pool),
            shelves: RefCell::default(),
            delays_termination: Cell::new(false),
        };
        let states = scopeguard::guard(states, |states| {
            states.drop_each(states.shelves.take().into_iter().flat_map(|shelf| shelf.states));
            if states.delays_termination.get() {
                pool.allow_termination();
            }
        });
        ThreadRef::lend(&STATES, Some(&states), work);
    }

    /// Lends `task` the state that this thread has for `view`, if it has one. What `task` leaves in its
    /// place is kept for the next, or dropped if this is no thread of `pool`. `task` must not unwind.
    pub(super) fn lend<R>(
        pool: PoolId,
        view: &Arc<impl Send + Sync + 'static>,
        task: impl FnOnce(&mut Option<Box<dyn Any>>) -> R,
    ) -> R {
        ThreadRef::with(&STATES, |states| {
            let Some(states) = states.filter(|states| states.pool.host.id == pool) else {
                return task(&mut None);
            };
            let mut state = states.borrow(view);
            let outcome = task(&mut state);
            states.drop_each(states.give_back(view, state));
            outcome
        })
    }

    fn drop_each(&self, states: impl IntoIterator<Item = Box<dyn Any>>) {
        states.into_iter().for_each(|state| _ = self.pool.host.hooks.contain(|| drop(state)));
    }

    fn borrow(&self, view: &Arc<impl Send + Sync + 'static>) -> Option<Box<dyn Any>> {
        if let Some(state) = self.with_shelf(view, Shelf::borrow) {
            return state;
        } else if !self.delays_termination.replace(true) {
            self.pool.delay_termination();
        }
        // A new view is the occasion to drop the states of those that are gone.
        let mut shelves = self.shelves.borrow_mut();
        let dead: Vec<_> = shelves.extract_if(.., |shelf| shelf.view.strong_count() == 0).collect();
        shelves.push(Shelf { view: Arc::downgrade(view) as Weak<View>, states: Vec::new(), borrowers: 1 });
        // A destructor may run another task on this thread.
        drop(shelves);
        self.drop_each(dead.into_iter().flat_map(|shelf| shelf.states));
        None
    }

    /// Returns the states that are surplus now.
    fn give_back<V>(&self, view: &Arc<V>, state: Option<Box<dyn Any>>) -> Vec<Box<dyn Any>> {
        self.with_shelf(view, |shelf| shelf.give_back(state)).expect("a task keeps its view alive")
    }

    fn with_shelf<V, R>(&self, view: &Arc<V>, use_shelf: impl FnOnce(&mut Shelf) -> R) -> Option<R> {
        let is_of_view = |shelf: &&mut Shelf| std::ptr::addr_eq(shelf.view.as_ptr(), Arc::as_ptr(view));
        self.shelves.borrow_mut().iter_mut().find(is_of_view).map(use_shelf)
    }
}

impl Shelf {
    fn borrow(&mut self) -> Option<Box<dyn Any>> {
        self.borrowers += 1;
        self.states.pop()
    }

    /// The outermost task's state comes back last, and is the one that stays.
    fn give_back(&mut self, state: Option<Box<dyn Any>>) -> Vec<Box<dyn Any>> {
        self.borrowers -= 1;
        self.states.extend(state);
        let surplus = if self.borrowers == 0 { self.states.len().saturating_sub(1) } else { 0 };
        self.states.drain(..surplus).collect()
    }
}
