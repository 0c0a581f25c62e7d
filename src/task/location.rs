//! Where in its pool a task waits.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "std"), expect(dead_code, reason = "only handles look tasks up"))]
pub(crate) enum Location {
    /// Not in a queue, or handed to a worker for good.
    Nowhere,
    /// In the ring at this position, a multiple of four.
    Ring(usize),
    /// In a list or buffer, under this number.
    List(u32),
    /// Waiting for its key, outside the queue. These are the low `TICKET_BITS` of its ticket.
    Line(usize),
    /// In some worker's deque.
    Deque,
    /// Its handle has withdrawn it from a deque, and freed its place. Only the stub is still there.
    Tombstone,
}

#[cfg(feature = "std")]
impl Location {
    /// How many list numbers fit a word, on 32-bit systems too.
    pub(crate) const LIST_LEN: usize = 1 << 30;
    pub(crate) const TICKET_BITS: u32 = usize::BITS - 3;

    #[inline]
    pub(super) fn to_word(self) -> usize {
        match self {
            Self::Ring(position) => position,
            Self::List(node) => (node as usize) << 2 | 1,
            Self::Nowhere => 2,
            Self::Line(ticket) => ticket << 3 | 6,
            Self::Deque => 3,
            Self::Tombstone => 7,
        }
    }

    #[inline]
    pub(super) fn from_word(word: usize) -> Self {
        match word {
            3 => Self::Deque,
            7 => Self::Tombstone,
            _ if word & 3 == 0 => Self::Ring(word),
            _ if word & 3 == 1 => Self::List((word >> 2) as u32),
            _ if word & 7 == 6 => Self::Line(word >> 3),
            _ => Self::Nowhere,
        }
    }
}
