//! `PoolCollector`, through the page that a registry makes of it.

use std::time::Duration;

use ctlpool::{ManualClock, PoolCollector, Queue, ScheduledPool, ThreadPool};
use prometheus_client::{encoding::text::encode, registry::Registry};

use crate::common::*;

fn page(pools: &PoolCollector) -> String {
    let (mut registry, mut page) = (Registry::default(), String::new());
    registry.register_collector(Box::new(pools.clone()));
    encode(&mut page, &registry).unwrap();
    page
}

fn value(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn each_pool_has_its_own_series_under_one_description() {
    let (pools, timers) = (PoolCollector::new(), ScheduledPool::new(1).unwrap());
    let busy = Held::single(Queue::bounded(2));
    pools.add("busy", &busy);
    pools.add_scheduled("timers", &timers);
    assert!(busy.submit(|| ()).unwrap().cancel());
    busy.add(2);
    (0..3).for_each(|_| assert!(busy.execute(|| ()).is_err()));
    timers.schedule(HOUR, || ()).unwrap();
    assert!(resolve(timers.submit(boom).unwrap()).is_err());

    let page = page(&pools);
    for (series, expected) in cases([
        (r#"pool_active{pool="busy"}"#, Some(1.0)),
        (r#"pool_queued{pool="busy"}"#, Some(2.0)),
        (r#"pool_queue_limit{pool="busy"}"#, Some(2.0)),
        (r#"pool_rejected_total{pool="busy"}"#, Some(3.0)),
        (r#"pool_cancelled_total{pool="busy"}"#, Some(1.0)),
        (r#"pool_completed_total{pool="busy"}"#, Some(0.0)),
        (r#"pool_run_seconds_count{pool="busy"}"#, None),
        (r#"pool_queued{pool="timers"}"#, Some(1.0)),
        (r#"pool_panicked_total{pool="timers"}"#, Some(1.0)),
        (r#"pool_queue_limit{pool="timers"}"#, None),
    ]) {
        assert_eq!(value(&page, series), expected, "{page}");
    }
    assert_eq!(page.matches("# TYPE pool_queued gauge\n").count(), 1);
}

#[test]
fn a_time_is_counted_in_every_bucket_that_ends_after_it() {
    let (pools, clock) = (PoolCollector::new(), ManualClock::new());
    let pool = sized(1, 1).platform(clock.clone()).histograms(true).build().unwrap();
    pools.add("p", &pool);
    for time in [Duration::from_secs(1), Duration::from_secs(2), HOUR] {
        let clock = clock.clone();
        resolve(pool.submit(move || clock.advance(time)).unwrap()).unwrap();
    }
    let page = page(&pools);
    for (bound, count) in [("0.536870912", 0.0), ("1.073741824", 1.0), ("68.719476736", 2.0), ("+Inf", 3.0)] {
        let series = format!(r#"pool_run_seconds_bucket{{le="{bound}",pool="p"}}"#);
        assert_eq!(value(&page, &series), Some(count), "{page}");
    }
    assert_eq!(value(&page, r#"pool_run_seconds_sum{pool="p"}"#), Some(3603.0));
    assert_eq!(value(&page, r#"pool_wait_seconds_count{pool="p"}"#), Some(3.0));
}

#[test]
fn a_name_stays_text() {
    let (pools, pool) = (PoolCollector::new(), ThreadPool::single());
    pools.add("é\\\"} 1\nforged 2\n# EOF", &pool);
    let page = page(&pools);
    assert_eq!(value(&page, r#"pool_max_threads{pool="é\\\"} 1\nforged 2\n# EOF"}"#), Some(1.0), "{page}");
    assert_eq!(page.lines().filter(|line| line.starts_with("forged") || *line == "# EOF").count(), 1);
}

#[test]
fn a_name_stands_for_the_last_pool_that_had_it_until_it_is_removed() {
    let (pools, series) = (PoolCollector::new(), r#"pool_max_threads{pool="p"}"#);
    for threads in [2, 3] {
        pools.clone().add("p", &ThreadPool::fixed(threads).unwrap());
    }
    assert_eq!((value(&page(&pools), series), page(&pools).matches(series).count()), (Some(3.0), 1));
    assert_eq!([pools.remove("p"), pools.remove("p")], [true, false]);
    assert_eq!(value(&page(&pools), series), None);
}
