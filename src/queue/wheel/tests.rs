//! The wheel against a sorted map, under seeded random operations.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Nanos, Timer, Wheel};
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

impl Wheel {
    fn pop(&mut self, now: Nanos) -> Option<Task> {
        let link = self.first_due(now)?;
        Task::filled(|into| self.remove(link, into))
    }
}

struct Pair {
    wheel: Wheel,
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
        assert!(self.wheel.insert(timer, &mut { task }));
        self.model.insert(timer, cell);
    }

    fn cancel(&mut self) {
        let Some(timer) = self.any_timer() else { return };
        let (link, found) = self.wheel.find(&self.model[&timer]).expect("a pending timer is found");
        assert!(found == timer);
        let task = Task::filled(|into| self.wheel.remove(link, into)).unwrap();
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
        let popped = self.wheel.pop(self.now);
        assert_eq!(popped.is_some(), expected.is_some(), "whether a timer is due at {}", self.now);
        match expected.zip(popped) {
            Some((timer, task)) => self.assert_removed(timer, &task),
            // Otherwise a worker that sleeps until `earliest` would spin.
            None => assert!(self.wheel.earliest().is_none_or(|earliest| earliest > self.now)),
        }
    }

    fn sweep(&mut self) {
        let (now, takes_periodic) = (self.now, self.rng.bool());
        let is_chosen = |timer: Timer| if takes_periodic { timer.is_periodic } else { timer.due > now };
        let swept = self.wheel.remove_all(is_chosen);
        let chosen: Vec<_> = self.model.keys().copied().filter(|&timer| is_chosen(timer)).collect();
        assert_eq!(swept.len(), chosen.len());
        for timer in chosen {
            let task = swept.iter().find(|task| is_task_of(&self.model[&timer], task));
            self.assert_removed(timer, task.expect("a chosen timer is swept"));
        }
    }

    fn assert_removed(&mut self, timer: Timer, task: &Task) {
        let cell = self.model.remove(&timer).unwrap();
        assert!(is_task_of(&cell, task), "another timer than the one due at {}", timer.due);
        assert!(self.wheel.find(&cell).is_none());
    }

    fn assert_earliest_is_a_lower_bound(&self) {
        let first = self.model.keys().next().map(|timer| timer.due);
        assert_eq!(self.wheel.is_empty(), first.is_none());
        assert_eq!(self.wheel.earliest().is_none(), first.is_none());
        assert!(self.wheel.earliest() <= first);
    }
}

fn is_task_of(cell: &Hold, task: &Task) -> bool {
    std::ptr::eq(&**cell, &**task.stub().unwrap())
}

#[test]
fn the_wheel_agrees_with_a_sorted_map() {
    for seed in 0..if cfg!(miri) { 1 } else { 128 } {
        println!("seed {seed}");
        let mut pair = Pair {
            wheel: Wheel::new(),
            model: BTreeMap::new(),
            now: 0,
            inserted: 0,
            rng: Rng::with_seed(seed),
        };
        // Some clocks creep through the lowest levels, and some reach the end of time.
        let step_bits = 1 + seed as u32 % Nanos::BITS;
        for _ in 0..1000 {
            match pair.rng.u8(..200) {
                0 => pair.sweep(),
                1..80 => pair.insert(),
                80..100 => pair.cancel(),
                100..130 => pair.advance(step_bits),
                _ => pair.pop(),
            }
            pair.assert_earliest_is_a_lower_bound();
        }
        pair.now = Nanos::MAX;
        while !pair.model.is_empty() {
            pair.pop();
        }
        pair.assert_earliest_is_a_lower_bound();
    }
}

#[test]
fn a_timer_is_not_early_although_the_wheel_was_emptied_ahead_of_time() {
    let mut wheel = Wheel::new();
    let insert = |wheel: &mut Wheel, due| {
        assert!(wheel.insert(Timer { due, serial: due, is_periodic: false }, &mut Task::new(|| ())));
    };
    insert(&mut wheel, 1000);
    assert!(wheel.pop(Nanos::MAX).is_some());
    [10, 500].into_iter().for_each(|due| insert(&mut wheel, due));
    assert!(wheel.pop(20).is_some());
    assert!(wheel.pop(20).is_none());
    assert_eq!(wheel.earliest(), Some(500));
}
