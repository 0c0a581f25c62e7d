//! `PoolCollector`: the metrics of pools, for `prometheus-client`.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Unit;

use crate::sync::Lock;
use crate::{Histogram, Histograms, PoolHandle, ScheduledHandle, Stats};

/// Reports any number of pools to a `prometheus_client` registry, each under the label `pool`.
///
/// It reads [`stats`](PoolHandle::stats) and [`histograms`](PoolHandle::histograms) at each scrape,
/// and costs nothing in between. Clones share their pools, so one that is kept can add and remove
/// pools after another was registered. It keeps no pool running.
///
/// | Type | Metrics, each with `pool_` in front |
/// |---|---|
/// | Gauge | `threads`, `peak_threads`, `core_threads`, `max_threads`, `active`, `queued`, and `queue_limit` if there is one |
/// | Counter | `completed`, `panicked`, `rejected`, `discarded`, `expired`, `ran_inline`, `cancelled`, `timed_out` |
/// | Histogram | `wait_seconds` and `run_seconds`, if the pool [records them](crate::Builder::histograms) |
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use prometheus_client::{encoding::text::encode, registry::Registry};
///
/// let (pools, mut registry) = (ctlpool::PoolCollector::new(), Registry::default());
/// registry.register_collector(Box::new(pools.clone()));
///
/// let images = ctlpool::ThreadPool::fixed(2)?;
/// pools.add("images", &images);
///
/// let mut page = String::new();
/// encode(&mut page, &registry)?;
/// assert!(page.contains(r#"pool_max_threads{pool="images"} 2"#));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PoolCollector(Arc<Lock<BTreeMap<String, PoolHandle>>>);

impl PoolCollector {
    /// A collector without pools.
    pub fn new() -> Self {
        Self(Arc::new(Lock::new(BTreeMap::new())))
    }

    /// Reports `pool` as `name`, which may be any text, in place of another pool of that name.
    pub fn add(&self, name: impl Into<String>, pool: &PoolHandle) {
        let name = name.into();
        // The last handle to a pool drops its hooks, which must not happen under the lock.
        let _replaced = self.0.lock().insert(name, pool.clone());
    }

    /// As [`add`](Self::add), for a scheduled pool. Its `queued` are the pending timers.
    pub fn add_scheduled(&self, name: impl Into<String>, pool: &ScheduledHandle) {
        self.add(name, pool.pool());
    }

    /// Stops reporting the pool of this name, and returns whether there was one.
    pub fn remove(&self, name: &str) -> bool {
        let removed = self.0.lock().remove(name);
        removed.is_some()
    }
}

impl Default for PoolCollector {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for PoolCollector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.lock().keys().cloned().collect();
        formatter.debug_tuple("PoolCollector").field(&names).finish()
    }
}

/// A metric's name, its help, and the function that reads its value.
type Metric<F> = (&'static str, &'static str, F);
type ReadGauge = fn(&Stats) -> Option<usize>;
type ReadCounter = fn(&Stats) -> u64;
type ReadHistogram = fn(&Histograms) -> &Histogram;

const GAUGES: &[Metric<ReadGauge>] = &[
    ("pool_threads", "Workers.", |stats| Some(stats.threads)),
    ("pool_peak_threads", "The most workers there have been at once.", |stats| Some(stats.peak_threads)),
    ("pool_core_threads", "Workers that are started before tasks queue.", |stats| Some(stats.core_threads)),
    ("pool_max_threads", "The most workers there may be.", |stats| Some(stats.max_threads)),
    ("pool_active", "Workers that have a task.", |stats| Some(stats.active)),
    ("pool_queued", "Tasks that wait for a worker.", |stats| Some(stats.queued)),
    ("pool_queue_limit", "The most tasks that may wait.", |stats| stats.queue_limit),
];

const COUNTERS: &[Metric<ReadCounter>] = &[
    ("pool_completed", "Tasks that ended on a worker, panics included.", |stats| stats.completed),
    ("pool_panicked", "Tasks that panicked on a worker.", |stats| stats.panicked),
    ("pool_rejected", "Submissions that went to a policy.", |stats| stats.rejected),
    ("pool_discarded", "Tasks that were dropped unrun, the expired included.", |stats| stats.discarded),
    ("pool_expired", "Tasks that waited past their start deadline.", |stats| stats.expired),
    ("pool_ran_inline", "Tasks that the caller-runs policy ran.", |stats| stats.ran_inline),
    ("pool_cancelled", "Tasks that were cancelled before they started.", |stats| stats.cancelled),
    ("pool_timed_out", "Tasks that were told to stop at their time limit.", |stats| stats.timed_out),
];

const HISTOGRAMS: &[Metric<ReadHistogram>] = &[
    ("pool_wait", "Time in the queue.", |times| &times.wait),
    ("pool_run", "Time on a worker.", |times| &times.run),
];

/// The buckets end at these powers of two of nanoseconds, from about 1 µs to 69 s. Such bounds split
/// none of the pool's own, finer buckets.
const BUCKET_POWERS: RangeInclusive<u32> = 10..=36;

impl Collector for PoolCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let pools = self.0.lock().clone();
        // The encoder escapes label values.
        let labelled = || pools.iter().map(|(name, pool)| ([("pool", name.as_str())], pool));
        let stats: Vec<_> = labelled().map(|(labels, pool)| (labels, pool.stats())).collect();
        let times: Vec<_> =
            labelled().filter_map(|(labels, pool)| Some((labels, pool.histograms()?))).collect();

        for (name, help, read) in GAUGES {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, value) in stats.iter().filter_map(|(labels, stats)| Some((labels, read(stats)?))) {
                family.encode_family(labels)?.encode_gauge(&i64::try_from(value).unwrap_or(i64::MAX))?;
            }
        }
        for (name, help, read) in COUNTERS {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (labels, stats) in &stats {
                family.encode_family(labels)?.encode_counter::<NoLabelSet, _, u64>(&read(stats), None)?;
            }
        }
        for (name, help, read) in HISTOGRAMS {
            let mut family =
                encoder.encode_descriptor(name, help, Some(&Unit::Seconds), MetricType::Histogram)?;
            for (labels, times) in &times {
                encode_histogram(family.encode_family(labels)?, read(times))?;
            }
        }
        Ok(())
    }
}

fn encode_histogram(mut metric: MetricEncoder<'_>, times: &Histogram) -> fmt::Result {
    let bounds = BUCKET_POWERS.map(|power| Duration::from_nanos(1 << power).as_secs_f64());
    let mut buckets: Vec<_> = bounds.chain([f64::INFINITY]).map(|bound| (bound, 0)).collect();
    for (longest, count) in times.buckets() {
        let index = buckets.partition_point(|&(bound, _)| bound < longest.as_secs_f64());
        buckets[index].1 += count;
    }
    metric.encode_histogram::<NoLabelSet>(times.sum().as_secs_f64(), times.count(), &buckets, None)
}
