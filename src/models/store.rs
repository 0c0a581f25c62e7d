//! The store alone: the ring, its gate, the spill of a linked queue, and kept places.
//!
//! Nothing here yields, so an operation that waited for a stalled thread would fail its model.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{check, race, undisturbed};
use crate::platform::StdPlatform;
use crate::queue::{Effort, HeapStore, Layout, LocalQueue, Rank, Refusal, Store};
use crate::task::{Hold, Home, Notes, PanicHook, Task, TaskHandle};

struct Shelf {
    store: HeapStore,
    /// The number of the task that ran last.
    ran: Arc<Mutex<Option<u32>>>,
}

impl Home for Shelf {
    fn cancel(&self, task: &Hold) {
        Task::filled(|into| self.store.withdraw(task, None, into));
    }

    fn panic_hook(&self) -> Option<PanicHook> {
        None
    }
}

impl Shelf {
    fn new(layout: Layout, capacity: usize) -> Arc<Self> {
        let store = HeapStore::new(layout, capacity).unwrap();
        store.places().end_dormancy();
        store.set_uses_deques(true);
        Arc::new(Self { store, ran: Arc::default() })
    }

    fn numbered(&self, number: u32) -> impl FnOnce() + use<> {
        let ran = Arc::clone(&self.ran);
        move || *ran.lock().unwrap() = Some(number)
    }

    fn offer(&self, task: Task, local: Option<&LocalQueue>) -> Result<(), Refusal> {
        self.store.offer(&mut { task }, &Rank::DEFAULT, local).map(drop)
    }

    fn push_from(&self, number: u32, local: Option<&LocalQueue>) -> Result<(), Refusal> {
        self.offer(Task::new(self.numbered(number)), local)
    }

    fn push(&self, number: u32) -> Result<(), Refusal> {
        self.push_from(number, None)
    }

    fn push_tracked(self: &Arc<Self>, number: u32) -> TaskHandle<()> {
        let (task, handle) = TaskHandle::new(self, self.numbered(number));
        self.offer(task, None).unwrap();
        handle
    }

    /// Queues a task whose start deadline is at this `second`.
    fn push_expiring(self: &Arc<Self>, number: u32, second: u64) -> TaskHandle<()> {
        let (task, handle) = TaskHandle::new(self, self.numbered(number));
        let deadline = Some(Duration::from_secs(second));
        let notes = Notes { deadline, ..Notes::default() };
        self.offer(task.with_notes(notes, None), None).unwrap();
        handle
    }

    /// Drops the tasks that have expired by this `second`, and counts them.
    fn expire(&self, second: u64) -> usize {
        let mut count = 0;
        self.store.remove_expired(Duration::from_secs(second), |_| count += 1);
        count
    }

    /// Runs the next task and returns its number, unless it was cancelled.
    fn pop(&self) -> Option<u32> {
        self.store.remove()?.run();
        self.ran.lock().unwrap().take()
    }

    fn race<A, B: 'static>(
        self: &Arc<Self>,
        here: impl FnOnce(&Arc<Self>) -> A,
        there: impl FnOnce(&Arc<Self>) -> B + 'static,
    ) -> (A, B) {
        let shelf = Arc::clone(self);
        race(|| here(self), move || there(&shelf))
    }

    /// What was taken and then what is left. The store must then have all its places again.
    fn empty_after(&self, taken: impl IntoIterator<Item = Option<u32>>) -> Vec<u32> {
        let all = taken.into_iter().flatten().chain(std::iter::from_fn(|| self.pop())).collect();
        assert_eq!(self.store.len(), 0);
        let capacity = self.store.places().limit();
        assert_eq!((0..).take_while(|&number| self.push(number).is_ok()).count(), capacity);
        all
    }

    /// A worker's local that has one kept place.
    fn lane_with_credit(&self) -> LocalQueue {
        let local = self.store.adopt_local_queue();
        self.push_from(0, Some(&local)).unwrap();
        assert_eq!(
            self.store.take(&mut Task::empty(), &local, Effort::Quick, &StdPlatform, || ()),
            crate::queue::Took::Task
        );
        local
    }
}

fn sorted(mut numbers: Vec<u32>) -> Vec<u32> {
    numbers.sort_unstable();
    numbers
}

#[test]
fn the_ring_keeps_order_across_a_lap() {
    check(4, || {
        let shelf = Shelf::new(Layout::Ring, 1);
        let push_three = |shelf: &Arc<Shelf>| (0..3).filter(|&number| shelf.push(number).is_ok()).collect();
        let (pushed, taken): (Vec<u32>, _) = shelf.race(push_three, |shelf| [shelf.pop(), shelf.pop()]);
        assert_eq!(shelf.empty_after(taken), pushed);
    });
}

#[test]
fn racing_takers_get_each_task_once() {
    check(4, || {
        let shelf = Shelf::new(Layout::Ring, 2);
        (0..2).for_each(|number| shelf.push(number).unwrap());
        let (first, second) = shelf.race(|shelf| shelf.pop(), |shelf| shelf.pop());
        assert!(matches!((first, second), (Some(0), Some(1)) | (Some(1), Some(0))));
    });
}

#[test]
fn racing_submitters_fill_exactly_the_capacity() {
    check(4, || {
        let shelf = Shelf::new(Layout::Ring, 3);
        let push_two = |shelf: &Arc<Shelf>| (0..2).filter(|&number| shelf.push(number).is_ok()).count();
        let (here, there) = shelf.race(push_two, push_two);
        assert_eq!((here + there, shelf.empty_after([]).len()), (3, 3));
    });
}

/// Pushes 1 to 5, more than a lap of a ring of two places, and takes a task after each.
fn go_round(shelf: &Arc<Shelf>) -> Vec<Option<u32>> {
    let step = |number| {
        shelf.push(number).expect("a stalled thread costs only one place");
        shelf.pop()
    };
    let mut taken = vec![step(1)];
    undisturbed(|| taken.extend((2..=4).map(step)));
    taken.push(step(5));
    taken
}

#[test]
fn a_stalled_claim_is_abandoned_and_its_task_is_not_lost() {
    check(2, || {
        let shelf = Shelf::new(Layout::Ring, 2);
        let (taken, pushed) = shelf.race(go_round, |shelf| shelf.push(0));
        assert!(pushed.is_ok() && !taken.contains(&None));
        assert_eq!(sorted(shelf.empty_after(taken)), [0, 1, 2, 3, 4, 5]);
    });
}

#[test]
fn the_slot_of_a_stalled_taker_is_skipped() {
    check(2, || {
        let shelf = Shelf::new(Layout::Ring, 2);
        shelf.push(0).unwrap();
        let (taken, first) = shelf.race(go_round, |shelf| shelf.pop());
        assert_eq!(sorted(shelf.empty_after(taken.into_iter().chain([first]))), [0, 1, 2, 3, 4, 5]);
    });
}

#[test]
fn two_submitters_and_a_taker_lose_nothing() {
    check(2, || {
        let shelf = Shelf::new(Layout::Ring, 2);
        let submit = |shelf: &Arc<Shelf>| shelf.race(|shelf| shelf.push(0), |shelf| shelf.push(1));
        let (pushed, taken) = shelf.race(submit, |shelf| [shelf.pop(), shelf.pop()]);
        assert_eq!(pushed, (Ok(()), Ok(())));
        assert_eq!(sorted(shelf.empty_after(taken)), [0, 1]);
    });
}

#[test]
fn a_task_is_withdrawn_or_taken_but_not_both() {
    for layout in [|| Layout::Ring, || Layout::Priority] {
        check(4, move || {
            let shelf = Shelf::new(layout(), 2);
            let handle = shelf.push_tracked(0);
            shelf.push(1).unwrap();
            let (taken, is_cancelled) =
                shelf.race(|shelf| [shelf.pop(), shelf.pop()], move |_| handle.cancel());
            assert!(taken.contains(&Some(1)));
            assert_eq!(shelf.empty_after(taken), [0, 1][usize::from(is_cancelled)..]);
        });
    }
}

#[test]
fn a_submitter_finds_a_slot_while_the_head_passes_the_vacant_ones() {
    check(2, || {
        let shelf = Shelf::new(Layout::Ring, 2);
        shelf.push(0).unwrap();
        (0..3).for_each(|_| assert!(shelf.push_tracked(9).cancel()));
        let pop_both = |shelf: &Arc<Shelf>| [shelf.pop(), shelf.pop()];
        let (taken, handle) = shelf.race(pop_both, |shelf| shelf.push_tracked(1));
        // The spill would take the task too, but that allocates.
        let place = handle.hold().while_pending_in(&*shelf, |hold| Some(hold.location()));
        assert!(matches!(place, None | Some(crate::task::Location::Ring(_))));
        assert_eq!(shelf.empty_after(taken), [0, 1]);
    });
}

#[test]
fn racing_submitters_both_reclaim_a_slot() {
    check(4, || {
        let shelf = Shelf::new(Layout::Ring, 3);
        shelf.push(0).unwrap();
        (0..5).for_each(|_| assert!(shelf.push_tracked(9).cancel()));
        assert_eq!(shelf.race(|shelf| shelf.push(1), |shelf| shelf.push(2)), (Ok(()), Ok(())));
        assert_eq!(sorted(shelf.empty_after([])), [0, 1, 2]);
    });
}

#[test]
fn a_linked_queue_keeps_order_through_its_spill() {
    check(3, || {
        let shelf = Shelf::new(Layout::Linked, 5);
        (0..3).for_each(|number| shelf.push(number).unwrap());
        let push_two = |shelf: &Arc<Shelf>| (3..5).for_each(|number| shelf.push(number).unwrap());
        let (taken, ()) = shelf.race(|shelf| [shelf.pop(), shelf.pop(), shelf.pop()], push_two);
        assert_eq!(taken, [Some(0), Some(1), Some(2)]);
        assert_eq!(shelf.empty_after([]), [3, 4]);
    });
}

#[test]
fn a_taker_that_found_the_ring_empty_does_not_jump_to_the_spill() {
    check(2, || {
        let shelf = Shelf::new(Layout::Linked, 7);
        undisturbed(|| {
            // The last two of these come straight from the workers' buffer, and leave it short.
            (0..7).for_each(|number| shelf.push(number).unwrap());
            assert!((0..6).all(|number| shelf.pop() == Some(number)));
            (7..11).for_each(|number| shelf.push(number).unwrap());
        });
        // One taker refills the ring with two tasks, and swaps in a long buffer.
        let taken = shelf.race(|shelf| shelf.pop(), |shelf| shelf.pop());
        assert!(matches!(taken, (Some(6), Some(7)) | (Some(7), Some(6))), "{taken:?}");
    });
}

#[test]
fn a_task_on_its_way_from_the_spill_can_be_seen_and_withdrawn() {
    check(4, || {
        let shelf = Shelf::new(Layout::Linked, 4);
        (0..3).for_each(|number| shelf.push(number).unwrap());
        let handle = shelf.push_tracked(3);
        assert_eq!([shelf.pop(), shelf.pop()], [Some(0), Some(1)]);
        let look_and_cancel =
            move |shelf: &Arc<Shelf>| shelf.store.has_ready(Effort::Thorough) && handle.cancel();
        assert_eq!(shelf.race(|shelf| shelf.pop(), look_and_cancel), (Some(2), true));
        assert_eq!(shelf.store.len(), 0);
    });
}

#[test]
fn a_task_expires_or_is_taken_but_not_both() {
    check(3, || {
        let shelf = Shelf::new(Layout::Ring, 3);
        shelf.push(0).unwrap();
        shelf.push_expiring(1, 1);
        shelf.push(2).unwrap();
        let (taken, expired) = shelf.race(|shelf| [shelf.pop(), shelf.pop()], |shelf| shelf.expire(2));
        assert_eq!(shelf.empty_after(taken), if expired == 1 { vec![0, 2] } else { vec![0, 1, 2] });
    });
}

#[test]
fn neither_expiry_nor_cancelling_takes_the_next_task_in_the_same_slot() {
    for cancels_first in [false, true] {
        check(2, move || {
            let shelf = Shelf::new(Layout::Ring, 3);
            shelf.push(0).unwrap();
            let handle = shelf.push_expiring(9, 1);
            // Tombstones fill the ring, so the next task reclaims the first slot that it can.
            (0..4).for_each(|_| assert!(shelf.push_tracked(9).cancel()));
            let cancel = move |shelf: &Arc<Shelf>| {
                handle.cancel();
                cancels_first.then(|| shelf.push_tracked(1))
            };
            let expire = move |shelf: &Arc<Shelf>| {
                shelf.expire(2);
                (!cancels_first).then(|| shelf.push_tracked(1))
            };
            shelf.race(expire, cancel);
            assert_eq!(shelf.empty_after([]), [0, 1]);
        });
    }
}

#[test]
fn a_deadline_that_comes_during_a_search_is_not_forgotten() {
    for layout in [|| Layout::Ring, || Layout::Priority] {
        check(3, move || {
            let shelf = Shelf::new(layout(), 2);
            shelf.push_expiring(0, 1);
            let (expired, _handle) = shelf.race(|shelf| shelf.expire(2), |shelf| shelf.push_expiring(1, 3));
            assert!(shelf.store.next_expiry().is_some_and(|expiry| expiry.as_secs() <= 3));
            assert_eq!((expired, shelf.expire(4), shelf.store.next_expiry()), (1, 1, None));
        });
    }
}

#[test]
fn a_task_in_a_deque_is_withdrawn_or_stolen_but_not_both() {
    check(4, || {
        let shelf = Shelf::new(Layout::Ring, 2);
        let local = shelf.store.adopt_local_queue();
        let (task, handle) = TaskHandle::new(&shelf, || ());
        shelf.offer(task, Some(&local)).unwrap();
        let withdraw = move |shelf: &Arc<Shelf>| {
            handle.hold().while_pending_in(&**shelf, |hold| {
                Task::filled(|into| shelf.store.withdraw(hold, Some(&local), into))
            })
        };
        // The thief goes first: if it found the deque empty, loom would see no race to explore.
        let (stolen, withdrawn) = shelf.race(|shelf| shelf.store.remove(), withdraw);
        assert_ne!(withdrawn.is_some(), stolen.is_some());
        assert_eq!(shelf.empty_after([]), []);
    });
}

#[test]
fn a_kept_place_goes_to_its_worker_or_an_outsider() {
    check(4, || {
        let shelf = Shelf::new(Layout::Ring, 1);
        let local = shelf.lane_with_credit();
        let outcomes = shelf.race(|shelf| shelf.push_from(1, Some(&local)), |shelf| shelf.push(2));
        assert!(matches!(outcomes, (Ok(()), Err(Refusal::Full)) | (Err(Refusal::Full), Ok(()))));
        assert_eq!(shelf.empty_after([]).len(), 1);
    });
}

#[test]
fn a_kept_place_is_freed_or_spent_but_not_both() {
    check(4, || {
        let shelf = Shelf::new(Layout::Ring, 1);
        let local = shelf.lane_with_credit();
        let (_, pushed) = shelf.race(|shelf| shelf.store.rest(&local), |shelf| shelf.push(1));
        assert_eq!(shelf.empty_after([]).len(), usize::from(pushed.is_ok()));
    });
}

#[test]
fn a_closed_store_that_is_empty_stays_empty() {
    for keeps_place in [false, true] {
        check(4, move || {
            let shelf = Shelf::new(Layout::Ring, 1);
            let local = keeps_place.then(|| shelf.lane_with_credit());
            let close = |shelf: &Arc<Shelf>| {
                shelf.store.places().close();
                shelf.store.len()
            };
            let outcomes = shelf.race(|shelf| shelf.push_from(1, local.as_ref()), close);
            assert!(matches!(outcomes, (Ok(()), 1) | (Err(Refusal::Closed), _)), "{outcomes:?}");
        });
    }
}

#[test]
fn a_task_in_a_new_segment_or_the_overflow_list_is_seen_and_taken_once() {
    for layout in [|| Layout::Ring, || Layout::Linked] {
        check(3, move || {
            let shelf = Shelf::new(layout(), 4);
            let local = shelf.store.adopt_local_queue();
            // The third task does not fit the first segment.
            (0..2).for_each(|number| shelf.push_from(number, Some(&local)).unwrap());
            let push = move |shelf: &Arc<Shelf>| shelf.push_from(2, Some(&local)).unwrap();
            let ((), stolen) = shelf.race(push, |shelf| [shelf.pop(), shelf.pop()]);
            // A thief may miss tasks while they move, but not once the push has passed its barrier.
            assert!(shelf.store.has_ready(Effort::Thorough));
            assert_eq!(sorted(shelf.empty_after(stolen)), [0, 1, 2]);
        });
    }
}
