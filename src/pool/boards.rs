//! The boards that `running()` reads: what each busy worker runs, and since when.
//!
//! Before a task, a worker reads the clock and *posts* the time and the task's label on the board of
//! its seat. That costs more than a whole empty task, and next to nothing beside a real one. So a
//! worker posts every task, except in a stream of tiny plain ones, where it only samples. The first
//! call of `running()` ends the sampling for good.
//!
//! A post names its task by the seat's progress number, which the engine changes for each task anyway.
//! So nothing is cleared when a task ends, and a reader can tell a task that was not posted. It times
//! that one from when it first saw it.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::Duration;

use super::by_seat::BySeat;
use super::hooks::Nesting;
use crate::engine::SeatId;
use crate::platform::Platform;
use crate::sync::{Counter, Lock};
use crate::task::Label;
use crate::tuning::{TINY_TASK, TINY_TASKS_BEFORE_SAMPLING, UNPOSTED_TASKS};

/// A task that a worker was running, from [`PoolHandle::running`](crate::PoolHandle::running).
#[derive(Clone, Debug)]
pub struct RunningTask {
    label: Option<Label>,
    elapsed: Duration,
    is_exact: bool,
    thread: Thread,
}

impl RunningTask {
    /// The task's [label](crate::Options::label). The tasks of a scope, a `join` or a `map` have that of
    /// the task that made them.
    pub fn label(&self) -> Option<&str> {
        self.label.as_ref().map(Label::as_str)
    }

    /// How long the task had been running, on the pool's clock. For a future, that is its current poll.
    /// It is never too long, and is too short only if it is not [exact](Self::is_elapsed_exact).
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Whether the task's start was timed. If not, [`elapsed`](Self::elapsed) counts from the first
    /// call of `running` that saw the task.
    ///
    /// Until `running` is first called, a worker saves itself the clock in a stream of tasks that take
    /// a few microseconds or less, and have no label, deadline, limit, context or histogram. Only the few
    /// hundred tasks that follow such a stream without a pause may go untimed. A call at start-up rules that out.
    pub fn is_elapsed_exact(&self) -> bool {
        self.is_exact
    }

    /// The name of the worker's thread. It has one unless a [factory](crate::ThreadFactory) gave it none.
    pub fn thread_name(&self) -> Option<&str> {
        self.thread.name()
    }
}

/// The boards of a pool, by seat.
pub(super) struct Boards {
    by_seat: BySeat<Board>,
    /// Held to read a board. No worker takes it.
    reader: Lock<()>,
    has_reader: AtomicBool,
}

struct Board {
    posts: Counter,
    /// The only reader locks one of these at a time, so the worker can always write to the other.
    copies: [Lock<Option<Post>>; 2],
    /// The progress number of the last task that a reader found without a post, and when it did.
    first_seen: Lock<Option<(usize, Duration)>>,
}

#[derive(Clone)]
struct Post {
    task: Shown,
    thread: Thread,
    /// Tells which of the two copies is the later.
    serial: usize,
    next: Posting,
}

#[derive(Clone, Default)]
struct Shown {
    progress: usize,
    start: Duration,
    label: Option<Label>,
}

/// Whether the tasks after this one will have posts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Posting {
    EveryTask,
    Samples,
}

/// How far the wrapping number `to` is ahead of `from`.
fn lead(from: usize, to: usize) -> isize {
    to.wrapping_sub(from).cast_signed()
}

impl Boards {
    pub(super) fn new() -> Self {
        Self { by_seat: BySeat::new(), reader: Lock::new(()), has_reader: AtomicBool::new(false) }
    }

    /// The tasks of the `busy_seats`, each given with its progress number, longest first.
    pub(super) fn read<Seats: Iterator<Item = (SeatId, usize)>>(
        &self,
        busy_seats: impl FnOnce() -> Seats,
        clock: &dyn Platform,
    ) -> Vec<RunningTask> {
        self.has_reader.store(true, Relaxed);
        let busy: Vec<_> = {
            let _only_reader = self.reader.lock();
            let read = |(seat, progress)| {
                let board = self.by_seat.get(seat)?;
                Some((board, progress, board.latest()?))
            };
            busy_seats().filter_map(read).collect()
        };
        let now = clock.now();
        let mut tasks: Vec<_> = busy
            .into_iter()
            .filter_map(|(board, progress, post)| board.describe(progress, post, now))
            .collect();
        tasks.sort_by_key(|task| std::cmp::Reverse(task.elapsed));
        tasks
    }
}

impl Board {
    fn new() -> Self {
        Self {
            posts: Counter::new(),
            copies: [Lock::new(None), Lock::new(None)],
            first_seen: Lock::new(None),
        }
    }

    fn write(&self, task: Shown, thread: &Thread, next: Posting) {
        self.posts.increment_alone();
        let serial = self.posts.get() as usize;
        let free_copy = self.copies.iter().cycle().find_map(Lock::try_lock);
        let mut copy = free_copy.expect("a cycle has no end");
        let same_thread = copy.take().map(|old| old.thread).filter(|old| old.id() == thread.id());
        *copy = Some(Post { task, thread: same_thread.unwrap_or_else(|| thread.clone()), serial, next });
    }

    fn latest(&self) -> Option<Post> {
        let posts = self.copies.iter().filter_map(|copy| copy.lock().clone());
        posts.max_by(|a, b| lead(b.serial, a.serial).cmp(&0))
    }

    /// The task that the seat had at `progress`, or a later one, given the board's latest `post`.
    fn describe(&self, progress: usize, post: Post, now: Duration) -> Option<RunningTask> {
        let is_posted = lead(progress, post.task.progress) >= 0;
        let (label, start) = match post.next {
            _ if is_posted => (post.task.label, post.task.start),
            // The worker has taken the task, and has yet to start it.
            Posting::EveryTask => return None,
            Posting::Samples => {
                let mut first_seen = self.first_seen.lock();
                first_seen.take_if(|(seen, _)| *seen != progress);
                (None, first_seen.get_or_insert((progress, now)).1)
            }
        };
        let elapsed = now.saturating_sub(start);
        Some(RunningTask { label, elapsed, is_exact: is_posted, thread: post.thread })
    }
}

thread_local! {
    /// How many more plain tasks this worker runs before it posts one.
    static UNPOSTED: Cell<u32> = const { Cell::new(0) };
}

/// Counts a task that this worker is about to run, and returns whether to post it even if it is plain.
#[inline(always)]
pub(super) fn is_post_due() -> bool {
    let unposted = UNPOSTED.get();
    UNPOSTED.set(unposted.wrapping_sub(1));
    unposted == 0
}

/// What `is_post_due` answered for the task that this worker is about to run.
#[inline]
pub(super) fn was_post_due() -> bool {
    UNPOSTED.get() == u32::MAX
}

/// Has this worker post its next task, since a stream of tiny ones is over.
#[inline]
pub(super) fn post_next_task() {
    UNPOSTED.set(0);
}

/// What a worker keeps in order to post.
pub(super) struct Poster {
    seat: SeatId,
    thread: Thread,
    shown: RefCell<Shown>,
    /// How many posts in a row have come after tiny plain tasks.
    tiny_in_a_row: Cell<u32>,
}

impl Poster {
    /// Call on the thread of a new worker.
    pub(super) fn new(boards: &Boards, seat: SeatId) -> Self {
        boards.by_seat.provide(seat, Board::new);
        post_next_task();
        Self { seat, thread: thread::current(), shown: RefCell::default(), tiny_in_a_row: Cell::new(0) }
    }

    fn posting(&self) -> Posting {
        if self.tiny_in_a_row.get() < TINY_TASKS_BEFORE_SAMPLING {
            Posting::EveryTask
        } else {
            Posting::Samples
        }
    }

    /// Posts a task without notes that this worker starts from its loop, and decides when to post again.
    pub(super) fn post_plain(&self, boards: &Boards, progress: usize, label: Option<Label>, start: Duration) {
        let tasks = if self.posting() == Posting::Samples { UNPOSTED_TASKS + 1 } else { 1 };
        let interval = start.saturating_sub(self.shown.borrow().start);
        // A clock that has not moved says nothing of how long the tasks took.
        let were_tiny = !interval.is_zero() && interval < TINY_TASK * tasks;
        let may_sample = were_tiny && label.is_none() && !boards.has_reader.load(Relaxed);
        self.post_with(
            boards,
            progress,
            if may_sample { self.tiny_in_a_row.get().saturating_add(1) } else { 0 },
            label,
            start,
        );
    }

    /// Posts a task with notes. One that is nested is posted only if it has a label, and until the
    /// result is dropped.
    #[inline]
    pub(super) fn post_label(
        &self,
        boards: &Boards,
        progress: usize,
        label: Option<Label>,
        start: Duration,
        nesting: Nesting,
    ) -> impl Sized {
        if nesting == Nesting::Nested {
            return label.map(|label| self.post_nested(boards, progress, label, start));
        }
        self.post_with(boards, progress, 0, label, start);
        None
    }

    fn post_with(
        &self,
        boards: &Boards,
        progress: usize,
        tiny_in_a_row: u32,
        label: Option<Label>,
        start: Duration,
    ) {
        self.tiny_in_a_row.set(tiny_in_a_row);
        UNPOSTED.set(if self.posting() == Posting::Samples { UNPOSTED_TASKS } else { 0 });
        self.show(boards, Shown { progress, start, label });
    }

    /// Posts a task that runs inside another, and the outer one again when the result is dropped.
    fn post_nested(&self, boards: &Boards, progress: usize, label: Label, start: Duration) -> impl Sized {
        let outer = self.show(boards, Shown { progress, start, label: Some(label) });
        scopeguard::guard(outer, |outer| drop(self.show(boards, outer)))
    }

    /// Returns what was shown before.
    fn show(&self, boards: &Boards, task: Shown) -> Shown {
        if let Some(board) = boards.by_seat.get(self.seat) {
            board.write(task.clone(), &self.thread, self.posting());
        }
        self.shown.replace(task)
    }
}
