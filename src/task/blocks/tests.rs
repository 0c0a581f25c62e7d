//! The depot is the whole process's, so only one test here uses blocks of a size that is kept.

use std::collections::HashSet;
use std::thread;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(256))]
struct Overaligned(u8);

#[test]
fn a_value_gets_the_smallest_block_that_holds_it() {
    fn block<const BYTES: usize>() -> (Option<usize>, usize) {
        let (size, layout) = block_for::<[u8; BYTES]>();
        (size, layout.size())
    }

    assert_eq!([block::<0>(), block::<64>(), block::<65>()], [(Some(0), 64), (Some(0), 64), (Some(1), 128)]);
    assert_eq!([block::<1024>(), block::<1025>()], [(Some(4), 1024), (None, 1025)]);
    assert_eq!(block_for::<Overaligned>(), (None, Layout::new::<Overaligned>()));
}

#[test]
fn values_that_fit_no_block_come_back_whole() {
    let (large, overaligned) = (Block::new([7u8; 5000]), Block::new(Overaligned(9)));
    assert!(overaligned.as_ptr().is_aligned());
    assert_eq!((large.into_inner(), overaligned.into_inner()), ([7; 5000], Overaligned(9)));
}

#[test]
fn freed_blocks_reach_another_thread_in_batches_up_to_a_bound_until_they_are_released() {
    type Value = [usize; 100];
    let size = block_for::<Value>().0.unwrap();
    let in_depot = || DEPOT[size].lock().unwrap().len();
    let churn = |count: usize| -> HashSet<usize> {
        let blocks: Vec<Block<Value>> = (0..count).map(|number| Block::new([number; 100])).collect();
        let addresses = blocks.iter().map(|block| block.as_ptr().addr()).collect();
        assert!(blocks.into_iter().enumerate().all(|(number, block)| block.into_inner() == [number; 100]));
        addresses
    };

    let freed = churn(BATCH_LEN + 1);
    assert_eq!(in_depot(), 1);
    let reused = thread::spawn(move || churn(BATCH_LEN)).join().unwrap();
    assert!(reused.is_subset(&freed) && reused.len() == BATCH_LEN && in_depot() == 0);

    // A thread that has stalled in the depot holds nobody up.
    let stalled = DEPOT[size].lock().unwrap();
    churn(3 * BATCH_LEN);
    assert!(stalled.is_empty());
    drop(stalled);

    churn(2 * MOST_BATCHES * BATCH_LEN);
    assert_eq!(in_depot(), MOST_BATCHES);
    release();
    assert_eq!((in_depot(), take(size, 0)), (0, None));
}
