//! A worker trails a submitter only while that makes the tasks come faster.

use super::*;
use crate::engine::trail::Trail;

/// The tasks of a spell, and the nanoseconds that it takes.
type Spell = (u32, u64);

/// The spells, out of `count`, after which a worker pauses.
fn pauses(count: u32, chasing: Spell, trailing: impl Fn(u32) -> Spell) -> Vec<u32> {
    let (trail, mut now, mut is_pausing) = (Trail::new(), Duration::ZERO, false);
    let pauses_after = |&spell: &u32| {
        let (tasks, nanos) = if is_pausing { trailing(spell) } else { chasing };
        now += Duration::from_nanos(nanos);
        is_pausing = trail.should_pause(tasks, || now);
        is_pausing
    };
    (1..=count).filter(pauses_after).collect()
}

#[test]
fn a_free_running_submitter_is_trailed_except_to_time_the_other_way() {
    assert_eq!(pauses(170, (1, 400), |_| (50, 6000)), Vec::from_iter((16..80).chain(96..160)));
}

#[test]
fn a_submitter_that_waits_for_each_result_is_paused_for_ever_more_rarely() {
    let gaps: Vec<_> =
        pauses(33_000, (1, 200), |_| (1, 6000)).windows(2).map(|pair| pair[1] - pair[0] - 1).collect();
    assert_eq!(gaps, [32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 8192, 8192]);
}

#[test]
fn trailing_must_gain_an_eighth() {
    assert_eq!([349, 350].map(|period| pauses(50, (1, 400), |_| (3, 3 * period)).len()), [35, 8]);
}

#[test]
fn slow_streams_are_never_trailed() {
    assert_eq!(
        [999, 1000].map(|period| pauses(100, (2, 2 * period), |_| (50, 6000)).is_empty()),
        [false, true]
    );
}

#[test]
fn trailing_ends_when_the_submitter_does() {
    assert_eq!(
        pauses(60, (1, 400), |spell| if spell < 30 { (50, 6000) } else { (1, 1_000_000) }),
        Vec::from_iter(16..30)
    );
}
