//! A loom model of stepping aside, which only timing leads a whole pool into.

use std::sync::Arc;

use super::{Idle, Urgency};
use crate::engine::seat::{RowOf, SeatId, SeatRef};
use crate::models::{check, race};
use crate::platform::StdPlatform;

#[test]
fn of_two_searchers_that_step_aside_one_stays_awake() {
    check(3, || {
        let shared = Arc::new((Idle::new(), RowOf::<2>::new()));
        let searcher = |seat| {
            shared.0.begin_search();
            let shared = Arc::clone(&shared);
            move || {
                let (idle, row) = &*shared;
                idle.step_aside(SeatRef::find(row, SeatId(seat)).unwrap(), &StdPlatform);
                // It has found a task, and there is another.
                idle.end_search();
                idle.wake(row, &StdPlatform, Urgency::Ordinary);
            }
        };
        race(searcher(0), searcher(1));
        assert!(!shared.0.has_sleepers());
    });
}
