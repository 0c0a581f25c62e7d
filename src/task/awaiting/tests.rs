use super::*;

impl Lessons {
    fn poll(&self, stage: Stage, is_finished: bool) -> Stage {
        self.step(stage, std::ptr::null(), || is_finished)
    }

    /// Awaits `together` tasks at a time, 1,000 times, and counts the awaits that give way.
    fn given_way(&self, together: usize, is_tiny: bool) -> usize {
        let round = |_| {
            let stages: Vec<_> = (0..together).map(|_| self.poll(Stage::New, is_tiny)).collect();
            let gave_way = stages.iter().filter(|stage| matches!(stage, Stage::GaveWay(_))).count();
            for stage in stages {
                let stage = self.poll(stage, is_tiny);
                assert!(matches!(stage, Stage::Waiting(_)), "an await gives way once at most");
                if !is_tiny {
                    self.poll(stage, true);
                }
            }
            gave_way
        };
        (0..1000).map(round).sum()
    }
}

#[test]
fn a_lone_await_of_a_long_task_is_woken_only_by_its_end() {
    assert_eq!(Lessons::new().given_way(1, false), 0);
}

#[test]
fn a_lone_await_of_a_tiny_task_seldom_gives_way() {
    assert!((1..30).contains(&Lessons::new().given_way(1, true)));
}

#[test]
fn overlapping_awaits_give_way_while_their_tasks_are_tiny() {
    let lessons = Lessons::new();
    assert!(lessons.given_way(64, true) > 63_000);
    assert!(lessons.given_way(8, false) < 1000);
    assert!(lessons.given_way(100, false) < 40_000);
}

#[test]
fn only_a_fast_stream_of_awaits_may_yield_the_thread() {
    let (lessons, mut now) = (Lessons::new(), Duration::ZERO);
    let mut after = |awaits, micros| {
        (0..awaits).for_each(|_| _ = lessons.poll(Stage::New, true));
        now += Duration::from_micros(micros);
        lessons.has_kept_pace(now)
    };
    assert_eq!([after(100, 999), after(0, 0), after(100, 1000), after(1, 9)], [true, false, false, true]);
}
