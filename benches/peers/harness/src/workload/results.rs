//! Tasks whose results are joined or awaited.

use std::pin::Pin;
use std::time::Instant;

use tokio::runtime::{self, Runtime};

use super::compute::Work;
use super::{CHUNK, Payload, nanos, repeat_until, samples, time_per_task};
use crate::pool::{Offload, Submit, Task};
use crate::{Shape, quantile, tally};

pub(super) const CONCURRENT_CALLERS: usize = 64;
pub(super) const ANSWER: u32 = 42;

/// An async task that returns how many tasks it submitted.
pub(super) type Caller = Pin<Box<dyn Future<Output = u64> + Send>>;

pub(super) fn answering<const WORDS: usize>() -> impl Task<u32> {
    let payload = Payload::<WORDS>::new();
    move || {
        payload.consume();
        ANSWER
    }
}

pub(super) fn computing(work: Work) -> impl Task<u32> {
    move || {
        work.run();
        ANSWER
    }
}

/// Submits a task and joins it before the next.
pub fn round_trip(pool: &impl Submit, shape: &Shape) -> f64 {
    time_per_task(shape, &mut |deadline| sized!(shape, 0, call_until(pool, deadline)))
}

fn call_until<const WORDS: usize>(pool: &impl Submit, deadline: Instant) -> u64 {
    repeat_until(deadline, || assert_eq!(pool.call(answering::<WORDS>()), ANSWER))
}

/// Submits a batch of tasks, then joins them.
pub fn batch(pool: &impl Submit, shape: &Shape) -> f64 {
    time_per_task(shape, &mut |deadline| sized!(shape, 0, batches_until(pool, shape.batch, deadline)))
}

fn batches_until<const WORDS: usize>(pool: &impl Submit, len: usize, deadline: Instant) -> u64 {
    let mut joins = Vec::new();
    let mut tasks = 0;
    while tasks == 0 || Instant::now() < deadline {
        joins.extend((0..len).map(|_| pool.submit(answering::<WORDS>())));
        joins.drain(..).for_each(|join| assert_eq!(join(), ANSWER));
        tasks += len as u64;
    }
    tasks
}

/// The median time to submit eight tasks of 20 µs and join them.
pub fn eight_then_join(pool: &impl Submit, shape: &Shape) -> f64 {
    let work = shape.speed.work(20);
    let mut submitted = 0;
    let mut times = samples(shape, &mut || {
        let start = Instant::now();
        let joins = [(); 8].map(|()| pool.submit(computing(work)));
        submitted += joins.len() as u64;
        joins.into_iter().for_each(|join| assert_eq!(join(), ANSWER));
        nanos(start.elapsed())
    });
    tally::wait_for(submitted);
    quantile(&mut times, 0.5)
}

/// One tokio task awaits each result before it submits the next.
pub fn await_one(pool: &'static impl Offload, shape: &Shape) -> f64 {
    on_tokio(shape, 1, &|deadline| sized!(shape, 0, caller(pool, deadline)))
}

/// Many tokio tasks do so at once, as a server's handlers would.
pub fn await_many(pool: &'static impl Offload, shape: &Shape) -> f64 {
    on_tokio(shape, CONCURRENT_CALLERS, &|deadline| sized!(shape, 0, caller(pool, deadline)))
}

fn caller<const WORDS: usize>(pool: &'static impl Offload, deadline: Instant) -> Caller {
    Box::pin(async move {
        let mut tasks = 0;
        while tasks == 0 || Instant::now() < deadline {
            for _ in 0..CHUNK {
                assert_eq!(pool.offload(answering::<WORDS>()).await, ANSWER);
            }
            tasks += CHUNK;
        }
        tasks
    })
}

fn on_tokio(shape: &Shape, callers: usize, caller: &dyn Fn(Instant) -> Caller) -> f64 {
    let runtime = one_thread_runtime();
    time_per_task(shape, &mut |deadline| run_callers(&runtime, callers, &|| caller(deadline)))
}

pub(super) fn one_thread_runtime() -> Runtime {
    runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap()
}

/// Runs that many callers at once, and returns how many tasks they submitted.
pub(super) fn run_callers(runtime: &Runtime, callers: usize, caller: &dyn Fn() -> Caller) -> u64 {
    let running: Vec<_> = (0..callers).map(|_| runtime.spawn(caller())).collect();
    running.into_iter().map(|caller| runtime.block_on(caller).unwrap()).sum()
}
