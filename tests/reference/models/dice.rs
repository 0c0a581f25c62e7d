//! Choices, read from a fuzzer's input.

use std::fmt::Debug;
use std::sync::LazyLock;

use arbitrary::Unstructured;

/// Once the input is used up, every choice is the first.
pub struct Dice<'a> {
    input: Unstructured<'a>,
    /// A fixed sequence that shifts each choice. A fuzzer's inputs are full of runs of one byte,
    /// which would otherwise repeat one operation.
    shifts: fastrand::Rng,
}

impl<'a> Dice<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self { input: Unstructured::new(input), shifts: fastrand::Rng::with_seed(0) }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.input.is_empty()
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        let shift = if self.is_spent() { 0 } else { self.shifts.usize(..bound) };
        (self.input.choose_index(bound).expect("there is something to choose") + shift) % bound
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
