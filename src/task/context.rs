//! Carrying thread-local state, such as a request's id or a tracing span, from a submitter to its task.
//!
//! A pool has a list of *carriers*, each a pair of functions. At a submission each captures a value,
//! and the values together are the task's [`Context`]. Around the task each value is entered. All of
//! that is user code, and a panic in it goes to the pool's hook and costs the task only that value.

use std::sync::Arc;

use super::{PanicHook, contain};

/// The values that were captured for a task. Cloning it never allocates.
#[derive(Clone, Default)]
pub(crate) struct Context(Option<Arc<dyn Captured>>);

/// A value, and a link to those that were captured before it.
trait Captured: Send + Sync {
    /// The address of its carrier, which it keeps alive.
    fn carrier(&self) -> *const ();

    fn earlier(&self) -> &Context;

    fn enter(&self, run: &mut dyn FnMut());
}

impl Context {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Calls `run` with every value entered. The earliest is entered last, so it has the last word.
    #[inline]
    pub(crate) fn enter<R>(&self, run: impl FnOnce() -> R) -> R {
        if self.is_empty() {
            return run();
        }
        let (mut run, mut result) = (Some(run), None);
        self.enter_each(&mut || result = run.take().map(|run| run()));
        result.expect("a context runs its task whatever its carriers do")
    }

    fn enter_each(&self, run: &mut dyn FnMut()) {
        match &self.0 {
            Some(value) => value.enter(&mut || value.earlier().enter_each(run)),
            None => run(),
        }
    }

    fn has_value_of<T>(&self, carrier: &T) -> bool {
        std::iter::successors(self.0.as_deref(), |value| value.earlier().0.as_deref())
            .any(|value| std::ptr::addr_eq(value.carrier(), carrier))
    }
}

trait Carrier: Send + Sync {
    /// Adds a value to `context`, unless there is none to carry or it has one of this carrier.
    fn capture(&self, context: &mut Context);
}

struct Functions<Capture, Enter> {
    capture: Capture,
    enter: Enter,
    on_panic: Option<PanicHook>,
}

impl<Capture, Enter, C, Guard> Carrier for Arc<Functions<Capture, Enter>>
where
    Capture: Fn() -> Option<C> + Send + Sync + 'static,
    Enter: Fn(&C) -> Guard + Send + Sync + 'static,
    C: Send + Sync + 'static,
{
    fn capture(&self, context: &mut Context) {
        if !context.has_value_of(&**self)
            && let Some(value @ Some(_)) = contain(self.on_panic.as_ref(), &self.capture)
        {
            let earlier = std::mem::take(context);
            context.0 = Some(Arc::new(Value { value, functions: Arc::clone(self), earlier }));
        }
    }
}

struct Value<C, Capture, Enter> {
    /// Taken only to be dropped.
    value: Option<C>,
    functions: Arc<Functions<Capture, Enter>>,
    earlier: Context,
}

impl<Capture, Enter, C, Guard> Captured for Value<C, Capture, Enter>
where
    Capture: Send + Sync,
    Enter: Fn(&C) -> Guard + Send + Sync,
    C: Send + Sync,
{
    fn carrier(&self) -> *const () {
        Arc::as_ptr(&self.functions).cast()
    }

    fn earlier(&self) -> &Context {
        &self.earlier
    }

    fn enter(&self, run: &mut dyn FnMut()) {
        let on_panic = self.functions.on_panic.as_ref();
        let guard = contain(on_panic, || self.value.as_ref().map(&self.functions.enter));
        let _leave = scopeguard::guard(guard, |guard| _ = contain(on_panic, || drop(guard)));
        run();
    }
}

impl<C, Capture, Enter> Drop for Value<C, Capture, Enter> {
    fn drop(&mut self) {
        contain(self.functions.on_panic.as_ref(), || drop(self.value.take()));
    }
}

/// A carrier as a builder has it, before the pool's panic hook is known.
pub(crate) struct CarrierPlan(Box<MakeCarrier>);

type MakeCarrier = dyn FnOnce(Option<PanicHook>) -> Box<dyn Carrier> + Send + Sync;

impl CarrierPlan {
    pub(crate) fn new<C: Send + Sync + 'static, Guard>(
        capture: impl Fn() -> Option<C> + Send + Sync + 'static,
        enter: impl Fn(&C) -> Guard + Send + Sync + 'static,
    ) -> Self {
        Self(Box::new(|on_panic| Box::new(Arc::new(Functions { capture, enter, on_panic }))))
    }

    #[cfg(feature = "tracing")]
    fn of_spans() -> Self {
        let capture = || Some(tracing::Span::current()).filter(|span| !span.is_none());
        Self::new(capture, |span: &tracing::Span| span.clone().entered())
    }
}

/// The carriers of a pool.
pub(crate) struct Carriers {
    /// Those that the builder was given, in its order.
    given: Box<[Box<dyn Carrier>]>,
    #[cfg(feature = "tracing")]
    spans: Box<dyn Carrier>,
}

impl Carriers {
    pub(crate) fn new(plans: Vec<CarrierPlan>, on_panic: Option<&PanicHook>) -> Self {
        let make = |plan: CarrierPlan| plan.0(on_panic.cloned());
        Self {
            given: plans.into_iter().map(make).collect(),
            #[cfg(feature = "tracing")]
            spans: make(CarrierPlan::of_spans()),
        }
    }

    /// The context of a task that is submitted on this thread.
    #[inline]
    pub(crate) fn capture(&self) -> Context {
        let mut context = Context::default();
        self.add_to(&mut context);
        context
    }

    /// Completes the context of a task that may have been submitted before. What it has stays.
    #[inline]
    pub(crate) fn add_to(&self, context: &mut Context) {
        self.add_given_to(context);
        #[cfg(feature = "tracing")]
        self.spans.capture(context);
    }

    /// As `capture`, but without the tracing span, which a series would keep open for ever.
    pub(crate) fn capture_for_series(&self) -> Context {
        let mut context = Context::default();
        self.add_given_to(&mut context);
        context
    }

    #[inline]
    fn add_given_to(&self, context: &mut Context) {
        // The one that is captured last is entered first.
        self.given.iter().rev().for_each(|carrier| carrier.capture(context));
    }
}
