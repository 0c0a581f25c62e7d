//! The Markdown tables: the goals, then every pool's figures.

use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;

use crate::goal::{Figure, Measured, Outcome, Verdict};
use crate::options::Options;
use crate::row::Unit;
use crate::{Shape, median};

pub(crate) fn print(rows: &[Measured], shape: &Shape, options: &Options) {
    let cores = if shape.one_core { " on one core" } else { "" };
    let workers =
        shape.workers_asked_for.map(|workers| format!(" with {workers} workers")).unwrap_or_default();
    let tables = || rows.chunk_by(|a, b| a.row.table == b.row.table);
    println!("## Results{cores}{workers}\n");
    println!(
        "Medians of {} rounds. Lower is better, and a ratio is the peer's figure over ours.",
        options.rounds
    );
    println!(
        "\"Level\" means that the medians are within 5%, or within 25% with the middle halves of the rounds overlapping."
    );
    println!("Where two of our pools share a goal, the worse is shown.");
    if !options.pools.is_empty() {
        println!("Some pools were left out: \"best\" means the best of those that ran.");
    }
    for rows in tables().filter(|rows| rows.iter().any(|row| row.verdicts().next().is_some())) {
        println!("\n### {}\n\n{}", rows[0].row.table.heading(), goals(rows));
    }
    println!("\n### Every pool");
    tables().for_each(|rows| println!("\n{}", figures(rows)));
    println!();
}

fn markdown<'a>(header: impl IntoIterator<Item = &'a str>) -> Table {
    let mut table = Table::new();
    table.load_preset(ASCII_MARKDOWN).set_header(Vec::from_iter(header));
    table
}

fn goals(rows: &[Measured]) -> Table {
    let mut table = markdown(["Workload", "Ours", "Best peer", "Ratio", "Goal", "Result", "Cache line, ns"]);
    table.add_rows(rows.iter().flat_map(Measured::verdicts).map(goal_line));
    table
}

fn goal_line(verdict: Verdict<'_>) -> [String; 7] {
    let measured = verdict.measured;
    let named = |figure: &Figure| format!("{} ({})", value(figure, measured.row.unit), figure.pool);
    let result = match verdict.outcome() {
        Some(Outcome::Met) => "met",
        Some(Outcome::Level) => "level",
        Some(Outcome::Ahead) => "ahead",
        Some(Outcome::Missed) => "MISSED",
        None => "no peer",
    };
    [
        measured.title(),
        named(verdict.ours),
        verdict.rival.map(named).unwrap_or_default(),
        verdict.ratio().map(|ratio| format!("{}x", rounded(ratio))).unwrap_or_default(),
        verdict.target.to_string(),
        result.to_owned(),
        cache_line(&measured.cache_line).unwrap_or_default(),
    ]
}

fn figures(rows: &[Measured]) -> Table {
    let mut columns = Vec::new();
    for figure in rows.iter().flat_map(|row| &row.figures) {
        if !columns.contains(&(figure.side, figure.pool)) {
            columns.push((figure.side, figure.pool));
        }
    }
    columns.sort_by_key(|&(side, _)| side);
    let pools = || columns.iter().map(|&(_, pool)| pool);

    let mut table = markdown(["Row"].into_iter().chain(pools()));
    for Measured { row, figures, .. } in rows {
        let figure = |pool| figures.iter().find(|figure| figure.pool == pool);
        let values =
            pools().map(|pool| figure(pool).map(|figure| value(figure, row.unit)).unwrap_or_default());
        table.add_row(Vec::from_iter([row.name.to_owned()].into_iter().chain(values)));
    }
    table
}

/// The median and the range.
fn cache_line(trips: &[f64]) -> Option<String> {
    let (low, high) = (trips.iter().copied().reduce(f64::min)?, trips.iter().copied().reduce(f64::max)?);
    Some(format!("{:.0} ({low:.0}-{high:.0})", median(trips.to_vec())?))
}

fn value(figure: &Figure, unit: Unit) -> String {
    figure.median().map_or("FAILED".to_owned(), |median| match unit {
        Unit::Micros => rounded(median / 1000.0),
        Unit::Nanos | Unit::TimesIdeal => rounded(median),
        Unit::Count => format!("{median:.0}"),
    })
}

/// To about three figures, without rounding the whole part.
fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 0.1].into_iter().filter(|&limit| value < limit).count();
    format!("{value:.decimals$}")
}
