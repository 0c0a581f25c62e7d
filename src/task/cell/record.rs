//! What a watched future keeps from one poll to the next.

use std::time::Duration;

use crate::task::Notes;
use crate::task::interrupt::{Listener, Watch};

/// The notes of a future, which it keeps for its whole life, and what has been measured of it.
pub(crate) struct Record {
    pub(crate) notes: Notes,
    /// How long it waited for its first poll, once that has begun.
    pub(crate) wait: Option<Duration>,
    /// The time of its polls so far, if the pool measures that.
    pub(crate) busy: Duration,
    /// Its label and time limit, from its first poll on.
    pub(crate) watch: Watch,
    /// Wakes it at that limit.
    pub(crate) alarm: Option<Listener>,
}

impl Record {
    pub(crate) fn new(notes: Notes) -> Box<Self> {
        Box::new(Self { notes, wait: None, busy: Duration::ZERO, watch: Watch::default(), alarm: None })
    }
}
