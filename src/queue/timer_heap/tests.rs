//! The heap against a sorted map, under seeded random operations.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Nanos, Timer, TimerHeap};
use crate::task::{Hold, Home, PanicHook, Task, TaskHandle};

enum NoPool {}

impl Home for NoPool {
    fn cancel(&self, _: &Hold) {
        match *self {}
    }

    fn panic_hook(&self) -> Option<PanicHook> {
        match *self {}
    }
}

impl TimerHeap {
    fn pop(&mut self, now: Nanos) -> Option<Task> {
        let link = self.first_due(now)?;
        Task::filled(|into| self.remove(link, into))
    }
}

struct Pair {
    heap: TimerHeap,
    /// Each timer with the cell of its task.
    model: BTreeMap<Timer, Hold>,
    now: Nanos,
    inserted: u64,
    rng: Rng,
}

impl Pair {
    /// Every order of magnitude below `2^bits` is as likely as any other.
    fn span(&mut self, bits: u32) -> Nanos {
        self.rng.u64(..) >> (Nanos::BITS - self.rng.u32(1..=bits))
    }

    fn any_timer(&mut self) -> Option<Timer> {
        self.model.keys().nth(self.rng.usize(..self.model.len().max(1))).copied()
    }

    fn insert(&mut self) {
        let span = self.span(Nanos::BITS);
        let due = match self.rng.u8(..10) {
            0 => Nanos::MAX,
            1 => self.now.saturating_sub(span),
            2 | 3 => self.any_timer().map_or(self.now, |tie| tie.due),
            _ => self.now.saturating_add(span),
        };
        self.inserted += 1;
        // Serials come out of order, since a periodic task keeps its first.
        let timer = Timer { due, serial: self.inserted.reverse_bits(), is_periodic: self.rng.bool() };
        let cell = TaskHandle::unbound::<NoPool, _>(|| ()).0.into_stub().unwrap().into_hold();
        let task = Task::from_stub(cell.new_stub());
        assert!(self.heap.insert(timer, &mut { task }));
        self.model.insert(timer, cell);
    }

    fn cancel(&mut self) {
        let Some(timer) = self.any_timer() else { return };
        let link = self.heap.find(&self.model[&timer]).expect("a pending timer is found");
        assert!(self.heap.timer(link) == timer);
        let task = Task::filled(|into| self.heap.remove(link, into)).unwrap();
        self.assert_removed(timer, &task);
    }

    fn advance(&mut self, step_bits: u32) {
        let next = self
            .model
            .keys()
            .next()
            .map(|timer| timer.due)
            .filter(|due| due.checked_ilog2() < Some(step_bits));
        self.now = match next.filter(|_| self.rng.bool()) {
            Some(due) => self.now.max(due.saturating_sub(self.rng.u64(..2))),
            None => self.now.saturating_add(self.span(step_bits)),
        };
    }

    fn pop(&mut self) {
        let expected = self.model.keys().next().copied().filter(|timer| timer.due <= self.now);
        let popped = self.heap.pop(self.now);
        assert_eq!(popped.is_some(), expected.is_some(), "whether a timer is due at {}", self.now);
        match expected.zip(popped) {
            Some((timer, task)) => self.assert_removed(timer, &task),
            // Otherwise a worker that sleeps until `earliest` would spin.
            None => assert!(self.heap.earliest().is_none_or(|earliest| earliest > self.now)),
        }
    }

    fn assert_removed(&mut self, timer: Timer, task: &Task) {
        let cell = self.model.remove(&timer).unwrap();
        assert!(is_task_of(&cell, task), "another timer than the one due at {}", timer.due);
        assert!(self.heap.find(&cell).is_none());
    }

    fn assert_earliest_is_exact(&self) {
        let first = self.model.keys().next().map(|timer| timer.due);
        assert_eq!(self.heap.is_empty(), first.is_none());
        assert_eq!(self.heap.earliest(), first);
    }
}

fn is_task_of(cell: &Hold, task: &Task) -> bool {
    std::ptr::eq(&**cell, &**task.stub().unwrap())
}

#[test]
fn the_heap_agrees_with_a_sorted_map() {
    for seed in 0..if cfg!(miri) { 1 } else { 128 } {
        println!("seed {seed}");
        let mut pair = Pair {
            heap: TimerHeap::new(),
            model: BTreeMap::new(),
            now: 0,
            inserted: 0,
            rng: Rng::with_seed(seed),
        };
        // Some clocks creep, and some reach the end of time.
        let step_bits = 1 + seed as u32 % Nanos::BITS;
        (0..seed % 4 * 200).for_each(|_| pair.insert());
        for _ in 0..1000 {
            match pair.rng.u8(..200) {
                0..80 => pair.insert(),
                80..100 => pair.cancel(),
                100..130 => pair.advance(step_bits),
                _ => pair.pop(),
            }
            pair.assert_earliest_is_exact();
        }
        pair.now = Nanos::MAX;
        while !pair.model.is_empty() {
            pair.pop();
        }
        pair.assert_earliest_is_exact();
    }
}

#[test]
fn timers_that_come_in_order_share_one_entry_of_the_heap() {
    const EACH: u64 = if cfg!(miri) { 300 } else { 50_000 };
    let mut heap = TimerHeap::new();
    let mut insert = |due, serial| {
        assert!(heap.insert(Timer { due, serial, is_periodic: true }, &mut Task::new(|| ())));
    };
    // A distant timer, and then the series of two periods, which all tie.
    insert(Nanos::MAX, 2 * EACH);
    (0..2).for_each(|parity| (0..EACH).for_each(|index| insert(7, 2 * index + parity)));
    assert_eq!(heap.heap.len(), 3);
    for serial in 0..2 * EACH {
        assert_eq!(heap.first_due(7).map(|link| heap.timer(link).serial), Some(serial));
        assert!(heap.pop(7).is_some());
    }
}
