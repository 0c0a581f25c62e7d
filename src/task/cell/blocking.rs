//! Running a future that no pool has, on the calling thread.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use super::{Hold, Home, Polled, Stub, Suspension};
use crate::task::state::Fate;
use crate::task::{PanicHook, interrupt};

impl Stub {
    /// Polls a future that no pool has on this thread, until it ends.
    pub(in crate::task) fn block_on(self) {
        let (sender, steps) = channel();
        let home = Arc::new(BlockedThread(sender));
        let mut next = self.bind(&home);
        // The future is a part of whichever task this thread is in, and has its time limit.
        let mut alarm = None;
        while let Some(future) = next.and_then(Stub::begin_poll) {
            alarm.get_or_insert_with(|| interrupt::with_watch(|watch| future.wake_at_limit(watch?)));
            if !future.is_new() && interrupt::is_timed_out() {
                return drop(future.end_interrupted(Fate::TimedOut, None));
            }
            if future.is_cancelled() || future.is_abandoned() {
                return drop(future.abort(None));
            }
            next = match future.poll(None) {
                Polled::Ready(_) => None,
                Polled::Pending(future) if interrupt::is_timed_out() => Some(future.into_step()),
                Polled::Pending(future) => match future.suspend() {
                    Suspension::Suspended => steps.recv().ok(),
                    Suspension::Woken(future) => Some(future.into_step()),
                    Suspension::Abandoned(future) => return drop(future.abort(None)),
                },
            };
        }
    }
}

/// The home of a future that `block_on` polls.
struct BlockedThread(Sender<Stub>);

impl Home for BlockedThread {
    fn cancel(&self, _: &Hold) {}

    fn panic_hook(&self) -> Option<PanicHook> {
        None
    }

    fn resume(&self, step: Stub) {
        // The thread receives for as long as the future lives.
        let _ = self.0.send(step);
    }
}
