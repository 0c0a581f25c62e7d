use super::*;

fn take(depot: &Depot<u32>, stock: &mut Vec<u32>) -> Option<u32> {
    Some(depot.take(stock, 1)?.0)
}

#[test]
fn a_take_shows_a_later_item_while_there_is_one() {
    let (depot, mut stock) = (Depot::new(4, 3), vec![0, 1, 2]);
    assert_eq!(depot.take(&mut stock, 2), Some((2, Some(&0))));
    assert_eq!(depot.take(&mut stock, 2), Some((1, None)));
}

#[test]
fn items_reach_another_stock_in_batches_up_to_a_bound() {
    let depot = Depot::new(4, 3);
    let (mut giver, mut taker) = (Vec::new(), Vec::new());
    (0..8).for_each(|item| depot.keep(&mut giver, item));
    assert_eq!(take(&depot, &mut taker), None);

    depot.keep(&mut giver, 8);
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| take(&depot, &mut taker))), [7, 6, 5, 4]);

    (9..100).for_each(|item| depot.keep(&mut giver, item));
    assert_eq!((giver.len(), std::iter::from_fn(|| take(&depot, &mut taker)).count()), (8, 12));
}

#[test]
fn a_thread_that_has_stalled_in_the_depot_holds_nobody_up() {
    let depot = Depot::new(4, 3);
    let mut stock = Vec::new();
    (0..9).for_each(|item| depot.keep(&mut stock, item));
    let stalled = depot.spare.lock().unwrap();
    (9..100).for_each(|item| depot.keep(&mut stock, item));
    assert_eq!((stalled.len(), std::iter::from_fn(|| take(&depot, &mut stock)).count()), (4, 8));
}

#[test]
fn a_released_depot_is_empty() {
    let depot = Depot::new(4, 3);
    let mut stock = Vec::new();
    (0..20).for_each(|item| depot.keep(&mut stock, item));
    depot.release();
    assert_eq!(take(&depot, &mut Vec::new()), None);
}
