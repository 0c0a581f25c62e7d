//! A pool behind the `Executor` and `ExecutorService` traits.

use std::sync::Arc;

use ctlpool::{Executor, ExecutorService, Queue, Reason, RunState, Task, ThreadPool};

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
