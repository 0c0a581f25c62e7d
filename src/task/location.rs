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
    /// In some worker's deque.
    Lane,
    /// Left in a deque as a husk: its handle has freed its queue place.
    Husk,
}

#[cfg(feature = "std")]
impl Location {
    /// How many list numbers fit a word, on 32-bit systems too.
    pub(crate) const LIST_LEN: usize = 1 << 30;

    #[inline]
    pub(super) fn to_word(self) -> usize {
        match self {
            Self::Ring(position) => position,
            Self::List(node) => (node as usize) << 2 | 1,
            Self::Nowhere => 2,
            Self::Lane => 3,
            Self::Husk => 7,
        }
    }

    #[inline]
    pub(super) fn from_word(word: usize) -> Self {
        match word {
            3 => Self::Lane,
            7 => Self::Husk,
            _ if word & 3 == 0 => Self::Ring(word),
            _ if word & 3 == 1 => Self::List((word >> 2) as u32),
            _ => Self::Nowhere,
        }
    }
}
