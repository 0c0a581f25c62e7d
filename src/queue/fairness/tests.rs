//! The rules on a virtual clock, with one worker and plain collections for queues.

use std::collections::VecDeque;

use super::*;

const MICROSECOND: Duration = Duration::from_micros(1);
const MILLISECOND: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Job {
    Leaf,
    /// Submits two trees that are one level lower.
    Tree(u32),
    /// Submits itself.
    Chain(usize),
    /// Submits a leaf, and then itself.
    Producer,
}

struct Simulation {
    rules: Fairness,
    now: Duration,
    deque: VecDeque<Job>,
    shared: VecDeque<Job>,
    neglected: VecDeque<Job>,
    longest_deque: usize,
}

impl Simulation {
    fn new(deque: impl IntoIterator<Item = Job>) -> Self {
        Self {
            rules: Fairness::new(),
            now: Duration::ZERO,
            deque: deque.into_iter().collect(),
            shared: VecDeque::new(),
            neglected: VecDeque::new(),
            longest_deque: 0,
        }
    }

    fn take(&mut self) -> Option<Job> {
        self.rules.begin_take(Duration::from_millis(self.now.as_millis() as u64 / 4 * 4));
        if self.shared.is_empty() {
            self.rules.end_contest();
        } else if self.rules.is_shared_turn(self.deque.len(), || self.now) {
            return self.shared.pop_front();
        }
        loop {
            match self.rules.pick(self.deque.len()) {
                Pick::OwnNewest => return self.deque.pop_back().or_else(|| self.shared.pop_front()),
                Pick::OwnOldest => return self.deque.pop_front(),
                Pick::NeglectedOldest if self.neglected.is_empty() => self.rules.found_no_neglect(),
                Pick::NeglectedOldest => {
                    self.rules.took_neglected(self.deque.len());
                    return self.neglected.pop_front();
                }
            }
        }
    }

    /// Runs one task, which takes as long as `cost` says.
    fn step(&mut self, cost: impl Fn(Job) -> Duration) -> Option<Job> {
        let job = self.take()?;
        self.now += cost(job);
        match job {
            Job::Leaf | Job::Tree(0) => {}
            Job::Tree(levels) => self.deque.extend([Job::Tree(levels - 1); 2]),
            Job::Chain(_) => self.deque.push_back(job),
            Job::Producer => self.deque.extend([Job::Leaf, job]),
        }
        self.longest_deque = self.longest_deque.max(self.deque.len());
        Some(job)
    }

    /// How long it takes until `is_done`, if every task takes `cost`.
    fn time_until(&mut self, cost: Duration, is_done: impl Fn(&Self) -> bool) -> Duration {
        let start = self.now;
        while !is_done(self) {
            assert!(self.step(|_| cost).is_some() && self.now - start < Duration::from_secs(1000));
        }
        self.now - start
    }
}

#[test]
fn the_shared_queue_waits_for_one_slice_or_one_task_and_gets_as_long() {
    for own_cost in [MICROSECOND, 70 * MICROSECOND, 10 * MILLISECOND] {
        let mut worker = Simulation::new([Job::Chain(0)]);
        worker.shared.extend(std::iter::repeat_n(Job::Leaf, 100_000));
        let (mut own, mut own_in_a_row) = (Duration::ZERO, Duration::ZERO);
        while !worker.shared.is_empty() {
            let is_own =
                worker.step(|job| if job == Job::Leaf { MICROSECOND } else { own_cost }) != Some(Job::Leaf);
            own += own_cost * is_own.into();
            own_in_a_row = (own_in_a_row + own_cost) * is_own.into();
            assert!(own_in_a_row < TIME_SLICE + own_cost);
        }
        let shared = worker.now - own;
        assert!(shared / 2 < own && own <= shared + own_cost, "{own:?} against {shared:?}");
    }
}

#[test]
fn tasks_that_resubmit_themselves_take_turns() {
    let mut worker = Simulation::new((0..200).map(Job::Chain));
    (0..20).for_each(|_| _ = worker.step(|_| MILLISECOND));
    let round: Vec<_> = (0..200).filter_map(|_| worker.step(|_| MILLISECOND)).collect();
    assert!((0..200).all(|chain| round.contains(&Job::Chain(chain))));
}

#[test]
fn a_tree_goes_depth_first_whatever_its_tasks_cost() {
    for (levels, cost, longest) in
        [(20, MICROSECOND / 50, 64), (17, 50 * MICROSECOND, 400), (9, 10 * MILLISECOND, 200)]
    {
        let mut worker = Simulation::new([Job::Tree(levels)]);
        worker.time_until(cost, |worker| worker.deque.is_empty());
        assert!(worker.longest_deque < longest, "{} at {cost:?}", worker.longest_deque);
    }
}

#[test]
fn the_oldest_task_of_each_deque_gets_its_turn_during_a_tree_without_end() {
    for cost in [MICROSECOND, MILLISECOND] {
        let mut worker = Simulation::new([Job::Leaf, Job::Tree(60)]);
        assert!(worker.time_until(cost, |worker| worker.deque[0] != Job::Leaf) < 3 * NEGLECT);
        for _ in 0..40 {
            worker.neglected.push_back(Job::Leaf);
            assert!(
                worker.time_until(cost, |worker| worker.neglected.is_empty()) < MOST_PATIENCE + 2 * NEGLECT
            );
        }
    }
}

#[test]
fn a_neglected_deque_is_emptied_during_a_flood_from_outside() {
    let mut worker = Simulation::new([]);
    worker.shared.extend(std::iter::repeat_n(Job::Leaf, 100_000));
    worker.neglected.extend(std::iter::repeat_n(Job::Leaf, 1000));
    assert!(worker.time_until(MICROSECOND, |worker| worker.neglected.is_empty()) < 2 * NEGLECT);
}

#[test]
fn a_loop_does_not_pile_up_tasks_faster_than_they_run() {
    let mut worker = Simulation::new([Job::Producer]);
    (0..100_000)
        .for_each(|_| _ = worker.step(|job| if job == Job::Leaf { MILLISECOND } else { Duration::ZERO }));
    assert!(worker.longest_deque < 2 * DEEPEST_RECURSION as usize, "{}", worker.longest_deque);
}
