//! Tasks whose results are joined or awaited.

use std::fmt::Debug;
use std::pin::Pin;
use std::time::Instant;

use super::{CHUNK, Payload, repeat_until, time_per_task};
use crate::Shape;
use crate::pool::{Admit, Offload, Submit, Task};

const CONCURRENT_CALLERS: usize = 64;
const ANSWER: u32 = 42;

/// An async task that returns how many tasks it submitted.
type Caller = Pin<Box<dyn Future<Output = u64> + Send>>;

pub(super) fn answering<const WORDS: usize>() -> impl Task<u32> {
    let payload = Payload::<WORDS>::new();
    move || {
        payload.consume();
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

/// Submits tasks, and drops their handles.
pub fn forget(pool: &impl Submit, shape: &Shape) -> f64 {
    time_per_task(shape, &mut |deadline| repeat_until(deadline, || drop(pool.submit(answering::<7>()))))
}

/// One tokio task awaits each result before it submits the next.
pub fn await_one(pool: &'static impl Offload, shape: &Shape) -> f64 {
    on_tokio(shape, 1, &|deadline| sized!(shape, 0, caller(pool, deadline)))
}

/// Many tokio tasks do so at once, as a server's handlers would.
pub fn await_many(pool: &'static impl Offload, shape: &Shape) -> f64 {
    on_tokio(shape, CONCURRENT_CALLERS, &|deadline| sized!(shape, 0, caller(pool, deadline)))
}

/// One tokio task submits tasks without results, as fast as there is room.
pub fn await_room(pool: &'static impl Admit, shape: &Shape) -> f64 {
    on_tokio(shape, 1, &|deadline| sized!(shape, 0, feeder(pool, deadline)))
}

fn caller<const WORDS: usize>(pool: &'static impl Offload, deadline: Instant) -> Caller {
    await_until(deadline, ANSWER, || pool.offload(answering::<WORDS>()))
}

fn feeder<const WORDS: usize>(pool: &'static impl Admit, deadline: Instant) -> Caller {
    let payload = Payload::<WORDS>::new();
    await_until(deadline, (), move || pool.admit(move || payload.consume()))
}

fn await_until<F>(deadline: Instant, expected: F::Output, step: impl Fn() -> F + Send + 'static) -> Caller
where
    F: Future<Output: Debug + PartialEq + Send + 'static> + Send,
{
    Box::pin(async move {
        let mut tasks = 0;
        while tasks == 0 || Instant::now() < deadline {
            for _ in 0..CHUNK {
                let output = step().await;
                assert_eq!(output, expected);
            }
            tasks += CHUNK;
        }
        tasks
    })
}

fn on_tokio(shape: &Shape, callers: usize, caller: &dyn Fn(Instant) -> Caller) -> f64 {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(1).build().unwrap();
    time_per_task(shape, &mut |deadline| {
        let running: Vec<_> = (0..callers).map(|_| runtime.spawn(caller(deadline))).collect();
        running.into_iter().map(|c| runtime.block_on(c).unwrap()).sum()
    })
}
