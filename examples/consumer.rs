//! Delivers events for many accounts: in order for each account, and in parallel across accounts.
//! Each line of the input is `ACCOUNT PAYLOAD`, and delivering it means printing it.
//!
//! ```text
//! seq 1000000 | awk '{ print $1 % 10000, $1 }' | cargo run --release --example consumer -- --fail 1
//! ```
//!
//! Each event is a future that holds its account's key until it ends. So a retry holds up that
//! account alone, and no thread. The reader waits for room in the queue, which keeps memory flat.
//!
//! SIGTERM stops the reading and delivers what has been taken. The last message gives the number
//! of lines finished, after which the next run should resume. A bad line, or an event that keeps
//! failing, is reported and passed over, and makes the exit status 1.
//!
//! Tokio only reads the input and waits for the signal. The events never touch it.

use std::error::Error;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::Parser;
use ctlpool::{Keyed, Queue, ScheduledHandle, ScheduledPool, ThreadPool};
use tokio::fs::File;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

const LONGEST_LINE: usize = 64 << 10;
const ATTEMPTS: u32 = 8;
/// It doubles with each further retry.
const FIRST_BACK_OFF: Duration = Duration::from_millis(2);
const DRAIN_LIMIT: Duration = Duration::from_secs(30);

type Failure = Box<dyn Error>;

/// Prints each line `ACCOUNT PAYLOAD` of the input, in order for each account.
#[derive(Parser)]
struct Args {
    /// Standard input by default
    file: Option<PathBuf>,
    /// How many events are delivered at once
    #[arg(long, default_value = "4")]
    threads: NonZero<u16>,
    /// How many events may be taken and not yet delivered
    #[arg(long, default_value = "1024")]
    queue: NonZero<usize>,
    /// Makes this many attempts in a hundred fail
    #[arg(long, default_value = "0", value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(..=100))]
    fail: u8,
}

struct Event {
    line_number: u64,
    account: String,
    payload: String,
}

impl Event {
    fn parse(line_number: u64, line: &[u8]) -> Result<Self, Failure> {
        if line.len() > LONGEST_LINE {
            return Err(format!("longer than {LONGEST_LINE} bytes").into());
        }
        let fields = str::from_utf8(line)?.trim_ascii().split_once([' ', '\t']);
        let (account, payload) = fields.ok_or("expected `ACCOUNT PAYLOAD`")?;
        Ok(Self { line_number, account: account.into(), payload: payload.into() })
    }

    /// Stands for a call to another service, which may fail for a while.
    fn send(&self, fail_percent: u8) -> Result<(), &'static str> {
        if fastrand::u8(..100) < fail_percent {
            return Err("injected failure");
        }
        if let Err(error) = writeln!(io::stdout(), "{} {}", self.account, self.payload) {
            // No retry would help, and no later event can be delivered.
            eprintln!("consumer: cannot write: {error}");
            process::exit(1);
        }
        Ok(())
    }

    async fn deliver(self, timers: ScheduledHandle, fail_percent: u8) {
        for attempt in 1.. {
            let Err(error) = self.send(fail_percent) else { return };
            if attempt == ATTEMPTS {
                return report(&format!(
                    "line {}: gave up after {attempt} attempts: {error}",
                    self.line_number
                ));
            }
            let back_off = FIRST_BACK_OFF * (1 << (attempt - 1));
            if let Ok(timer) = timers.schedule(back_off, || ()) {
                _ = timer.await;
            }
        }
    }
}

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

fn report(failure: &str) {
    eprintln!("consumer: {failure}");
    HAS_FAILED.store(true, Ordering::Relaxed);
}

/// The next line, or `None` at the end. Of a line that is too long, it keeps only enough to show that.
async fn next_line(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    while input.take(LONGEST_LINE as u64).read_until(b'\n', &mut line).await? > 0 && !line.ends_with(b"\n") {
        line.truncate(LONGEST_LINE + 1);
    }
    Ok(Some(line).filter(|line| !line.is_empty()))
}

/// Hands each event to the pool. If this is dropped, `lines_taken` says exactly how far it came.
async fn feed(
    args: &Args,
    accounts: &Keyed<String>,
    timers: &ScheduledPool,
    lines_taken: &mut u64,
) -> Result<(), Failure> {
    let input: Box<dyn AsyncRead + Unpin> = match &args.file {
        Some(path) => Box::new(File::open(path).await?),
        None => Box::new(tokio::io::stdin()),
    };
    let mut input = BufReader::with_capacity(LONGEST_LINE, input);
    while let Some(line) = next_line(&mut input).await? {
        let line_number = *lines_taken + 1;
        match Event::parse(line_number, &line) {
            Ok(event) => {
                let account = event.account.clone();
                accounts.spawn_future_async(account, event.deliver(timers.handle(), args.fail)).await?;
            }
            Err(error) => report(&format!("line {line_number}: {error}")),
        }
        *lines_taken = line_number;
    }
    Ok(())
}

async fn consume(args: &Args) -> Result<(), Failure> {
    #[cfg(unix)]
    let mut stop = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut stop = tokio::signal::windows::ctrl_c()?;
    let timers = ScheduledPool::single();
    let builder = ThreadPool::builder().threads(args.threads.get().into());
    let pool = builder.queue(Queue::bounded(args.queue.get())).build()?;
    let (accounts, mut lines_taken) = (pool.keyed(), 0);
    tokio::select! {
        _ = stop.recv() => {}
        fed = feed(args, &accounts, &timers, &mut lines_taken) => if let Err(error) = fed {
            report(&format!("cannot read the input: {error}"));
        },
    }
    let unstarted = pool.drain(DRAIN_LIMIT).len();
    // The drain also drops the futures that have started, or leaves them to a worker that is stuck.
    let stats = pool.stats();
    match unstarted + stats.cancelled as usize + stats.queued {
        0 => eprintln!("consumer: finished {lines_taken} lines"),
        left => report(&format!("{left} events of {lines_taken} lines were left after {DRAIN_LIMIT:?}")),
    }
    // Dropping the pool would wait for such a worker.
    pool.detach();
    Ok(())
}

/// Returns the exit status.
fn run(args: &Args) -> u8 {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().expect("a runtime");
    if let Err(error) = runtime.block_on(consume(args)) {
        report(&error.to_string());
    }
    // Dropping the runtime would wait for a read of standard input, which cannot be interrupted.
    runtime.shutdown_background();
    HAS_FAILED.load(Ordering::Relaxed).into()
}

fn main() -> ExitCode {
    run(&Args::parse()).into()
}

#[cfg(all(test, unix))]
#[path = "../tests/consumer/behaviour.rs"]
mod tests;
