//! Cancel and shutdown against timers that fire and series that queue their next run.

use super::*;

const ROUNDS: u32 = 150;

/// A series that is always about to run, and one that queues a run an hour away after its first.
fn restless_series(pool: &ScheduledHandle, probe: &Probe) -> [PeriodicHandle; 2] {
    [NANOSECOND, HOUR].map(|period| pool.schedule_with_fixed_delay(NOW, period, owning(probe)).unwrap())
}

/// Shifts one side of a race by a little more each round.
fn stagger(round: u32) {
    (0..round * 20).for_each(|_| std::hint::spin_loop());
}

#[test]
fn a_timer_either_fires_or_is_cancelled() {
    let (pool, probe) = (ScheduledPool::new(2).unwrap(), Probe::default());
    let mut cancelled = 0;
    for round in 0..10 * ROUNDS {
        let timer = pool.schedule(Duration::from_micros(5), probe.task()).unwrap();
        stagger(round % ROUNDS);
        let has_won = timer.cancel();
        assert_eq!(resolve(timer).is_err(), has_won);
        cancelled += u64::from(has_won);
    }
    let stats = pool.stats();
    assert_eq!((stats.cancelled, stats.completed, stats.queued), (cancelled, probe.runs() as u64, 0));
    assert_eq!((stats.completed + cancelled, probe.drops()), (u64::from(10 * ROUNDS), 10 * ROUNDS as usize));
}

#[test]
fn a_cancelled_series_leaves_no_run_behind() {
    for histograms in cases([false, true]) {
        let pool = threads(2).histograms(histograms).build().unwrap();
        for round in 0..4 * ROUNDS {
            let probe = Probe::default();
            let both = restless_series(&pool, &probe);
            stagger(round % ROUNDS);
            assert!(both.iter().all(PeriodicHandle::cancel));
            both.into_iter().map(PeriodicHandle::join).for_each(assert_cancelled);
            assert_eq!(probe.drops(), 2);
            eventually(|| pool.stats().queued == 0);
        }
    }
}

#[test]
fn no_series_slips_past_the_end_of_its_pool() {
    let endings: [fn(ScheduledPool); 4] = [
        |pool| {
            pool.set_continue_periodic_after_shutdown(false);
            pool.detach();
        },
        |pool| {
            pool.shutdown();
            pool.set_continue_periodic_after_shutdown(false);
            pool.detach();
        },
        |pool| {
            pool.shutdown_now();
            pool.detach();
        },
        drop,
    ];
    for (round, end) in (0..2 * ROUNDS).zip(endings.into_iter().cycle()) {
        let pool = threads(round as usize % 3).continue_periodic_after_shutdown(true).build().unwrap();
        let (handle, probe) = (pool.handle(), Probe::default());
        let both = restless_series(&pool, &probe);
        stagger(round);
        end(pool);
        assert_terminates(&handle);
        assert_eq!((probe.drops(), handle.stats().queued), (2, 0));
        assert!(both.into_iter().all(|series| ending(series).is_err_and(|error| !error.is_panic())));
    }
}

#[test]
fn a_timer_that_races_shutdown_is_refused_or_cancelled() {
    for round in 0..ROUNDS {
        let (pool, probe) = (threads(1).run_delayed_after_shutdown(false).build().unwrap(), Probe::default());
        let accepted = race(2, |racer| {
            if racer == 0 {
                stagger(round);
                pool.shutdown();
                return Vec::new();
            }
            (0..20).filter_map(|_| pool.schedule(HOUR, probe.task()).ok()).collect()
        });
        assert_terminates(&pool);
        accepted.into_iter().flatten().map(resolve).for_each(assert_cancelled);
        probe.assert_dropped_unrun(20);
    }
}

/// A clock that holds up a marked thread between reading the time and returning it.
struct SlowToAnswer(ManualClock, Gate);

thread_local!(static IS_MARKED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

impl Platform for SlowToAnswer {
    fn now(&self) -> Duration {
        let now = self.0.now();
        IS_MARKED.take().then(|| self.1.pass());
        now
    }

    fn wait(&self, word: &ctlpool::WaitWord, expected: u32, deadline: Option<Duration>) {
        self.0.wait(word, expected, deadline);
    }

    fn wake_all(&self, word: &ctlpool::WaitWord) {
        self.0.wake_all(word);
    }
}

#[test]
fn a_task_that_a_worker_submits_while_the_pool_is_dropped_is_not_swept_as_early() {
    let (clock, probe) = (ManualClock::new(), Probe::default());
    let [reading, before, after] = [(); 3].map(|()| Gate::default());
    let pool = threads(1).platform(SlowToAnswer(clock.clone(), reading.clone())).build().unwrap();
    let (handle, child, hold) = (pool.handle(), probe.task(), after.task());
    let far = pool.schedule(HOUR, || ()).unwrap();
    let parent = before.then(move || {
        handle.execute(child).unwrap();
        hold();
    });
    pool.execute(parent).unwrap();
    let dropping = background(move || {
        IS_MARKED.set(true);
        drop(pool);
    });
    reading.await_arrivals(1);
    clock.advance(SECOND);
    before.open();
    after.await_arrivals(1);
    reading.open();
    assert_cancelled(resolve(far));
    after.open();
    dropping.finish();
    probe.assert_ran(1);
}
