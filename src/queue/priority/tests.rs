use std::cmp::Ordering::{Equal, Greater, Less};

use super::*;

#[test]
fn urgency_is_the_sign_of_the_highest_priority() {
    let queue = PriorityQueue::new();
    let rising = [i64::MIN, 0, -1, i64::MAX].map(|priority| {
        assert!(queue.push(&mut Task::new(|| ()), priority));
        queue.urgency()
    });
    assert_eq!(rising, [Less, Equal, Equal, Greater].map(Some));
    let falling = [(); 4].map(|()| Task::filled(|into| queue.pop(into)).and(queue.urgency()));
    assert_eq!(falling, [Some(Equal), Some(Less), Some(Less), None]);
}
