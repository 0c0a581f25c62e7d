//! The steps whose work is admitted once: futures, keyed tasks and overflow. No other file of the
//! check uses those calls, or `drain`.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::Poll;

use ctlpool::{Keyed, Policy, PoolHandle, Reason, TaskHandle};

use crate::clock::is_on_worker;
use crate::common::HOUR;
use crate::program::{Admitted, KEYS, Micros, Stop};
use crate::run::World;
use crate::steps::{Link, Value, plain_route, total, value_of};

/// The keys that all the steps of a program compete for.
pub struct Keys {
    view: Keyed<usize>,
    is_taken: [AtomicBool; KEYS],
}

impl Keys {
    pub fn new(pool: &PoolHandle) -> Self {
        Self { view: pool.keyed(), is_taken: Default::default() }
    }

    /// Checks that nothing else has the key until the result is dropped.
    fn take(&self, key: usize) -> impl Drop {
        assert!(!self.is_taken[key].swap(true, SeqCst), "order: two tasks of one key ran at once");
        scopeguard::guard(&self.is_taken[key], |is_taken| is_taken.store(false, SeqCst))
    }
}

pub fn drain(pool: &PoolHandle) {
    assert!(pool.drain(HOUR).is_empty(), "the drain left tasks unstarted");
}

async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Joins the last first, since that depends on the most other work. A refused task counts as done.
fn join_all(handles: Vec<Option<TaskHandle<Value>>>) -> Value {
    total(handles.into_iter().rev().map(|handle| handle.map_or(Some(1), |handle| value_of(handle.join()))))
}

impl World {
    pub fn take_admitted_step(self: &Arc<Self>, step: Admitted) -> Value {
        match step {
            Admitted::Futures { width, yields, cost } => {
                join_all((0..width).map(|_| self.pool.spawn_future(self.future(yields, cost)).ok()).collect())
            }
            Admitted::Awaits { links } => self.awaits(links),
            Admitted::Keyed { keys, width, cost } => self.keyed(keys, width, cost),
            Admitted::Spin { count, cost } => {
                (0..count).for_each(|_| self.spin(cost));
                Some(0)
            }
            Admitted::HotKey { key, cost } => {
                self.hot_key(key, cost);
                Some(0)
            }
            Admitted::Crawl { depth, cost } => {
                self.crawl(depth, cost);
                Some(0)
            }
        }
    }

    /// A future that spends `cost` in each poll. Its wait after each yield is measured.
    fn future(self: &Arc<Self>, yields: u32, cost: Micros) -> impl Future<Output = Value> + use<> {
        let (world, (first_poll, _)) = (self.clone(), self.task(cost, |_| ()));
        let unfinished = self.unfinished.upgrade();
        async move {
            let _unfinished = unfinished;
            first_poll();
            for _ in 0..yields {
                let (next_poll, receipt) = world.task(cost, |_| ());
                receipt.stamp(plain_route());
                yield_now().await;
                next_poll();
            }
            Some(1)
        }
    }

    fn awaits(self: &Arc<Self>, links: u64) -> Value {
        let mut last = Link::shared(Link::Done(Some(0)));
        for _ in 0..links {
            let (own, before) = (self.future(0, 0), last.clone());
            let link = async move {
                let before = before.lock().unwrap().take();
                let value = match before? {
                    Link::Submitted(handle) => value_of(handle.await),
                    Link::Done(value) => value,
                };
                Some(value? + own.await?)
            };
            last = Link::shared(match self.pool.spawn_future(link) {
                Ok(handle) => Link::Submitted(handle),
                Err(_) => Link::Done(Link::finish(&last).map(|value| value + 1)),
            });
        }
        Link::finish(&last)
    }

    fn keyed(self: &Arc<Self>, keys: usize, width: usize, cost: Micros) -> Value {
        let latest: Arc<[AtomicUsize; KEYS]> = Arc::default();
        let submit = |index: usize| {
            let (key, latest) = (index % keys, latest.clone());
            let check_order = move || {
                assert!(latest[key].swap(index, SeqCst) <= index, "order: a task overtook one of its key");
            };
            if index.is_multiple_of(3) {
                let (world, future) = (self.clone(), self.future(1, cost));
                self.keys.view.spawn_future(key, async move {
                    let _taken = world.keys.take(key);
                    check_order();
                    future.await
                })
            } else {
                let (world, (task, _)) = (self.clone(), self.task(cost, |_| Some(1)));
                self.keys.view.submit(key, move || {
                    let _taken = world.keys.take(key);
                    check_order();
                    task()
                })
            }
        };
        join_all((0..width).map(|index| submit(index).ok()).collect())
    }

    fn spin(self: &Arc<Self>, cost: Micros) {
        let (world, (mut ticket, _)) = (self.clone(), self.clocks.issue());
        _ = self.pool.spawn_future(async move {
            while world.unfinished.strong_count() > 0 {
                ticket.run(cost, || ());
                let receipt;
                (ticket, receipt) = world.clocks.issue();
                receipt.stamp(plain_route());
                yield_now().await;
            }
        });
    }

    fn hot_key(self: &Arc<Self>, key: usize, cost: Micros) {
        let (world, (ticket, _)) = (self.clone(), self.clocks.issue());
        _ = self.keys.view.execute(key, move || {
            let _taken = world.keys.take(key);
            ticket.run(cost, || ());
            if world.unfinished.strong_count() > 0 {
                world.hot_key(key, cost);
            }
        });
    }

    fn crawl(self: &Arc<Self>, depth: u32, cost: Micros) {
        let (closure, receipt) = self.task(cost, move |world| {
            if depth > 0 {
                (0..2).for_each(|_| world.crawl(depth - 1, cost));
            }
        });
        match self.pool.options().policy(Policy::Overflow).execute(closure) {
            Ok(()) => receipt.stamp(plain_route()),
            Err(rejected) => {
                let is_owed = is_on_worker() && matches!(self.how_it_stops, Stop::Drain | Stop::Drop);
                assert!(rejected.reason() == Reason::Shutdown && !is_owed, "refused: {rejected}");
            }
        }
    }
}
