//! Loses nothing under overload: a handler logs each refused job and stores it in a file, and the
//! file is replayed once the rush is over.
//!
//! A closure cannot be looked into. A struct that implements `Job` comes back out of the refused
//! task by `downcast`.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::str::FromStr;
use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, thread};

use ctlpool::{Job, Policy, Queue, Task, ThreadPool};
use tempfile::NamedTempFile;

const INVOICES: u32 = 12;

struct SendInvoice {
    number: u32,
    cents: u64,
}

impl Job for SendInvoice {
    fn run(self) {
        thread::sleep(Duration::from_millis(50));
        println!("sent invoice {} for {} cents", self.number, self.cents);
    }
}

/// One line of the spool file.
impl fmt::Display for SendInvoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.number, self.cents)
    }
}

impl FromStr for SendInvoice {
    type Err = Box<dyn Error>;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        let (number, cents) = line.split_once(' ').ok_or("expected two numbers")?;
        Ok(Self { number: number.parse()?, cents: cents.parse()? })
    }
}

/// Appends refused invoices to `spool`. What cannot be stored runs on the caller instead.
fn spool_to(spool: impl Write + Send + 'static) -> Policy {
    let spool = Mutex::new(spool);
    Policy::custom(move |rejected, pool| {
        let (reason, queued) = (rejected.reason(), pool.stats().queued);
        match rejected.into_task().downcast::<SendInvoice>() {
            Ok(job) => {
                eprintln!("refused invoice {}: {reason:?}, {queued} queued", job.number);
                let stored = writeln!(spool.lock().unwrap(), "{job}");
                if let Err(error) = stored {
                    eprintln!("cannot store it: {error}");
                    job.run();
                }
            }
            Err(other_task) => other_task.run(),
        }
        Ok(())
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let spool = NamedTempFile::new()?;
    let pool = ThreadPool::builder()
        .threads(2)
        .queue(Queue::bounded(3))
        .policy(spool_to(spool.reopen()?))
        .build()?;

    for number in 1..=INVOICES {
        let cents = 250 * u64::from(number);
        pool.execute_task(Task::from_job(SendInvoice { number, cents }))?;
    }
    pool.wait_idle();

    println!("replaying {}", spool.path().display());
    for line in BufReader::new(spool.reopen()?).lines() {
        let task = Task::from_job(line?.parse::<SendInvoice>()?);
        // The replay is in no hurry, so it waits for room.
        pool.options().policy(Policy::Block).execute_task(task)?;
    }
    pool.wait_idle();
    println!("{} of {INVOICES} invoices sent", pool.stats().completed);
    Ok(())
}
