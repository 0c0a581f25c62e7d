//! `StaticPool`: making one, working for it, and ending it.

use core::fmt;
use core::marker::PhantomData;
use core::time::Duration;

use super::host::Fixed;
use super::workers::Starter;
use super::{Abort, Lent, Pending, Reply, ReplySlot, Started, StaticPolicy, StaticQueue, Step, Workers};
use crate::engine::{Dispatch, Engine, RunState, Sizing, Stats};
use crate::platform::{Platform, deadline_after};
use crate::queue::Store;
use crate::task::Task;

/// A pool that lives in a `static`, and needs neither `std` nor an allocator.
///
/// | Parameter | Choices |
/// |---|---|
/// | `P` | The [`Platform`] that sleeps, wakes and tells the time |
/// | `Q` | [`Fifo<N>`](super::Fifo), [`Priority<N>`](super::Priority) or [`Timers<N>`](super::Timers) |
/// | `W` | [`Lent<N>`] or [`Started<N>`] workers |
/// | `R` | The [`StaticPolicy`] for a task that finds the pool full |
///
/// ```
/// use ctlpool::static_pool::{Fifo, Lent, Step};
/// use ctlpool::{StaticPool, StdPlatform};
///
/// static POOL: StaticPool<StdPlatform, Fifo<16>, Lent<2>> = StaticPool::new(StdPlatform);
///
/// POOL.execute(|| println!("deferred work"))?;
/// assert_eq!(POOL.run_one(), Step::Ran);
/// assert_eq!(POOL.run_one(), Step::Idle);
/// # Ok::<(), ctlpool::Rejected>(())
/// ```
///
/// With `std`, a task that panics is counted and its worker carries on.
pub struct StaticPool<P: Platform, Q: StaticQueue, W: Workers = Lent<1>, R: StaticPolicy = Abort> {
    pub(super) engine: Engine<Fixed<P, Q, W>>,
    policy: PhantomData<fn() -> R>,
}

impl<P: Platform, Q: StaticQueue, const MAX: usize, R: StaticPolicy> StaticPool<P, Q, Lent<MAX>, R> {
    /// A pool that accepts tasks at once, and keeps them until a worker is lent.
    ///
    /// A capacity of 0, or a number of workers outside 1 to 32, is a compile error.
    pub const fn new(platform: P) -> Self {
        Self {
            engine: Engine::new(Fixed::new(platform), Sizing::LENT, Dispatch::QueueFirst),
            policy: PhantomData,
        }
    }

    /// Runs tasks on this core or thread, and sleeps through the platform when there are none.
    ///
    /// Returns [`Step::Finished`] once the pool is shut down and has no task left to start, or
    /// [`Step::NoSeat`] at once.
    pub fn run_worker(&self) -> Step {
        self.engine.lend(&Default::default())
    }

    /// Runs the next task, if one is ready, and never sleeps. The caller is a worker meanwhile.
    pub fn run_one(&self) -> Step {
        self.engine.run_one(&Default::default())
    }
}

impl<P: Platform, Q: StaticQueue, const MAX: usize, R: StaticPolicy> StaticPool<P, Q, Started<MAX>, R> {
    /// A pool that starts its threads on demand.
    ///
    /// ```
    /// use ctlpool::static_pool::{Fifo, Started};
    /// use ctlpool::{StaticPool, StdPlatform};
    /// use std::time::Duration;
    ///
    /// static POOL: StaticPool<StdPlatform, Fifo<16>, Started<4>> =
    ///     StaticPool::with_threads(StdPlatform, Started::new().core_threads(1));
    ///
    /// POOL.spawn(|| println!("on a new thread"))?;
    /// POOL.shutdown();
    /// assert!(POOL.await_termination(Duration::MAX));
    /// # Ok::<(), ctlpool::Rejected>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If there are more core threads than `MAX`, or they time out with a keep-alive of 0. In a
    /// `static` that is a compile error.
    pub const fn with_threads(platform: P, threads: Started<MAX>) -> Self {
        let host = Fixed::new(platform);
        assert!(
            threads.sizing.check().is_ok(),
            "core_threads must be at most MAX, and allow_core_timeout needs a keep_alive above 0"
        );
        // A timer always queues.
        let dispatch = if Q::HAS_TIMERS { Dispatch::QueueFirst } else { threads.growth.dispatch() };
        Self { engine: Engine::new(host, threads.sizing, dispatch), policy: PhantomData }
    }

    /// Starts one core thread if one is missing, and returns whether it did.
    #[doc(alias = "prestartCoreThread")]
    pub fn prestart_core_thread(&'static self) -> bool {
        self.bound_engine().prestart()
    }

    /// Starts the core threads that are missing, and returns how many it started.
    #[doc(alias = "prestartAllCoreThreads")]
    pub fn prestart_core_threads(&'static self) -> usize {
        (0..MAX).take_while(|_| self.prestart_core_thread()).count()
    }
}

impl<P: Platform, Q: StaticQueue, W: Workers, R: StaticPolicy> StaticPool<P, Q, W, R> {
    /// The engine, ready to start threads.
    pub(super) fn bound_engine(&'static self) -> &'static Engine<Fixed<P, Q, W>> {
        let host = &self.engine.host;
        host.starter.bind(&self.engine, || host.store.places().make_dormant());
        &self.engine
    }

    /// Opens `slot` for one result, or returns `None` while an end from its last use exists.
    ///
    /// ```
    /// use ctlpool::static_pool::{Fifo, ReplySlot};
    /// use ctlpool::{StaticPool, StdPlatform};
    ///
    /// static POOL: StaticPool<StdPlatform, Fifo<4>> = StaticPool::new(StdPlatform);
    /// static ANSWER: ReplySlot<u32> = ReplySlot::new();
    ///
    /// let (reply, pending) = POOL.reply_in(&ANSWER).unwrap();
    /// POOL.execute(move || reply.send(6 * 7))?;
    /// POOL.run_one();
    /// assert_eq!(pending.join(), Ok(42));
    /// # Ok::<(), ctlpool::Rejected>(())
    /// ```
    pub fn reply_in<T>(&'static self, slot: &'static ReplySlot<T>) -> Option<(Reply<T, P>, Pending<T, P>)> {
        slot.claim(self.platform())
    }

    /// Refuses new tasks and ends periodic ones. The others still run, delayed ones when due.
    pub fn shutdown(&self) {
        self.engine.shutdown();
        while let Some(mut periodic) = Q::remove_periodic(&self.engine.host.store) {
            self.engine.discard(&mut periodic);
            self.engine.after_removal();
        }
    }

    /// Refuses new tasks, and gives the queued ones to `give_back` in order. Running ones finish.
    #[doc(alias = "shutdownNow")]
    pub fn shutdown_now(&self, give_back: impl FnMut(Task)) {
        self.engine.stop(give_back);
    }

    /// Shuts down, sleeps for at most `limit` while the workers run the accepted tasks, and then acts as
    /// [`shutdown_now`](Self::shutdown_now). From one of the pool's own tasks, it sleeps for all of `limit`.
    pub fn shutdown_within(&self, limit: Duration, give_back: impl FnMut(Task)) {
        self.shutdown();
        if !self.await_termination(limit) {
            self.shutdown_now(give_back);
        }
    }

    /// Sleeps until the pool has terminated, or returns false after `limit`.
    ///
    /// It cannot terminate while one of its own tasks waits here.
    #[doc(alias = "awaitTermination")]
    pub fn await_termination(&self, limit: Duration) -> bool {
        self.engine.await_termination(limit)
    }

    /// Sleeps until no task is queued or running. From one of the pool's own tasks, that is never.
    pub fn wait_idle(&self) {
        self.engine.wait_idle();
    }

    /// As [`wait_idle`](Self::wait_idle), but returns false if the pool is still busy after `limit`.
    #[must_use]
    pub fn wait_idle_timeout(&self, limit: Duration) -> bool {
        self.engine.wait_idle_until(deadline_after(self.platform(), limit))
    }

    /// Where the pool is in its life.
    pub fn state(&self) -> RunState {
        self.engine.state()
    }

    /// How many tasks wait for a worker.
    pub fn queued(&self) -> usize {
        self.engine.host.store.len()
    }

    /// The gauges, counters and limits.
    pub fn stats(&self) -> Stats {
        Stats { max_threads: W::MOST, queue_limit: Some(Q::LIMIT), ..self.engine.stats() }
    }

    /// The platform that the pool was made with.
    pub fn platform(&self) -> &P {
        &self.engine.host.platform
    }
}

impl<P: Platform, Q: StaticQueue, W: Workers, R: StaticPolicy> fmt::Debug for StaticPool<P, Q, W, R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("StaticPool")
            .field("state", &self.state())
            .field("stats", &self.stats())
            .finish()
    }
}
