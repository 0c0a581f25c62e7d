//! Choices, read from a fuzzer's input.

use std::fmt::Debug;
use std::sync::LazyLock;

use arbitrary::Unstructured;

/// Once the input is used up, every choice is the first.
pub struct Dice<'a>(Unstructured<'a>);

impl<'a> Dice<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self(Unstructured::new(input))
    }

    pub(super) fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0.choose_index(bound).expect("there is something to choose")
    }

    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub(super) fn pick_from<T>(&mut self, mut choices: impl ExactSizeIterator<Item = T>) -> Option<T> {
        choices.nth(self.below(choices.len().max(1)))
    }
}

pub(super) fn traced<T: Debug>(choice: T) -> T {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| std::env::var_os("CTLPOOL_TRACE").is_some());
    if *IS_ON {
        println!("{choice:?}");
    }
    choice
}
