//! A pool whose workers are actors.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};

use super::actor::{Scene, pass};
use super::*;
use crate::engine::{Ending, Engine, Host, RowOf, Sizing, Submission, Ticket};
use crate::queue::{HeapStore, Layout, LocalQueue, Origin, Places, Queued, Rank, Refusal, Took, UNLIMITED};
use crate::{Platform, Task};

pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(60);

/// Something that goes wrong, once, at the next chance.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mishap {
    FailedStart,
    /// A task gets a place, and then no memory.
    NoSlot,
    Crash,
}

pub(super) struct Staged {
    this: Weak<Engine<Self>>,
    pub(super) scene: Scene,
    store: HeapStore,
    rows: RowOf<4>,
    /// In the order of their starts.
    workers: Mutex<Vec<(Actor, Ticket)>>,
    mishaps: Mutex<VecDeque<Mishap>>,
}

impl Staged {
    fn suffers(&self, mishap: Mishap) -> bool {
        let mut mishaps = self.mishaps.lock().unwrap();
        mishaps.front() == Some(&mishap) && mishaps.pop_front().is_some()
    }
}

impl Host for Staged {
    type Platform = Scene;
    type Store = Self;
    type Rows = RowOf<4>;
    type Receipt = ();

    fn platform(&self) -> &Scene {
        &self.scene
    }

    fn wake_clock(&self) -> Option<Duration> {
        Some(self.platform().now())
    }

    fn store(&self) -> &Self {
        self
    }

    fn rows(&self) -> &Self::Rows {
        pass(Point::Rows);
        &self.rows
    }

    fn start_thread(&self, ticket: Ticket) -> bool {
        pass(Point::Start);
        let pool = self.this.upgrade().unwrap();
        let work = move || pool.run_worker(ticket, &pool.host.store.adopt_local_queue());
        let starts = !self.suffers(Mishap::FailedStart);
        self.workers.lock().unwrap().extend(starts.then(|| (self.scene.cast(work), ticket)));
        starts
    }

    fn run(&self, task: &mut Task) -> (Ending, ()) {
        pass(Point::Run);
        task.take().run();
        (if self.suffers(Mishap::Crash) { Ending::Crashed } else { Ending::Returned }, ())
    }

    fn run_inline(&self, _: impl FnOnce()) -> bool {
        false
    }
}

impl Store for Staged {
    type Local = LocalQueue;

    fn places(&self) -> Places<'_> {
        pass(Point::Places);
        self.store.places()
    }

    fn offer(&self, task: &mut Task, rank: &Rank, local: Option<&LocalQueue>) -> Result<Queued, Refusal> {
        if self.suffers(Mishap::NoSlot) {
            self.store.places().reserve(|| self.store.places().limit(), Origin::Outside)?;
            pass(Point::Offer);
            self.store.places().free();
            return Err(Refusal::NoSlot);
        }
        pass(Point::Offer);
        self.store.offer(task, rank, local)
    }

    fn offer_booked(&self, task: &mut Task, rank: &Rank) -> Result<Queued, Refusal> {
        pass(Point::Offer);
        self.store.offer_booked(task, rank)
    }

    fn take(
        &self,
        into: &mut Task,
        local: &LocalQueue,
        effort: Effort,
        clock: &(impl Platform + ?Sized),
        on_taken: impl FnOnce(),
    ) -> Took {
        pass(Point::Take(effort));
        self.store.take(into, local, effort, clock, on_taken)
    }

    fn remove(&self) -> Option<Task> {
        pass(Point::Remove);
        self.store.remove()
    }

    fn has_ready(&self, effort: Effort) -> bool {
        pass(Point::HasReady(effort));
        self.store.has_ready(effort)
    }

    fn next_due(&self) -> Option<Duration> {
        self.store.next_due()
    }

    fn len(&self) -> usize {
        pass(Point::Len);
        self.store.len()
    }
}

impl Engine<Staged> {
    fn submit(&self, rank: Rank, fallback: Fallback) -> Result<(), Reason> {
        let submission = Submission::new(&rank, None);
        self.admit_or(&mut Task::new(|| ()), submission, fallback).map_err(|no| no.reason())
    }

    pub(super) fn execute_or(&self, fallback: Fallback) -> Result<(), Reason> {
        self.submit(Rank::DEFAULT, fallback)
    }

    pub(super) fn execute(&self) -> Result<(), Reason> {
        self.execute_or(Fallback::Abort)
    }

    pub(super) fn schedule(&self, due: Duration) {
        self.submit(Rank::Due(due), Fallback::Abort).unwrap();
    }
}

pub(super) struct Rig(Arc<Engine<Staged>>);

impl Rig {
    fn build(dispatch: Dispatch, layout: Layout, capacity: usize, sizing: Sizing, scene: Scene) -> Self {
        Self(Arc::new_cyclic(|this| {
            let host = Staged {
                this: this.clone(),
                scene,
                store: HeapStore::new(layout, capacity).unwrap(),
                rows: RowOf::new(),
                workers: Mutex::default(),
                mishaps: Mutex::default(),
            };
            Engine::new(host, sizing, dispatch)
        }))
    }

    pub(super) fn sizing(core: usize, max: usize) -> Sizing {
        Sizing { core, max, keep_alive: KEEP_ALIVE, core_times_out: false }
    }

    pub(super) fn new(dispatch: Dispatch, core: usize, max: usize) -> Self {
        Self::build(dispatch, Layout::Linked, UNLIMITED, Self::sizing(core, max), Scene::default())
    }

    pub(super) fn bounded(core: usize, max: usize, capacity: usize) -> Self {
        Self::build(Dispatch::QueueFirst, Layout::Ring, capacity, Self::sizing(core, max), Scene::default())
    }

    pub(super) fn timers(core: usize, max: usize) -> Self {
        let scene = Scene::default();
        let layout = Layout::Timers(Arc::new(scene.clock.clone()));
        Self::build(Dispatch::QueueFirst, layout, UNLIMITED, Self::sizing(core, max), scene)
    }

    pub(super) fn set(&self, change: impl FnOnce(&mut Sizing)) {
        self.reconfigure(change, |_| ()).unwrap();
    }

    pub(super) fn resize(&self, core: usize, max: usize) {
        self.set(|sizing| (sizing.core, sizing.max) = (core, max));
    }

    pub(super) fn advance(&self, by: Duration) {
        self.host.scene.clock.advance(by);
    }

    pub(super) fn suffer(&self, mishap: Mishap) {
        self.host.mishaps.lock().unwrap().push_back(mishap);
    }

    /// How many threads have been started.
    pub(super) fn starts(&self) -> usize {
        self.host.workers.lock().unwrap().len()
    }

    pub(super) fn newest_worker(&self) -> Actor {
        self.host.workers.lock().unwrap().last().expect("no thread was started").0.clone()
    }

    /// As if the thread of the newest worker had dropped it.
    pub(super) fn abandon_newest(&self) {
        let ticket = self.host.workers.lock().unwrap().last().unwrap().1;
        self.abandon(ticket);
    }

    /// Starts core workers, and lets them fall asleep so that they are woken in this order.
    #[track_caller]
    pub(super) fn sleepers<const N: usize>(&self) -> [Actor; N] {
        let workers = std::array::from_fn(|_| {
            assert!(self.prestart());
            self.newest_worker()
        });
        assert!(workers.iter().rev().all(|worker| matches!(worker.run(), Stop::Asleep(_))));
        workers
    }

    /// Submits tasks that each start a worker, and stops those in their tasks.
    #[track_caller]
    pub(super) fn busy_workers<const N: usize>(&self) -> [Actor; N] {
        std::array::from_fn(|_| {
            self.execute().unwrap();
            self.newest_worker().run_to(Point::Run);
            self.newest_worker()
        })
    }

    /// Another thread, which has not run yet.
    pub(super) fn caller(&self, call: impl FnOnce(&Engine<Staged>) + Send + 'static) -> Actor {
        let pool = Arc::clone(&self.0);
        self.host.scene.cast(move || call(&pool))
    }

    /// A caller that submits a task and expects this `outcome`.
    pub(super) fn submitter(&self, outcome: Result<(), Reason>) -> Actor {
        self.caller(move |pool| assert_eq!(pool.execute(), outcome))
    }

    /// Queues a task and wakes nobody, like a submitter that has stalled or relies on a searcher.
    pub(super) fn slip_in(&self) {
        assert!(self.host.store.offer(&mut Task::new(|| ()), &Rank::DEFAULT, None).is_ok());
    }

    /// Takes a place, like a submitter that has stalled before it queues its task.
    pub(super) fn hold_a_place(&self) {
        assert!(self.host.store.places().reserve(|| UNLIMITED, Origin::Outside).is_ok());
    }

    pub(super) fn cancel_first(&self) {
        assert!(self.host.store.remove().is_some());
        self.after_removal();
    }

    /// The numbers of threads and of queued tasks.
    pub(super) fn shape(&self) -> (usize, usize) {
        (self.stats().threads, self.host.store.len())
    }
}

impl Deref for Rig {
    type Target = Engine<Staged>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.host.scene.clear();
    }
}
