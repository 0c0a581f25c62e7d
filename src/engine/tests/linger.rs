//! The memory of a burst is kept for the next, but not for long.

use super::*;

const MILLI: Duration = Duration::from_millis(1);
/// More than the ring holds.
const BURST: usize = 2000;

#[test]
fn only_another_burst_puts_off_giving_the_memory_back() {
    for (tasks, end) in [(0, 5 * MILLI), (1, 5 * MILLI), (BURST, 8 * MILLI)] {
        let pool = Rig::new(Dispatch::QueueFirst, 1, 1);
        let [worker] = pool.sleepers();
        (0..BURST).for_each(|_| pool.execute().unwrap());
        assert_eq!(worker.run(), Stop::Asleep(Some(5 * MILLI)));
        pool.advance(3 * MILLI);
        (0..tasks).for_each(|_| pool.execute().unwrap());
        assert_eq!((worker.run(), pool.store().untrimmed().is_some()), (Stop::Asleep(Some(end)), true));
        pool.advance(end - 3 * MILLI);
        assert_eq!((worker.run(), pool.store().untrimmed().is_some()), (AT_REST, false));
    }
}

#[test]
fn a_worker_that_leaves_gives_the_memory_back_at_once() {
    let pool = Rig::new(Dispatch::QueueFirst, 1, 1);
    let [worker] = pool.sleepers();
    (0..BURST).for_each(|_| pool.execute().unwrap());
    pool.shutdown();
    worker.finish();
    assert!(pool.store().untrimmed().is_none());
}
