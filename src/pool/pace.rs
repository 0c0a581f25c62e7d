//! How far a map reads ahead, and how many items share a task or a wake-up of the consumer.
//!
//! All three follow from one measurement, the rate at which the map has lately yielded results. This
//! file only decides, and touches no item.

use std::time::Duration;

use crate::engine::{MOST_THREADS, Stats};
use crate::platform::real_time;
use crate::tuning::{
    MAP_BATCHES_PER_THREAD, MAP_ITEMS_PER_THREAD, MAP_LINGER, MAP_THREADS_IF_UNLIMITED, MOST_MAP_STRIDE,
};

pub(super) struct Pace {
    pub(super) threads: usize,
    least_window: usize,
    most_window: usize,
    /// How many results come in half of `MAP_LINGER`.
    stride: usize,
    /// When the current measurement began, and the results since.
    since: Duration,
    yielded: usize,
}

impl Pace {
    pub(super) fn new(pool: &Stats) -> Self {
        let threads =
            if pool.max_threads == MOST_THREADS { MAP_THREADS_IF_UNLIMITED } else { pool.max_threads };
        // Half of the queue is left to other submitters.
        let most_window = pool.queue_limit.map_or(usize::MAX, |limit| threads + limit / 2);
        let least_window = most_window.min(threads.saturating_mul(MAP_ITEMS_PER_THREAD));
        Self { threads, least_window, most_window, stride: 0, since: real_time::precise(), yielded: 0 }
    }

    pub(super) fn fix_window(&mut self, items: usize) {
        (self.least_window, self.most_window) = (items, items);
    }

    /// The most items that are read but not yet yielded.
    #[inline]
    pub(super) fn window(&self) -> usize {
        (2 * self.stride).clamp(self.least_window, self.most_window)
    }

    /// How many results the consumer lets gather before it wakes. The workers have the rest of the
    /// window to go on with.
    pub(super) fn stride(&self) -> usize {
        self.stride.min(self.window() / 2)
    }

    /// How many items share a task.
    pub(super) fn batch(&self) -> usize {
        (self.stride() / MAP_BATCHES_PER_THREAD / self.threads).max(1)
    }

    #[inline]
    pub(super) fn count_result(&mut self) {
        self.yielded += 1;
        // Fewer might all have been ready at once, and would say nothing of how long they took.
        if self.yielded >= self.window().min(2 * MOST_MAP_STRIDE) {
            self.measure();
        }
    }

    fn measure(&mut self) {
        let now = real_time::precise();
        let nanos = (now - std::mem::replace(&mut self.since, now)).as_nanos().max(1);
        let stride = std::mem::take(&mut self.yielded) as u128 * (MAP_LINGER / 2).as_nanos() / nanos;
        self.stride = stride.min(MOST_MAP_STRIDE as u128) as usize;
    }

    /// Notes that an item has been slow, so that the next ones are not taken for quick.
    pub(super) fn slow_down(&mut self) {
        self.stride = 0;
    }
}
