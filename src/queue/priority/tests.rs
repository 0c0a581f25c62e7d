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

#[test]
fn the_queue_agrees_with_a_sorted_set_while_its_nodes_move() {
    let (queue, mut rng) = (PriorityQueue::new(), fastrand::Rng::with_seed(0));
    let (mut model, (sender, ran)) = (std::collections::BTreeSet::new(), std::sync::mpsc::channel());
    let steps = if cfg!(miri) { 600 } else { 20_000 };
    for step in 0..steps {
        // The queue grows for the first half of the steps, and then shrinks.
        if rng.u8(..3) < if step < steps / 2 { 2 } else { 1 } {
            let (priority, sender) = (rng.i64(-20..20), sender.clone());
            assert!(queue.push(&mut Task::new(move || sender.send((-priority, step)).unwrap()), priority));
            model.insert((-priority, step));
            continue;
        }
        let (task, expected) = if rng.bool() {
            (Task::filled(|into| queue.pop(into)), model.pop_first())
        } else {
            (Task::filled(|into| queue.evict(i64::MAX, into)), model.pop_last())
        };
        task.into_iter().for_each(Task::run);
        assert_eq!(ran.try_recv().ok(), expected);
    }
}
