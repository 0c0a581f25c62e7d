//! Futures that the pool polls. They use no runtime's own channels or yields, so all pools run the same code.

use futures_lite::future::{block_on, yield_now};

use super::time_per_operation;
use crate::Shape;
use crate::pool::Spawn;

/// The time a future to spawn a batch that yield twice each, and then await them all.
pub fn yielding_futures(pool: &impl Spawn, shape: &Shape) -> f64 {
    let yield_twice = || async {
        yield_now().await;
        yield_now().await;
        1
    };
    time_per_operation(shape, &mut |_| {
        let futures = (0..shape.batch).map(|_| pool.spawn(yield_twice())).collect();
        sum_to(shape.batch as u64, futures)
    })
}

/// The time a message while that many pairs of futures each pass a number back and forth.
pub fn wakes(pool: &impl Spawn, shape: &Shape, pairs: u32) -> f64 {
    const ROUND_TRIPS_A_LAP: u32 = 16_384;
    let round_trips = ROUND_TRIPS_A_LAP / pairs;
    let player = |serves: bool, to: async_channel::Sender<u32>, from: async_channel::Receiver<u32>| async move {
        let mut received = 0;
        if serves {
            to.send(1).await.unwrap();
        }
        while let Ok(ball) = from.recv().await {
            received += ball;
            if serves && received == round_trips {
                break;
            }
            to.send(ball).await.unwrap();
        }
        received
    };
    let pair = |_| {
        let [(ping, pinged), (pong, ponged)] = [(); 2].map(|()| async_channel::bounded(1));
        [pool.spawn(player(false, pong, pinged)), pool.spawn(player(true, ping, ponged))]
    };
    time_per_operation(shape, &mut |_| {
        sum_to((2 * round_trips * pairs).into(), (0..pairs).flat_map(pair).collect())
    })
}

/// Awaits the futures in order, and returns the sum of their values, which must be as expected.
fn sum_to(expected: u64, futures: Vec<impl Future<Output = u32>>) -> u64 {
    let mut sum = 0;
    block_on(async {
        for future in futures {
            sum += u64::from(future.await);
        }
    });
    assert_eq!(sum, expected, "operations done, against operations started");
    sum
}
