//! The bounded pool is lock-free: a signal stops one thread at whatever instruction it has reached,
//! and the others still push many laps of tasks through the ring.

// Threads are stopped with a signal, which only Unix has.
#![cfg(unix)]

mod common;

use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use common::*;
use ctlpool::{PoolHandle, Queue, Worker};

const STOPS: usize = 100;
const LAPS: usize = 20;

static HOLD: AtomicBool = AtomicBool::new(false);
static STOPPED: AtomicBool = AtomicBool::new(false);

extern "C" fn stand_still(_signal: libc::c_int) {
    STOPPED.store(true, SeqCst);
    while HOLD.load(SeqCst) {
        thread::sleep(Duration::from_micros(50));
    }
    STOPPED.store(false, SeqCst);
}

/// Keeps a thread inside the signal handler until dropped.
struct Stop;

impl Stop {
    fn new(thread: libc::pthread_t) -> Self {
        HOLD.store(true, SeqCst);
        // SAFETY: the handler only uses atomics and sleeps, and `thread` has not been joined.
        unsafe {
            libc::signal(libc::SIGUSR1, stand_still as *const () as libc::sighandler_t);
            assert_eq!(libc::pthread_kill(thread, libc::SIGUSR1), 0);
        }
        eventually(|| STOPPED.load(SeqCst));
        Self
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        HOLD.store(false, SeqCst);
        eventually(|| !STOPPED.load(SeqCst));
    }
}

/// Submits tasks that take no lock and allocate nothing, and keeps count of them.
struct Traffic {
    pool: PoolHandle,
    accepted: AtomicUsize,
    ran: Arc<AtomicUsize>,
}

impl Traffic {
    fn offer(&self) {
        let ran = self.ran.clone();
        let task = move || {
            ran.fetch_add(1, SeqCst);
        };
        match self.pool.execute(task) {
            Ok(()) => drop(self.accepted.fetch_add(1, SeqCst)),
            Err(_) => thread::yield_now(),
        }
    }

    fn push_through(&self, tasks: usize) {
        let (goal, start) = (self.ran.load(SeqCst) + tasks, Instant::now());
        while self.ran.load(SeqCst) < goal {
            assert!(start.elapsed() < DEADLINE, "the stopped thread holds up the others");
            self.offer();
        }
    }
}

enum Victim {
    Producer,
    Worker,
}

fn stop_repeatedly(victim: &Victim, capacity: usize) {
    // There is one signal handler for the whole process.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();

    let threads = Log::default();
    let log = threads.clone();
    let builder = sized(2, 2).thread_factory(move |worker: Worker| {
        spawn(worker).inspect(|thread| log.push(thread.as_pthread_t()))
    });
    let pool = Held::new(builder.queue(Queue::bounded(capacity)), 2);
    pool.gate.open();
    pool.wait_idle();

    let traffic =
        Arc::new(Traffic { pool: pool.handle(), accepted: AtomicUsize::new(0), ran: Arc::default() });
    let shared = traffic.clone();
    let producer = thread::spawn(move || {
        while shared.pool.state() == ctlpool::RunState::Running {
            shared.offer();
        }
    });
    eventually(|| traffic.accepted.load(SeqCst) > 0);

    let victims = match victim {
        Victim::Producer => vec![producer.as_pthread_t()],
        Victim::Worker => threads.take(),
    };
    // No ring has as many as four slots to a place.
    let lap = 4 * capacity;
    for &victim in victims.iter().cycle().take(STOPS) {
        traffic.push_through(lap);
        let _stop = Stop::new(victim as libc::pthread_t);
        traffic.push_through(LAPS * lap);
    }
    pool.drain();
    producer.join().unwrap();
    assert_eq!(traffic.ran.load(SeqCst), traffic.accepted.load(SeqCst));
}

#[test]
fn a_stopped_producer_holds_up_nobody() {
    cases([2, 3, 16]).for_each(|capacity| stop_repeatedly(&Victim::Producer, capacity));
}

#[test]
fn a_stopped_worker_holds_up_nobody() {
    cases([2, 3, 16]).for_each(|capacity| stop_repeatedly(&Victim::Worker, capacity));
}
