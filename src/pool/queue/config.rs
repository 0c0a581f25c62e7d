//! A `Queue` as a `Config` writes and compares it.

use std::mem::discriminant;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Kind, Queue};

/// One variant for each public constructor.
#[derive(Deserialize, Serialize)]
#[serde(rename = "Queue", rename_all = "snake_case")]
enum Written {
    Bounded(usize),
    Linked(usize),
    Unbounded,
    Priority(usize),
    PriorityUnbounded,
    Handoff,
}

impl<'de> Deserialize<'de> for Queue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Written::deserialize(deserializer)? {
            Written::Bounded(capacity) => Self::bounded(capacity),
            Written::Linked(limit) => Self::linked(limit),
            Written::Unbounded => Self::unbounded(),
            Written::Priority(limit) => Self::priority(limit),
            Written::PriorityUnbounded => Self::priority_unbounded(),
            Written::Handoff => Self::handoff(),
        })
    }
}

impl Serialize for Queue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let written = match self.0 {
            Kind::Bounded(capacity) => Written::Bounded(capacity),
            Kind::Linked(usize::MAX) => Written::Unbounded,
            Kind::Linked(limit) => Written::Linked(limit),
            Kind::Priority(usize::MAX) => Written::PriorityUnbounded,
            Kind::Priority(limit) => Written::Priority(limit),
            Kind::Handoff => Written::Handoff,
            Kind::Timers(_) => unreachable!("a scheduled pool never hands out its queue"),
        };
        written.serialize(serializer)
    }
}

impl Queue {
    /// Whether the two differ at most in their limits.
    pub(in crate::pool) fn is_same_kind(self, other: Self) -> bool {
        discriminant(&self.0) == discriminant(&other.0)
    }

    /// How many tasks may wait, unless it is a hand-off.
    pub(in crate::pool) fn limit(self) -> Option<usize> {
        match self.0 {
            Kind::Bounded(limit) | Kind::Linked(limit) | Kind::Priority(limit) | Kind::Timers(limit) => {
                Some(limit)
            }
            Kind::Handoff => None,
        }
    }
}
