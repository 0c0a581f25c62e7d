//! A pool behind the `Executor` and `ExecutorService` traits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use ctlpool::{
    Executor, ExecutorService, InlineExecutor, ManualExecutor, Queue, Reason, Rejected, RunState,
    ScheduledPool, Task, ThreadPool,
};

use crate::common::*;

#[test]
fn pools_handles_and_a_users_own_type_serve_as_dyn_executor() {
    struct Inline;

    impl Executor for Inline {
        fn execute_task(&self, task: Task) -> Result<(), ctlpool::Rejected> {
            task.run();
            Ok(())
        }
    }

    let (pool, probe) = (ThreadPool::single(), Probe::default());
    let executors: [Box<dyn Executor>; 3] = [Box::new(pool.handle()), Box::new(pool), Box::new(Inline)];
    for executor in &executors {
        executor.execute(probe.task()).unwrap();
    }
    drop(executors);
    probe.assert_ran(3);
}

#[test]
fn a_dyn_executor_service_gives_results_cancels_and_shuts_down() {
    let pool = Held::single(Queue::bounded(2));
    let service: Arc<dyn ExecutorService> = Arc::new(pool.handle());
    let [cancelled, kept] = [6, 7].map(|number| service.submit(move || number).unwrap());
    assert!(cancelled.cancel());
    service.execute(|| ()).unwrap();

    service.shutdown();
    assert_eq!(service.state(), RunState::Shutdown);
    assert_eq!(refusal(service.submit(|| ())), Some(Reason::Shutdown));
    service.shutdown_now().into_iter().for_each(Task::run);
    assert_eq!(resolve(kept).unwrap(), 7);
    pool.gate.open();
    assert!(service.await_termination(DEADLINE));
}

#[test]
fn execute_and_submit_are_callable_through_every_pointer_to_a_trait_object() {
    fn generic<S: ExecutorService + ?Sized>(service: &S, probe: &Probe) -> u8 {
        service.execute(probe.task()).unwrap();
        resolve(service.submit(|| 7).unwrap()).unwrap()
    }

    let (pool, probe) = (ThreadPool::single(), Probe::default());
    macro_rules! through {
        ($($type:ty = $value:expr;)*) => {$(
            let executor: $type = $value;
            executor.execute(probe.task()).unwrap();
            assert_eq!(resolve(executor.submit(|| 7).unwrap()).unwrap(), 7);
        )*};
    }
    through! {
        &dyn Executor = &pool;
        &dyn ExecutorService = &pool;
        &(dyn ExecutorService + Send + Sync) = &pool;
        Box<dyn Executor> = Box::new(&pool);
        Box<dyn ExecutorService> = Box::new(&pool);
        Arc<dyn Executor> = Arc::new(&pool);
        &Arc<dyn ExecutorService> = &(Arc::new(&pool) as _);
        std::rc::Rc<dyn ExecutorService> = std::rc::Rc::new(&pool);
    }
    assert_eq!(generic::<dyn ExecutorService>(&pool, &probe), 7);
    probe.assert_ran(9);
}

#[test]
fn an_outside_executor_refuses_with_the_task_and_may_override_execute() {
    struct Closed;

    impl Executor for Closed {
        fn execute_task(&self, task: Task) -> Result<(), Rejected> {
            Err(Rejected::new(Reason::Shutdown, task))
        }

        fn execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
            Err(Rejected::new(Reason::Full, Task::new(closure)))
        }
    }

    let probe = Probe::default();
    assert_eq!(refusal(Closed.execute(|| ())), Some(Reason::Full));
    assert_eq!(refusal(Executor::execute(&Closed, || ())), Some(Reason::Full));
    let rejected = Executor::execute(&(&Closed as &dyn Executor), probe.task()).unwrap_err();
    assert_eq!((rejected.reason(), rejected.priority()), (Reason::Shutdown, 0));
    rejected.into_task().run();
    probe.assert_ran(1);
}

#[test]
fn a_handle_follows_its_refused_task_to_another_pool() {
    let (full, second) = (Held::single(Queue::handoff()), Held::single(Queue::bounded(2)));
    let [kept, cancelled] = [6, 7].map(|number| {
        let (task, handle) = Task::with_handle(move || number);
        let rejected = full.execute_task(task).unwrap_err();
        assert!(!handle.is_finished());
        second.execute_task(rejected.into_task()).unwrap();
        handle
    });
    assert!(cancelled.cancel());
    assert_eq!((second.stats().queued, second.stats().cancelled, full.stats().cancelled), (1, 1, 0));
    second.gate.open();
    assert_eq!(resolve(kept).unwrap(), 6);

    let (task, refused_by_all) = Task::with_handle(|| ());
    drop(full.execute_task(task));
    assert!(resolve(refused_by_all).unwrap_err().is_discarded());

    let (scheduled, (task, handle)) = (ScheduledPool::single(), Task::with_handle(|| 8));
    full.execute_task(task).or_else(|rejected| scheduled.execute_task(rejected.into_task())).unwrap();
    assert_eq!(resolve(handle).unwrap(), 8);
}

#[test]
fn the_inline_executor_runs_in_the_call_until_it_is_shut_down() {
    let executor = Arc::new(InlineExecutor::new());
    assert_eq!(executor.submit(thread_id).unwrap().join().unwrap(), thread_id());
    assert!(executor.submit(boom).unwrap().join().unwrap_err().is_panic());
    assert!(catch_unwind(AssertUnwindSafe(|| executor.execute(boom))).is_err());

    let inner = Arc::clone(&executor);
    let from_within = executor.submit(move || {
        inner.shutdown();
        (inner.state(), inner.await_termination(Duration::ZERO), refusal(inner.execute(|| ())))
    });
    assert_eq!(from_within.unwrap().join().unwrap(), (RunState::Shutdown, false, Some(Reason::Shutdown)));
    assert!(executor.await_termination(Duration::ZERO));
}

#[test]
fn the_manual_executor_runs_only_what_it_is_told_to_in_order() {
    let (executor, log) = (Arc::new(ManualExecutor::new()), Log::default());
    let (inner, third) = (Arc::clone(&executor), log.task(3));
    executor.execute(log.task(1)).unwrap();
    executor.execute(move || inner.execute(third).unwrap()).unwrap();
    executor.execute(log.task(2)).unwrap();
    assert_eq!((executor.queued(), log.count()), (3, 0));
    assert!(executor.run_one());
    assert_eq!(log.take(), [1]);
    assert_eq!(executor.run_all(), 3);
    assert_eq!(log.take(), [2, 3]);
    assert!(!executor.run_one());
}

#[test]
fn a_cancelled_task_frees_its_place_in_the_manual_executor() {
    let executor = ManualExecutor::bounded(1);
    let cancelled = executor.submit(|| 1).unwrap();
    assert_eq!(refusal(executor.execute(|| ())), Some(Reason::Full));
    assert!(cancelled.cancel());
    let kept = executor.submit(|| 2).unwrap();
    assert_eq!(executor.run_all(), 1);
    assert_eq!(kept.join().unwrap(), 2);
}

#[test]
fn the_manual_executor_terminates_once_its_tasks_are_run_or_handed_back() {
    let executor = Arc::new(ManualExecutor::new());
    executor.execute(boom).unwrap();
    let handed_back = executor.submit(|| ()).unwrap();
    executor.shutdown();
    assert_eq!(refusal(executor.execute(|| ())), Some(Reason::Shutdown));
    assert!(catch_unwind(AssertUnwindSafe(|| executor.run_one())).is_err());
    assert_eq!((executor.state(), executor.await_termination(MOMENT)), (RunState::Shutdown, false));

    let awaited = Arc::clone(&executor);
    let waiter = background(move || awaited.await_termination(Duration::MAX));
    assert_eq!(executor.shutdown_now().len(), 1);
    assert!(waiter.finish());
    assert!(handed_back.join().unwrap_err().is_discarded());
}
