use super::*;

/// How often `turn` is put off before it takes, while the deque holds `len` tasks.
fn times_put_off(turn: &Turn, len: usize) -> u32 {
    (0..1 << 20).find(|_| turn.take(|| len, || Some(())).is_some()).expect("the turn never came")
}

#[test]
fn the_sources_alternate_at_a_fixed_interval() {
    let turns = Turns::new();
    let sources =
        (1..=124).filter(|_| turns.tick()).map(|task| (task, matches!(turns.next().0, Source::Shared)));
    assert_eq!(sources.collect::<Vec<_>>(), [(31, true), (62, false), (93, true), (124, false)]);
}

#[test]
fn a_growing_deque_puts_the_turn_off_four_times_as_long_each_time_until_it_is_empty() {
    let turns = Turns::new();
    let (_, turn) = turns.next();
    assert_eq!([0, 2, 4, 6].map(|len| times_put_off(turn, len)), [0, 1024, 4096, 16384]);
    turns.settle();
    assert_eq!([8, 10].map(|len| times_put_off(turn, len)), [0, 1024]);
}

#[test]
fn one_successor_of_the_task_that_was_taken_does_not_put_the_turn_off() {
    let turns = Turns::new();
    let (_, turn) = turns.next();
    assert_eq!([5, 6, 7, 3].map(|len| times_put_off(turn, len)), [0; 4]);
}

#[test]
fn a_turn_that_found_nothing_is_not_put_off() {
    let turns = Turns::new();
    let (_, turn) = turns.next();
    times_put_off(turn, 0);
    assert_eq!(turn.take(|| 0, || None::<()>), None);
    assert_eq!(times_put_off(turn, 50), 0);
}

#[test]
fn each_source_is_put_off_only_by_its_own_tree() {
    let turns = Turns::new();
    times_put_off(turns.next().1, 0);
    assert_eq!([(); 2].map(|()| times_put_off(turns.next().1, 50)), [0, 1024]);
}

#[test]
fn after_an_overflow_both_turns_wait_for_the_deque_to_be_short_again() {
    let turns = Turns::new();
    turns.overflow();
    assert_eq!([17, 16].map(|len| times_put_off(turns.next().1, len)), [1024, 0]);
}
