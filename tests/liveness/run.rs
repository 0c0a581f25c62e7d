//! Runs a program on a pool: its outsiders, its stop, and the watch for a hang.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use ctlpool::{Policy, PoolHandle, Queue, ThreadPool};

use crate::admitted::{Keys, drain};
use crate::clock::{Clocks, spend};
use crate::common::{DEADLINE, HOUR, sized};
use crate::program::{Program, QueueKind, Settings, Stop};

/// What the tasks of a running program share.
pub struct World {
    pub pool: PoolHandle,
    pub queue: QueueKind,
    pub keys: Keys,
    pub how_it_stops: Stop,
    pub clocks: Arc<Clocks>,
    /// Repeating tasks go on for as long as this lives.
    pub unfinished: Weak<Unfinished>,
    /// Set before the pool is told to stop.
    pub is_stopping: AtomicBool,
    progress: AtomicU64,
    stop_after: u64,
    stop: Sender<()>,
}

/// Held by each outsider and task that has work left. The last to let go calls for the stop.
pub struct Unfinished(Sender<()>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        _ = self.0.send(());
    }
}

impl World {
    /// Counts the start of a task. Only a finite number of a program's tasks may call this.
    pub fn note_progress(&self) {
        if self.progress.fetch_add(1, SeqCst) + 1 == self.stop_after {
            _ = self.stop.send(());
        }
    }
}

/// Returns each outsider's value, or `None` for one that `shutdown_now` cut short.
pub fn run(program: &Program) -> Vec<Option<u64>> {
    let pool = build(&program.pool);
    let (stop, stop_is_due) = mpsc::channel();
    let unfinished = Arc::new(Unfinished(stop.clone()));
    let world = &Arc::new(World {
        pool: pool.handle(),
        queue: program.pool.queue,
        keys: Keys::new(&pool),
        how_it_stops: program.stop,
        clocks: Arc::default(),
        unfinished: Arc::downgrade(&unfinished),
        is_stopping: AtomicBool::new(false),
        progress: AtomicU64::new(0),
        stop_after: program.stop_after,
        stop,
    });
    let values: Vec<_> = thread::scope(|scope| {
        let (_running, ended) = mpsc::channel();
        scope.spawn(move || watch(world, &ended));
        let mut outsiders = Vec::new();
        for task in &program.outsiders {
            let unfinished = unfinished.clone();
            outsiders.push(scope.spawn(move || {
                let _unfinished = unfinished;
                spend(task.cost);
                world.take_steps(task)
            }));
        }
        drop(unfinished);
        if program.stop_after > 0 {
            stop_is_due.recv().unwrap();
        }
        world.is_stopping.store(true, SeqCst);
        terminate(pool, program.stop);
        outsiders.into_iter().map(|outsider| outsider.join().unwrap()).collect()
    });
    for (task, value) in program.outsiders.iter().zip(&values) {
        let may_be_missing = value.is_none() && program.stop == Stop::ShutdownNow;
        assert!(
            may_be_missing || *value == Some(task.value()),
            "{task} gave {value:?}, not {}",
            task.value()
        );
    }
    values
}

fn build(settings: &Settings) -> ThreadPool {
    let queue = match settings.queue {
        QueueKind::Bounded(limit) => Queue::bounded(limit),
        QueueKind::Linked(limit) => Queue::linked(limit),
        QueueKind::Unbounded => Queue::unbounded(),
        QueueKind::Priority(limit) => Queue::priority(limit),
        QueueKind::PriorityUnbounded => Queue::priority_unbounded(),
        QueueKind::Handoff => Queue::handoff(),
    };
    let policy = if settings.blocks { Policy::Block } else { Policy::Abort };
    let builder = sized(settings.core, settings.max).queue(queue).policy(policy);
    let builder = if settings.has_hooks { builder.after_task(|_| ()) } else { builder };
    builder.strict_fifo(settings.is_strict_fifo).build().unwrap()
}

fn terminate(pool: ThreadPool, stop: Stop) {
    match stop {
        Stop::Shutdown => {
            pool.shutdown();
            assert!(pool.await_termination(HOUR));
        }
        Stop::ShutdownNow => {
            let _kept = pool.shutdown_now();
            assert!(pool.await_termination(HOUR));
        }
        Stop::Drop => drop(pool),
        Stop::Drain => drain(&pool),
    }
}

/// Panics if the program makes no progress for a whole deadline. It counts naps, not time, so that a
/// pause of the whole process is only one of them.
fn watch(world: &World, ended: &mpsc::Receiver<()>) {
    const NAPS: u32 = 100;
    const NAP: Duration = DEADLINE.checked_div(NAPS).unwrap();
    let (mut progress, mut naps) = (0, 0);
    while ended.recv_timeout(NAP) == Err(RecvTimeoutError::Timeout) {
        let latest = world.progress.load(SeqCst);
        naps = if latest == progress { naps + 1 } else { 0 };
        progress = latest;
        assert!(
            naps < NAPS,
            "hang: no progress for {DEADLINE:?} after {progress} tasks, in {:?}",
            world.pool
        );
    }
}
