//! Passing a ticket to a new thread, through code that may fail to start one.

use super::Ticket;
use crate::sync::{Lock, const_fn};

/// What the starter of a thread and that thread know of each other.
///
/// The thread may act before the call that starts it has returned, and that call may report a failure
/// although the thread runs. Whatever the order, exactly one side ends up responsible for the ticket.
pub(crate) struct Launch(Lock<State>);

#[derive(Clone, Copy)]
enum State {
    /// There is no ticket to be had: none was offered, or one side has taken it.
    Empty,
    /// The starter has not returned yet.
    Offered(Ticket),
    /// The starter has told the pool that a thread will come for the ticket.
    Promised(Ticket),
    /// The thread gave up while the starter could still report a failure.
    #[cfg(feature = "std")]
    Declined,
}

impl Launch {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(Lock::new(State::Empty))
        }
    }

    /// Offers `ticket` to the thread that `spawn` starts, and returns whether the pool may count on
    /// that thread. `spawn` returns whether it believes that it started one.
    pub(crate) fn start(&self, ticket: Ticket, spawn: impl FnOnce() -> bool) -> bool {
        *self.0.lock() = State::Offered(ticket);
        let has_spawned = spawn();
        let mut state = self.0.lock();
        match *state {
            State::Offered(offered) if offered == ticket => {
                *state = if has_spawned { State::Promised(ticket) } else { State::Empty };
                has_spawned
            }
            #[cfg(feature = "std")]
            State::Declined => false,
            // The thread has taken the ticket, whatever `spawn` says. It may even have retired, and
            // a later starter may be using this launch again.
            _ => true,
        }
    }

    /// For the new thread: takes the ticket, unless the starter has reported a failure.
    pub(crate) fn accept(&self) -> Option<Ticket> {
        let mut state = self.0.lock();
        let (State::Offered(ticket) | State::Promised(ticket)) = *state else { return None };
        *state = State::Empty;
        Some(ticket)
    }

    /// For a thread that will not work. Returns the ticket if it is too late for the starter to
    /// report that. The caller must then find it another thread, or abandon it.
    #[cfg(feature = "std")]
    pub(crate) fn decline(&self) -> Option<Ticket> {
        let mut state = self.0.lock();
        match *state {
            State::Offered(_) => *state = State::Declined,
            State::Promised(ticket) => {
                *state = State::Empty;
                return Some(ticket);
            }
            State::Empty | State::Declined => {}
        }
        None
    }
}
