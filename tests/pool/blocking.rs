//! Back-pressure: the policies that wait for room.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use ctlpool::{ManualClock, Platform, Policy, Queue, Reason, Task, WaitWord};

use crate::common::*;

/// Submits from another thread, and returns once that has met the full queue.
fn blocked_submitter(pool: &Held, probe: &Probe) -> Background<Option<Reason>> {
    let (handle, task) = (pool.handle(), probe.task());
    let rejected = pool.stats().rejected;
    let submitter = background(move || refusal(handle.execute(task)));
    eventually(|| pool.stats().rejected > rejected);
    submitter
}

#[test]
fn a_blocked_submitter_resumes_when_there_is_room() {
    for pool in blocking_policies().flat_map(saturated_pools) {
        let probe = Probe::default();
        let submitter = blocked_submitter(&pool, &probe);
        stays(|| !submitter.is_finished());
        pool.gate.open();
        assert_eq!(submitter.finish(), None);
        pool.drain();
        probe.assert_ran(1);
        assert_eq!(pool.stats().rejected, 1);
    }
}

#[test]
fn block_for_returns_the_task_after_its_limit() {
    for pool in saturated_pools(Policy::BlockFor(MOMENT)) {
        let probe = Probe::default();
        let rejected = takes_at_least(MOMENT, || pool.execute(probe.task())).unwrap_err();
        assert_eq!(rejected.reason(), Reason::TimedOut);
        rejected.into_task().run();
        probe.assert_ran(1);
    }
}

#[test]
fn either_shutdown_releases_every_blocked_submitter() {
    let shutdowns: [fn(&Held); 2] = [|pool| pool.shutdown(), |pool| drop(pool.shutdown_now())];
    for shut_down in shutdowns {
        for pool in blocking_policies().flat_map(saturated_pools) {
            let probe = Probe::default();
            let submitters = [(); 3].map(|()| blocked_submitter(&pool, &probe));
            shut_down(&pool);
            assert_eq!(submitters.map(Background::finish), [Some(Reason::Shutdown); 3]);
            probe.assert_dropped_unrun(3);
        }
    }
}

#[test]
fn a_higher_maximum_releases_a_blocked_submitter() {
    for pool in saturated_pools(Policy::Block) {
        let submitter = blocked_submitter(&pool, &Probe::default());
        pool.resize(1, 2).unwrap();
        assert_eq!(submitter.finish(), None);
    }
}

#[test]
fn a_cancelled_task_makes_room_for_a_blocked_submitter() {
    for queue in limited_queues(1) {
        let pool = Held::new(sized(1, 1).queue(queue).policy(Policy::Block), 1);
        let queued = pool.submit(|| ()).unwrap();
        let submitter = blocked_submitter(&pool, &Probe::default());
        assert!(queued.cancel());
        assert_eq!(submitter.finish(), None);
    }
}

#[test]
fn many_blocking_producers_get_every_task_through_a_tiny_queue() {
    for (queue, _) in refusing_queues(1) {
        let builder = sized(2, 2).queue(queue).policy(Policy::BlockFor(DEADLINE));
        let (pool, probe) = (builder.build().unwrap(), Probe::default());
        race(4, |_| (0..300).for_each(|_| pool.execute(probe.task()).unwrap()));
        terminate(&pool);
        probe.assert_ran(1200);
    }
}

/// A manual clock that runs the next task of a script at each reading. A blocked submitter reads the
/// clock between its steps, so the script can act at points that no other thread could hit for sure.
#[derive(Clone, Default)]
struct ScriptedClock {
    time: ManualClock,
    script: Arc<Mutex<VecDeque<Task>>>,
}

impl ScriptedClock {
    fn then(&self, step: impl FnOnce() + Send + 'static) {
        self.script.lock().unwrap().push_back(Task::new(step));
    }
}

impl Platform for ScriptedClock {
    fn now(&self) -> Duration {
        let step = self.script.lock().unwrap().pop_front();
        step.into_iter().for_each(Task::run);
        self.time.now()
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        self.time.wait(word, expected, deadline);
    }

    fn wake_all(&self, word: &WaitWord) {
        self.time.wake_all(word);
    }

    fn yield_now(&self) {
        self.time.yield_now();
    }
}

/// A submitter with the first limit pauses to let a long queue drain. The second is too short for that.
const LIMITS: [Duration; 2] = [HOUR, Duration::from_micros(50)];

/// A full pool, where one place comes free as the next submitter works out its deadline. That one then
/// finds room while it spins, and at such a pace takes the queue for a long one.
fn long_queue_with_room_to_come(limit: Duration) -> (Held, ScriptedClock) {
    const CAPACITY: usize = 256;
    let clock = ScriptedClock::default();
    let builder = sized(1, 1).queue(Queue::bounded(CAPACITY)).policy(Policy::BlockFor(limit));
    let pool = Held::new(builder.platform(clock.clone()), 1);
    pool.add(CAPACITY - 1);
    let last = pool.submit(|| ()).unwrap();
    clock.then(move || assert!(last.cancel()));
    (pool, clock)
}

/// A submitter that has found room in a long queue, and has lost it to a rival before it could take it.
fn overtaken_submitter(limit: Duration, probe: &Probe) -> (Held, ManualClock, Background<Option<Reason>>) {
    let (pool, clock) = long_queue_with_room_to_come(limit);
    if !cfg!(ctlpool_no_spin) && thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
        // This reading comes before the spin, which a pool that does not spin leaves out.
        clock.then(|| ());
    }
    let (rival, log) = (pool.handle(), Log::default());
    let report = log.task(());
    clock.then(move || {
        rival.options().policy(Policy::Abort).execute(|| ()).unwrap();
        report();
    });
    let submitter = blocked_submitter(&pool, probe);
    eventually(|| log.count() == 1);
    stays(|| !submitter.is_finished());
    (pool, clock.time, submitter)
}

#[test]
fn a_submitter_that_finds_room_in_a_long_queue_is_admitted() {
    for limit in cases(LIMITS) {
        let ((pool, _), probe) = (long_queue_with_room_to_come(limit), Probe::default());
        assert_eq!(blocked_submitter(&pool, &probe).finish(), None);
        pool.drain();
        probe.assert_ran(1);
    }
}

#[test]
fn a_submitter_that_is_overtaken_at_a_long_queue_gets_a_later_place() {
    for limit in cases(LIMITS) {
        let probe = Probe::default();
        let (pool, _, submitter) = overtaken_submitter(limit, &probe);
        pool.gate.open();
        assert_eq!(submitter.finish(), None);
        pool.drain();
        probe.assert_ran(1);
    }
}

#[test]
fn a_submitter_that_is_overtaken_at_a_long_queue_times_out_at_its_limit() {
    for limit in cases(LIMITS) {
        let probe = Probe::default();
        let (_pool, clock, submitter) = overtaken_submitter(limit, &probe);
        clock.advance(limit);
        assert_eq!(submitter.finish(), Some(Reason::TimedOut));
        probe.assert_dropped_unrun(1);
    }
}
