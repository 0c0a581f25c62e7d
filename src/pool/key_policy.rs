//! Applying a policy to a keyed task, without breaking its key's order.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::host::Hosted;
use super::host_impl::is_running_inline;
use super::{Policy, PoolHandle, context, expiry};
use crate::engine::Submission;
use crate::error::{Reason, Rejected};
use crate::keys::KeyEntrance;
use crate::platform::deadline_after;
use crate::queue::{Effort, Rank, Store};
use crate::task::{Parker, Task};

/// A keyed submission.
struct Attempt<'a> {
    pool: &'a PoolHandle,
    entry: &'a dyn KeyEntrance<Hosted>,
    /// Without the entrance.
    submission: Submission<'a, Hosted>,
}

impl PoolHandle {
    /// Admits a task through `entry`, or applies `policy`, or else the pool's.
    #[inline]
    pub(super) fn dispatch_keyed(
        &self,
        task: &mut Task,
        rank: &Rank,
        policy: Option<&Policy>,
        entry: &impl KeyEntrance<Hosted>,
    ) -> Result<(), Rejected> {
        context::with_submission(&self.shared, rank, |submission| {
            entry.admit(task, submission).or_else(|reason| {
                let attempt = Attempt { pool: self, entry, submission };
                self.shared.host.policy.with(policy, |policy| attempt.refuse(reason, task, policy))
            })
        })
    }
}

impl Attempt<'_> {
    #[inline(never)]
    fn refuse(&self, mut reason: Reason, task: &mut Task, policy: &Policy) -> Result<(), Rejected> {
        if reason == Reason::Full && self.entry.is_key_full() && expiry::drop_expired(&self.pool.shared) {
            let Err(again) = self.entry.admit(task, self.submission) else { return Ok(()) };
            reason = again;
        }
        let outcome = match policy {
            _ if reason != Reason::Full => policy.apply(reason, task, self.submission, self.pool),
            Policy::Abort | Policy::Discard | Policy::Overflow => self.apply(policy, task),
            Policy::DiscardOldest => self.discard_oldest(task),
            Policy::Block => self.block(task, Duration::MAX),
            Policy::BlockFor(limit) => self.block(task, *limit),
            Policy::CallerRuns if self.entry.try_take_turn() => self.apply_holding_key(policy, task),
            // The task that this one waits for may be further up this thread's stack.
            Policy::CallerRuns if context::is_part_of(&self.pool.shared) || is_running_inline() => {
                self.apply(&Policy::Overflow, task)
            }
            Policy::CallerRuns => self.block(task, Duration::MAX),
            Policy::Custom(_) => {
                let is_worker = |pool: &_| context::with_worker_of(pool, |worker| worker.is_some());
                self.entry.keep_position(task, self.submission.rank.priority(), is_worker);
                self.apply_holding_key(policy, task)
            }
        };
        outcome.inspect_err(|_| self.entry.withdraw())
    }

    /// Applies a policy that runs user code on this thread, while the key's later tasks wait for it.
    fn apply_holding_key(&self, policy: &Policy, task: &mut Task) -> Result<(), Rejected> {
        let apply = || policy.apply(Reason::Full, task, self.submission, self.pool);
        self.pool.shared.host.id.while_holding_key(apply)
    }

    /// Applies a policy that tries again, if at all, through the entry.
    fn apply(&self, policy: &Policy, task: &mut Task) -> Result<(), Rejected> {
        policy.apply(
            Reason::Full,
            task,
            Submission { entrance: Some(self.entry), ..self.submission },
            self.pool,
        )
    }

    /// Tries again after the key has made room. `None` means that the key or the pool is still full.
    fn retry(&self, task: &mut Task) -> Option<Result<(), Rejected>> {
        let pool = &self.pool.shared;
        match self.entry.admit(task, self.submission) {
            Ok(()) => {
                pool.count_rejected();
                Some(Ok(()))
            }
            Err(Reason::Full) => None,
            Err(reason) => Some(Err(pool.count_rejection(reason, task, self.submission))),
        }
    }

    fn discard_oldest(&self, task: &mut Task) -> Result<(), Rejected> {
        let pool = &self.pool.shared;
        while self.entry.is_key_full() || !pool.host.store.has_ready(Effort::Thorough) {
            let oldest = self.entry.evict();
            let has_evicted = oldest.map(|mut oldest| pool.discard(&mut oldest)).is_some();
            if let Some(outcome) = self.retry(task) {
                return outcome;
            } else if !has_evicted {
                break;
            }
        }
        // Other keys must not pay for one that is full.
        self.apply(if self.entry.is_key_full() { &Policy::Abort } else { &Policy::DiscardOldest }, task)
    }

    fn block(&self, task: &mut Task, mut limit: Duration) -> Result<(), Rejected> {
        let pool = &self.pool.shared;
        if self.entry.is_key_full() && pool.may_wait_for_room(self.submission) {
            let deadline = deadline_after(&*pool.host.platform, limit);
            if !self.await_room_in_key(deadline) {
                return Err(pool.count_rejection(Reason::TimedOut, task, self.submission));
            } else if let Some(outcome) = self.retry(task) {
                return outcome;
            }
            limit = deadline.map_or(limit, |deadline| deadline.saturating_sub(pool.host.platform.now()));
        }
        self.apply(&Policy::BlockFor(limit), task)
    }

    /// Returns false if the deadline, on the pool's clock, came first.
    fn await_room_in_key(&self, deadline: Option<Duration>) -> bool {
        let pool = &self.pool.shared;
        let parker = Parker::new(Some(Arc::clone(&pool.host.platform)));
        let waker = Waker::from(Arc::clone(&parker));
        loop {
            let wakes = parker.wakes();
            if self.entry.poll_room(&waker).is_ready() {
                return true;
            }
            // Nobody announces that a waiting task has expired, so wake for that too.
            let expiry = expiry::next_expiry(pool).filter(|&expiry| deadline.is_none_or(|end| expiry < end));
            if !parker.park(wakes, expiry.or(deadline)) {
                if expiry.is_none() {
                    return false;
                }
                expiry::drop_expired(pool);
            }
        }
    }
}
