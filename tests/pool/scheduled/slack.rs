//! A worker lowers its timer slack while it sleeps for a timer, and at no other time.

use std::num::NonZero;
use std::thread;

use ctlpool::{StdPlatform, ThreadPool, WaitWord, Worker};
use rustix::thread::{current_timer_slack, set_current_timer_slack};

use super::*;

const CHOSEN: u64 = 123_456;

fn slack() -> u64 {
    current_timer_slack().unwrap()
}

fn with_chosen_slack(worker: Worker) -> std::io::Result<thread::JoinHandle<()>> {
    thread::Builder::new().spawn(|| {
        set_current_timer_slack(NonZero::new(CHOSEN)).unwrap();
        worker.run();
    })
}

/// The system's platform, which logs the slack of each sleep that has a deadline.
#[derive(Clone, Default)]
struct Recording(Log<u64>);

impl Platform for Recording {
    fn now(&self) -> Duration {
        StdPlatform.now()
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        if deadline.is_some_and(|deadline| deadline > self.now() + HOUR / 2) {
            self.0.push(slack());
        }
        StdPlatform.wait(word, expected, deadline);
    }

    fn wake_all(&self, word: &WaitWord) {
        StdPlatform.wake_all(word);
    }
}

#[test]
fn a_task_and_what_it_starts_have_the_slack_that_the_thread_had() {
    let slacks = || {
        let in_thread = thread::spawn(slack).join().unwrap();
        [slack(), in_thread, resolve(ThreadPool::single().submit(slack).unwrap()).unwrap()]
    };
    for (builder, own) in
        cases([(threads(1), slack()), (threads(1).thread_factory(with_chosen_slack), CHOSEN)])
    {
        let pool = builder.build().unwrap();
        assert_eq!(resolve(pool.schedule(MOMENT, slacks).unwrap()).unwrap(), [own; 3]);
        let handle = pool.handle();
        let joiner = pool.submit(move || handle.schedule(MOMENT, slacks).unwrap().join().unwrap());
        assert_eq!(resolve(joiner.unwrap()).unwrap(), [own; 3]);
    }
}

#[test]
fn only_the_sleep_for_a_timer_has_the_least_slack() {
    let platform = Recording::default();
    let builder = threads(1).allow_core_timeout(true).keep_alive(2 * HOUR).thread_factory(with_chosen_slack);
    let pool = builder.platform(platform.clone()).build().unwrap();
    pool.prestart_core_threads();
    eventually(|| platform.0.count() > 0);
    assert!(platform.0.take().iter().all(|&slack| slack == CHOSEN));
    pool.schedule(HOUR, || ()).unwrap();
    eventually(|| platform.0.take().contains(&1));
}
