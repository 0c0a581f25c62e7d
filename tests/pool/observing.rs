//! Histograms, labels and tracing spans.

use std::time::Duration;

use ctlpool::{Builder, Job, ManualClock, Policy, Queue, Task, TaskInfo};

use crate::common::*;

const SECOND: Duration = Duration::from_secs(1);

type Told = (Option<&'static str>, Option<Duration>);

/// Logs what both hooks are told.
fn with_hooks(builder: Builder, log: &Log<Told>) -> Builder {
    let log = log.clone();
    let hook = move |info: &TaskInfo| log.push((info.label(), info.wait()));
    builder.before_task(hook.clone()).after_task(hook)
}

#[test]
fn both_hooks_are_told_the_label_and_the_wait() {
    for queue in storing_queues(3) {
        let (log, clock) = (Log::default(), ManualClock::new());
        let pool = Held::new(with_hooks(sized(1, 1).queue(queue).platform(clock.clone()), &log), 1);
        pool.options().label("executed").execute(|| ()).unwrap();
        clock.advance(SECOND);
        block_on(pool.options().label("awaited").submit_async(|| ())).unwrap();
        clock.advance(SECOND);
        pool.drain();
        let tasks = [(None, None), (Some("executed"), Some(2 * SECOND)), (Some("awaited"), Some(SECOND))];
        assert_eq!(log.take(), tasks.map(|told| [told; 2]).concat());
    }
}

#[test]
fn a_refused_job_keeps_its_type_and_its_label() {
    struct Numbered(u32);
    impl Job for Numbered {
        fn run(self) {}
    }
    let (full, log) = (Held::single(Queue::handoff()), Log::default());
    let refused = || full.options().label("job").execute_task(Task::from_job(Numbered(7))).unwrap_err();
    assert_eq!(refused().into_task().downcast::<Numbered>().unwrap().0, 7);
    let other = with_hooks(sized(1, 1).platform(ManualClock::new()), &log).build().unwrap();
    other.execute_task(refused().into_task()).unwrap();
    terminate(&other);
    assert_eq!(log.take(), [(Some("job"), Some(Duration::ZERO)); 2]);
}

#[test]
fn histograms_are_off_until_asked_for_and_start_empty() {
    assert!(sized(1, 1).build().unwrap().histograms().is_none());
    let wait = sized(1, 1).histograms(true).build().unwrap().histograms().unwrap().wait;
    assert_eq!((wait.count(), wait.sum(), wait.quantile(0.5)), (0, Duration::ZERO, None));
}

#[test]
fn histograms_hold_each_wait_and_run_time() {
    for queue in storing_queues(3) {
        let clock = ManualClock::new();
        let pool = Held::new(sized(1, 1).queue(queue).platform(clock.clone()).histograms(true), 1);
        for seconds in [1, 10, 100] {
            let clock = clock.clone();
            pool.execute(move || clock.advance(seconds * SECOND)).unwrap();
        }
        pool.drain();
        let times = pool.histograms().unwrap();
        assert_eq!((times.wait.count(), times.wait.sum()), (4, (1 + 11) * SECOND));
        assert_eq!((times.run.count(), times.run.sum()), (4, 111 * SECOND));
        assert_eq!(Vec::from_iter(times.wait.buckets().map(|(_, count)| count)), [2, 1, 1]);
        for (fraction, seconds) in [(0.0, 0), (0.5, 1), (0.51, 10), (1.0, 100)] {
            let (quantile, time) = (times.run.quantile(fraction).unwrap(), seconds * SECOND);
            assert!((time..=time + time / 8).contains(&quantile), "{fraction}: {quantile:?}");
        }
        assert_eq!([-0.1, 1.1, f64::NAN].map(|fraction| times.run.quantile(fraction)), [None; 3]);
    }
}

#[test]
fn only_what_reaches_a_worker_has_a_wait_and_only_what_runs_has_a_run_time() {
    let clock = ManualClock::new();
    let builder = sized(1, 1).queue(Queue::bounded(3)).policy(Policy::CallerRuns);
    let pool = Held::new(builder.platform(clock.clone()).histograms(true), 1);
    let cancelled = pool.submit(|| ()).unwrap();
    pool.options().start_deadline(SECOND).execute(|| ()).unwrap();
    pool.execute(boom).unwrap();
    assert_eq!(resolve(pool.submit(thread_id).unwrap()).unwrap(), thread_id());
    assert!(cancelled.cancel());
    clock.advance(HOUR);
    pool.drain();
    let times = pool.histograms().unwrap();
    assert_eq!((times.wait.count(), times.run.count()), (3, 2));
}

#[test]
fn a_task_is_recorded_before_its_handle_resolves() {
    for queue in all_queues(1) {
        let pool = sized(2, 2).queue(queue).histograms(true).build().unwrap();
        for count in 1..=50 {
            resolve(pool.submit(|| ()).unwrap()).unwrap();
            assert_eq!(pool.histograms().unwrap().run.count(), count);
        }
    }
}

#[cfg(feature = "tracing")]
mod spans {
    use tracing::{Dispatch, Span, dispatcher, info_span};

    use super::*;

    fn span_name() -> Option<&'static str> {
        Span::current().metadata().map(|span| span.name())
    }

    #[test]
    fn a_task_runs_in_its_submitters_span_and_leaves_it_even_by_a_panic() {
        for queue in all_queues(2) {
            // A global subscriber would reach the other tests.
            let subscriber = Dispatch::new(tracing_subscriber::registry());
            let _subscribed = dispatcher::set_default(&subscriber);
            let factory = move |worker: ctlpool::Worker| {
                let subscriber = subscriber.clone();
                std::thread::Builder::new()
                    .spawn(move || dispatcher::with_default(&subscriber, || worker.run()))
            };
            let pool = sized(1, 1).queue(queue).thread_factory(factory).build().unwrap();
            let request = info_span!("request");
            let name = resolve(request.in_scope(|| pool.submit(span_name)).unwrap());
            assert_eq!(name.unwrap(), Some("request"));
            let admission = request.in_scope(|| pool.submit_async(span_name));
            assert_eq!(resolve(block_on(admission).unwrap()).unwrap(), Some("request"));
            assert!(resolve(request.in_scope(|| pool.submit(boom)).unwrap()).is_err());
            assert_eq!(resolve(pool.submit(span_name).unwrap()).unwrap(), None);
        }
    }
}
