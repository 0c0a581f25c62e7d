//! The settings at their extremes.

use super::*;

#[test]
fn a_pool_can_have_as_many_threads_as_the_control_word_counts() {
    const MOST: usize = 536_870_911;
    let problem = |core, max| Rig::sizing(core, max).check().err().map(|error| error.to_string());
    assert_eq!(problem(MOST, MOST), None);
    for (core, max, setting) in [(MOST + 1, MOST + 1, "core_threads"), (MOST, MOST + 1, "max_threads")] {
        assert!(
            problem(core, max).is_some_and(|text| text.contains(setting) && text.contains(&MOST.to_string()))
        );
    }
}

#[test]
fn a_keep_alive_is_exact_until_it_is_long_enough_to_be_for_ever() {
    let pool = Rig::bounded(0, 1, 1);
    let for_ever = SECOND * u32::MAX;
    let longest = for_ever - Duration::from_nanos(1);
    for (set, kept) in [(longest, longest), (for_ever, Duration::MAX), (for_ever + SECOND, Duration::MAX)] {
        pool.set(|sizing| sizing.keep_alive = set);
        assert_eq!(pool.stats().keep_alive, kept);
    }
}

#[test]
fn the_stats_say_whether_core_workers_time_out() {
    let pool = Rig::bounded(1, 1, 1);
    for times_out in [true, false] {
        pool.set(|sizing| sizing.core_times_out = times_out);
        assert_eq!(pool.stats().core_times_out, times_out);
    }
}
