//! Running a batch: all of it, any of it, or in the order in which it finishes.

use std::time::Duration;

use ctlpool::{Completions, InvokeError, Queue, Reason, ThreadPool, current};

use crate::common::*;

type Attempt = Box<dyn FnOnce() -> Result<u32, u32> + Send>;

fn attempt(body: impl FnOnce() -> Result<u32, u32> + Send + 'static) -> Attempt {
    Box::new(body)
}

/// Ends only by being cancelled, so a pool that terminates has cancelled it.
fn endless() -> Attempt {
    attempt(|| {
        current::sleep(HOUR);
        Err(0)
    })
}

#[test]
fn invoke_all_returns_every_outcome_in_input_order() {
    let pool = ThreadPool::fixed(3).unwrap();
    let tasks = (0..50).map(|n| move || if n == 7 { fail("boom") } else { n });
    let outcomes = pool.invoke_all(tasks).unwrap();
    let values = outcomes.into_iter().map(Result::ok);
    assert!(values.eq((0..50).map(|n| (n != 7).then_some(n))));
    assert!(pool.invoke_all(Vec::<Attempt>::new()).unwrap().is_empty());
}

#[test]
fn timed_invoke_all_cancels_what_is_unfinished() {
    let pool = ThreadPool::single();
    let run = || pool.invoke_all_timeout([endless(), endless()], MOMENT);
    let outcomes = takes_at_least(MOMENT, run).unwrap();
    assert_eq!(outcomes.len(), 2);
    assert!(outcomes[1].as_ref().unwrap_err().is_cancelled());
    terminate(&pool);
}

#[test]
fn timed_invoke_all_returns_as_soon_as_all_are_done() {
    let pool = ThreadPool::single();
    let outcomes = pool.invoke_all_timeout([|| 7], Duration::MAX).unwrap();
    assert!(matches!(outcomes[..], [Ok(7)]));
}

#[test]
fn invoke_all_with_no_time_submits_nothing() {
    let (pool, probe) = (ThreadPool::single(), Probe::default());
    let outcomes = pool.invoke_all_timeout([probe.task(), probe.task()], Duration::ZERO);
    let cancelled = outcomes.unwrap().into_iter().map(|o| o.unwrap_err().is_cancelled());
    assert!(cancelled.eq([true; 2]));
    assert_eq!(pool.stats().peak_threads, 0);
    probe.assert_dropped_unrun(2);
}

#[test]
fn a_rejection_cancels_the_batch_so_far() {
    let new = || sized(1, 1).queue(Queue::bounded(1)).build().unwrap();
    let (all, any, batch) = (new(), new(), || [endless(), endless(), endless()]);
    assert_eq!(refusal(all.invoke_all(batch())), Some(Reason::Full));
    assert!(matches!(any.invoke_any(batch()), Err(InvokeError::Rejected(_))));
    terminate(&all);
    terminate(&any);
}

#[test]
fn invoke_any_returns_the_first_success_and_cancels_the_rest() {
    let pool = ThreadPool::fixed(2).unwrap();
    let panics = attempt(|| fail("boom"));
    let tasks = [endless(), attempt(|| Err(1)), panics, attempt(|| Ok(7)), endless()];
    assert_eq!(pool.invoke_any(tasks).unwrap(), 7);
    terminate(&pool);
}

#[test]
fn invoke_any_stops_submitting_once_it_has_a_result() {
    let pool = ThreadPool::single();
    let tasks = (0..100).map(|n| {
        pool.wait_idle();
        attempt(move || Ok(n))
    });
    assert_eq!(pool.invoke_any(tasks).unwrap(), 0);
    terminate(&pool);
    assert!(pool.stats().completed < 100);
}

#[test]
fn invoke_any_says_why_it_has_no_result() {
    let pool = ThreadPool::single();
    let none = pool.invoke_any(Vec::<Attempt>::new());
    assert!(matches!(none, Err(InvokeError::Empty)));
    let failed = pool.invoke_any((1..=3).map(|n| attempt(move || Err(n))));
    assert!(matches!(failed, Err(InvokeError::Failed(3))));
    let panicked = pool.invoke_any([attempt(|| fail("boom"))]);
    assert!(matches!(panicked, Err(InvokeError::Aborted(error)) if error.is_panic()));
    let late = takes_at_least(MOMENT, || pool.invoke_any_timeout([endless(), endless()], MOMENT));
    assert!(matches!(late, Err(InvokeError::TimedOut)));
    terminate(&pool);
}

#[test]
fn a_sole_worker_can_invoke_on_its_own_pool() {
    let pool = ThreadPool::single();
    let batches = pool.submit(|| {
        let all = own_pool().invoke_all([|| 6]).unwrap().remove(0).unwrap();
        let any = own_pool().invoke_any([attempt(|| Err(1)), attempt(|| Ok(7))]);
        all * any.unwrap()
    });
    assert_eq!(resolve(batches.unwrap()).unwrap(), 42);
}

#[test]
fn completions_come_in_finishing_order_with_failures_included() {
    let pool = ThreadPool::fixed(3).unwrap();
    let gates = [(); 3].map(|()| Gate::default());
    let mut completions = Completions::new();
    for (n, gate) in gates.iter().enumerate() {
        let task = gate.then(move || if n == 0 { fail("boom") } else { n });
        completions.push(pool.submit(task).unwrap());
    }
    assert!(completions.try_next().is_none());
    assert!(takes_at_least(MOMENT, || completions.next_timeout(MOMENT)).is_none());
    assert_eq!(completions.len(), 3);

    gates[2].open();
    assert_eq!(completions.next_timeout(DEADLINE).unwrap().unwrap(), 2);
    gates[0].open();
    assert!(completions.next().unwrap().unwrap_err().is_panic());
    gates[1].open();
    terminate(&pool);
    assert_eq!(completions.try_next().unwrap().unwrap(), 1);
    assert!(completions.next().is_none());
}

#[test]
fn completions_report_tasks_that_never_ran() {
    let (pool, mut completions) = (Held::single(Queue::bounded(2)), Completions::new());
    let [dropped, cancelled] = [(); 2].map(|()| pool.submit(|| ()).unwrap());
    cancelled.cancel();
    completions.push(dropped);
    completions.push(cancelled);
    pool.shutdown_now();
    let was_cancelled = completions.map(|outcome| outcome.unwrap_err().is_cancelled());
    assert!(was_cancelled.eq([true, false]));
}

#[test]
fn a_result_that_panics_when_dropped_does_not_cost_the_caller_its_rejected_task() {
    for is_for_any in cases([false, true]) {
        let (pool, probe) = (sized(1, 1).build().unwrap(), Probe::default());
        let tasks = (0..2).map(|index| {
            if index == 1 {
                terminate(&pool);
            }
            let task = probe.task();
            move || Err::<(), _>((task(), Bomb))
        });
        let rejected = if is_for_any {
            let Err(InvokeError::Rejected(rejected)) = pool.invoke_any(tasks) else { panic!("no rejection") };
            rejected
        } else {
            pool.invoke_all(tasks).err().unwrap()
        };
        drop(rejected);
        assert_eq!((probe.runs(), probe.drops()), (1, 2));
    }
}
