//! Builds and starts the program that measures the JDK's pools.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::Shape;
use crate::suite::Cell;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/java");

/// The compiled program.
pub(crate) struct Java(TempDir);

impl Java {
    pub fn compile() -> Result<Self> {
        let classes = TempDir::new()?;
        let mut javac = Command::new("javac");
        let status = javac.current_dir(SOURCES).args(["JdkCell.java", "-d"]).arg(classes.path()).status();
        let status = status.context("cannot run javac: install JDK 17 or later, or pass --no-java")?;
        ensure!(status.success(), "javac failed in {SOURCES}");
        Ok(Self(classes))
    }

    pub fn command(&self, cell: &Cell, shape: &Shape) -> Command {
        let shape = cell.row.shape(shape);
        let nanos = shape.time.as_nanos() as usize;
        let numbers = [nanos, shape.workers, shape.producers, shape.bytes as usize, shape.batch];
        let mut java = Command::new("java");
        // The collector for throughput, and a heap that does not grow while it is measured.
        java.args(["-XX:+UseParallelGC", "-Xms512m", "-XX:+AlwaysPreTouch", "-cp"])
            .arg(self.0.path())
            .args(["JdkCell", cell.row.name, cell.pool])
            .args(numbers.map(|number| number.to_string()));
        java
    }
}
