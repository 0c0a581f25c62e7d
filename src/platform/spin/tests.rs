use super::*;

/// The processor time of `waits` when they are spun for as the account says, and then slept for.
fn cost(account: &mut Account, waits: impl Iterator<Item = Duration>) -> Duration {
    let mut total = Duration::ZERO;
    for wait in waits {
        let limit = account.spin_limit();
        let saved = if wait <= limit { SLEEP_COST } else { Duration::ZERO };
        total += wait.min(limit) + (SLEEP_COST - saved);
        *account = account.after_spin(wait.min(limit), saved);
    }
    total
}

#[test]
fn random_waits_cost_little_more_than_the_cheaper_of_sleeping_and_spinning() {
    const WAITS: u32 = 100_000;
    let mut random = fastrand::Rng::with_seed(1);
    for mean in [1, 2, 5, 10, 20, 50, 1000].map(Duration::from_micros) {
        let waits = (0..WAITS).map(|_| mean.mul_f64(-(1.0 - random.f64()).ln()));
        let each = cost(&mut Account::InCredit(FULL_CREDIT), waits) / WAITS;
        assert!(each < mean.min(SLEEP_COST).mul_f64(1.2), "{each:?} for waits of {mean:?}");
    }
}

#[test]
fn a_thread_that_gave_up_spinning_takes_it_up_again_when_waits_get_short() {
    let (mut account, short) = (Account::InCredit(FULL_CREDIT), SLEEP_COST / 4);
    cost(&mut account, std::iter::repeat_n(Duration::from_secs(1), 10));
    assert_eq!(account.spin_limit(), SHORT_SPIN);
    cost(&mut account, std::iter::repeat_n(short, 1000));
    assert_eq!(cost(&mut account, std::iter::repeat_n(short, 10)), short * 10);
}

#[test]
fn a_spin_returns_what_it_finds_or_ends_by_itself() {
    assert_eq!(Spinner::new().spin(|| Some(7)), Some(7));
    assert_eq!(Spinner::new().spin(|| None::<()>), None);
}
