use std::sync::{OnceLock, Weak};

use super::*;
use crate::platform::WaitWord;

const NOW: Duration = Duration::from_secs(1);

/// Stands at `NOW`, and panics if it is read under the lock of its queue.
#[derive(Default)]
struct WaryClock(OnceLock<Weak<TimerQueue>>);

impl Platform for WaryClock {
    fn now(&self) -> Duration {
        assert!(self.0.get().and_then(Weak::upgrade).unwrap().pending.try_lock().is_some());
        NOW
    }

    fn wait(&self, _: &WaitWord, _: u32, _: Option<Duration>) {
        unreachable!("a queue never waits");
    }

    fn wake_all(&self, _: &WaitWord) {
        unreachable!("a queue wakes nobody");
    }
}

fn queue() -> Arc<TimerQueue> {
    let clock = Arc::new(WaryClock::default());
    let queue = Arc::new(TimerQueue::new(clock.clone()));
    clock.0.set(Arc::downgrade(&queue)).unwrap();
    queue
}

fn accepts(queue: &TimerQueue, due: Duration) -> bool {
    queue.push(&mut Task::new(|| ()), &Rank::Due(due)).is_ok()
}

#[test]
fn a_narrowed_queue_judges_timers_without_reading_the_clock_under_its_lock() {
    let queue = queue();
    queue.narrow(Kept::DUE);
    assert_eq!([NOW, 2 * NOW].map(|due| accepts(&queue, due)), [true, false]);
}

#[test]
fn a_sweep_of_many_batches_takes_exactly_the_timers_that_are_not_kept() {
    let (queue, each) = (queue(), 2 * SWEEP_BATCH as usize + 1);
    (0..each).for_each(|_| assert!([2 * NOW, NOW, 3 * NOW].iter().all(|&due| accepts(&queue, due))));
    assert_eq!(queue.sweep(Kept::DUE).len(), 2 * each);
    assert_eq!(std::iter::from_fn(|| Task::filled(|into| queue.pop_due(into))).count(), each);
    assert_eq!(queue.next_due(), None);
}
