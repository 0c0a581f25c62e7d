//! Steps with futures and keyed tasks.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::thread;

use ctlpool::{Keyed, PoolHandle, TaskHandle};

use crate::ledger::{Fate, Fuse, Token, absorb, misbehave, one_in};
use crate::round::{Round, moment, pick, policy};
use crate::steps::{DEEPEST, block_on, follow};

const KEYS: usize = 5;

/// Its `Hash` is so poor that keys collide, and its `Drop` may panic.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Key(usize);

impl std::hash::Hash for Key {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        hasher.write_usize(self.0 / 2);
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        misbehave(32);
    }
}

#[derive(Debug)]
pub struct Keys {
    view: Keyed<Key>,
    max_running: usize,
    running: Arc<[AtomicUsize; KEYS]>,
}

impl Keys {
    pub fn new(pool: &PoolHandle) -> Self {
        let max_running = pick([1, 1, 2]);
        let view = pool.keyed().max_running(max_running).unwrap();
        Self {
            view: view.max_waiting(pick([1, 4, usize::MAX])).unwrap(),
            max_running,
            running: Arc::default(),
        }
    }

    /// What a task calls as it starts, and whose result it keeps until it ends. `latest` is shared by the
    /// tasks that one step gives to `key`, and `index` is this one's place among them.
    fn turn(&self, key: usize, index: u64, latest: &Arc<AtomicU64>) -> impl FnOnce() -> Turn + use<> {
        let (running, max_running, latest) = (self.running.clone(), self.max_running, latest.clone());
        move || {
            assert!(running[key].fetch_add(1, Relaxed) < max_running, "too many tasks of one key run");
            assert!(
                latest.swap(index, Relaxed) <= index || max_running > 1,
                "a task overtook one of its key"
            );
            Turn(running, key)
        }
    }
}

struct Turn(Arc<[AtomicUsize; KEYS]>, usize);

impl Drop for Turn {
    fn drop(&mut self) {
        self.0[self.1].fetch_sub(1, Relaxed);
    }
}

impl Round {
    pub fn admitted_step(self: &Arc<Self>, pool: &PoolHandle, keys: &Keys, depth: u32) {
        let batch = 0..if one_in(16) { 40 } else { fastrand::u64(1..5) };
        let mut handles: Vec<_> = if one_in(3) {
            let depth_of_batch = if batch.end > 4 { DEEPEST } else { depth };
            batch.filter_map(|_| self.spawn_future(pool, depth_of_batch)).collect()
        } else {
            let (key, latest) = (fastrand::usize(..KEYS), Arc::default());
            batch
                .filter_map(|index| self.submit_keyed(pool, keys, key, keys.turn(key, index, &latest)))
                .collect()
        };
        fastrand::shuffle(&mut handles);
        handles.into_iter().for_each(|(handle, fate)| absorb(|| follow(handle, &fate, depth)));
    }

    fn spawn_future(
        self: &Arc<Self>,
        pool: &PoolHandle,
        depth: u32,
    ) -> Option<(TaskHandle<Fuse>, Arc<Fate>)> {
        let (future, fate) = self.future(pool, depth);
        let spawned = match fastrand::u32(..6) {
            0 => pool.options().policy(policy(&self.ledger)).spawn_future(future),
            1 => pool.options().start_deadline(moment()).spawn_future(future),
            2 => block_on(pool.spawn_future_async(future)),
            _ => pool.spawn_future(future),
        };
        Some((self.accepted(spawned)?, fate))
    }

    /// The task takes no steps of its own, since one that waited for its own key would never end.
    fn submit_keyed(
        self: &Arc<Self>,
        pool: &PoolHandle,
        keys: &Keys,
        key: usize,
        take_turn: impl FnOnce() -> Turn + Send + 'static,
    ) -> Option<(TaskHandle<Fuse>, Arc<Fate>)> {
        let options = match fastrand::u32(..6) {
            0 => keys.view.options().policy(policy(&self.ledger)),
            1 => keys.view.options().start_deadline(moment()),
            _ => keys.view.options().priority(fastrand::i64(-2..3)),
        };
        if one_in(2) {
            let (future, fate) = self.future(pool, DEEPEST);
            let future = async move {
                let _turn = take_turn();
                future.await
            };
            return Some((self.accepted(options.spawn_future(Key(key), future))?, fate));
        }
        let (task, fate) = self.task(DEEPEST);
        let task = move || {
            let _turn = take_turn();
            task()
        };
        let submitted = match fastrand::u32(..4) {
            0 => block_on(options.submit_async(Key(key), task)),
            1 => {
                self.accepted(options.execute(Key(key), move || std::mem::forget(task())));
                return None;
            }
            _ => options.submit(Key(key), task),
        };
        Some((self.accepted(submitted)?, fate))
    }

    /// A future that pauses a few times. It counts as having run only once it has come to its end.
    fn future(
        self: &Arc<Self>,
        pool: &PoolHandle,
        depth: u32,
    ) -> (impl Future<Output = Fuse> + use<>, Arc<Fate>) {
        let (round, pool, token) = (self.clone(), pool.clone(), Token::new(&self.ledger));
        let fate = token.fate.clone();
        let (mut token, mut child, mut pauses, mut is_new) = (Some(token), None, fastrand::u32(..4), true);
        let future = poll_fn(move |context| {
            let is_on_worker = round.ledger.begin_body();
            (std::mem::take(&mut is_new) && !is_on_worker).then(|| round.ledger.inline.add());
            round.work(depth + 1);
            if child.as_mut().is_none_or(|child| poll_child(child, context).is_ready()) {
                child = None;
                if pauses == 0 {
                    token.take().expect("a future was polled after its end").redeem();
                    round.ledger.end_body(is_on_worker);
                    return Poll::Ready(Fuse);
                }
                pauses -= 1;
                child = round.pause(&pool, context, is_on_worker);
            }
            is_on_worker.then(|| round.ledger.suspensions.add());
            Poll::Pending
        });
        (future, fate)
    }

    /// Arranges for the future to be woken, or leaves it with no waker. It may return a task to await.
    fn pause(
        self: &Arc<Self>,
        pool: &PoolHandle,
        context: &Context<'_>,
        is_on_worker: bool,
    ) -> Option<TaskHandle<()>> {
        let waker = context.waker().clone();
        match fastrand::u32(..16) {
            // A future that its caller polls is in no pool, so its end would be in no counter.
            0 if is_on_worker => {}
            1 => self.waking_threads.lock().unwrap().push(thread::spawn(move || waker.wake())),
            2..8 => {
                let mut child = None;
                absorb(|| child = self.accepted(pool.submit(self.chore(DEEPEST))));
                waker.wake();
                return child;
            }
            _ => waker.wake(),
        }
        None
    }
}

/// The payload of the child's panic may panic as it is dropped.
fn poll_child(child: &mut TaskHandle<()>, context: &mut Context<'_>) -> Poll<()> {
    Pin::new(child).poll(context).map(|outcome| absorb(|| drop(outcome)))
}
