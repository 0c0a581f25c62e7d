//! Which cores a cell runs on.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;

use anyhow::{Context, Result, ensure};
use core_affinity::CoreId;

/// The cores that this thread may use.
pub(crate) fn allowed() -> Vec<CoreId> {
    core_affinity::get_core_ids().unwrap_or_default()
}

/// Pins this thread to one core. The threads and processes that it starts inherit that.
pub(crate) fn keep_to_one() -> Result<()> {
    let core = allowed().pop().context("cannot list the cores")?;
    ensure!(core_affinity::set_for_current(core), "cannot pin to core {}", core.id);
    Ok(())
}

/// Pins a thread to each core, which computes until the process ends.
pub(crate) fn keep_all_busy() {
    let cores = allowed();
    assert!(!cores.is_empty(), "cannot list the cores");
    let started: &Barrier = Box::leak(Box::new(Barrier::new(cores.len() + 1)));
    for core in cores {
        thread::spawn(move || {
            core_affinity::set_for_current(core);
            started.wait();
            loop {
                black_box(());
            }
        });
    }
    started.wait();
}
