//! Selects cells, and runs each in a process of its own.

use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use wait_timeout::ChildExt;

use crate::goal::{Figure, Measured};
use crate::java::Java;
use crate::options::Options;
use crate::suite::{Cell, Measure};
use crate::{Shape, Side, Suite, cache_line, chart, median, report, row};

/// How long a cell may overrun before it is taken to hang.
const GRACE: Duration = Duration::from_secs(25);

/// Does what the command line asks for.
pub fn run(suite: &Suite) -> Result<()> {
    let options = Options::parse();
    if let Some([row, pool]) = options.cell.as_deref() {
        return run_in_foreground(suite, row, pool, &options.shape);
    }
    let rows = select(suite, &options)?;
    if options.list {
        for cells in rows {
            let pools: Vec<_> = cells.iter().map(|cell| cell.pool).collect();
            println!("{:13} {}", cells[0].row.name, pools.join(", "));
        }
        return Ok(());
    }

    let needs_java = rows.iter().flatten().any(|cell| cell.side == Side::Java);
    let java = needs_java.then(Java::compile).transpose()?;
    let measure = |cells: &Vec<_>| measure_row(cells, &options, java.as_ref());
    let measured: Vec<_> = rows.iter().map(measure).collect();
    report::print(&measured, &options);
    if let Some(path) = &options.chart {
        chart::write(&measured, path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut figures = measured.iter().flat_map(|row| &row.figures);
    ensure!(figures.all(|figure| figure.nanos.is_some()), "some cells failed");
    Ok(())
}

fn run_in_foreground(suite: &Suite, row: &str, pool: &str, shape: &Shape) -> Result<()> {
    let cell = suite.cells_of(row).into_iter().find(|cell| cell.pool == pool);
    let cell = cell.with_context(|| format!("no pool `{pool}` on a row `{row}`: see --list"))?;
    match &cell.measure {
        Measure::Native(measure) => println!("{:.2}", measure(shape)),
        Measure::Java => {
            let status = Java::compile()?.command(cell, shape).status()?;
            ensure!(status.success(), "java: {status}");
        }
    }
    Ok(())
}

/// The cells that pass the filters, by row. No row is empty.
fn select<'a>(suite: &'a Suite, options: &Options) -> Result<Vec<Vec<&'a Cell>>> {
    for row in &options.rows {
        ensure!(!suite.cells_of(row).is_empty(), "no row `{row}`: see --list");
    }
    for pool in &options.pools {
        ensure!(suite.cells.iter().any(|cell| cell.pool == pool), "no pool `{pool}`: see --list");
    }
    let passes = |filter: &[String], name| filter.is_empty() || filter.iter().any(|n| n == name);
    let mut rows: Vec<_> = row::ALL.iter().map(|row| suite.cells_of(row.name)).collect();
    for cells in &mut rows {
        cells.retain(|cell| passes(&options.rows, cell.row.name) && passes(&options.pools, cell.pool));
        cells.retain(|cell| !(options.no_java && cell.side == Side::Java));
    }
    rows.retain(|cells| !cells.is_empty());
    ensure!(!rows.is_empty(), "the filters leave no cell: see --list");
    Ok(rows)
}

fn measure_row(cells: &[&Cell], options: &Options, java: Option<&Java>) -> Measured {
    let row = cells[0].row;
    eprintln!("running {}", row.name);
    let mut cache_line = Vec::new();
    // A cell that has failed is not run again.
    let mut samples = vec![Some(Vec::new()); cells.len()];
    for round in 0..options.rounds {
        let first = round * cells.len() / options.rounds;
        for index in (first..cells.len()).chain(0..first) {
            let Some(so_far) = &mut samples[index] else {
                continue;
            };
            cache_line.extend(cache_line::round_trip());
            match measure_cell(cells[index], &options.shape, java) {
                Ok(nanos) => so_far.push(nanos),
                Err(error) => {
                    eprintln!("{} failed on {}: {error:#}", cells[index].pool, row.name);
                    samples[index] = None;
                }
            }
        }
    }
    let figure = |(cell, samples): (&&Cell, Option<_>)| Figure {
        pool: cell.pool,
        side: cell.side,
        nanos: samples.and_then(median),
    };
    let figures = cells.iter().zip(samples).map(figure).collect();
    Measured { row, figures, cache_line }
}

fn measure_cell(cell: &Cell, shape: &Shape, java: Option<&Java>) -> Result<f64> {
    let mut command = match cell.measure {
        Measure::Java => java.context("Java is not compiled")?.command(cell, shape),
        Measure::Native(_) => {
            let mut own = Command::new(env::current_exe()?);
            own.args(["--cell", cell.row.name, cell.pool]).args(env::args_os().skip(1));
            own
        }
    };
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let limit = 2 * shape.time + GRACE;
    let Some(status) = child.wait_timeout(limit)? else {
        child.kill()?;
        child.wait()?;
        bail!("no result after {limit:?}");
    };
    ensure!(status.success(), "{status}");
    let output = io::read_to_string(child.stdout.context("no output")?)?;
    output.trim().parse().with_context(|| format!("it printed {output:?}"))
}
