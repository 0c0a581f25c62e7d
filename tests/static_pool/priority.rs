use ctlpool::static_pool::{DiscardOldest, Lent, Priority, Step};
use ctlpool::{Reason, StaticPool};

use crate::common::*;
use crate::mock::Chip;
use crate::run_all;

#[test]
fn higher_priorities_start_first_and_ties_in_order() {
    static POOL: StaticPool<Chip, Priority<6>> = StaticPool::new(Chip::new());
    let log = Log::default();
    for _lap in 0..3 {
        POOL.spawn(log.task("plain")).unwrap();
        for (priority, name) in
            [(i64::MIN, "last"), (5, "high 1"), (0, "zero"), (5, "high 2"), (i64::MAX, "first")]
        {
            POOL.spawn_with_priority(priority, log.task(name)).unwrap();
        }
        let rejected = POOL.spawn_with_priority(9, || ()).unwrap_err();
        assert_eq!((rejected.reason(), rejected.priority()), (Reason::Full, 9));
        assert_eq!(run_all!(POOL), 6);
        assert_eq!(log.take(), ["first", "high 1", "high 2", "plain", "zero", "last"]);
    }
}

#[test]
fn discard_oldest_drops_the_least_urgent_task_even_if_it_is_the_new_one() {
    static POOL: StaticPool<Chip, Priority<3>, Lent<1>, DiscardOldest> = StaticPool::new(Chip::new());
    let log = Log::default();
    for (priority, name) in [(2, "a"), (1, "evicted"), (3, "b"), (2, "c"), (2, "tied"), (0, "low")] {
        POOL.spawn_with_priority(priority, log.task(name)).unwrap();
    }
    assert_eq!((run_all!(POOL), POOL.stats().discarded), (3, 3));
    assert_eq!(log.take(), ["b", "a", "c"]);
}

#[test]
fn a_sleeping_worker_wakes_for_a_task_with_a_priority() {
    static POOL: StaticPool<Chip, Priority<1>> = StaticPool::new(Chip::new());
    let worker = background(|| POOL.run_worker());
    eventually(|| POOL.platform().is_asleep(0));
    POOL.spawn_with_priority(1, || POOL.shutdown()).unwrap();
    assert_eq!(worker.finish(), Step::Finished);
}
