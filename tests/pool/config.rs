//! `Config`: reading it, building a pool from it, and applying it to a running one.

use std::thread;
use std::time::Duration;

use ctlpool::{Config, Policy, PoolHandle, Queue, Reason, ScheduledPool, ThreadPool};

use crate::common::*;

/// Every key but `threads`, none at its default.
const EVERYTHING: &str = r#"
    core_threads = 1
    max_threads = 3
    keep_alive = "1m 30s"
    allow_core_timeout = true
    queue = { bounded = 8 }
    queue_limit = 2
    policy = { block_for = "5ms" }
    growth = "threads_first"
    strict_fifo = true
    run_on_join = false
    spin = false
    start_deadline = "1h"
    time_limit = "2h"
    histograms = true
    name = "images"
    stack_size = 1048576
"#;

/// TOML, in which a semicolon also ends a line.
fn config(text: &str) -> Config {
    toml::from_str(&text.replace(';', "\n")).unwrap()
}

fn settings(pool: &PoolHandle) -> (usize, usize, Duration, bool, Option<usize>) {
    let stats = pool.stats();
    (stats.core_threads, stats.max_threads, stats.keep_alive, stats.core_times_out, stats.queue_limit)
}

#[test]
fn a_config_builds_its_pool_and_applies_to_it_again_after_a_round_trip() {
    let everything = config(EVERYTHING);
    let pool = everything.build().unwrap();
    pool.apply(&config(&toml::to_string(&everything).unwrap())).unwrap();
    pool.apply(&serde_json::from_str(&serde_json::to_string(&everything).unwrap()).unwrap()).unwrap();
    assert_eq!(settings(&pool), (1, 3, Duration::from_secs(90), true, Some(2)));
    assert!(pool.histograms().is_some());

    let gate = Gate::default();
    let named = pool.submit(gate.then(|| thread::current().name().map(str::to_owned))).unwrap();
    (0..2).for_each(|_| pool.execute(gate.task()).unwrap());
    gate.await_arrivals(3);
    (0..2).for_each(|_| pool.execute(|| ()).unwrap());
    assert_eq!(refusal(pool.execute(|| ())), Some(Reason::TimedOut));
    gate.open();
    assert_eq!(resolve(named).unwrap().as_deref(), Some("images-1"));
}

#[test]
fn every_queue_and_policy_has_a_written_form() {
    for (text, queue) in [
        ("{ bounded = 3 }", Queue::bounded(3)),
        ("{ linked = 3 }", Queue::linked(3)),
        ("{ priority = 3 }", Queue::priority(3)),
        ("'unbounded'", Queue::unbounded()),
        ("'priority_unbounded'", Queue::priority_unbounded()),
        ("'handoff'", Queue::handoff()),
    ] {
        let read = config(&toml::to_string(&config(&format!("queue = {text}"))).unwrap());
        assert_eq!(read.queue, Some(queue));
        read.build().unwrap().apply(&read).unwrap();
    }
    for name in ["abort", "caller_runs", "discard_oldest", "discard", "block", "overflow"] {
        let policy = config(&format!("policy = '{name}'")).policy.unwrap();
        assert_eq!(format!("{policy:?}").to_lowercase(), name.replace('_', ""));
    }
}

#[test]
fn a_key_that_is_left_out_changes_nothing() {
    let builder = sized(2, 3).keep_alive(HOUR).queue(Queue::linked(7));
    let pool = builder.build_with(&config("max_threads = 5")).unwrap();
    pool.apply(&Config::default()).unwrap();
    assert_eq!(settings(&pool), (2, 5, HOUR, false, Some(7)));
    pool.apply(&config("threads = 4; max_threads = 6; queue = 'unbounded'")).unwrap();
    assert_eq!(settings(&pool), (4, 6, HOUR, false, None));
}

#[test]
fn what_cannot_be_read_is_an_error_that_names_its_key_in_any_format() {
    for (key, value) in cases([
        ("treads", "2"),
        ("threads", "-1"),
        ("core_threads", "1.5"),
        ("max_threads", "1e30"),
        ("keep_alive", r#""soon""#),
        ("keep_alive", "250"),
        ("keep_alive", r#""-1s""#),
        ("start_deadline", r#""99999999999999999999999y""#),
        ("time_limit", r#""""#),
        ("queue", r#""ring""#),
        ("queue", r#"{"timers": 1}"#),
        ("policy", r#""custom""#),
        ("policy", r#"{"block_for": "5"}"#),
        ("spin", r#""yes""#),
    ]) {
        let error =
            serde_json::from_str::<Config>(&format!(r#"{{"{key}": {value}}}"#)).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("{key}: ")) || error.contains(&format!("field `{key}`")),
            "{error}"
        );
    }
    let error = toml::from_str::<Config>("threads = 1\nkeep_alive = 'soon'").unwrap_err();
    assert!(error.message().starts_with("keep_alive: ") && error.to_string().contains("line 2"), "{error}");
}

#[test]
fn a_value_out_of_range_names_its_key_and_builds_nothing() {
    for (text, start) in cases([
        ("threads = 0", "threads is 0"),
        ("threads = 4000000000", "threads is 4000000000"),
        ("core_threads = 3; max_threads = 2", "core_threads is 3"),
        ("queue = { bounded = 0 }", "queue is 0"),
        ("queue = { bounded = 4000000000 }", "queue capacity is 4000000000"),
        ("queue_limit = 0", "queue_limit is 0"),
        ("queue = { bounded = 2 }; queue_limit = 3", "queue_limit is 3"),
        ("queue = 'handoff'; queue_limit = 1", "queue_limit is 1"),
        ("queue = 'handoff'; policy = 'discard_oldest'", "policy "),
        ("keep_alive = '0s'; allow_core_timeout = true", "allow_core_timeout "),
    ]) {
        let log = Log::default();
        let terminations = log.clone();
        let builder = ThreadPool::builder().on_terminated(move || terminations.push(()));
        let error = builder.build_with(&config(text)).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
        assert_eq!(log.count(), 0);
    }
}

#[test]
fn a_time_of_zero_is_refused_with_the_way_to_turn_it_off() {
    for key in cases(["start_deadline", "time_limit"]) {
        let zero = config(&format!("{key} = '0s'"));
        for error in [zero.build().unwrap_err(), ThreadPool::single().apply(&zero).unwrap_err()] {
            let error = error.to_string();
            assert!(error.starts_with(key) && error.ends_with("leave the key out"), "{error}");
        }
    }
    assert!(ScheduledPool::builder().build_with(&config("time_limit = '0s'")).is_err());
}

#[test]
fn a_refused_config_names_its_key_and_changes_nothing() {
    let pool = Held::new(sized(1, 1).queue(Queue::bounded(4)).spin(true), 1);
    pool.add(4);
    let before = settings(&pool);
    for (key, value) in cases([
        ("threads", "0"),
        ("core_threads", "3"),
        ("keep_alive", "'0s'"),
        ("queue", "{ bounded = 5 }"),
        ("queue", "{ linked = 4 }"),
        ("queue_limit", "5"),
        ("growth", "'threads_first'"),
        ("strict_fifo", "true"),
        ("run_on_join", "false"),
        ("spin", "false"),
        ("start_deadline", "'1s'"),
        ("time_limit", "'1s'"),
        ("histograms", "true"),
        ("name", "'other'"),
        ("stack_size", "65536"),
    ]) {
        let good = "max_threads = 2\nallow_core_timeout = true\nqueue_limit = 2\npolicy = 'discard'";
        let mut table: toml::Table = good.parse().unwrap();
        table.extend(format!("{key} = {value}").parse::<toml::Table>().unwrap());
        let error = pool.apply(&table.try_into().unwrap()).unwrap_err().to_string();
        assert!(error.contains(key), "{error}");
        assert_eq!(settings(&pool), before);
        assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
    }
    pool.apply(&config(
        "growth = 'queue_first'; strict_fifo = false; run_on_join = true; histograms = false",
    ))
    .unwrap();
}

#[test]
fn a_single_pool_takes_a_config_that_leaves_it_one_thread() {
    let pool = ThreadPool::single();
    assert!(pool.apply(&config("threads = 2; queue_limit = 3")).is_err());
    assert_eq!(pool.stats().queue_limit, None);
    pool.apply(&config("threads = 1; queue_limit = 3")).unwrap();
    assert_eq!(pool.stats().queue_limit, Some(3));
}

#[test]
fn applying_starts_threads_for_the_backlog_and_lets_blocked_submitters_in() {
    let pool = Held::new(sized(1, 1).queue(Queue::linked(1)).policy(Policy::Block), 1);
    pool.execute(pool.gate.task()).unwrap();
    let handle = pool.handle();
    let blocked = background(move || (0..3).try_for_each(|_| handle.execute(|| ())));
    eventually(|| pool.stats().rejected == 1);
    pool.apply(&config("threads = 2; queue = { linked = 4 }")).unwrap();
    pool.gate.await_arrivals(2);
    blocked.finish().unwrap();
    assert_eq!(pool.stats().queued, 3);
}

#[test]
fn a_replaced_handler_may_change_the_pool_when_it_is_dropped() {
    let pool = ThreadPool::fixed(1).unwrap();
    let resize_on_drop = scopeguard::guard(pool.handle(), |pool| pool.resize(3, 3).unwrap());
    pool.set_policy(Policy::custom(move |rejected, _| resize_on_drop.execute_task(rejected.into_task())))
        .unwrap();
    let handle = pool.handle();
    background(move || handle.apply(&config("policy = 'abort'"))).finish().unwrap();
    assert_eq!(pool.stats().max_threads, 3);
}

#[test]
fn racing_changes_take_effect_one_after_the_other() {
    let pool = Held::new(sized(1, 1).queue(Queue::linked(3)), 1);
    pool.add(3);
    let configs = [
        "keep_alive = '1s'; queue_limit = 1; policy = 'abort'",
        "keep_alive = '2s'; queue_limit = 2; policy = 'discard'",
    ]
    .map(config);
    for _ in 0..300 {
        race(3, |racer| match configs.get(racer) {
            Some(config) => pool.apply(config).unwrap(),
            None => {
                pool.set_policy(Policy::BlockFor(Duration::ZERO)).unwrap();
                pool.set_queue_limit(3).unwrap();
            }
        });
        let (stats, outcome) = (pool.stats(), refusal(pool.execute(|| ())));
        let last = stats.keep_alive.as_secs() as usize;
        let of_last = [Some(Reason::Full), None][last - 1];
        // The last `apply` came after both setters, between them, or before both.
        let orders = [(last, of_last), (3, of_last), (3, Some(Reason::TimedOut))];
        assert!(orders.contains(&(stats.queue_limit.unwrap(), outcome)), "{stats:?} {outcome:?}");
    }
}

#[test]
fn a_config_that_loses_to_a_setter_changes_nothing() {
    let with_timeout = config("allow_core_timeout = true; queue_limit = 1");
    for _ in 0..300 {
        let pool = sized(1, 1).queue(Queue::linked(2)).build().unwrap();
        let change =
            |racer| if racer == 0 { pool.apply(&with_timeout) } else { pool.set_keep_alive(Duration::ZERO) };
        let won = race(2, |racer| change(racer).is_ok());
        assert_ne!(won[0], won[1]);
        assert_eq!(pool.stats().queue_limit, Some(if won[0] { 1 } else { 2 }));
    }
}

#[test]
fn a_scheduled_pool_takes_the_keys_that_it_has() {
    let pool = ScheduledPool::builder().build_with(&config("threads = 0; queue_limit = 1")).unwrap();
    pool.schedule(HOUR, || ()).unwrap();
    assert_eq!(refusal(pool.execute(|| ())), Some(Reason::Full));
    for (key, value) in [("max_threads", "2"), ("queue", "'unbounded'"), ("histograms", "true")] {
        let error = pool.apply(&config(&format!("threads = 2; {key} = {value}"))).unwrap_err();
        assert!(error.to_string().starts_with(key), "{error}");
        assert_eq!((pool.stats().core_threads, pool.stats().max_threads), (0, 1));
    }
    pool.apply(&config("core_threads = 3; queue_limit = 2")).unwrap();
    assert_eq!((pool.stats().core_threads, pool.stats().max_threads), (3, 3));
    assert_eq!(resolve(pool.submit(|| 7).unwrap()).unwrap(), 7);
}

#[test]
fn a_configured_time_limit_stops_a_task() {
    let pool = config("time_limit = '5ms'").build().unwrap();
    assert!(!resolve(pool.submit(|| ctlpool::current::sleep(DEADLINE)).unwrap()).unwrap());
    assert_eq!(pool.stats().timed_out, 1);
}
