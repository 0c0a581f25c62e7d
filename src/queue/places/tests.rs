use super::*;

#[test]
fn the_capacity_stays_exact_while_the_counts_wrap() {
    const LIMIT: usize = 3;
    for boundary in [0usize, 1 << (usize::BITS - 1)] {
        let start = boundary.wrapping_sub(2 * LIMIT * PLACE);
        let (intake, freed) = (Intake::new(LIMIT), AtomicUsize::new(start));
        intake.admitted.store(start, Relaxed);
        intake.freed_seen.store(start, Relaxed);
        let places = Places { intake: &intake, freed: &freed };
        let fill = || {
            std::iter::from_fn(|| places.reserve(|| places.limit(), Origin::Outside).ok())
                .take(2 * LIMIT)
                .count()
        };
        assert_eq!(fill(), LIMIT);
        for _ in 0..4 * LIMIT {
            places.free();
            assert_eq!((places.held(), fill(), places.held()), (LIMIT - 1, 1, LIMIT));
        }
    }
}
