//! The ring on one thread: against a plain queue, and with an operation frozen at each of its steps.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::{Arc, mpsc};

use super::*;
use crate::task::{Hold, Home, PanicHook, TaskHandle};

/// Slots that can interrupt the ring. It asks for them between its atomic steps.
struct Interruptible {
    slots: Box<[Slot]>,
    steps_left: Cell<usize>,
    interruption: Cell<Option<Box<dyn FnOnce()>>>,
}

impl Slots for Interruptible {
    fn slots(&self) -> &[Slot] {
        match self.steps_left.get().checked_sub(1) {
            Some(left) => self.steps_left.set(left),
            None => self.interruption.take().into_iter().for_each(|interrupt| interrupt()),
        }
        &self.slots
    }
}

struct Nowhere;

impl Home for Nowhere {
    fn cancel(&self, _: &Hold) {}

    fn panic_hook(&self) -> Option<PanicHook> {
        None
    }
}

/// A ring of numbers.
struct Numbers {
    ring: Ring<Interruptible>,
    home: Arc<Nowhere>,
    ran: (mpsc::Sender<u32>, mpsc::Receiver<u32>),
}

impl Numbers {
    /// A ring that is `laps` laps short of the position `boundary`.
    fn before(boundary: usize, laps: usize, slot_count: usize) -> Self {
        let slots = Interruptible {
            slots: (0..slot_count).map(|_| Slot::new()).collect(),
            steps_left: Cell::new(0),
            interruption: Cell::new(None),
        };
        let ring = Ring::new(slots, slot_count, slot_count);
        let start = boundary.wrapping_sub(laps * ring.lap_length());
        ring.back.tail.store(start, Relaxed);
        ring.front.head.store(start, Relaxed);
        for slot in ring.slots.slots() {
            assert!(slot.change(Stamp::new(Lap(0), Open), Stamp::new(Lap(start), Open)));
        }
        Self { ring, home: Arc::new(Nowhere), ran: mpsc::channel() }
    }

    fn push(&self, number: u32) -> Option<TaskHandle<()>> {
        let ran = self.ran.0.clone();
        let (task, handle) = TaskHandle::new(&self.home, move || ran.send(number).unwrap());
        self.ring.push_from(&mut { task }).then_some(handle)
    }

    fn number_of(&self, task: Task) -> u32 {
        task.run();
        self.ran.1.try_recv().unwrap()
    }

    fn pop(&self) -> Option<u32> {
        self.ring.pop(Effort::Thorough).map(|task| self.number_of(task))
    }

    fn withdraw(&self, handle: &mut TaskHandle<()>) -> Option<u32> {
        let look_up = |hold: &Hold| match hold.location() {
            Location::Ring(position) => Task::filled(|into| self.ring.withdraw(position, into)),
            _ => None,
        };
        handle.hold().while_pending_in(&*self.home, look_up).map(|task| self.number_of(task))
    }
}

/// The slots from head to tail. A withdrawn task leaves a tombstone.
struct Reference {
    slots: VecDeque<Option<(u32, TaskHandle<()>)>>,
    slot_count: usize,
}

impl Reference {
    /// The end if there is room, or else the first of the tombstones that end the queue.
    fn next_slot(&mut self) -> Option<&mut Option<(u32, TaskHandle<()>)>> {
        self.pass_tombstones();
        if self.slots.len() < self.slot_count {
            self.slots.push_back(None);
            return self.slots.back_mut();
        }
        self.slots.iter_mut().rev().take_while(|slot| slot.is_none()).last()
    }

    fn pass_tombstones(&mut self) {
        while self.slots.front().is_some_and(Option::is_none) {
            self.slots.pop_front();
        }
    }

    fn pop(&mut self) -> Option<u32> {
        self.pass_tombstones();
        self.slots.pop_front()?.map(|(number, _)| number)
    }
}

/// Where positions wrap, where their sign changes, and where 32 bits run out.
const BOUNDARIES: [usize; 3] = [0, 1 << (usize::BITS - 1), (u32::MAX as usize).wrapping_add(1)];

fn compare_with_reference(slot_count: usize, boundary: usize, seed: u64) {
    let numbers = Numbers::before(boundary, 2, slot_count);
    let mut reference = Reference { slots: VecDeque::new(), slot_count };
    let mut random = fastrand::Rng::with_seed(seed);
    let push_share = random.u32(4..8);
    for number in 0..400 {
        let context = (slot_count, boundary, seed, number);
        match random.u32(0..10) {
            choice if choice < push_share => match (numbers.push(number), reference.next_slot()) {
                (Some(handle), Some(slot)) => *slot = Some((number, handle)),
                (pushed, slot) => assert_eq!(pushed.is_some(), slot.is_some(), "{context:?}"),
            },
            choice if choice % 2 == 0 => assert_eq!(numbers.pop(), reference.pop(), "{context:?}"),
            _ => {
                let index = random.usize(0..=reference.slots.len());
                if let Some((number, mut handle)) = reference.slots.get_mut(index).and_then(Option::take) {
                    assert_eq!(numbers.withdraw(&mut handle), Some(number), "{context:?}");
                }
            }
        }
        // Looking moves the head, so a ring that is always looked at would never clog with tombstones.
        if random.u32(0..8) == 0 {
            let has_task = reference.slots.iter().any(Option::is_some);
            assert_eq!(numbers.ring.has_ready(Effort::Quick), has_task, "{context:?}");
        }
    }
    let laps_past = numbers.ring.front.head.load(Relaxed).wrapping_sub(boundary).cast_signed();
    assert!(laps_past > 0, "the run ended before the boundary: {:?}", (slot_count, seed));
}

#[test]
fn the_ring_acts_as_a_plain_queue_across_the_wrap_around() {
    for slot_count in [1, 2, 3, 5, 6, 7, 8, 9, 14] {
        for boundary in BOUNDARIES {
            (0..8).for_each(|seed| compare_with_reference(slot_count, boundary, seed));
        }
    }
}

/// Numbers above this belong to the threads that go on while one is frozen.
const FROZEN: u32 = 0;

/// Freezes `operation` at each step, for each distance up to three laps that others then go. They
/// keep the queue as full as its other places allow. Every number must come out once, theirs in order.
fn freeze_at_each_step(operation: impl Fn(&Numbers, &dyn Fn()) -> Option<u32>) {
    for capacity in 2..=4 {
        let slot_count = capacity * SLOTS_PER_PLACE;
        for (offset, distance) in
            (0..slot_count).flat_map(|offset| (1..=3 * slot_count).map(move |to| (offset, to)))
        {
            let steps = (0..).take_while(|&step| freeze(capacity, offset, distance as u32, step, &operation));
            assert!(steps.count() >= 3, "the ring no longer asks for its slots between its steps");
        }
    }
}

/// Returns false if `operation` has no such step.
fn freeze(
    capacity: usize,
    offset: usize,
    distance: u32,
    step: usize,
    operation: impl Fn(&Numbers, &dyn Fn()) -> Option<u32>,
) -> bool {
    let context = (capacity, offset, distance, step);
    let numbers = Rc::new(Numbers::before(0, 1, capacity * SLOTS_PER_PLACE));
    (0..offset).for_each(|_| assert_eq!(numbers.push(1).and_then(|_| numbers.pop()), Some(1)));
    let taken = Rc::new(RefCell::new(Vec::new()));
    let arm = || {
        let (others, taken) = (Rc::clone(&numbers), Rc::clone(&taken));
        let go_on = move || {
            let taken = &mut *taken.borrow_mut();
            for number in 1..=distance {
                assert!(others.push(number).is_some(), "falsely full: {context:?}");
                while number as usize - taken.iter().filter(|&&number| number != FROZEN).count()
                    >= capacity - 1
                {
                    taken.push(others.pop().unwrap_or_else(|| panic!("falsely empty: {context:?}")));
                }
            }
        };
        numbers.ring.slots.steps_left.set(step);
        numbers.ring.slots.interruption.set(Some(Box::new(go_on)));
    };
    let own = operation(&numbers, &arm);
    if numbers.ring.slots.interruption.take().is_some() {
        return false;
    }
    let mut all: Vec<_> =
        taken.take().into_iter().chain(own).chain(std::iter::from_fn(|| numbers.pop())).collect();
    assert!(all.iter().filter(|&&number| number != FROZEN).is_sorted(), "{context:?}: {all:?}");
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(FROZEN..=distance), "{context:?}");
    let usable = (0..).map_while(|number| numbers.push(number)).count();
    assert_eq!(usable, capacity * SLOTS_PER_PLACE, "a slot was lost: {context:?}");
    true
}

#[test]
fn others_go_on_for_laps_past_a_frozen_push() {
    freeze_at_each_step(|numbers, arm| {
        arm();
        assert!(numbers.push(FROZEN).is_some());
        None
    });
}

#[test]
fn others_go_on_for_laps_past_a_frozen_pop() {
    freeze_at_each_step(|numbers, arm| {
        numbers.push(FROZEN).unwrap();
        arm();
        numbers.pop()
    });
}

#[test]
fn dropping_a_ring_drops_its_tasks_even_if_one_of_them_panics() {
    let ring = Ring::new(super::HeapSlots::from(Vec::from_iter((0..4).map(|_| Slot::new()))), 4, 4);
    let capture = Arc::new(());
    for panics in [false, true, false] {
        let bomb = scopeguard::guard(Arc::clone(&capture), move |_| assert!(!panics));
        assert!(ring.push_from(&mut Task::new(move || drop(bomb))));
    }
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(ring))).is_err());
    assert_eq!(Arc::strong_count(&capture), 1);
}
