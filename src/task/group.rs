//! Tasks that borrow from a stack frame, and the count that keeps the frame alive.
//!
//! A *group* is what a scope shares with its tasks, the *members*. A member is counted from when
//! it is made until it has run. One that the pool drops unrun becomes an *orphan*, which the scope's
//! own thread runs. One that is leaked keeps that thread waiting, so no member outlives the frame.
//!
//! A worker that waits for a group runs the group's members, and those of the scopes that they open
//! in turn. It finds them in three ways:
//!
//! - Those that it spawned itself are on top of its own deque.
//! - Those that other threads spawned may be in any queue, so the group keeps a handle to each.
//! - Those of a nested scope are in the deque of the worker that opened it. That worker enters itself
//!   as a *thief* in the enclosing groups, and wakes their waiters when it spawns.
//!
//! A `join` is a group of one member, its *fork*, which the worker usually takes back before anybody
//! else has seen the group. So making and dropping a group must stay cheap.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::VecDeque;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};
use std::task::{Poll, Waker};

use crossbeam_utils::CachePadded;

use super::erased::Scoped;
use super::error::Payload;
use super::interrupt::{self, Watch};
use super::{Carriers, Context, Hold, Home, Label, Task, TaskHandle, block_on};
use crate::sync::{AcqRel, Acquire, AtomicBool, AtomicUsize, Lock, Relaxed, Release, SeqCst, fence};
use crate::tuning::MOST_HELPERS_WOKEN;

/// In the count: the waiter has left a waker. The last member clears this once it has that waker.
const HAS_WAKER: usize = 1;
const MEMBER: usize = 2;

const WORD_BITS: usize = usize::BITS as usize;
/// Thieves are a set of bits. A worker beyond these is not helped, except by free workers.
const THIEF_WORDS: usize = if cfg!(ctlpool_loom) { 1 } else { 256 / WORD_BITS };

/// The worker that opened a scope on its own pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Owner {
    /// Only compared.
    pub(crate) pool: usize,
    /// The index of its local queue.
    pub(crate) queue: usize,
}

/// How the members of a group get into the pool.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Members {
    /// As any task does, with a queue place each.
    Admitted,
    /// The only one is the second closure of a `join`, which lies in its worker's deque without a place.
    Fork,
}

pub(crate) struct Group {
    unfinished: CachePadded<AtomicUsize>,
    members: Members,
    owner: Option<Owner>,
    /// The group of the task that made this one. It outlives this one.
    parent: *const Group,
    /// The nearest enclosing group of another worker of the same pool, which can help with this one.
    helper: *const Group,
    /// The task that the members belong to, and the pool that it runs in. They outlive the group.
    task: Option<NonNull<Hold>>,
    watch: Option<NonNull<Watch>>,
    pool: Option<NonNull<dyn Home>>,
    /// What each member enters.
    context: Context,
    /// The local queues of the workers that have a scope open inside a member.
    thieves: [AtomicUsize; THIEF_WORDS],
    /// The waiter is about to sleep, and is to be woken for a task that it could run.
    wants_work: AtomicBool,
    /// Whether the lists have an orphan or a handle. Written under their lock.
    has_listed_work: AtomicBool,
    /// Set before the count of the member that panicked is released.
    has_panic: AtomicBool,
    /// Most groups never need them, and `None` costs one store.
    lists: Lock<Option<Lists>>,
}

#[derive(Default)]
struct Lists {
    orphans: Vec<Task>,
    /// Of members that other threads spawned, oldest first. Some may have started.
    handles: VecDeque<TaskHandle<()>>,
    /// The number of handles at which the finished ones are next dropped.
    prune_at: usize,
    panics: Vec<Payload>,
    waker: Option<Waker>,
}

/// Work that was left with a group for its waiter.
pub(crate) enum Listed {
    Orphan(Task),
    /// A member that may still be queued.
    Handle(TaskHandle<()>),
}

// SAFETY: the pointers are only read through, and all that they point to is `Sync`.
unsafe impl Sync for Group {}

thread_local! {
    static CURRENT: Cell<*const Group> = const { Cell::new(ptr::null()) };
}

/// Calls `use_pool` with the pool of the task that the running member belongs to, if there is one.
pub(crate) fn with_inherited_pool<R>(use_pool: impl FnOnce(Option<&dyn Home>) -> R) -> R {
    // SAFETY: a group is current only inside `enter`, and its pool outlives it.
    use_pool(unsafe { CURRENT.get().as_ref().and_then(|group| Some(group.pool?.as_ref())) })
}

impl Group {
    /// A group for the running task, whose worker belongs to `pool`.
    ///
    /// # Safety
    ///
    /// The group must be dropped before the caller returns, and `pool` must outlive it.
    #[inline(always)]
    pub(crate) unsafe fn new(owner: Option<Owner>, pool: Option<&(dyn Home + 'static)>) -> Self {
        // SAFETY: a group is current only inside `enter`.
        unsafe { Self::within(CURRENT.get().as_ref(), owner, pool) }
    }

    /// # Safety
    ///
    /// As for `new`, and `parent` must outlive the group too.
    #[inline(always)]
    pub(crate) unsafe fn within(
        parent: Option<&Self>,
        owner: Option<Owner>,
        pool: Option<&(dyn Home + 'static)>,
    ) -> Self {
        let helper = match (parent, parent.and_then(|parent| parent.owner).zip(owner)) {
            (Some(parent), Some((theirs, ours))) if theirs == ours => parent.helper,
            (Some(parent), Some((theirs, ours))) if theirs.pool == ours.pool => parent,
            _ => ptr::null(),
        };
        Self {
            unfinished: CachePadded::new(AtomicUsize::new(0)),
            members: Members::Admitted,
            owner,
            parent: parent.map_or(ptr::null(), ptr::from_ref),
            helper,
            task: interrupt::with_running(|task| task.map(NonNull::from)),
            watch: interrupt::with_watch(|watch| watch.map(NonNull::from)),
            pool: parent.and_then(|parent| parent.pool).or(pool.map(NonNull::from)),
            context: Context::default(),
            thieves: std::array::from_fn(|_| AtomicUsize::new(0)),
            wants_work: AtomicBool::new(false),
            has_listed_work: AtomicBool::new(false),
            has_panic: AtomicBool::new(false),
            lists: Lock::new(None),
        }
    }

    /// Has each member enter `context`.
    #[inline]
    pub(crate) fn carrying(mut self, context: Context) -> Self {
        self.context = context;
        self
    }

    /// As `carrying`, without moving the group.
    #[inline]
    pub(crate) fn capture_context(&mut self, carriers: &Carriers) {
        carriers.add_to(&mut self.context);
    }

    /// Makes a member.
    ///
    /// # Safety
    ///
    /// The group must stay where it is, and all that `closure` borrows must live, until the group
    /// has been seen to be finished after this call.
    #[inline]
    pub(crate) unsafe fn member<F: FnOnce() + Send>(&self, closure: F) -> Task {
        self.unfinished.fetch_add(MEMBER, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { Task::from_member(Member { group: self, closure: MaybeUninit::new(closure) }) }
    }

    /// Makes the only member of a new group. If the owner takes it back, it may forget it.
    ///
    /// # Safety
    ///
    /// As for `member`, unless the task has been forgotten.
    #[inline]
    pub(crate) unsafe fn fork<F: FnOnce() + Send>(&mut self, closure: F) -> (&Self, Task) {
        (self.members, *self.unfinished) = (Members::Fork, AtomicUsize::new(MEMBER));
        let group = &*self;
        // SAFETY: the caller's promise.
        (group, unsafe { Task::from_member(Member { group, closure: MaybeUninit::new(closure) }) })
    }

    fn with_lists<R>(&self, use_lists: impl FnOnce(&mut Lists) -> R) -> R {
        use_lists(self.lists.lock().get_or_insert_default())
    }

    /// Acquires the effects of every member, from `release`.
    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.unfinished.load(Acquire) == 0
    }

    /// Whether this group cannot finish before `task` has run.
    #[inline]
    pub(crate) fn waits_for(&self, task: &Task) -> bool {
        let mut group = task.group().unwrap_or(ptr::null());
        while !ptr::eq(group, self) && !group.is_null() {
            // SAFETY: a member keeps its group alive, and a group its parent.
            group = unsafe { (*group).parent };
        }
        !group.is_null()
    }

    /// Runs `code` as a part of this group and of the task that made it, keeping its panic.
    #[inline]
    pub(crate) fn enter<R>(&self, code: impl FnOnce() -> R) -> Option<R> {
        // Loom's threads share the real thread's locals.
        let outer = CURRENT.replace(if cfg!(ctlpool_loom) { ptr::null() } else { self });
        // SAFETY: the task made the group, and so outlives it.
        let task = self.task.map(|task| unsafe { task.as_ref() });
        let code = || interrupt::while_watched(self.watch(), code);
        let outcome = catch_unwind(AssertUnwindSafe(|| interrupt::while_running(task, code)));
        CURRENT.set(outer);
        outcome.map_err(|payload| self.keep_panic(payload)).ok()
    }

    #[inline]
    fn watch(&self) -> Option<&Watch> {
        // SAFETY: the watched task made the group, and so outlives it.
        self.watch.map(|watch| unsafe { watch.as_ref() })
    }

    #[cold]
    pub(crate) fn keep_panic(&self, payload: Payload) {
        self.with_lists(|lists| lists.panics.push(payload));
        self.has_panic.store(true, Relaxed);
    }

    /// The first panic and the later ones, for one call once the group is finished.
    #[inline]
    pub(crate) fn take_panics(&self) -> Option<(Payload, Vec<Payload>)> {
        self.has_panic.load(Relaxed).then(|| {
            let mut panics = self.with_lists(|lists| std::mem::take(&mut lists.panics));
            (panics.remove(0), panics)
        })
    }

    /// For the waiter, which must pass the same waker each time. Unless the group is finished, the
    /// waker is woken when it is, or when there is new work. The caller then looks for old work.
    pub(crate) fn poll_finished(&self, waker: &Waker) -> Poll<()> {
        self.with_lists(|lists| _ = lists.waker.get_or_insert_with(|| waker.clone()));
        self.wants_work.store(true, Release);
        let with_waker = |count| (count != 0).then_some(count | HAS_WAKER);
        let is_finished = self.unfinished.fetch_update(AcqRel, Acquire, with_waker).is_err();
        // Its partner is the barrier that comes before `wake_for_work`.
        fence(SeqCst);
        if is_finished { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Waits for a group that has no owner, and so is left no work but its orphans.
    pub(crate) fn wait_and_run_orphans(&self) {
        block_on(None, |waker| {
            while self.poll_finished(waker).is_pending() {
                let Some(Listed::Orphan(orphan)) = self.take_listed() else { return Poll::Pending };
                orphan.run();
            }
            Poll::Ready(())
        });
    }

    /// Call after making work available and passing a full barrier.
    #[inline]
    fn wake_for_work(&self) {
        if self.wants_work.load(Relaxed) && self.wants_work.swap(false, Acquire) {
            self.waker().into_iter().for_each(Waker::wake);
        }
    }

    #[cold]
    fn waker(&self) -> Option<Waker> {
        self.with_lists(|lists| lists.waker.clone())
    }

    /// Leaves work with the group, and wakes its waiter for it.
    pub(crate) fn list(&self, work: Listed) {
        self.with_lists(|lists| {
            match work {
                Listed::Orphan(task) => lists.orphans.push(task),
                Listed::Handle(handle) => lists.handles.push_back(handle),
            }
            if lists.handles.len() > lists.prune_at {
                lists.handles.retain(|handle| !handle.is_finished());
                lists.prune_at = 2 * lists.handles.len();
            }
            self.has_listed_work.store(true, Release);
        });
        fence(SeqCst);
        self.wake_for_work();
    }

    /// For the waiter. The newest handle comes first, so that a recursion goes depth first.
    #[inline]
    pub(crate) fn take_listed(&self) -> Option<Listed> {
        if !self.has_listed_work.load(Acquire) {
            return None;
        }
        self.with_lists(|lists| {
            let work = lists
                .orphans
                .pop()
                .map(Listed::Orphan)
                .or_else(|| lists.handles.pop_back().map(Listed::Handle));
            self.has_listed_work.store(work.is_some(), Relaxed);
            work
        })
    }

    /// The enclosing groups whose workers can help with this one, innermost first.
    #[inline]
    fn helpers(&self) -> impl Iterator<Item = &Self> {
        // SAFETY: enclosing groups outlive this one.
        std::iter::successors(unsafe { self.helper.as_ref() }, |group| unsafe { group.helper.as_ref() })
    }

    /// Tells those workers of a new member in the owner's deque. Call after a full barrier.
    ///
    /// Only the nearest are told. No task depends on that, since the owner runs what nobody steals.
    #[inline]
    pub(crate) fn wake_helpers(&self) {
        self.helpers().take(MOST_HELPERS_WOKEN).for_each(Self::wake_for_work);
    }

    /// Lets those workers find the owner's deque, for as long as the result lives.
    #[inline]
    pub(crate) fn enter_as_thief(&self) -> impl Sized {
        let queue = self.owner.map_or(usize::MAX, |owner| owner.queue);
        let (word, bit) = (queue / WORD_BITS, 1 << (queue % WORD_BITS));
        let words = move || self.helpers().map_while(move |group| group.thieves.get(word));
        // Where the bit is set already, an outer scope of this worker has set it, from there on.
        let is_new =
            |word: &&AtomicUsize| word.load(Relaxed) & bit == 0 && word.fetch_or(bit, Relaxed) & bit == 0;
        scopeguard::guard(words().take_while(is_new).count(), move |entered| {
            words().take(entered).for_each(|word| _ = word.fetch_and(!bit, Relaxed));
        })
    }

    /// The indexes of the local queues that may have tasks of scopes nested in this one.
    pub(crate) fn thieves(&self) -> impl Iterator<Item = usize> {
        self.thieves.iter().enumerate().flat_map(|(index, word)| {
            let without_lowest = |&bits: &usize| Some(bits & bits.wrapping_sub(1));
            std::iter::successors(Some(word.load(Relaxed)), without_lowest)
                .take_while(|&bits| bits != 0)
                .map(move |bits| index * WORD_BITS + bits.trailing_zeros() as usize)
        })
    }

    /// Takes one off the count, after which the group may be gone.
    ///
    /// # Safety
    ///
    /// The caller has a count of `group`.
    #[inline]
    unsafe fn release(group: *const Self) {
        // SAFETY: the caller's count keeps the group alive up to here.
        if unsafe { &(*group).unfinished }.fetch_sub(MEMBER, AcqRel) == MEMBER + HAS_WAKER {
            // SAFETY: the group is not finished until the flag is cleared, which is our last use of it.
            let waker = unsafe {
                let waker = (*group).waker();
                (*group).unfinished.swap(0, Release);
                waker
            };
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

/// Stands for the only member of a `join`, which stays in that call's frame. Moving a word through a deque
/// is much faster than moving a task.
pub(crate) struct Fork(NonNull<Task>);

// SAFETY: it owns the task, which is `Send`.
unsafe impl Send for Fork {}

impl Fork {
    /// # Safety
    ///
    /// Nothing else may use or drop `task` from here on, and it must stay where it is until it has been
    /// taken or the fork has been dropped.
    #[inline(always)]
    pub(crate) unsafe fn new(task: NonNull<Task>) -> Self {
        Self(task)
    }

    #[inline(always)]
    pub(crate) fn is(&self, task: NonNull<Task>) -> bool {
        self.0 == task
    }

    pub(crate) fn into_task(self) -> Task {
        // SAFETY: the promise of `new`.
        unsafe { self.0.read() }
    }
}

impl Task {
    /// The group of a scoped task.
    #[inline]
    pub(super) fn group(&self) -> Option<*const Group> {
        self.erased_group().map(<*const ()>::cast)
    }

    /// Whether this is the second closure of a `join`, which holds no queue place.
    pub(crate) fn is_fork(&self) -> bool {
        // SAFETY: a member keeps its group alive.
        self.group().is_some_and(|group| unsafe { (*group).members } == Members::Fork)
    }

    /// Calls `use_both` with a member and its group, which stays unfinished even if the member runs.
    pub(crate) fn with_its_group(self, use_both: impl FnOnce(Self, &Group)) {
        let group = self.group().expect("the task is a member");
        // SAFETY: the member keeps its group alive until we have a count of our own.
        unsafe { &(*group).unfinished }.fetch_add(MEMBER, Relaxed);
        // SAFETY: this gives up that count, after our last use of the group.
        let _release = scopeguard::guard((), |()| unsafe { Group::release(group) });
        // SAFETY: our count keeps the group alive.
        use_both(self, unsafe { &*group });
    }

    /// For a member, the label of the task that made its group.
    pub(crate) fn inherited_label(&self) -> Option<Label> {
        // SAFETY: a member keeps its group alive.
        unsafe { &*self.group()? }.watch()?.label.clone()
    }
}

/// A closure with a count of its group. `MaybeUninit` lets its borrows end while `run` still runs.
struct Member<F: FnOnce() + Send> {
    group: *const Group,
    closure: MaybeUninit<F>,
}

// SAFETY: the closure is `Send` and the group is `Sync`.
unsafe impl<F: FnOnce() + Send> Send for Member<F> {}

impl<F: FnOnce() + Send> Scoped for Member<F> {
    fn group(&self) -> *const () {
        self.group.cast()
    }

    #[inline]
    fn run(self) {
        let this = ManuallyDrop::new(self);
        // SAFETY: our count keeps the group alive, and the closure is read once.
        unsafe {
            let group = &*this.group;
            group.enter(|| group.context.enter(this.closure.assume_init_read()));
            Group::release(this.group);
        }
    }
}

impl<F: FnOnce() + Send> Drop for Member<F> {
    fn drop(&mut self) {
        // SAFETY: our count keeps the group alive until the end, and the new member takes over the
        // closure under the same promise.
        unsafe {
            let group = &*self.group;
            group.list(Listed::Orphan(group.member(self.closure.assume_init_read())));
            Group::release(self.group);
        }
    }
}
