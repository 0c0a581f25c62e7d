//! Finding out whether a worker does better to trail a submitter that it could keep up with.
//!
//! A worker that polls the slot being written costs the submitter a cache miss for each task. If
//! the submitter does not wait for results, a pause lets it run free. If it does, a pause only
//! delays it. The worker cannot see which, so it times both, and pauses only while that is faster.

use core::cell::Cell;
use core::time::Duration;

/// A *spell* is a streak of tasks and the wait before it.
#[derive(Clone, Copy)]
struct Trial {
    /// The time per task without pauses, if this trial is with them.
    to_beat: Option<Duration>,
    start: Duration,
    spells: u32,
    tasks: u32,
}

pub(super) struct Trail {
    trial: Cell<Trial>,
    /// How many spells a trial without pauses lasts. It grows while pauses fail.
    rest: Cell<u32>,
}

impl Trail {
    const SHORTEST_REST: u32 = 16;
    const LONGEST_REST: u32 = 8192;
    /// Beyond this, a cache miss is too small a part of a task's time.
    const SLOWEST_PERIOD: Duration = Duration::from_micros(1);
    const SPELLS_PER_VERDICT: u32 = 8;
    /// After this many, the time to beat is out of date.
    const MOST_PAUSES: u32 = 64;
    /// A pause that gathers fewer tasks calls for a verdict at once.
    const FEWEST_GATHERED: u32 = 3;

    pub(super) fn new() -> Self {
        let trial = Trial { to_beat: None, start: Duration::ZERO, spells: 0, tasks: 0 };
        Self { trial: Cell::new(trial), rest: Cell::new(Self::SHORTEST_REST) }
    }

    /// Counts a spell that had `streak` tasks, and says whether to pause before the next.
    pub(super) fn should_pause(&self, streak: u32, now: impl FnOnce() -> Duration) -> bool {
        let Trial { to_beat, start, spells, tasks } = self.trial.get();
        let mut trial = Trial { to_beat, start, spells: spells + 1, tasks: tasks.saturating_add(streak) };
        let is_verdict_due = match to_beat {
            None => trial.spells >= self.rest.get(),
            Some(_) => {
                streak < Self::FEWEST_GATHERED || trial.spells.is_multiple_of(Self::SPELLS_PER_VERDICT)
            }
        };
        if is_verdict_due {
            trial = self.judge(trial, now());
        }
        self.trial.set(trial);
        trial.to_beat.is_some()
    }

    /// Returns the trial to go on with.
    #[cold]
    fn judge(&self, trial: Trial, now: Duration) -> Trial {
        let period = now.saturating_sub(trial.start) / trial.tasks.max(1);
        let next = |to_beat| Trial { to_beat, start: now, spells: 0, tasks: 0 };
        let Some(to_beat) = trial.to_beat else {
            return next((period < Self::SLOWEST_PERIOD).then_some(period));
        };
        if period < to_beat - to_beat / 8 {
            self.rest.set(Self::SHORTEST_REST);
            return if trial.spells < Self::MOST_PAUSES { trial } else { next(None) };
        }
        self.rest.set(Self::LONGEST_REST.min(self.rest.get() * 2));
        next(None)
    }
}
