//! Which timers carry their submitter's `tracing` span.

use tracing::{Dispatch, Span, dispatcher, info_span};
use tracing_subscriber::layer::{Identity, SubscriberExt};
use tracing_subscriber::{Registry, registry::LookupSpan};

use super::*;

fn span_name() -> Option<&'static str> {
    Span::current().metadata().map(|span| span.name())
}

#[test]
fn a_one_shot_timer_keeps_its_span_open_and_a_series_does_not() {
    for histograms in cases([false, true]) {
        // A global subscriber would reach the other tests. A registry forgets closed spans only under a layer.
        let subscriber = Dispatch::new(tracing_subscriber::registry().with(Identity::new()));
        let _subscribed = dispatcher::set_default(&subscriber);
        let for_workers = subscriber.clone();
        let factory = move |worker: ctlpool::Worker| {
            let subscriber = for_workers.clone();
            std::thread::Builder::new().spawn(move || dispatcher::with_default(&subscriber, || worker.run()))
        };
        let is_open = |id| subscriber.downcast_ref::<Registry>().unwrap().span(id).is_some();
        let (pool, names) =
            (Timed::new(threads(1).histograms(histograms).thread_factory(factory)), Log::default());

        let (request, log) = (info_span!("series"), names.clone());
        let series_span = request.id().unwrap();
        request.in_scope(|| every_second(&pool, move || log.push(span_name())));
        drop(request);
        assert!(!is_open(&series_span));

        let request = info_span!("one-shot");
        let timer_span = request.id().unwrap();
        let timer = request.in_scope(|| pool.schedule(SECOND, span_name)).unwrap();
        drop(request);
        assert!(is_open(&timer_span));

        pool.advance(2 * SECOND, 3);
        assert_eq!(resolve(timer).unwrap(), Some("one-shot"));
        assert_eq!(names.take(), [None, None]);
        assert!(!is_open(&timer_span));
    }
}
