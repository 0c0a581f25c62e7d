//! Tasks that sleep, which show how well a pool uses more workers than the machine has cores.
//!
//! Each figure is the time taken over the ideal time, in which every worker only sleeps.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use super::{nanos, tree};
use crate::pool::{Execute, Scope};
use crate::{Shape, quantile, tally};

const SLEEP: Duration = Duration::from_millis(5);
const SLEEPS_A_WORKER: u32 = 30;

/// When the last sleep ended. The tally is read too seldom to tell.
static LAST_END: Mutex<Option<Instant>> = Mutex::new(None);

pub fn sleeping_flood(pool: &impl Execute, shape: &Shape) -> f64 {
    over_ideal(shape, &|sleeps| (0..sleeps).for_each(|_| pool.execute(sleep)))
}

/// Only the leaves sleep, so that an ideal pool has work for every worker from the start.
pub fn sleeping_tree(pool: &'static impl Execute, shape: &Shape) -> f64 {
    let body = |leaves| {
        if leaves == 1 {
            sleep();
        }
    };
    over_ideal(shape, &|sleeps| tree(pool, sleeps, body))
}

pub fn sleeping_scopes(pool: &impl Scope, shape: &Shape) -> f64 {
    over_ideal(shape, &|sleeps| pool.nested(sleeps, sleep))
}

fn sleep() {
    thread::sleep(SLEEP);
    *LAST_END.lock().unwrap() = Some(Instant::now());
    tally::count();
}

/// `submit` starts the number of sleeps that it is given.
fn over_ideal(shape: &Shape, submit: &dyn Fn(u32)) -> f64 {
    let time_for = |sleeps_a_worker: u32| {
        let sleeps = sleeps_a_worker * shape.workers as u32;
        let (before, start) = (tally::total(), Instant::now());
        submit(sleeps);
        tally::wait_for(before + u64::from(sleeps));
        nanos(LAST_END.lock().unwrap().expect("a sleep has ended") - start)
    };
    // This starts the threads of a pool that starts them on demand.
    time_for(3);
    let one_sleep = |()| {
        let start = Instant::now();
        thread::sleep(SLEEP);
        nanos(start.elapsed())
    };
    let ideal = f64::from(SLEEPS_A_WORKER) * quantile(&mut [(); 7].map(one_sleep), 0.5);
    time_for(SLEEPS_A_WORKER) / ideal
}
