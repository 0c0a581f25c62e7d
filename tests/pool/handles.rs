//! Getting a task's result.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use ctlpool::{PoolHandle, Queue};

use crate::common::*;

#[test]
fn join_blocks_until_the_value_is_there() {
    let pool = Held::single(Queue::bounded(1));
    let handle = pool.submit(|| vec![6, 7]).unwrap();
    assert!(!handle.is_finished());
    let joiner = background(move || handle.join());
    stays(|| !joiner.is_finished());
    pool.gate.open();
    assert_eq!(joiner.finish().unwrap(), [6, 7]);
}

#[test]
fn a_timed_join_serves_its_limit_and_leaves_the_task_alone() {
    let pool = Held::single(Queue::bounded(1));
    let handle = pool.submit(|| 7).unwrap();
    let handle = handle.join_timeout(Duration::ZERO).unwrap_err();
    let handle = takes_at_least(MOMENT, || handle.join_timeout(MOMENT)).unwrap_err();
    pool.drain();
    assert!(handle.is_finished());
    assert_eq!(handle.join_timeout(Duration::ZERO).unwrap().unwrap(), 7);
}

#[test]
fn a_dropped_handle_detaches_its_task_and_the_result_is_dropped_once() {
    let (pool, results) = (Held::single(Queue::bounded(2)), Probe::default());
    let [early, late] = [results.token(), results.token()].map(|token| pool.submit(|| token).unwrap());
    drop(early);
    pool.drain();
    assert_eq!((pool.stats().completed, results.drops()), (3, 1));
    drop(late);
    assert_eq!(results.drops(), 2);
}

#[test]
fn a_result_outlives_its_pool() {
    let pool = sized(1, 1).build().unwrap();
    let handle = pool.submit(|| [7_u64; 100]).unwrap();
    drop(pool);
    assert_eq!(resolve(handle).unwrap(), [7; 100]);
}

struct Named(&'static str, Log<&'static str>);

impl Wake for Named {
    fn wake(self: Arc<Self>) {
        self.1.push(self.0);
    }
}

#[test]
fn every_outcome_wakes_the_latest_waker_once() {
    for outcome in cases(["value", "panic", "cancelled", "discarded"]) {
        let (pool, woken) = (Held::single(Queue::bounded(1)), Log::default());
        let task = move || {
            if outcome == "panic" {
                boom()
            }
        };
        let mut handle = pool.submit(task).unwrap();
        for name in ["stale", "latest"] {
            let waker = Waker::from(Arc::new(Named(name, woken.clone())));
            let poll = Pin::new(&mut handle).poll(&mut Context::from_waker(&waker));
            assert!(poll.is_pending());
        }
        match outcome {
            "cancelled" => assert!(handle.cancel()),
            "discarded" => drop(pool.shutdown_now()),
            _ => {}
        }
        pool.drain();
        assert_eq!(woken.take(), ["latest"]);
        let seen = match Pin::new(&mut handle).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => "pending",
            Poll::Ready(Ok(())) => "value",
            Poll::Ready(Err(error)) if error.is_panic() => "panic",
            Poll::Ready(Err(error)) if error.is_cancelled() => "cancelled",
            Poll::Ready(Err(_)) => "discarded",
        };
        assert_eq!(seen, outcome);
    }
}

#[tokio::test]
async fn handles_can_be_awaited_on_tokio() {
    let pool = sized(2, 2).build().unwrap();
    for number in 0..200 {
        let handle = pool.submit(move || number).unwrap();
        let awaited = tokio::time::timeout(DEADLINE, handle).await;
        assert_eq!(awaited.unwrap().unwrap(), number);
    }
}

#[test]
fn only_a_worker_has_a_current_pool() {
    assert!(PoolHandle::current().is_none());
    let pool = sized(1, 17).build().unwrap();
    let seen = pool.submit(|| own_pool().stats().max_threads).unwrap();
    assert_eq!(resolve(seen).unwrap(), 17);
}
