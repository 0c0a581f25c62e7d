//! Makes a program from a seed. Every program made here must end on a correct pool.

use std::sync::Arc;

use fastrand::Rng;

use crate::program::{
    Admitted, Child, KEYS, Micros, Order, Program, QueueKind, Settings, Step, Stop, Task, Wait,
};

const MOST_THREADS: usize = 8;

/// What a program dwells on. The seed decides it, so a seed alone names a program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Theme {
    /// Work arrives while repeating tasks keep the workers busy.
    Crowds,
    /// Workers call `invoke_any` with tasks that run until they are cancelled.
    Races,
    /// Chains of joins too long for one stack.
    Chains,
    /// Every kind of step that is made of plain closures, nested at random.
    Mixtures,
    /// The same, among futures, keyed tasks and overflow, and with drains.
    Admitted,
}

pub const THEMES: [Theme; 5] = [Theme::Crowds, Theme::Races, Theme::Chains, Theme::Mixtures, Theme::Admitted];

impl Theme {
    pub fn of(seed: u64) -> Self {
        THEMES[(seed % THEMES.len() as u64) as usize]
    }
}

pub fn program(seed: u64) -> Program {
    let mut dice = Dice(Rng::with_seed(seed), Theme::of(seed));
    loop {
        let program = dice.program(seed);
        // A task that runs until it is cancelled is not waiting, so while it runs no wait comes to
        // its last resort. The race's winner then needs a worker that is certain to be free.
        let has_race = program.has_step(|step| matches!(step, Step::Race { .. }));
        let has_winner = !has_race || program.demand(Order::Any) < program.pool.core;
        // Futures that spin keep their places until the outsiders are done, who must not wait for those.
        let spins = program.has_step(|step| matches!(step, Step::Admitted(Admitted::Spin { .. })));
        if has_winner && !(spins && program.pool.blocks) {
            return program;
        }
    }
}

struct Dice(Rng, Theme);

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.0.u32(..times) == 0
    }

    fn program(&mut self, seed: u64) -> Program {
        let pool = self.settings();
        let mut steps = match Theme::of(seed) {
            Theme::Crowds => {
                let crowd = self.repeat(pool.max);
                vec![self.maybe_on_a_worker(crowd), self.fan(0), Step::Urgent]
            }
            Theme::Races => (0..self.0.usize(1..=2)).map(|_| on_a_worker(self.race())).collect(),
            Theme::Chains => {
                let links = if self.one_in(50) { 100_000 } else { self.0.u64(1_000..6_000) };
                let chain = self.chain(links);
                vec![self.maybe_on_a_worker(chain)]
            }
            Theme::Mixtures => vec![self.fan(2)],
            Theme::Admitted => {
                let (first, second) = (self.admitted(), self.admitted());
                vec![self.maybe_on_a_worker(first), self.maybe_on_a_worker(second), self.fan(2)]
            }
        };
        steps.extend(self.steps(1));
        let mut outsiders = vec![Task { cost: 0, steps }];
        for _ in 0..self.0.usize(..=3) {
            outsiders.push(Task { cost: self.0.u64(..5_000), steps: self.steps(1) });
        }
        let stop = self.pick(&[Stop::Shutdown, Stop::ShutdownNow, Stop::Drop]);
        let stop = if self.1 == Theme::Admitted && self.one_in(3) { Stop::Drain } else { stop };
        let latest = self.pick(&[10, 100, 1_000]);
        let stop_after = if self.0.bool() { self.0.u64(..latest) } else { u32::MAX.into() };
        Program { seed, pool, outsiders, stop, stop_after }
    }

    fn settings(&mut self) -> Settings {
        let limit = self.pick(&[1, 4, 100, 1024, 1024]);
        let queue = self.pick(&[
            QueueKind::Bounded(limit),
            QueueKind::Linked(limit),
            QueueKind::Unbounded,
            QueueKind::Priority(limit),
            QueueKind::PriorityUnbounded,
            QueueKind::Handoff,
        ]);
        let max = self.0.usize(1..=MOST_THREADS);
        let core = if self.one_in(4) { self.0.usize(..=max) } else { max };
        let (has_hooks, is_strict_fifo, blocks) = (self.one_in(3), self.one_in(8), self.one_in(6));
        Settings { queue, core, max, has_hooks, is_strict_fifo, blocks }
    }

    fn cost(&mut self) -> Micros {
        self.pick(&[0, 0, 0, 20, 20, 300, 300, 1_000, 3_000])
    }

    /// For steps of many tasks.
    fn small_cost(&mut self) -> Micros {
        self.pick(&[0, 0, 20, 200])
    }

    /// Up to two steps, whose tasks nest at most `levels` deep.
    fn steps(&mut self, levels: u32) -> Vec<Step> {
        (0..self.0.usize(..=2)).map(|_| self.step(levels)).collect()
    }

    fn step(&mut self, levels: u32) -> Step {
        if self.1 == Theme::Admitted && self.0.bool() {
            return self.admitted();
        }
        match self.0.u32(..14) {
            0 => self.race(),
            1 | 2 => {
                let links = self.pick(&[1, 2, 3, 10, 100]);
                self.chain(links)
            }
            3 => Step::Tree { depth: self.0.u32(..6), cost: self.small_cost() },
            4 => self.repeat(1),
            5 => Step::Urgent,
            6 => Step::ScopeTree { depth: self.0.u32(..6), cost: self.small_cost() },
            7 => Step::SpawnFromThreads { threads: self.0.usize(1..=2), width: self.0.usize(1..10) },
            8 => Step::SpawnUnderLock { width: self.pick(&[1, 5, 70]) },
            _ => self.fan(levels),
        }
    }

    fn admitted(&mut self) -> Step {
        let (width, cost) = (self.pick(&[1, 2, 5, 20]), self.small_cost());
        Step::Admitted(match self.0.u32(..8) {
            0 | 1 => Admitted::Futures { width, yields: self.0.u32(..4), cost },
            2 => Admitted::Awaits { links: self.pick(&[1, 2, 3, 10, 100]) },
            3 | 4 => Admitted::Keyed { keys: self.0.usize(1..=KEYS), width, cost },
            5 => Admitted::Spin { count: self.pick(&[1, 2, 10]), cost },
            6 => Admitted::HotKey { key: self.0.usize(..KEYS), cost: self.cost() },
            _ => Admitted::Crawl { depth: self.0.u32(..6), cost },
        })
    }

    fn fan(&mut self, levels: u32) -> Step {
        let steps = levels.checked_sub(1).map(|levels| self.steps(levels)).unwrap_or_default();
        Step::Fan {
            wait: if self.one_in(3) {
                self.pick(&[Wait::Fork, Wait::Map, Wait::UnorderedMap, Wait::ScopedHandles, Wait::Stateful])
            } else {
                self.pick(&[Wait::Join, Wait::InvokeAll, Wait::Completions, Wait::Scope])
            },
            width: self.0.usize(1..=3),
            task: Arc::new(Task { cost: self.cost(), steps }),
        }
    }

    fn race(&mut self) -> Step {
        let losers = self.0.usize(1..=2);
        Step::Race { losers, winner: self.0.usize(..=losers), cost: self.cost() }
    }

    fn chain(&mut self, links: u64) -> Step {
        if self.0.bool() { Step::Backward { links } } else { Step::Forward { links } }
    }

    fn repeat(&mut self, at_least: usize) -> Step {
        let count = at_least * self.pick(&[1, 1, 2, 5]);
        Step::Repeat {
            count,
            cost: self.cost(),
            child: self.pick(&[Child::None, Child::Before, Child::After]),
        }
    }

    fn maybe_on_a_worker(&mut self, step: Step) -> Step {
        if self.one_in(3) { step } else { on_a_worker(step) }
    }
}

fn on_a_worker(step: Step) -> Step {
    Step::Fan { wait: Wait::Join, width: 1, task: Arc::new(Task { cost: 0, steps: vec![step] }) }
}
