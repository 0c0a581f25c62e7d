use super::*;
use crate::Job;

struct Numbered(u32);

impl Job for Numbered {
    fn run(self) {}
}

fn number(task: Option<Task>) -> Option<u32> {
    task.map(|task| task.downcast::<Numbered>().unwrap().0)
}

#[test]
fn both_ends_agree_with_a_plain_deque_across_segments_and_the_overflow_list() {
    for (capacity, least_room) in
        [(Capacity::Fixed(1), 64), (Capacity::Fixed(256), 192), (Capacity::Growing, usize::MAX)]
    {
        let (deque, mut model) = (Deque::new(capacity), VecDeque::new());
        let mut random = fastrand::Rng::with_seed(7);
        for serial in 0..50_000 {
            // The deque grows for a thousand steps, and shrinks for the next.
            let pushes_in_ten = if serial / 1000 % 2 == 0 { 7 } else { 3 };
            if random.u32(..10) >= pushes_in_ten {
                if random.bool() {
                    assert_eq!(number(Task::filled(|into| deque.pop(into))), model.pop_back());
                } else {
                    assert_eq!(number(deque.far_end().steal()), model.pop_front());
                }
            } else if deque.reserve() {
                deque.push(&mut Task::from_job(Numbered(serial)));
                model.push_back(serial);
            } else {
                assert!(model.len() >= least_room);
            }
            assert_eq!((deque.len(), deque.far_end().is_empty()), (model.len(), model.is_empty()));
        }
    }
}
