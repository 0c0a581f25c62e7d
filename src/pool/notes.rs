//! Giving a task its notes when it is submitted, and acting on them when it runs.

use std::time::Duration;

use super::context::with_worker;
use super::hooks::Nesting;
use super::host::Hosted;
use super::{PoolHandle, TaskInfo};
use crate::engine::Ending;
use crate::queue::Rank;
use crate::task::interrupt::{self, Watch};
use crate::task::{Label, Notes, Receipt, Task, TimeLimit};

/// The options of a submission that make its task carry notes.
#[derive(Clone, Debug)]
pub(super) struct Marks {
    pub(super) label: Option<Label>,
    pub(super) start_deadline: Option<Duration>,
    pub(super) time_limit: Option<Duration>,
}

impl Marks {
    pub(super) const NONE: Self = Self { label: None, start_deadline: None, time_limit: None };

    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.label.is_none() && self.start_deadline.is_none() && self.time_limit.is_none()
    }
}

impl PoolHandle {
    /// Attaches notes to a new task, if anything needs them.
    #[inline(always)]
    pub(super) fn annotate(&self, task: &mut Task, rank: &Rank, marks: &Marks) {
        // Only capturing shows whether there is a span.
        if !marks.is_empty() || self.shared.host.notes_every_task || cfg!(feature = "tracing") {
            self.attach_new_notes(task, rank, marks);
        }
    }

    #[inline(never)]
    #[cfg_attr(not(feature = "tracing"), cold)]
    fn attach_new_notes(&self, task: &mut Task, rank: &Rank, marks: &Marks) {
        self.attach_notes(task, rank, marks, Notes::default());
    }

    /// As `annotate`, and keeps the label, time limit and context of the task's `earlier` notes.
    #[inline(always)]
    pub(super) fn attach_notes(&self, task: &mut Task, rank: &Rank, marks: &Marks, earlier: Notes) {
        let host = &self.shared.host;
        let label = marks.label.clone().or(earlier.label);
        let time_limit = marks.time_limit.or(earlier.time_limit);
        let start_deadline = marks.start_deadline.or(host.start_deadline);
        let mut context = earlier.context;
        host.carriers.add_to(&mut context);
        let has_limit = time_limit.or(start_deadline).is_some();
        if host.notes_every_task || has_limit || label.is_some() || !context.is_empty() {
            let since = rank.due().unwrap_or_else(|| host.platform.now());
            let deadline = start_deadline.map(|limit| since.saturating_add(limit));
            host.wrap(task, Notes { label, since, deadline, time_limit, context });
        }
    }
}

impl Hosted {
    /// Allocates, while the pool is built, what every task is going to need.
    pub(super) fn prepare_for_notes(&self) {
        if self.notes_every_task {
            self.note_stock.get();
        }
        if self.start_deadline.is_some() {
            self.store.prepare_for_deadlines();
        }
    }

    #[inline]
    pub(super) fn wrap(&self, task: &mut Task, notes: Notes) {
        let mut noted = task.take().with_notes(notes, self.note_stock.get());
        task.fill_from(&mut noted);
    }

    /// Runs a task from a worker's loop, after posting it for `running()`.
    #[inline(never)]
    pub(super) fn post_and_run(&self, task: &mut Task) -> (Ending, Option<Receipt>) {
        if task.is_future() {
            return self.run_step(task.take(), Nesting::TopLevel);
        } else if task.has_notes() {
            return self.run_noted(task.take(), Nesting::TopLevel);
        }
        let start = self.platform.now();
        with_worker(|worker| worker.map(|worker| worker.post_plain(task.inherited_label(), start)));
        self.hooks.run(task, Nesting::TopLevel.into())
    }

    /// Runs a task that has notes on a worker, unless it has waited past its start deadline.
    #[inline(never)]
    pub(super) fn run_noted(&self, task: Task, nesting: Nesting) -> (Ending, Option<Receipt>) {
        let (notes, mut task) = task.split_notes();
        let (notes, start) = (notes.unwrap_or_default(), self.platform.now());
        with_worker(|worker| {
            let _nested_post = worker.map(|worker| worker.post_label(notes.label.clone(), start, nesting));
            if notes.deadline.is_some_and(|deadline| start > deadline) {
                return self.expire(task, &notes, start);
            }
            let wait = start.saturating_sub(notes.since);
            let ended = notes.context.enter(|| {
                let watch = Watch {
                    label: notes.label,
                    limit: self.start_time_limit(notes.time_limit, start),
                    ..Watch::default()
                };
                let info = TaskInfo::noted(watch.label.as_ref(), wait, nesting);
                let end_limit = || watch.limit.as_ref().is_some_and(TimeLimit::finish);
                interrupt::while_watched(Some(&watch), || self.hooks.run_limited(&mut task, info, end_limit))
            });
            if let Some((recorders, worker)) = self.hooks.recorders.as_ref().zip(worker)
                && ended.0 != Ending::Skipped
            {
                recorders.record_wait(worker.seat, wait);
                recorders.record_run(worker.seat, self.platform.now().saturating_sub(start));
            }
            ended
        })
    }

    /// Runs a task that has notes on its submitter's thread, without the hooks. It may unwind.
    #[cold]
    pub(super) fn run_noted_on_caller(&self, task: Task) {
        let (notes, task) = task.split_notes();
        let Notes { label, time_limit, context, .. } = notes.unwrap_or_default();
        let Some(limit) = self.start_time_limit(time_limit, self.platform.now()) else {
            // Like a task without notes, it is a part of whichever task the caller is in.
            return context.enter(|| task.run());
        };
        let watch = Watch { label, limit: Some(limit), ..Watch::default() };
        context.enter(|| interrupt::while_watched(Some(&watch), || task.run()));
    }

    /// Ends a task that a submitter has taken out of the queue, because it was overdue at `now`.
    pub(super) fn end_overdue(&self, task: Task, now: Duration) -> (Ending, Option<Receipt>) {
        let (notes, task) = task.split_notes();
        self.expire(task, &notes.unwrap_or_default(), now)
    }

    #[cold]
    fn expire(&self, task: Task, notes: &Notes, now: Duration) -> (Ending, Option<Receipt>) {
        let ended = notes.context.enter(|| self.hooks.expire(task));
        if let Some(recorders) = self.hooks.recorders.as_ref().filter(|_| ended.0 != Ending::Skipped) {
            recorders.record_expiry(now.saturating_sub(notes.since));
        }
        ended
    }
}
