//! Closures, jobs and results of every shape, on every way into and out of a pool.
//!
//! The model is a list of who owns each value. The values that are alive must be exactly those.

use std::any::Any;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use ctlpool::{JoinError, Options, Policy, Queue, Rejected, Scope, Task, TaskHandle, ThreadPool};

use super::dice::{Dice, traced};
use super::payload::{Align16, Align256, Owned, Payload, Plain, Tag, ledger};
use super::stage::{DEADLINE, Outcome, Stage, sorted};

const LIMIT: usize = 4;

macro_rules! shapes {
    ($($align:ty: $($size:literal)*;)*) => {
        &[$($(&Of::<Plain<$align, $size>>(PhantomData), &Of::<Owned<Plain<$align, $size>>>(PhantomData),)*)*]
    };
}

/// A slot takes 48 bytes aligned to 8, and a scope needs 8 of those.
const SHAPES: &[&dyn Shape] = shapes! {
    u8: 0 1 47 48 49;
    u64: 8 40 48 56 2000;
    Align16: 0 16;
    Align256: 0 256;
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Entry {
    Execute,
    Job,
    /// `submit`, of a closure that captures the value and drops it.
    Consume,
    /// `submit`, of a closure that captures the value and returns it.
    Echo,
    /// `submit`, of a small closure that makes the value and returns it.
    Make,
}

/// What is done with a task that the pool gave back.
#[derive(Clone, Copy)]
enum Use {
    Drop,
    Run,
    Resubmit,
    Downcast,
}

type Handle = Box<dyn AnyHandle>;
type Value = Box<dyn Any>;

trait AnyHandle {
    fn cancel(&self) -> bool;
    fn join(self: Box<Self>) -> Result<Value, JoinError>;
}

impl<T: Send + 'static> AnyHandle for TaskHandle<T> {
    fn cancel(&self) -> bool {
        Self::cancel(self)
    }

    fn join(self: Box<Self>) -> Result<Value, JoinError> {
        let joined = self.join_timeout(Duration::ZERO).expect("the task has ended");
        joined.map(|value| Box::new(value) as _)
    }
}

/// The operations that depend on the type of the value.
trait Shape {
    fn tag(&self, seed: u8) -> Tag;
    fn tag_of(&self, value: &dyn Any) -> Option<Tag>;
    fn offer(&self, options: &Options, entry: Entry, seed: u8) -> Result<Option<Handle>, Rejected>;
    fn spawn<'scope>(&self, scope: &'scope Scope<'scope, '_>, seed: u8);
    fn downcast(&self, task: Task) -> Result<Box<dyn Any>, Task>;
}

struct Of<P>(PhantomData<P>);

impl<P: Payload> Shape for Of<P> {
    fn tag(&self, seed: u8) -> Tag {
        let value = P::new(seed);
        let tag = value.tag();
        contain(|| drop(value));
        tag
    }

    fn tag_of(&self, value: &dyn Any) -> Option<Tag> {
        value.downcast_ref().map(P::tag)
    }

    fn offer(&self, options: &Options, entry: Entry, seed: u8) -> Result<Option<Handle>, Rejected> {
        let echo = |value: P| {
            value.note_run();
            value
        };
        if entry == Entry::Make {
            return options.submit(move || echo(P::new(seed))).map(|handle| Some(Box::new(handle) as _));
        }
        let value = P::new(seed);
        match entry {
            Entry::Execute => options.execute(move || value.run()).map(|()| None),
            Entry::Job => options.execute_task(Task::from_job(value)).map(|()| None),
            Entry::Consume => options.submit(move || value.run()).map(|handle| Some(Box::new(handle) as _)),
            _ => options.submit(move || echo(value)).map(|handle| Some(Box::new(handle) as _)),
        }
    }

    fn spawn<'scope>(&self, scope: &'scope Scope<'scope, '_>, seed: u8) {
        let value = P::new(seed);
        scope.spawn(move || value.run());
    }

    fn downcast(&self, task: Task) -> Result<Box<dyn Any>, Task> {
        task.downcast::<P>().map(|job| Box::new(job) as _)
    }
}

/// Where a destructor's panic surfaces is not checked here, only that nothing is lost by it.
fn contain<R>(call: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|payload| assert!(is_on_purpose(&*payload))).ok()
}

fn is_on_purpose(payload: &(dyn Any + Send)) -> bool {
    payload.downcast_ref() == Some(&"on purpose")
}

struct Parcel {
    shape: usize,
    entry: Entry,
    tag: Tag,
    handle: Option<Handle>,
}

struct Run {
    stage: Stage,
    pool: ThreadPool,
    queue: Queue,
    queued: VecDeque<Parcel>,
    /// Tasks that the pool gave back.
    loose: Vec<(Parcel, Task)>,
    /// Tasks that have run, and whose handles have not been joined.
    finished: Vec<Parcel>,
    ran: Vec<Tag>,
}

/// Closures, jobs and results through `execute`, `submit`, `scope`, rejection and `downcast`.
pub fn closures(mut dice: Dice) {
    let mut run = Run::new(dice.pick(&[Queue::linked(LIMIT), Queue::priority(LIMIT)]));
    while !dice.is_spent() {
        match traced(dice.below(16)) {
            0..7 => run.offer(&mut dice),
            7..10 => {
                run.use_loose(dice.pick(&[Use::Drop, Use::Run, Use::Resubmit, Use::Downcast]), &mut dice)
            }
            10 => run.drain(),
            11 => run.scope(&mut dice),
            12 | 13 => run.use_queued_handle(&mut dice),
            _ => run.use_finished_handle(&mut dice),
        }
        run.check();
    }
    run.finish();
}

impl Run {
    fn new(queue: Queue) -> Self {
        let stage = Stage::default();
        let builder = ThreadPool::builder().threads(1).queue(queue);
        let pool = builder.platform(stage.clone()).thread_factory(stage.factory()).build().unwrap();
        let run = Self {
            stage,
            pool,
            queue,
            queued: VecDeque::new(),
            loose: Vec::new(),
            finished: Vec::new(),
            ran: Vec::new(),
        };
        run.hold_worker();
        run
    }

    fn hold_worker(&self) {
        let stage = self.stage.clone();
        self.stage.settle();
        self.pool.execute(move || stage.hold(0)).unwrap();
        self.stage.settle();
    }

    fn check(&mut self) {
        let unrun = self.queued.iter().chain(self.loose.iter().map(|(parcel, _)| parcel));
        let captures = unrun.filter(|parcel| parcel.entry != Entry::Make);
        let results = self.finished.iter().filter(|parcel| parcel.entry != Entry::Consume);
        let owned =
            captures.chain(results).map(|parcel| parcel.tag).filter(|tag| tag.has_destructor).collect();
        let mut ledger = ledger();
        let seen = (sorted(ledger.live.clone()), mem::take(&mut ledger.ran), mem::take(&mut ledger.faults));
        drop(ledger);
        assert_eq!(seen, (sorted(owned), mem::take(&mut self.ran), Vec::new()), "(alive, ran, faults)");
    }

    fn offer(&mut self, dice: &mut Dice) {
        let (shape, seed) = (dice.below(SHAPES.len()), dice.below(256) as u8);
        let entry = dice.pick(&[Entry::Execute, Entry::Job, Entry::Consume, Entry::Echo, Entry::Make]);
        let mut parcel = Parcel { shape, entry, tag: SHAPES[shape].tag(seed), handle: None };
        let evicts = dice.one_in(4);
        let mut options =
            self.pool.options().policy(if evicts { Policy::DiscardOldest } else { Policy::Abort });
        if dice.one_in(4) {
            options = options.label("wrapped in notes");
        }
        traced((entry, parcel.tag, &options));
        let is_full = self.queued.len() == LIMIT;
        match SHAPES[shape].offer(&options, entry, seed) {
            Ok(handle) => {
                assert!(!is_full || evicts);
                parcel.handle = handle;
                self.queued.push_back(parcel);
                if is_full {
                    // Among equal priorities, the newcomer is the least urgent.
                    let victim =
                        if self.is_fifo() { self.queued.pop_front() } else { self.queued.pop_back() };
                    expect(victim.unwrap(), Outcome::Discarded);
                }
            }
            Err(rejected) => {
                assert!(is_full && !evicts);
                self.loose.push((parcel, rejected.into_task()));
            }
        }
    }

    fn is_fifo(&self) -> bool {
        self.queue == Queue::linked(LIMIT)
    }

    fn use_loose(&mut self, how: Use, dice: &mut Dice) {
        let Some(index) = dice.pick_from(0..self.loose.len()) else { return };
        let (parcel, task) = self.loose.swap_remove(index);
        match how {
            Use::Drop => {
                contain(|| drop(task));
                expect(parcel, Outcome::Discarded);
            }
            Use::Run => {
                contain(|| task.run());
                self.note_run(parcel);
            }
            Use::Resubmit => match self.pool.execute_task(task) {
                Ok(()) => self.queued.push_back(parcel),
                Err(rejected) => self.loose.push((parcel, rejected.into_task())),
            },
            Use::Downcast => {
                let guess = if dice.one_in(2) { dice.below(SHAPES.len()) } else { parcel.shape };
                let job = SHAPES[guess].downcast(task);
                assert_eq!(job.is_ok(), guess == parcel.shape && parcel.entry == Entry::Job);
                match job {
                    Ok(job) => receive(&parcel, job),
                    Err(task) => self.loose.push((parcel, task)),
                }
            }
        }
    }

    fn use_queued_handle(&mut self, dice: &mut Dice) {
        let Some(index) = dice.pick_from(0..self.queued.len()) else { return };
        let Some(handle) = &self.queued[index].handle else { return };
        if dice.one_in(3) {
            self.queued[index].handle = None;
        } else {
            assert_ne!(contain(|| handle.cancel()), Some(false));
            expect(self.queued.remove(index).unwrap(), Outcome::Cancelled);
        }
    }

    fn use_finished_handle(&mut self, dice: &mut Dice) {
        let Some(index) = dice.pick_from(0..self.finished.len()) else { return };
        let parcel = self.finished.swap_remove(index);
        if dice.one_in(3) {
            contain(|| drop(parcel));
        } else if parcel.entry == Entry::Consume && parcel.tag.panics_when_dropped() {
            expect(parcel, Outcome::Panicked);
        } else {
            expect(parcel, Outcome::Returned);
        }
    }

    fn note_run(&mut self, parcel: Parcel) {
        self.ran.push(parcel.tag);
        if parcel.handle.is_some() {
            self.finished.push(parcel);
        }
    }

    fn drain(&mut self) {
        self.stage.release(0);
        self.after_release();
    }

    fn after_release(&mut self) {
        self.hold_worker();
        mem::take(&mut self.queued).into_iter().for_each(|parcel| self.note_run(parcel));
    }

    fn scope(&mut self, dice: &mut Dice) {
        let (shape, seed) = (dice.pick(SHAPES), dice.below(256) as u8);
        let (tag, runs_inline) = (traced(shape.tag(seed)), self.queued.len() == LIMIT);
        let ended = contain(|| {
            self.pool.scope(|scope| {
                shape.spawn(scope, seed);
                self.stage.release(0);
            });
        });
        assert_eq!(ended.is_none(), tag.panics_when_dropped());
        self.after_release();
        self.ran.insert(if runs_inline { 0 } else { self.ran.len() }, tag);
    }

    fn finish(mut self) {
        let returned = self.pool.shutdown_now();
        assert_eq!(returned.len(), self.queued.len());
        self.loose.extend(self.queued.drain(..).zip(returned));
        self.stage.release(0);
        assert!(self.pool.await_termination(DEADLINE));
        while !self.loose.is_empty() || !self.finished.is_empty() {
            self.use_loose([Use::Run, Use::Drop][self.loose.len() % 2], &mut Dice::new(&[]));
            self.use_finished_handle(&mut Dice::new(&[]));
            self.check();
        }
    }
}

/// Joins the parcel's handle, if it has one.
fn expect(mut parcel: Parcel, outcome: Outcome) {
    let Some(handle) = parcel.handle.take() else { return };
    let joined = handle.join();
    assert_eq!(Outcome::of(&joined), outcome);
    if let Some(value) = joined.ok().filter(|_| parcel.entry != Entry::Consume) {
        receive(&parcel, value);
    }
}

fn receive(parcel: &Parcel, value: Box<dyn Any>) {
    assert_eq!(SHAPES[parcel.shape].tag_of(&*value), Some(parcel.tag));
    contain(|| drop(value));
}
