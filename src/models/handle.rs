//! A task against its handle: joining, polling, cancelling, dropping, and moving between pools.

use std::sync::Arc;
use std::task::{Wake, Waker};

use loom::cell::Cell;

use super::pool::Plan;
use super::{Count, Gate, check, race};
use crate::task::{Hold, Home, PanicHook, Task, TaskHandle};

/// A pool without a queue, which counts the cancellations that reach it.
#[derive(Default)]
struct Lodging(Count);

impl Home for Lodging {
    fn cancel(&self, _: &Hold) {
        self.0.add();
    }

    fn panic_hook(&self) -> Option<PanicHook> {
        None
    }
}

/// Counts its drop. Loom fails a model that leaks it, or drops it unordered with its making.
struct Token {
    drops: Count,
    made: loom::alloc::Track<Cell<()>>,
}

impl Token {
    fn new(drops: &Count) -> Self {
        Self { drops: drops.clone(), made: loom::alloc::Track::new(Cell::new(())) }
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.made.get_ref().set(());
        self.drops.add();
    }
}

/// A task that captures one token and returns another, and what becomes of it.
#[derive(Default)]
struct Probe {
    home: Arc<Lodging>,
    captures_dropped: Count,
    runs: Count,
    values_dropped: Count,
}

impl Probe {
    fn task(&self) -> (Task, TaskHandle<Token>) {
        let capture = Token::new(&self.captures_dropped);
        let (runs, values_dropped) = (self.runs.clone(), self.values_dropped.clone());
        TaskHandle::new(&self.home, move || {
            drop(capture);
            runs.add();
            Token::new(&values_dropped)
        })
    }

    fn assert_ran(&self, has_run: bool) {
        let runs = usize::from(has_run);
        assert_eq!(
            (self.captures_dropped.get(), self.runs.get(), self.values_dropped.get()),
            (1, runs, runs)
        );
    }
}

impl Wake for Count {
    fn wake(self: Arc<Self>) {
        self.add();
    }
}

fn counting_waker() -> (Arc<Count>, Waker) {
    let wakes = Arc::new(Count::default());
    (Arc::clone(&wakes), wakes.into())
}

#[test]
fn a_join_gets_the_value() {
    check(5, || {
        let probe = Probe::default();
        let (task, mut handle) = probe.task();
        race(move || drop(handle.wait(None).unwrap().unwrap()), || task.run());
        probe.assert_ran(true);
    });
}

#[test]
fn a_join_learns_that_the_task_was_dropped() {
    check(5, || {
        let probe = Probe::default();
        let (task, mut handle) = probe.task();
        let join = || {
            assert!(handle.wait(None).unwrap().is_err_and(|error| error.is_discarded()));
            probe.assert_ran(false);
        };
        race(join, || drop(task));
    });
}

#[test]
fn a_value_that_nobody_takes_is_dropped_once() {
    for is_polled in [false, true] {
        check(5, move || {
            let probe = Probe::default();
            let (task, mut handle) = probe.task();
            let (wakes, waker) = counting_waker();
            let abandon = move || _ = is_polled.then(move || handle.poll_finished(&waker));
            race(abandon, || task.run());
            probe.assert_ran(true);
            assert_eq!(Arc::strong_count(&wakes), 1);
        });
    }
}

#[test]
fn the_latest_waker_is_woken() {
    check(5, || {
        let probe = Probe::default();
        let (task, mut handle) = probe.task();
        let ((_, old), (wakes, new)) = (counting_waker(), counting_waker());
        let poll = || [&old, &new, &new].iter().all(|waker| handle.poll_finished(waker).is_pending());
        let (is_pending, ()) = race(poll, || task.run());
        assert!(!is_pending || wakes.get() == 1);
    });
}

#[test]
fn a_cancel_wins_only_if_the_task_never_starts() {
    for end in [Task::run, drop] {
        check(5, move || {
            let probe = Probe::default();
            let (task, mut handle) = probe.task();
            let cancel = || {
                let is_cancelled = handle.cancel();
                assert!(!is_cancelled || probe.captures_dropped.get() == 1);
                (is_cancelled, handle.wait(None).unwrap().map(drop))
            };
            let ((is_cancelled, outcome), ()) = race(cancel, move || end(task));
            probe.assert_ran(outcome.is_ok());
            assert_eq!(is_cancelled, outcome.is_err_and(|error| error.is_cancelled()));
            assert_eq!(probe.home.0.get(), usize::from(is_cancelled));
        });
    }
}

#[test]
fn one_of_two_cancels_wins() {
    check(5, || {
        let probe = Probe::default();
        let (task, handle) = probe.task();
        let handle = Arc::new(handle);
        let shared = Arc::clone(&handle);
        let (here, there) = race(move || handle.cancel(), move || shared.cancel());
        task.run();
        assert_ne!(here, there);
        probe.assert_ran(false);
    });
}

/// Takes `task` out of its pool and binds it to `home`, unless it was cancelled.
fn move_to(home: &Arc<Lodging>, task: Task) -> Option<Task> {
    task.into_stub().unwrap().bind(home).map(Task::from_stub)
}

#[test]
fn a_cancel_against_a_move_reaches_the_pool_that_has_the_task() {
    check(5, || {
        let (probe, other) = (Probe::default(), Arc::new(Lodging::default()));
        let (task, handle) = probe.task();
        let (moved, is_cancelled) = race(|| move_to(&other, task), move || handle.cancel());
        assert!(is_cancelled);
        assert_eq!(other.0.get(), usize::from(moved.is_some()));
        assert!(moved.is_none() || probe.home.0.get() == 0);
        drop(moved);
        probe.assert_ran(false);
    });
}

#[test]
fn an_inline_join_keeps_a_task_from_moving_while_it_looks() {
    check(5, || {
        let (probe, other) = (Probe::default(), Arc::new(Lodging::default()));
        let (task, handle) = probe.task();

        let queue = Arc::new(loom::sync::Mutex::new(Count::default()));
        let entered = Arc::clone(&queue);
        let look_up = |_: &Hold| Some(queue.lock().unwrap().get());
        let enter = move || move_to(&other, task).inspect(|_| _ = entered.lock().unwrap().add());
        let (entries_seen, moved) = race(|| handle.hold().while_pending_in(&*probe.home, look_up), enter);
        assert!(matches!(entries_seen, None | Some(0)));
        moved.unwrap().run();
        drop(handle);
        probe.assert_ran(true);
    });
}

#[test]
fn a_waker_is_dropped_with_the_handle_or_the_task_although_the_cell_is_still_held() {
    struct Counted(Count);

    impl std::task::Wake for Counted {
        fn wake(self: Arc<Self>) {
            self.0.add();
        }
    }

    check(3, || {
        let (probe, waker) = (Probe::default(), Arc::new(Counted(Count::default())));
        let (task, mut handle) = probe.task();
        let observer = handle.hold().observe();
        assert!(handle.poll_finished(&Arc::clone(&waker).into()).is_pending());
        race(|| task.run(), move || drop(handle));
        assert_eq!((waker.0.get(), Arc::strong_count(&waker)), (1, 1));
        drop(observer);
        probe.assert_ran(true);
    });
}

#[test]
fn two_threads_look_a_task_up_one_at_a_time() {
    check(3, || {
        let probe = Probe::default();
        let (task, handle) = probe.task();
        let (observer, home) = (handle.hold().observe(), Arc::clone(&probe.home));
        let lookers = Arc::new(loom::sync::atomic::AtomicUsize::new(0));
        let look_up = move |_: &Hold| {
            let others = lookers.fetch_add(1, crate::sync::Relaxed);
            lookers.fetch_sub(1, crate::sync::Relaxed);
            Some(others)
        };
        let look_up_too = look_up.clone();
        let others_seen = race(
            || handle.hold().while_pending_in(&*probe.home, look_up),
            move || observer.while_pending_in(&*home, look_up_too),
        );
        assert_eq!(others_seen, (Some(0), Some(0)));
        task.run();
        drop(handle);
        probe.assert_ran(true);
    });
}

#[test]
fn an_inline_join_against_shutdown_now_gives_the_task_one_fate() {
    check(1, || {
        let pool = Plan::threads(1, 1).build();
        let (runs, queued) = (Count::default(), Gate::default());
        let (child_runs, announce) = (runs.clone(), queued.clone());
        let parent = pool.task(move |pool| {
            let child = pool.submit(move || child_runs.add());
            announce.open();
            // If the task is handed back, the join may give up on it.
            let _ = pool.join(child);
        });
        pool.execute(parent).unwrap();
        queued.wait();
        let other = Arc::new(Lodging::default());
        pool.stop(|task| move_to(&other, task).unwrap().run());
        pool.await_end();
        assert_eq!(runs.get(), 1);
    });
}

#[test]
fn an_inline_join_against_a_thief_runs_the_task_once() {
    check(2, || {
        let pool = Plan::threads(2, 2).build();
        assert!(pool.prestart());
        pool.execute(pool.task(|pool| assert_eq!(pool.join(pool.submit(|| 7)).unwrap(), 7))).unwrap();
        pool.wait_idle();
        assert_eq!(pool.stats().completed, 2);
        pool.clean_up();
    });
}
