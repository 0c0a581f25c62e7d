//! Shows the order of admission: a core thread, then the queue, then an extra thread, then the
//! policy. One core thread, two at most and three queue places meet six slow tasks.

use std::error::Error;
use std::thread;
use std::time::Duration;

use ctlpool::{Policy, Queue, ThreadPool};

fn main() -> Result<(), Box<dyn Error>> {
    let pool = ThreadPool::builder()
        .core_threads(1)
        .max_threads(2)
        .queue(Queue::bounded(3))
        .policy(Policy::Abort)
        .build()?;

    for number in 1..=6 {
        let threads_before = pool.stats().threads;
        let submitted = pool.execute(move || {
            thread::sleep(Duration::from_millis(300));
            let worker = thread::current();
            println!("task {number} ended on {}", worker.name().unwrap_or("?"));
        });
        let stats = pool.stats();
        match submitted {
            Err(rejected) => println!("task {number} is refused: {rejected}"),
            Ok(()) if stats.threads > threads_before => {
                println!("task {number} runs on new thread {}", stats.threads);
            }
            Ok(()) => println!("task {number} waits in queue place {}", stats.queued),
        }
    }

    pool.wait_idle();
    let stats = pool.stats();
    println!("{} completed, {} refused", stats.completed, stats.rejected);
    Ok(())
}
