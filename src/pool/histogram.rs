//! How long tasks wait and run.

use std::num::NonZero;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::engine::SeatId;
use crate::queue::nanos;
use crate::sync::Counter;
use crate::tuning::MOST_HISTOGRAM_SHARDS;

/// Each power of two of nanoseconds is cut into this power of two of buckets.
const PRECISION_BITS: u32 = 3;
const BUCKETS: usize = ((u64::BITS - PRECISION_BITS + 1) << PRECISION_BITS) as usize;

fn bucket_of(nanos: u64) -> usize {
    let shift = (nanos | 1 << PRECISION_BITS).ilog2() - PRECISION_BITS;
    ((u64::from(shift) << PRECISION_BITS) + (nanos >> shift)) as usize
}

fn longest_in(bucket: usize) -> Duration {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    let shortest = ((bucket - (shift << PRECISION_BITS)) as u64) << shift;
    Duration::from_nanos(shortest + ((1 << shift) - 1))
}

pub(super) struct Recorder {
    total_nanos: Counter,
    counts: [Counter; BUCKETS],
}

impl Recorder {
    const fn new() -> Self {
        Self { total_nanos: Counter::new(), counts: [const { Counter::new() }; BUCKETS] }
    }

    #[inline]
    pub(super) fn record(&self, time: Duration) {
        let nanos = nanos(time);
        self.total_nanos.add(nanos);
        self.counts[bucket_of(nanos)].increment();
    }
}

pub(super) struct Shard {
    pub(super) wait: Recorder,
    pub(super) run: Recorder,
}

/// A shard for each processor, so that workers seldom count on the same cache line.
pub(super) struct Recorders(Box<[CachePadded<Shard>]>);

impl Recorders {
    pub(super) fn new() -> Self {
        let shards = std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_HISTOGRAM_SHARDS);
        let shard = |_| CachePadded::new(Shard { wait: Recorder::new(), run: Recorder::new() });
        Self((0..shards).map(shard).collect())
    }

    /// Where the worker at `seat` records, or a thread that is no worker.
    #[inline]
    pub(super) fn shard_for(&self, seat: Option<SeatId>) -> &Shard {
        &self.0[seat.map_or(0, SeatId::index) % self.0.len()]
    }

    pub(super) fn read(&self) -> Histograms {
        Histograms { wait: self.add_up(|shard| &shard.wait), run: self.add_up(|shard| &shard.run) }
    }

    fn add_up(&self, pick: fn(&Shard) -> &Recorder) -> Histogram {
        let recorders = || self.0.iter().map(|shard| pick(shard));
        let count = |bucket: usize| recorders().map(|recorder| recorder.counts[bucket].get()).sum();
        Histogram {
            sum: recorders().map(|recorder| Duration::from_nanos(recorder.total_nanos.get())).sum(),
            counts: (0..BUCKETS).map(count).collect(),
        }
    }
}

/// The times of a pool's tasks since it was built.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Histograms {
    /// From submission, or from when a timer was due, until a worker took the task.
    pub wait: Histogram,
    /// From then until the task and its hooks had ended.
    pub run: Histogram,
}

/// Times, counted in buckets that are at most an eighth as wide as they are long.
#[derive(Clone, Debug)]
pub struct Histogram {
    sum: Duration,
    counts: Box<[u64]>,
}

impl Histogram {
    /// How many times were recorded.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their exact total, until it wraps. That takes 584 years of recorded time, but only 4.3 seconds
    /// on a processor without 64-bit atomics. Use the [`buckets`](Self::buckets) there.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// The longest time and the count of each bucket that is not empty, shortest first.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.counts
            .iter()
            .enumerate()
            .filter(|&(_, &count)| count > 0)
            .map(|(bucket, &count)| (longest_in(bucket), count))
    }

    /// A time that at least this `fraction` of the times did not exceed. `None` if there are no
    /// times, or `fraction` is not from 0 to 1.
    pub fn quantile(&self, fraction: f64) -> Option<Duration> {
        let wanted = (0.0..=1.0).contains(&fraction).then(|| fraction * self.count() as f64)?;
        let mut seen = 0;
        self.buckets().find_map(|(longest, count)| {
            seen += count;
            (seen as f64 >= wanted).then_some(longest)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_cover_every_time_within_an_eighth() {
        let edges = (0..u64::BITS).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + (1 << bit) / 3]);
        for nanos in edges.chain(0..5000).chain([u64::MAX]) {
            let (bucket, time) = (bucket_of(nanos), Duration::from_nanos(nanos));
            assert!(bucket < BUCKETS);
            assert!(time <= longest_in(bucket) && longest_in(bucket) <= time + time / 8, "{nanos}");
            assert!(bucket == 0 || longest_in(bucket - 1) < time, "{nanos}");
        }
    }
}
