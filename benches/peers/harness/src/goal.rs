//! Goals, and whether a row's figures meet them.

use std::fmt;

use crate::row::{Row, Unit};
use crate::{Side, median, quantile};

/// Medians that differ by no more than this factor are level, however steady the rounds.
const LEVEL_MARGIN: f64 = 1.05;

/// Medians that differ by more than this factor are not level, however noisy the rounds.
const NOISE_LIMIT: f64 = 1.25;

/// One pool's results on a row.
pub(crate) struct Figure {
    pub pool: &'static str,
    pub side: Side,
    /// Empty if the cell failed in any round.
    pub rounds: Vec<f64>,
}

/// A row that has been run.
pub(crate) struct Measured {
    pub row: &'static Row,
    pub workers: usize,
    pub figures: Vec<Figure>,
    /// A cache line's round trip before each cell. Empty on a single core.
    pub cache_line: Vec<f64>,
}

/// What one of our figures should reach.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// Level with the best Rust peer, or ahead of it.
    Level,
    /// Ahead of the best Rust peer by more than the noise.
    Ahead,
    /// This many times as good as the best Rust peer.
    Times(f64),
    /// At most this many times the JDK's figure.
    WithinJdk(f64),
    /// At most this figure, whatever the peers do.
    AtMost(f64),
}

/// The pools of ours that a target applies to, and the target.
pub(crate) struct Goal(pub &'static [&'static str], pub Target);

/// One of our figures held against one target.
pub(crate) struct Verdict<'a> {
    pub measured: &'a Measured,
    pub ours: &'a Figure,
    pub target: Target,
    pub rival: Option<&'a Figure>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Met,
    Level,
    Ahead,
    Missed,
}

impl Figure {
    pub fn median(&self) -> Option<f64> {
        median(self.rounds.clone())
    }

    /// Whether this is lower than the other by more than the noise of their rounds.
    fn is_ahead_of(&self, other: &Self) -> Option<bool> {
        let quartile = |figure: &Self, share| quantile(&mut figure.rounds.clone(), share);
        let (ours, theirs) = (self.median()?, other.median()?);
        let are_apart = quartile(self, 0.75) < quartile(other, 0.25) || ours * NOISE_LIMIT < theirs;
        Some(ours * LEVEL_MARGIN < theirs && are_apart)
    }
}

impl Target {
    /// The ratio to the rival that the target asks for.
    pub fn ratio(self) -> Option<f64> {
        match self {
            Self::Level | Self::Ahead => Some(1.0),
            Self::Times(times) => Some(times),
            Self::WithinJdk(times) => Some(times.recip()),
            Self::AtMost(_) => None,
        }
    }

    fn rival(self) -> Side {
        if matches!(self, Self::WithinJdk(_)) { Side::Java } else { Side::Rust }
    }
}

impl Verdict<'_> {
    /// The rival's figure over ours. A count of none is taken as one, so that there is a ratio.
    pub fn ratio(&self) -> Option<f64> {
        let least = if matches!(self.measured.row.unit, Unit::Count) { 1.0 } else { 0.0 };
        Some(self.rival?.median()?.max(least) / self.ours.median()?.max(least))
    }

    /// `None` if the target needs a rival, and none was measured.
    pub fn outcome(&self) -> Option<Outcome> {
        let met_if = |is_met| if is_met { Outcome::Met } else { Outcome::Missed };
        Some(match self.target {
            Target::AtMost(limit) => met_if(self.ours.median()? <= limit),
            Target::Times(_) | Target::WithinJdk(_) => met_if(self.ratio()? >= self.target.ratio()?),
            Target::Level | Target::Ahead if self.ours.is_ahead_of(self.rival?)? => Outcome::Ahead,
            Target::Level if !self.rival?.is_ahead_of(self.ours)? => Outcome::Level,
            Target::Level | Target::Ahead => Outcome::Missed,
        })
    }
}

impl Measured {
    pub fn title(&self) -> String {
        self.row.title.replace("{workers}", &self.workers.to_string())
    }

    /// For each goal, the verdict on the worst of its pools.
    pub fn verdicts(&self) -> impl Iterator<Item = Verdict<'_>> {
        self.row.goals.iter().filter_map(|&Goal(pools, target)| {
            let ours = self.ranked(|figure| pools.contains(&figure.pool)).pop()?;
            let rival = self.ranked(|figure| figure.side == target.rival()).first().copied();
            Some(Verdict { measured: self, ours, target, rival })
        })
    }

    /// The chosen figures that did not fail, best first.
    fn ranked(&self, is_chosen: impl Fn(&Figure) -> bool) -> Vec<&Figure> {
        let chosen = self.figures.iter().filter(|figure| is_chosen(figure));
        let mut medians: Vec<_> = chosen.filter_map(|figure| Some((figure.median()?, figure))).collect();
        medians.sort_by(|a, b| a.0.total_cmp(&b.0));
        medians.into_iter().map(|(_, figure)| figure).collect()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Level => write!(f, "level"),
            Self::Ahead => write!(f, "ahead"),
            Self::Times(times) => write!(f, "{times}x"),
            Self::WithinJdk(times) => write!(f, "at most {times}x the JDK's"),
            Self::AtMost(limit) => write!(f, "at most {limit}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Outcome::{Ahead, Level, Met, Missed};
    use super::*;
    use crate::Side::{Java, Ours, Rust};
    use crate::row;

    fn outcomes(row: &'static Row, figures: &[(&'static str, Side, &[f64])]) -> Vec<Option<Outcome>> {
        let figures =
            figures.iter().map(|&(pool, side, rounds)| Figure { pool, side, rounds: rounds.into() });
        let measured = Measured { row, workers: 2, figures: figures.collect(), cache_line: Vec::new() };
        measured.verdicts().map(|verdict| verdict.outcome()).collect()
    }

    fn against(row: &'static Row, ours: &[f64], peer: &[f64]) -> Outcome {
        outcomes(row, &[("fixed", Ours, ours), ("rayon", Rust, peer)])[0].unwrap()
    }

    #[test]
    fn each_goal_is_held_against_the_best_rust_peer() {
        let figures: [(_, _, &[f64]); 5] = [
            ("bounded", Ours, &[26.0]),
            ("fixed", Ours, &[26.0]),
            ("rayon", Rust, &[250.0]),
            ("channel", Rust, &[100.0]),
            ("forkjoin", Java, &[10.0]),
        ];
        assert_eq!(outcomes(&row::ONE_PRODUCER, &figures), [Some(Missed), Some(Ahead)]);
    }

    #[test]
    fn a_goal_of_two_pools_is_judged_by_the_worse() {
        let figures: [(_, _, &[f64]); 3] =
            [("bounded", Ours, &[30.0]), ("fixed", Ours, &[20.0]), ("rayon", Rust, &[50.0])];
        assert_eq!(outcomes(&row::BATCH, &figures), [Some(Missed)]);
        assert_eq!(outcomes(&row::BATCH, &figures[1..]), [Some(Met)]);
    }

    #[test]
    fn a_goal_without_its_rival_is_not_judged() {
        assert_eq!(outcomes(&row::BATCH, &[("fixed", Ours, &[1.0])]), [None]);
    }

    #[test]
    fn pools_are_level_if_the_middle_halves_of_their_rounds_overlap() {
        let peer = [8.0, 9.0, 10.0, 12.0, 99.0];
        assert_eq!(against(&row::BLOCKING, &[11.0, 12.0, 12.0, 15.0, 16.0], &peer), Level);
        assert_eq!(against(&row::BLOCKING, &[11.0, 12.0, 14.0, 15.0, 16.0], &peer), Missed);
        assert_eq!(against(&row::BLOCKING, &[1.0, 12.2, 12.4, 15.0, 16.0], &peer), Missed);
    }

    #[test]
    fn close_medians_are_level_but_not_ahead() {
        assert_eq!(against(&row::BLOCKING, &[104.0], &[100.0]), Level);
        assert_eq!(against(&row::BUSY_POLLS, &[0.0], &[0.0]), Level);
        assert_eq!(against(&row::EIGHT, &[100.0], &[104.0]), Missed);
        assert_eq!(against(&row::EIGHT, &[100.0], &[106.0]), Ahead);
    }
}
