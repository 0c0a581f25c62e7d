//! How long a task or a submitter can be passed over.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use ctlpool::{Policy, PoolHandle, Queue, Scope, ThreadPool};

use crate::common::*;

const MILLISECOND: Duration = Duration::from_millis(1);

/// How many tasks of a background load each thread has started.
#[derive(Clone, Default)]
struct Starts(Arc<Mutex<HashMap<ThreadId, usize>>>);

type Closure = Box<dyn FnOnce() + Send>;

impl Starts {
    /// The body of one task of the load.
    fn work(&self, time: Duration) {
        *self.0.lock().unwrap().entry(thread_id()).or_default() += 1;
        thread::sleep(time);
    }

    fn by_thread(&self) -> HashMap<ThreadId, usize> {
        self.0.lock().unwrap().clone()
    }

    #[track_caller]
    fn await_threads(&self, threads: usize) {
        eventually(|| self.by_thread().len() >= threads);
    }

    /// How many tasks of the load overtake the one that `submit` submits. It counts only on the thread
    /// that runs that task, and only once `submit` has returned, so no pause of a thread adds to it.
    #[track_caller]
    fn overtaking(&self, submit: impl FnOnce(Closure)) -> usize {
        let (starts, (report, reports)) = (self.clone(), mpsc::channel());
        submit(Box::new(move || _ = report.send((thread_id(), starts.by_thread()))));
        let before = self.by_thread();
        let (runner, after) = reports.recv_timeout(DEADLINE).expect("the task never started");
        let count = |starts: &HashMap<_, usize>| starts.get(&runner).copied().unwrap_or(0);
        count(&after).saturating_sub(count(&before))
    }
}

/// A task that calls its body and resubmits itself, until this is dropped.
struct Repeating(#[expect(dead_code, reason = "the task holds it weakly")] Arc<dyn Fn() + Send + Sync>);

fn repeating(pool: &PoolHandle, body: impl Fn() + Send + Sync + 'static) -> Repeating {
    fn submit(pool: &PoolHandle, body: Weak<dyn Fn() + Send + Sync>) {
        _ = pool.execute(move || {
            if let Some(call) = body.upgrade() {
                call();
                submit(&own_pool(), body);
            }
        });
    }
    let body: Arc<dyn Fn() + Send + Sync> = Arc::new(body);
    submit(pool, Arc::downgrade(&body));
    Repeating(body)
}

/// One task for each thread, which sleeps for `time` and resubmits itself.
fn pollers(pool: &ThreadPool, time: Duration) -> (Starts, Vec<Repeating>) {
    let (starts, threads) = (Starts::default(), pool.stats().max_threads);
    let poller = |starts: Starts| repeating(pool, move || starts.work(time));
    let pollers = (0..threads).map(|_| poller(starts.clone())).collect();
    starts.await_threads(threads);
    (starts, pollers)
}

fn two_threads(queue: Queue) -> ThreadPool {
    sized(2, 2).queue(queue).build().unwrap()
}

/// Starts 200 repeating tasks, and counts the rounds of each.
fn crowd(pool: &PoolHandle) -> Vec<(Arc<AtomicUsize>, Repeating)> {
    let member = |_| {
        let rounds = Arc::new(AtomicUsize::new(0));
        (rounds.clone(), repeating(pool, move || _ = rounds.fetch_add(1, SeqCst)))
    };
    (0..200).map(member).collect()
}

#[track_caller]
fn assert_all_get_turns(pool: &ThreadPool, crowd: &[(Arc<AtomicUsize>, Repeating)]) {
    for _ in 0..3 {
        resolve(pool.submit(|| ()).unwrap()).unwrap();
        crowd.iter().for_each(|(rounds, _)| rounds.store(0, SeqCst));
        eventually(|| crowd.iter().all(|(rounds, _)| rounds.load(SeqCst) > 0));
    }
}

#[test]
fn two_hundred_resubmitting_tasks_starve_neither_a_plain_one_nor_each_other() {
    for queue in storing_queues(1024) {
        let pool = two_threads(queue);
        assert_all_get_turns(&pool, &crowd(&pool));
    }
}

#[test]
fn resubmitting_tasks_that_begin_in_one_deque_all_get_turns() {
    for queue in fifo_queues(1024) {
        let pool = two_threads(queue);
        let crowd = resolve(pool.submit(|| crowd(&own_pool())).unwrap()).unwrap();
        assert_all_get_turns(&pool, &crowd);
    }
}

#[test]
fn slow_pollers_on_every_thread_let_a_batch_of_empty_tasks_through_together() {
    for queue in storing_queues(1024) {
        let pool = two_threads(queue);
        let (starts, _pollers) = pollers(&pool, MOMENT);
        let overtaking = starts.overtaking(|last| {
            (1..200).for_each(|_| pool.execute(|| ()).unwrap());
            pool.execute(last).unwrap();
        });
        // It takes a round or two. Each further one needs the worker to be paused for a poller's time.
        assert!(overtaking <= 20, "{overtaking} rounds of a poller came first");
    }
}

#[test]
fn a_worker_is_back_at_the_queue_after_one_long_task() {
    for queue in storing_queues(1024) {
        let pool = two_threads(queue);
        let (starts, _pollers) = pollers(&pool, MOMENT);
        for _ in 0..3 {
            let overtaking = starts.overtaking(|task| pool.execute(task).unwrap());
            assert!(overtaking <= 2, "{overtaking} rounds of a poller came first");
        }
    }
}

#[test]
fn what_a_worker_submits_to_a_growing_queue_is_no_backlog_in_front_of_an_outsider() {
    for queue in cases([Queue::linked(10_000), Queue::unbounded()]) {
        let (pool, starts) = (two_threads(queue), Starts::default());
        let load = starts.clone();
        let flood = move || {
            for load in vec![load; 3_000] {
                own_pool().execute(move || load.work(5 * MILLISECOND)).unwrap();
            }
        };
        resolve(pool.submit(flood).unwrap()).unwrap();
        let overtaking = starts.overtaking(|task| pool.execute(task).unwrap());
        pool.shutdown_now();
        assert!(overtaking <= 3, "{overtaking} tasks came first");
    }
}

#[test]
fn the_child_of_a_blocked_worker_gets_a_turn_beside_a_slow_poller() {
    for queue in fifo_queues(1024) {
        let (pool, starts, parent) = (two_threads(queue), Starts::default(), Gate::default());
        let load = starts.clone();
        let count = parent.then(move || starts.overtaking(|child| own_pool().execute(child).unwrap()));
        let overtaking = pool.submit(count).unwrap();
        parent.await_arrivals(1);
        let polled = load.clone();
        let _poller = repeating(&pool, move || polled.work(MOMENT));
        load.await_threads(1);
        parent.open();
        let overtaking = resolve(overtaking).unwrap();
        assert!(overtaking <= 10, "{overtaking} rounds of the poller came first");
    }
}

#[test]
fn the_oldest_task_of_a_deque_gets_a_turn_under_a_poller_that_has_children() {
    for queue in fifo_queues(1024) {
        // The other worker is held, so nobody steals.
        let pool = Held::new(sized(2, 2).queue(queue), 1);
        let parent = || {
            let oldest: Vec<_> = (0..5).map(|_| own_pool().submit(|| ()).unwrap()).collect();
            let poller = repeating(&own_pool(), || {
                thread::sleep(MILLISECOND);
                _ = own_pool().execute(|| ());
            });
            (oldest, poller)
        };
        let (oldest, _poller) = resolve(pool.submit(parent).unwrap()).unwrap();
        oldest.into_iter().for_each(|task| resolve(task).unwrap());
    }
}

#[test]
fn recursion_goes_depth_first_and_so_fits_the_default_queue() {
    fn branch(depth: u32, refusals: &'static AtomicUsize) {
        for _ in 0..if depth > 0 { 2 } else { 0 } {
            if own_pool().execute(move || branch(depth - 1, refusals)).is_err() {
                refusals.fetch_add(1, SeqCst);
            }
        }
    }
    static REFUSALS: AtomicUsize = AtomicUsize::new(0);
    let depth = if cfg!(debug_assertions) { 16 } else { 20 };
    for threads in cases([2, 4]) {
        let pool = sized(threads, threads).build().unwrap();
        pool.execute(move || branch(depth, &REFUSALS)).unwrap();
        pool.wait_idle();
        assert_eq!((REFUSALS.load(SeqCst), pool.stats().completed), (0, (2 << depth) - 1));
    }
}

/// Spawns a tree of 1 ms tasks, which stops growing once `wanted` has no owner.
fn scoped_tree<'scope>(
    scope: &'scope Scope<'scope, '_>,
    depth: u32,
    starts: &'scope Starts,
    wanted: &'scope Weak<()>,
) {
    scope.spawn(move || {
        starts.work(MILLISECOND);
        if depth > 0 && wanted.strong_count() > 0 {
            (0..2).for_each(|_| scoped_tree(scope, depth - 1, starts, wanted));
        }
    });
}

/// Runs a large scoped tree through `start`, and counts what overtakes a task of the highest priority.
fn overtaking_in_a_scoped_tree(queue: Queue, start: impl FnOnce(&PoolHandle, Closure)) -> usize {
    let (pool, starts, wanted) = (two_threads(queue), Starts::default(), Arc::new(()));
    let (handle, load, still_wanted) = (pool.handle(), starts.clone(), Arc::downgrade(&wanted));
    start(&pool, Box::new(move || handle.scope(|scope| scoped_tree(scope, 20, &load, &still_wanted))));
    starts.await_threads(2);
    let overtaking = starts.overtaking(|task| pool.options().priority(i64::MAX).execute(task).unwrap());
    drop(wanted);
    overtaking
}

#[test]
fn the_most_urgent_task_is_next_while_the_pool_works_through_a_scoped_tree() {
    let queue = Queue::priority_unbounded();
    assert!(overtaking_in_a_scoped_tree(queue, |_, tree| _ = thread::spawn(tree)) <= 1);
    assert!(overtaking_in_a_scoped_tree(queue, |pool, tree| pool.execute(tree).unwrap()) <= 1);
}

#[test]
fn a_scoped_tree_does_not_hold_up_a_fifo_queue() {
    let overtaking =
        overtaking_in_a_scoped_tree(Queue::unbounded(), |pool, tree| pool.execute(tree).unwrap());
    assert!(overtaking <= 10, "{overtaking} scoped tasks came first");
}

#[test]
fn a_worker_that_was_idle_does_not_owe_that_time_to_the_shared_queue() {
    let overtaking = |queue| {
        // With one thread, the poller goes through the shared queue and keeps it from being empty.
        let (pool, starts) = (sized(1, 1).queue(queue).build().unwrap(), Starts::default());
        pool.prestart_core_threads();
        thread::sleep(20 * MOMENT);
        let load = starts.clone();
        let _poller = repeating(&pool, move || load.work(MILLISECOND));
        let (spawned_at, started_at) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let rounds = || starts.by_thread().values().sum();
        pool.scope(|scope| {
            scope.spawn(|| {
                spawned_at.store(rounds(), SeqCst);
                scope.spawn(|| started_at.store(rounds(), SeqCst));
            });
        });
        started_at.into_inner() - spawned_at.into_inner()
    };
    for queue in cases([Queue::default(), Queue::priority_unbounded()]) {
        // A pause in a deque's turn does earn the queue as long a one, so one good try is enough.
        assert!((0..3).any(|_| overtaking(queue) <= 20), "a scoped task waited for many rounds of a poller");
    }
}

#[test]
fn scoped_tasks_rank_as_priority_zero() {
    let (pool, log) = (Held::single(Queue::priority(8)), Log::default());
    pool.scope(|scope| {
        pool.options().priority(-1).execute(log.task("low")).unwrap();
        scope.spawn(log.task("scoped"));
        pool.options().priority(1).execute(log.task("high")).unwrap();
        pool.gate.open();
    });
    pool.drain();
    assert_eq!(log.take(), ["high", "scoped", "low"]);
}

#[test]
fn a_free_owner_gets_to_its_scoped_task_under_others_in_a_busy_workers_deque() {
    let round = |older: usize, newer: usize| {
        let (pool, others, buried, reached) = (own_pool(), Log::default(), Gate::default(), Gate::default());
        buried.open();
        pool.scope(|scope| {
            scope.spawn(|| {
                (0..older).for_each(|_| pool.execute(others.task(())).unwrap());
                scope.spawn(|| reached.open());
                (0..newer).for_each(|_| pool.execute(others.task(())).unwrap());
                buried.pass();
                reached.pass();
                assert_eq!(others.count(), 0, "the owner ran a task that is not of its scope");
            });
            // This leaves the first task to the other worker.
            buried.await_arrivals(1);
        });
    };
    for (older, newer) in cases([(60, 0), (0, 60), (200, 200)]) {
        let pool = two_threads(Queue::default());
        pool.prestart_core_threads();
        let start = Instant::now();
        // An owner that takes a second to find the task cannot do this many rounds in time.
        for _ in 0..30 {
            resolve(pool.submit(move || round(older, newer)).unwrap()).unwrap();
            pool.wait_idle();
            assert!(start.elapsed() < DEADLINE, "the owner is slow to find its task");
        }
    }
}

/// Calls `submit` many times on each queue, while another thread grabs every place that comes free.
/// A pause can make any one call look bad, so the median is judged.
fn gets_turns_beside_a_retrying_submitter(submit: fn(&PoolHandle)) {
    for (queue, _) in refusing_queues(16) {
        let pool = sized(1, 1).queue(queue).build().unwrap();
        let (rival, wanted) = (pool.handle(), Arc::new(()));
        let still_wanted = Arc::downgrade(&wanted);
        let retrying = background(move || {
            while still_wanted.strong_count() > 0 {
                _ = rival.execute(|| thread::sleep(MILLISECOND));
            }
        });
        let handle = pool.handle();
        let waiting = background(move || {
            [(); 21].map(|()| {
                // Only a pool that is full again makes the next call wait.
                let refused = handle.stats().rejected;
                eventually(|| handle.stats().rejected > refused + 1);
                let completed = handle.stats().completed;
                submit(&handle);
                handle.stats().completed - completed
            })
        });
        let mut overtaking = waiting.finish();
        drop(wanted);
        retrying.finish();
        overtaking.sort_unstable();
        assert!(overtaking[overtaking.len() / 2] <= 20, "tasks that ended during each wait: {overtaking:?}");
    }
}

#[test]
fn a_blocked_submitter_gets_its_turn_beside_one_that_retries_without_pause() {
    gets_turns_beside_a_retrying_submitter(|pool| {
        pool.options().policy(Policy::Block).execute(|| ()).unwrap()
    });
}

#[test]
fn an_async_submitter_gets_its_turn_beside_one_that_retries_without_pause() {
    gets_turns_beside_a_retrying_submitter(|pool| block_on(pool.execute_async(|| ())).unwrap());
}

#[test]
fn an_async_submitter_gets_its_turn_though_a_rival_is_always_first_to_a_free_place() {
    for (queue, _) in refusing_queues(2) {
        let (pool, (permit, permits)) = (sized(1, 1).queue(queue).build().unwrap(), mpsc::channel::<()>());
        let permits = Arc::new(Mutex::new(permits));
        let fill = || {
            let task = |permits: Arc<Mutex<mpsc::Receiver<()>>>| move || _ = permits.lock().unwrap().recv();
            while pool.execute(task(permits.clone())).is_ok() {}
        };
        fill();
        let mut waiter = waiting(pool.execute_async(|| ()));
        let is_admitted = (0..100).any(|_| {
            let completed = pool.stats().completed;
            permit.send(()).unwrap();
            eventually(|| pool.stats().completed > completed || waiter.is_woken());
            // The worker frees the place, and the rival tries for it before the waiter is polled.
            thread::sleep(MOMENT);
            fill();
            waiter.is_woken() && waiter.poll().is_ready()
        });
        drop(permit);
        assert!(is_admitted, "the rival took every place");
    }
}

#[test]
fn a_blocked_submitter_gets_its_turn_though_resubmitting_tasks_hold_every_place() {
    for queue in limited_queues(2) {
        let pool = Held::new(sized(2, 2).queue(queue), 2);
        let _pollers = [(); 2].map(|()| repeating(&pool, || ()));
        let handle = pool.handle();
        let blocked = background(move || handle.options().policy(Policy::Block).execute(|| ()));
        stays(|| !blocked.is_finished());
        pool.gate.open();
        blocked.finish().unwrap();
    }
}

#[tokio::test]
async fn a_time_out_fires_around_a_loop_of_admissions_that_never_have_to_wait() {
    let (pool, start) = (two_threads(Queue::unbounded()), Instant::now());
    let admissions = async {
        while start.elapsed() < DEADLINE {
            pool.execute_async(|| ()).await.unwrap();
        }
    };
    assert!(tokio::time::timeout(MOMENT, admissions).await.is_err(), "the loop never yielded");
}

#[tokio::test]
async fn a_loop_of_async_submissions_lets_the_runtimes_other_tasks_run() {
    let (pool, has_run) = (two_threads(Queue::unbounded()), Arc::new(AtomicBool::new(false)));
    let flag = has_run.clone();
    tokio::spawn(async move { flag.store(true, SeqCst) });
    let start = Instant::now();
    while !has_run.load(SeqCst) {
        assert!(start.elapsed() < DEADLINE, "the loop never yielded");
        drop(pool.submit_async(|| ()).await.unwrap());
    }
}

#[test]
fn a_scoped_task_does_not_wait_behind_all_that_its_owner_goes_on_submitting() {
    let pool = sized(2, 2).queue(Queue::unbounded()).build().unwrap();
    pool.prestart_core_threads();
    let owner = pool.submit(|| {
        let (pool, probe, busy) = (own_pool(), Probe::default(), Gate::default());
        pool.execute(busy.task()).unwrap();
        busy.await_arrivals(1);
        let plain = Probe::default();
        (0..100).for_each(|_| pool.execute(plain.task()).unwrap());
        let mut overtaken_by = 0;
        pool.scope(|scope| {
            scope.spawn(|| {
                overtaken_by = plain.runs();
                probe.task()();
            });
            busy.open();
            eventually(|| probe.runs() == 1);
        });
        overtaken_by
    });
    assert!(resolve(owner.unwrap()).unwrap() <= 2);
}
