//! The Markdown tables: the figures, then the goals.

use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;

use crate::Side;
use crate::goal::{Figure, Measured, Rival, Verdict};
use crate::options::Options;

pub(crate) fn print(rows: &[Measured], options: &Options) {
    println!("Nanoseconds, median of {} rounds: {}.", options.rounds, options.shape);
    if options.no_java || !options.pools.is_empty() {
        println!("Some pools were left out: \"best\" means the best of those shown.");
    }
    for rows in rows.chunk_by(|a, b| a.row.table == b.row.table) {
        println!("\n{}", figures(rows));
    }
    let goals: Vec<_> =
        rows.iter().flat_map(|row| row.verdicts().map(|verdict| goal_line(row, verdict))).collect();
    if !goals.is_empty() {
        let header = ["Row", "Ours", "Against", "Ratio", "Goal", "Result"];
        println!("\n{}", markdown(header).add_rows(goals));
    }
}

pub(crate) fn markdown<'a>(header: impl IntoIterator<Item = &'a str>) -> Table {
    let mut table = Table::new();
    table.load_preset(ASCII_MARKDOWN).set_header(Vec::from_iter(header));
    table
}

fn figures(rows: &[Measured]) -> Table {
    let mut columns = Vec::new();
    for figure in rows.iter().flat_map(|row| &row.figures) {
        if figure.side != Side::Variant && !columns.contains(&(figure.side, figure.pool)) {
            columns.push((figure.side, figure.pool));
        }
    }
    columns.sort_by_key(|&(side, _)| side);
    let pools = || columns.iter().map(|&(_, pool)| pool);

    let mut table =
        markdown(["Row", "Workload"].into_iter().chain(pools()).chain(["Best peer", "Cache line"]));
    for measured in rows {
        let figure = |pool| measured.figures.iter().find(|figure| figure.pool == pool);
        let mut line = vec![measured.row.name.to_owned(), measured.row.title.to_owned()];
        line.extend(pools().map(|pool| figure(pool).map(value).unwrap_or_default()));
        line.push(measured.best(Rival::Best).map_or("", |best| best.pool).to_owned());
        line.push(cache_line(measured).unwrap_or_default());
        table.add_row(line);
    }
    table
}

fn cache_line_range(measured: &Measured) -> Option<(f64, f64)> {
    let trips = || measured.cache_line.iter().copied();
    Some((trips().reduce(f64::min)?, trips().reduce(f64::max)?))
}

/// The median and the range.
pub(crate) fn cache_line(measured: &Measured) -> Option<String> {
    let (low, high) = cache_line_range(measured)?;
    Some(format!("{:.0} ({low:.0}-{high:.0})", measured.cache_line_median()?))
}

fn goal_line(measured: &Measured, verdict: Verdict<'_>) -> [String; 6] {
    let result = match verdict.met {
        Some(true) => "met",
        Some(false) => "MISSED",
        None => "no rival",
    };
    // The two figures may then have been taken at different distances between the cores.
    let moved = cache_line_range(measured).is_some_and(|(low, high)| high > 2.0 * low);
    let caveat = if moved { " (cores moved)" } else { "" };
    let rival = verdict.rival.map(named);
    [
        verdict.row.name.to_owned(),
        format!("{} {}", verdict.pool, rounded(verdict.nanos)),
        rival.unwrap_or_default(),
        verdict.ratio().map(times).unwrap_or_default(),
        verdict.target.to_string(),
        format!("{result}{caveat}"),
    ]
}

pub(crate) fn times(ratio: f64) -> String {
    format!("{ratio:.2}x")
}

pub(crate) fn named(figure: &Figure) -> String {
    format!("{} {}", figure.pool, value(figure))
}

fn value(figure: &Figure) -> String {
    figure.nanos.map_or_else(|| "FAILED".to_owned(), rounded)
}

fn rounded(nanos: f64) -> String {
    let decimals = usize::from(nanos < 100.0);
    format!("{nanos:.decimals$}")
}
