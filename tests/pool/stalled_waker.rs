//! A submitter that stalls while it wakes a worker holds up that wake-up, but not the pool.

use std::cell::Cell;
use std::time::Duration;

use ctlpool::{Platform, Policy, Queue, StdPlatform, WaitWord};

use crate::common::*;

struct Stalling(Gate);

thread_local!(static STALLS: Cell<bool> = const { Cell::new(false) });

impl Platform for Stalling {
    fn now(&self) -> Duration {
        StdPlatform.now()
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        StdPlatform.wait(word, expected, deadline);
    }

    fn wake_all(&self, word: &WaitWord) {
        STALLS.take().then(|| self.0.pass());
        StdPlatform.wake_all(word);
    }
}

#[test]
fn refusals_wake_the_worker_even_if_they_evict_tasks() {
    for policy in cases([Policy::Abort, Policy::DiscardOldest]) {
        let (stall, probe) = (Gate::default(), Probe::default());
        let platform = Stalling(stall.clone());
        let pool = sized(1, 1).queue(Queue::bounded(2)).policy(policy).platform(platform).build().unwrap();
        pool.prestart_core_thread();
        resolve(pool.submit(|| ()).unwrap()).unwrap();

        let handle = pool.handle();
        let waker = background(move || {
            STALLS.set(true);
            // Until a task finds the worker asleep.
            while STALLS.get() {
                std::thread::sleep(MOMENT);
                let _ = handle.execute(|| ());
            }
        });
        stall.await_arrivals(1);
        let has_run = holds_in_time(|| {
            let _ = pool.execute(probe.task());
            probe.runs() > 0
        });
        stall.open();
        waker.finish();
        assert!(has_run);
    }
}
