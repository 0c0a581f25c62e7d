//! Spinning before a sleep, for as long as that pays.
//!
//! A thread keeps an account of processor time. A spin that ends with what it waited for is
//! credited with the sleep that it saved, and every spin is charged for its length. While the
//! account is in credit, spins are long. Once it is overdrawn they are short, until enough has been
//! saved up for another trial. So whatever the load, spinning costs little more than it saves.
//!
//! A spinner never yields: on a busy machine that hands a whole time slice to a stranger.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::tuning::{LAG_PER_ITEM, LONG_SPIN, LOOK_INTERVAL, SHORT_SPIN, SLEEP_COST, TRIAL_ALLOWANCE};

/// The most that an account holds, so that a change of load is noticed after a few spins in vain.
const FULL_CREDIT: Duration = LONG_SPIN.saturating_mul(4);
/// What a trial starts with. One spin in vain ends it.
const TRIAL_CREDIT: Duration = LONG_SPIN.checked_div(2).unwrap();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Account {
    InCredit(Duration),
    /// This much has been saved up for the next trial.
    Saving(Duration),
}

impl Account {
    fn spin_limit(self) -> Duration {
        match self {
            Self::InCredit(_) => LONG_SPIN,
            Self::Saving(_) => SHORT_SPIN,
        }
    }

    /// Books a spin that took `spent`, and spared the thread a sleep that would have cost `saved`.
    fn after_spin(self, spent: Duration, saved: Duration) -> Self {
        match self {
            Self::InCredit(credit) => match (credit + saved).checked_sub(spent) {
                Some(credit) => Self::InCredit(credit.min(FULL_CREDIT)),
                None => Self::Saving(Duration::ZERO),
            },
            Self::Saving(savings) if savings >= LONG_SPIN => Self::InCredit(TRIAL_CREDIT),
            Self::Saving(savings) => Self::Saving(savings + TRIAL_ALLOWANCE),
        }
    }
}

/// What one thread has learned of one kind of wait.
pub(crate) struct Spinner {
    account: Cell<Account>,
    /// How many items the thread has found ready since it last had to wait.
    streak: Cell<u32>,
}

thread_local! {
    /// For this thread's waits for results and for room. A worker has another for its waits for tasks.
    pub(crate) static SPINNER: Spinner = const { Spinner::new() };
}

impl Spinner {
    pub(crate) const fn new() -> Self {
        Self { account: Cell::new(Account::InCredit(FULL_CREDIT)), streak: Cell::new(0) }
    }

    /// Counts items that need no wait.
    #[inline]
    pub(crate) fn extend_streak(&self, items: u32) {
        self.streak.set(self.streak.get().saturating_add(items));
    }

    /// Calls `look` until it finds something, or until the thread had better sleep.
    pub(crate) fn spin<T>(&self, mut look: impl FnMut() -> Option<T>) -> Option<T> {
        let (start, account) = (Instant::now(), self.account.get());
        let lag = LAG_PER_ITEM.saturating_mul(self.streak.take()).min(SLEEP_COST);
        let mut elapsed = pause_until(start, lag.max(LOOK_INTERVAL));
        let found = loop {
            let found = look();
            if found.is_some() || elapsed >= account.spin_limit() {
                break found;
            }
            elapsed = pause_until(start, elapsed + LOOK_INTERVAL);
        };
        let saved = if found.is_some() { SLEEP_COST } else { Duration::ZERO };
        // Time for which the thread was preempted was not spent on spinning.
        self.account.set(account.after_spin(elapsed.min(LONG_SPIN), saved));
        found
    }
}

/// Idles the processor until `length` after `start`, and returns the time since `start`.
fn pause_until(start: Instant, length: Duration) -> Duration {
    loop {
        std::hint::spin_loop();
        let elapsed = start.elapsed();
        if elapsed >= length {
            return elapsed;
        }
    }
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests;
