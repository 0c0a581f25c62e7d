//! A job that copies pending records to a replica five times a second, gives each copy a time-out,
//! and shuts down without cutting a copy short or leaving a record behind.

use std::error::Error;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use ctlpool::{AfterPanic, MissedTicks, ScheduledPool};

const PERIOD: Duration = Duration::from_millis(200);
const RECORDS: usize = 25;

struct Replica {
    pending: Receiver<usize>,
    records: Vec<usize>,
}

impl Replica {
    fn sync(&mut self) {
        let batch: Vec<_> = self.pending.try_iter().collect();
        // Stands for the network.
        thread::sleep(Duration::from_millis(30));
        println!("synced {batch:?}");
        self.records.extend(batch);
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // The second thread fires the time-out while the first is stuck in a copy.
    let pool = ScheduledPool::builder()
        .core_threads(2)
        .name("sync")
        .missed_ticks(MissedTicks::Skip)
        .after_panic(AfterPanic::Continue)
        .on_panic(|_| eprintln!("a sync failed"))
        .build()?;
    let (outbox, pending) = mpsc::channel();
    let replica = Arc::new(Mutex::new(Replica { pending, records: Vec::new() }));

    let (timers, target) = (pool.handle(), Arc::clone(&replica));
    let job = pool.schedule_at_fixed_rate(PERIOD, PERIOD, move || {
        // Refused only during shutdown, which has a time limit of its own.
        let time_out = timers.schedule(PERIOD, || eprintln!("this sync is taking too long"));
        lock(&target).sync();
        if let Ok(time_out) = time_out {
            time_out.cancel();
        }
    })?;

    for record in 0..RECORDS {
        outbox.send(record)?;
        thread::sleep(Duration::from_millis(37));
    }

    // One last sync takes what has come since the latest run. Shutdown lets it and a run that is
    // under way finish, and cancels the series.
    let target = Arc::clone(&replica);
    pool.execute(move || lock(&target).sync())?;
    pool.shutdown();
    if !pool.await_termination(Duration::from_secs(10)) {
        // Dropping the pool would wait for the stuck sync.
        pool.detach();
        return Err("a sync is stuck".into());
    }
    assert!(job.join().is_err_and(|error| error.is_cancelled()));
    assert!(lock(&replica).records.iter().copied().eq(0..RECORDS));
    println!("all {RECORDS} records reached the replica in {} syncs", pool.stats().completed);
    Ok(())
}

/// A sync that panicked must not lock the next one out.
fn lock(replica: &Mutex<Replica>) -> MutexGuard<'_, Replica> {
    replica.lock().unwrap_or_else(PoisonError::into_inner)
}
