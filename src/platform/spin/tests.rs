use std::cell::Cell;
use std::sync::Mutex;

use super::*;
use crate::{ManualClock, WaitWord};

/// A platform whose time passes only in yields.
#[derive(Default)]
struct Yielding {
    clock: ManualClock,
    micros_per_yield: u64,
    yields: Mutex<u32>,
}

impl Platform for Yielding {
    fn now(&self) -> Duration {
        self.clock.now()
    }

    fn wait(&self, _: &WaitWord, _: u32, _: Option<Duration>) {
        unreachable!("polling never sleeps")
    }

    fn wake_all(&self, _: &WaitWord) {}

    fn yield_now(&self) {
        *self.yields.lock().unwrap() += 1;
        self.clock.advance(Duration::from_micros(self.micros_per_yield));
    }
}

fn sleep_for(spin: &Spin, micros: u64) {
    let clock = ManualClock::new();
    spin.time(&clock, || clock.advance(Duration::from_micros(micros)));
}

fn with_full_budget() -> Spin {
    let spin = Spin::new();
    sleep_for(&spin, 0);
    spin
}

/// Polls for something that never comes, and counts the yields and the calls of `in_the_way`.
fn poll_in_vain(spin: &Spin, micros_per_yield: u64) -> (u32, u32) {
    let (platform, in_the_way) = (Yielding { micros_per_yield, ..Yielding::default() }, Cell::new(0));
    assert_eq!(
        spin.poll_every(&platform, Round::EAGER, || None::<()>, || in_the_way.set(in_the_way.get() + 1)),
        None
    );
    (platform.yields.into_inner().unwrap(), in_the_way.get())
}

#[test]
fn a_short_sleep_earns_polling_and_each_long_one_halves_it() {
    let spin = Spin::new();
    assert_eq!(spin.poll(&Yielding::default(), || Some(())), None);
    let rounds = [99, 100, 100, 100, 100, 100, 99].map(|micros| {
        sleep_for(&spin, micros);
        poll_in_vain(&spin, 0).0
    });
    assert_eq!(rounds, [16, 8, 4, 2, 1, 0, 16]);
    spin.give_up();
    assert_eq!(poll_in_vain(&spin, 0), (0, 0));
}

#[test]
fn polling_stops_at_the_first_value() {
    // Before, just after and well after the first yield.
    for wanted in [1, Round::EAGER.length + 1, 100] {
        let mut looks = 1..;
        let found =
            with_full_budget().poll(&Yielding::default(), || looks.next().filter(|&look| look == wanted));
        assert_eq!((found, looks.start), (Some(wanted), wanted + 1));
    }
}

#[test]
fn only_a_yield_that_lets_another_thread_run_shows_a_crowd() {
    let spin = with_full_budget();
    assert_eq!((poll_in_vain(&spin, 3), spin.is_crowded()), ((16, 16), true));
    assert_eq!((poll_in_vain(&spin, 2), spin.is_crowded()), ((16, 0), false));
}

#[test]
fn sharing_a_processor_for_long_costs_one_sleep() {
    let spin = with_full_budget();
    assert_eq!([100, 0].map(|micros| poll_in_vain(&spin, micros).0), [5, 16]);
}

#[test]
fn a_yield_to_a_busy_thread_costs_sixteen_sleeps() {
    let spin = with_full_budget();
    assert_eq!(poll_in_vain(&spin, 4000).0, 1);
    assert_eq!((2..100).find(|_| poll_in_vain(&spin, 0).0 > 0), Some(17));
}
