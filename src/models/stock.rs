//! A block of a stock has one holder at a time, and the memory outlives the last of them.

use super::{check, race};
use crate::task::Stock;

#[test]
fn a_block_passes_from_one_holder_to_the_next() {
    check(3, || {
        let stock = std::sync::Arc::new(Stock::new(1).unwrap());
        let other = std::sync::Arc::clone(&stock);
        let round_trip = |stock: &Stock<u32>, value| stock.lend(value).map(|lease| lease.into_inner());
        let (first, second) = race(|| round_trip(&stock, 1), move || round_trip(&other, 2));
        assert!(matches!((first, second), (Ok(1), Ok(2) | Err(2)) | (Err(1), Ok(2))));
    });
}

#[test]
fn the_memory_of_a_stock_is_freed_once_by_whoever_is_last() {
    check(3, || {
        let stock = Stock::new(2).unwrap();
        let holders = stock.count_holders();
        let [early, late] = [1, 2].map(|value| stock.lend(value).unwrap());
        race(|| drop(stock), move || drop(early));
        assert_eq!(holders(), 1);
        assert_eq!(late.into_inner(), 2);
        assert_eq!(holders(), 0);
    });
}
