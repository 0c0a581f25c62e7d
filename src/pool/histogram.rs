//! How long tasks wait and run.

use std::time::Duration;

use super::by_seat::BySeat;
use crate::engine::SeatId;
use crate::queue::nanos;
use crate::sync::Counter;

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

struct Recorder {
    total_nanos: Counter,
    counts: [Counter; BUCKETS],
}

impl Recorder {
    const fn new() -> Self {
        Self { total_nanos: Counter::new(), counts: [const { Counter::new() }; BUCKETS] }
    }

    #[inline]
    fn record(&self, time: Duration, add: impl Fn(&Counter, u64)) {
        let nanos = nanos(time);
        add(&self.total_nanos, nanos);
        add(&self.counts[bucket_of(nanos)], 1);
    }
}

struct WorkerRecorders {
    wait: Recorder,
    run: Recorder,
}

/// Each worker counts for itself, since atomic additions would cost it as much as the clock does.
pub(super) struct Recorders {
    workers: BySeat<WorkerRecorders>,
    /// The waits of the tasks that expired. Any thread may drop one.
    expired: Recorder,
}

impl Recorders {
    pub(super) fn new() -> Self {
        Self { workers: BySeat::new(), expired: Recorder::new() }
    }

    pub(super) fn add_worker(&self, seat: SeatId) {
        self.workers.provide(seat, || WorkerRecorders { wait: Recorder::new(), run: Recorder::new() });
    }

    /// Only the worker at `seat` may call this.
    #[inline]
    pub(super) fn record_wait(&self, seat: SeatId, time: Duration) {
        self.workers.get(seat).inspect(|own| own.wait.record(time, Counter::add_alone));
    }

    /// Only the worker at `seat` may call this.
    #[inline]
    pub(super) fn record_run(&self, seat: SeatId, time: Duration) {
        self.workers.get(seat).inspect(|own| own.run.record(time, Counter::add_alone));
    }

    pub(super) fn record_expiry(&self, wait: Duration) {
        self.expired.record(wait, Counter::add);
    }

    pub(super) fn read(&self) -> Histograms {
        Histograms {
            wait: add_up(self.workers.iter().map(|worker| &worker.wait).chain([&self.expired])),
            run: add_up(self.workers.iter().map(|worker| &worker.run)),
        }
    }
}

fn add_up<'a>(recorders: impl Iterator<Item = &'a Recorder>) -> Histogram {
    let mut all = Histogram { sum: Duration::ZERO, counts: Box::new([0; BUCKETS]) };
    for recorder in recorders {
        all.sum += Duration::from_nanos(recorder.total_nanos.get());
        all.counts.iter_mut().zip(&recorder.counts).for_each(|(sum, count)| *sum += count.get());
    }
    all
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
