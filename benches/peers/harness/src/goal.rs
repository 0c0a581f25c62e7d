//! Goals, and whether a row's figures meet them.

use std::fmt;

use crate::Side;
use crate::row::Row;

/// One pool's median on a row. `None` if the cell failed in any round.
pub(crate) struct Figure {
    pub pool: &'static str,
    pub side: Side,
    pub nanos: Option<f64>,
}

/// A row that has been run.
pub(crate) struct Measured {
    pub row: &'static Row,
    pub figures: Vec<Figure>,
    /// A cache line's round trip before each cell. Empty on a single core.
    pub cache_line: Vec<f64>,
}

/// Whom a goal is measured against.
#[derive(Clone, Copy)]
pub(crate) enum Rival {
    Best,
    BestRust,
    Pool(&'static str),
}

/// What one of our figures should reach.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// This many times as good as the rival.
    Times(f64, Rival),
    /// At most this many times the best peer's figure.
    Within(f64),
    /// Twice as good as the best peer, or at most this many round trips of a cache line.
    TwiceOrRoundTrips(f64),
    /// At most this many nanoseconds.
    AtMost(f64),
}

/// A target, and the pools of ours that it applies to.
pub(crate) struct Goal(pub &'static [&'static str], pub Target);

/// One of our figures held against one target.
pub(crate) struct Verdict<'a> {
    pub row: &'static Row,
    pub pool: &'static str,
    pub nanos: f64,
    pub target: Target,
    pub rival: Option<&'a Figure>,
    /// `None` if no rival was measured.
    pub met: Option<bool>,
}

impl Rival {
    fn includes(self, figure: &Figure) -> bool {
        match self {
            Self::Best => matches!(figure.side, Side::Rust | Side::Java),
            Self::BestRust => figure.side == Side::Rust,
            Self::Pool(name) => figure.pool == name,
        }
    }
}

impl Target {
    /// The rival, and the ratio to it that meets the target.
    pub fn ratio(self) -> Option<(Rival, f64)> {
        match self {
            Self::Times(times, rival) => Some((rival, times)),
            Self::Within(times) => Some((Rival::Best, times.recip())),
            Self::TwiceOrRoundTrips(_) => Some((Rival::Best, 2.0)),
            Self::AtMost(_) => None,
        }
    }
}

impl Verdict<'_> {
    /// The rival's figure over ours.
    pub fn ratio(&self) -> Option<f64> {
        Some(self.rival?.nanos? / self.nanos)
    }
}

impl Measured {
    pub fn cache_line_median(&self) -> Option<f64> {
        crate::median(self.cache_line.clone())
    }

    /// The rival with the lowest figure.
    pub fn best(&self, rival: Rival) -> Option<&Figure> {
        let rivals = self.figures.iter().filter(|figure| rival.includes(figure));
        let timed = rivals.filter_map(|figure| Some((figure.nanos?, figure)));
        Some(timed.min_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }

    pub fn verdicts(&self) -> impl Iterator<Item = Verdict<'_>> {
        self.figures.iter().flat_map(|figure| {
            let goals = self.row.goals.iter().filter(|goal| goal.0.contains(&figure.pool));
            goals.filter_map(|goal| Some(self.judge(figure.pool, figure.nanos?, goal.1)))
        })
    }

    /// For each goal, the verdict on the slowest of its pools.
    pub fn worst_verdicts(&self) -> impl Iterator<Item = Verdict<'_>> {
        self.row.goals.iter().filter_map(|Goal(pools, target)| {
            let figures = self.figures.iter().filter(|figure| pools.contains(&figure.pool));
            let verdicts = figures.filter_map(|figure| Some(self.judge(figure.pool, figure.nanos?, *target)));
            verdicts.max_by(|a, b| a.nanos.total_cmp(&b.nanos))
        })
    }

    fn judge(&self, pool: &'static str, nanos: f64, target: Target) -> Verdict<'_> {
        let rival = target.ratio().and_then(|(rival, _)| self.best(rival));
        let ratio_met = || Some(rival?.nanos? / nanos >= target.ratio()?.1);
        let near = |trips| self.cache_line_median().is_some_and(|trip| nanos <= trips * trip);
        let met = match target {
            Target::AtMost(limit) => Some(nanos <= limit),
            Target::TwiceOrRoundTrips(trips) if near(trips) => Some(true),
            _ => ratio_met(),
        };
        Verdict { row: self.row, pool, nanos, target, rival, met }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Times(times, Rival::Best) => write!(f, "{times}x the best peer"),
            Self::Times(times, Rival::BestRust) => write!(f, "{times}x the best Rust peer"),
            Self::Times(times, Rival::Pool(name)) => write!(f, "{times}x {name}"),
            Self::Within(times) => write!(f, "within {times}x of the best peer"),
            Self::TwiceOrRoundTrips(trips) => write!(f, "2x, or within {trips}x of a cache line"),
            Self::AtMost(nanos) => write!(f, "at most {nanos} ns"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::row;

    fn outcomes(row: &'static Row, figures: &[(&'static str, Side, f64)]) -> Vec<Option<bool>> {
        let figure = |&(pool, side, nanos)| Figure { pool, side, nanos: Some(nanos) };
        let figures = figures.iter().map(figure).collect();
        let measured = Measured { row, figures, cache_line: vec![90.0, 100.0, 900.0] };
        measured.verdicts().map(|verdict| verdict.met).collect()
    }

    #[test]
    fn each_goal_is_held_against_its_own_best_rival() {
        let figures = [
            ("bounded", Side::Ours, 26.0),
            ("fixed", Side::Ours, 26.0),
            ("rayon", Side::Rust, 250.0),
            ("channel", Side::Rust, 100.0),
            ("forkjoin", Side::Java, 60.0),
        ];
        let expected = [false, true, true, true].map(Some);
        assert_eq!(outcomes(&row::ONE_PRODUCER, &figures), expected);
    }

    #[test]
    fn a_goal_of_two_pools_is_charted_by_the_slower() {
        let figure = |pool, nanos| Figure { pool, side: Side::Ours, nanos: Some(nanos) };
        let figures = vec![figure("bounded", 30.0), figure("fixed", 20.0)];
        let measured = Measured { row: &row::BATCH, figures, cache_line: Vec::new() };
        assert!(measured.worst_verdicts().map(|verdict| verdict.pool).eq(["bounded"]));
    }

    #[test]
    fn a_goal_without_its_rival_is_not_judged() {
        assert_eq!(outcomes(&row::BATCH, &[("fixed", Side::Ours, 1.0)]), [None]);
    }

    #[test]
    fn a_figure_may_trail_the_best_by_its_margin() {
        let figures =
            [("bounded", Side::Ours, 109.0), ("fixed", Side::Ours, 111.0), ("tokio", Side::Rust, 100.0)];
        assert_eq!(outcomes(&row::TRICKLE_WAIT, &figures), [Some(true), Some(false)]);
    }

    #[test]
    fn a_round_trip_near_the_hardware_limit_meets_its_goal() {
        let figures =
            [("bounded", Side::Ours, 139.0), ("fixed", Side::Ours, 141.0), ("channel", Side::Rust, 200.0)];
        assert_eq!(outcomes(&row::ROUND_TRIP, &figures), [Some(true), Some(false)]);
    }
}
