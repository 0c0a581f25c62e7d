//! Selects cells, and runs each in a process of its own.

use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use wait_timeout::ChildExt;

use crate::goal::{Figure, Measured};
use crate::java::Java;
use crate::options::Options;
use crate::row::Table;
use crate::suite::{Cell, Measure};
use crate::{Shape, Side, Suite, cache_line, chart, cores, report, row, tally};

/// How long a cell may overrun before it is taken to hang.
const GRACE: Duration = Duration::from_secs(25);

/// Starts the line that follows a cell's figures.
const TASKS_RUN: &str = "tasks run: ";

/// The size of the pools in the second of the other shapes.
const MANY_WORKERS: usize = 64;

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
            cells[0].row.family().for_each(|row| println!("{:14} {}", row.name, pools.join(", ")));
        }
        return Ok(());
    }

    let needs_java = rows.iter().flatten().any(|cell| cell.side == Side::Java);
    let java = needs_java.then(Java::compile).transpose()?;
    let mut measured = Vec::new();
    for shape in shapes(&options) {
        let first = measured.len();
        measured
            .extend(rows.iter().flat_map(|cells| measure_row(cells, &shape, options.rounds, java.as_ref())));
        report::print(&measured[first..], &shape, &options);
    }
    if let Some(path) = &options.chart {
        chart::write(&measured, path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut figures = measured.iter().flat_map(|row| &row.figures);
    ensure!(figures.all(|figure| figure.median().is_some()), "some cells failed");
    Ok(())
}

fn shapes(options: &Options) -> Vec<Shape> {
    let shape = options.shape;
    if options.shapes {
        vec![Shape { one_core: true, ..shape }, Shape { workers_asked_for: Some(MANY_WORKERS), ..shape }]
    } else {
        vec![shape]
    }
}

fn run_in_foreground(suite: &Suite, row: &str, pool: &str, shape: &Shape) -> Result<()> {
    let cell = suite.cells_of(row).into_iter().find(|cell| cell.pool == pool);
    let cell = cell.with_context(|| format!("no pool `{pool}` on a row `{row}`: see --list"))?;
    if shape.one_core {
        cores::keep_to_one()?;
    }
    match &cell.measure {
        Measure::Native(measure) => {
            measure(&cell.row.shape(shape)).iter().for_each(|figure| println!("{figure:.4}"));
            // The script that counts instructions divides by this.
            println!("{TASKS_RUN}{}", tally::total());
        }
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
        ensure!(row::ALL.iter().any(|known| known.is_selected_by(row)), "no row `{row}`: see --list");
    }
    for pool in &options.pools {
        ensure!(suite.cells.iter().any(|cell| cell.pool == pool), "no pool `{pool}`: see --list");
    }
    let passes = |filter: &[String], is_named: &dyn Fn(&str) -> bool| {
        filter.is_empty() || filter.iter().any(|name| is_named(name))
    };
    let mut rows: Vec<_> = row::ALL.iter().map(|row| suite.cells_of(row.name)).collect();
    for cells in &mut rows {
        cells.retain(|cell| passes(&options.rows, &|name| cell.row.is_selected_by(name)));
        cells.retain(|cell| !options.shapes || cell.row.table == Table::Real);
        cells.retain(|cell| passes(&options.pools, &|name| cell.pool == name));
        cells.retain(|cell| !(options.no_java && cell.side == Side::Java));
    }
    rows.retain(|cells| !cells.is_empty());
    ensure!(!rows.is_empty(), "the filters leave no cell: see --list");
    Ok(rows)
}

/// Returns the row of the cells, and its followers.
fn measure_row(cells: &[&Cell], shape: &Shape, rounds: usize, java: Option<&Java>) -> Vec<Measured> {
    let row = cells[0].row;
    eprintln!("running {}", row.name);
    let mut cache_line = Vec::new();
    // A cell that has failed is not run again.
    let mut samples = vec![Some(Vec::new()); cells.len()];
    for round in 0..rounds {
        let first = round * cells.len() / rounds;
        for index in (first..cells.len()).chain(0..first) {
            let Some(so_far) = &mut samples[index] else {
                continue;
            };
            if !shape.one_core {
                cache_line.extend(cache_line::round_trip());
            }
            match measure_cell(cells[index], shape, java) {
                Ok(figures) => so_far.push(figures),
                Err(error) => {
                    eprintln!("{} failed on {}: {error:#}", cells[index].pool, row.name);
                    samples[index] = None;
                }
            }
        }
    }
    let workers = row.shape(shape).workers;
    let measured = |(place, row)| {
        let figure = |(cell, runs): (&&Cell, &Option<Vec<Vec<f64>>>)| Figure {
            pool: cell.pool,
            side: cell.side,
            rounds: runs.iter().flatten().map(|run| run[place]).collect(),
        };
        let figures = cells.iter().zip(&samples).map(figure).collect();
        Measured { row, workers, figures, cache_line: cache_line.clone() }
    };
    row.family().enumerate().map(measured).collect()
}

fn measure_cell(cell: &Cell, shape: &Shape, java: Option<&Java>) -> Result<Vec<f64>> {
    let mut command = match cell.measure {
        Measure::Java => java.context("Java is not compiled")?.command(cell, shape),
        Measure::Native(_) => {
            let mut own = Command::new(env::current_exe()?);
            own.args(["--cell", cell.row.name, cell.pool]).args(shape.arguments());
            own
        }
    };
    command.stdout(Stdio::piped());
    // A process inherits the cores of the thread that starts it, which is the only way to pin a JVM.
    let start = || -> Result<_> {
        if shape.one_core {
            cores::keep_to_one()?;
        }
        Ok(command.spawn()?)
    };
    let mut child = thread::scope(|scope| scope.spawn(start).join().unwrap())?;
    let limit = 2 * cell.row.shape(shape).time + GRACE;
    let Some(status) = child.wait_timeout(limit)? else {
        child.kill()?;
        child.wait()?;
        bail!("no result after {limit:?}");
    };
    ensure!(status.success(), "{status}");
    let output = io::read_to_string(child.stdout.context("no output")?)?;
    let lines = output.lines().take_while(|line| !line.starts_with(TASKS_RUN));
    let figures: Option<Vec<_>> = lines.map(|line| line.parse().ok()).collect();
    figures
        .filter(|figures| figures.len() == cell.row.family().count())
        .with_context(|| format!("it printed {output:?}"))
}
