//! Loom models of making way, which only timing leads a whole pool into.

use std::sync::Arc;

use super::{Idle, Urgency};
use crate::engine::seat::{RowOf, SeatId, SeatRef};
use crate::models::check;
use crate::platform::StdPlatform;
use crate::sync::{AtomicBool, Relaxed, SeqCst, fence};

#[test]
fn a_task_that_comes_while_searchers_nap_is_seen_or_wakes_the_sleeper() {
    check(3, || {
        let shared = Arc::new((Idle::new(), RowOf::<1>::new(), AtomicBool::new(false)));
        let (idle, row, has_task) = &*shared;
        (0..3).for_each(|_| idle.begin_search());
        let seat = SeatRef::find(row, SeatId(0)).unwrap();
        let drowsy = idle.begin_sleep(seat);
        let searcher = || {
            let shared = Arc::clone(&shared);
            loom::thread::spawn(move || {
                let (idle, _, has_task) = &*shared;
                idle.make_way(&StdPlatform);
                idle.end_search();
                has_task.load(Relaxed)
            })
        };
        let searchers = [searcher(), searcher()];
        has_task.store(true, Relaxed);
        fence(SeqCst);
        idle.wake(row, &StdPlatform, Urgency::Ordinary);
        let is_seen = searchers.map(|searcher| searcher.join().unwrap()).contains(&true);
        assert!(is_seen || seat.wake.0.load() != drowsy.0);
        assert_eq!(idle.napping.load(Relaxed), 0);
    });
}
