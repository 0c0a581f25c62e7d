//! The traits that programs rely on. Most are derived by the compiler from private fields, so a
//! change inside the crate could take one away unnoticed. These checks are made while compiling.

use std::error::Error;
use std::fmt::Debug;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};

use ctlpool::*;

macro_rules! assert_bounds {
    ([$($bounds:tt)*] $($type:ty),* $(,)?) => {
        const _: () = {
            const fn check<T: $($bounds)*>() {}
            $(check::<$type>();)*
        };
    };
}

assert_bounds!([Send + Sync + Debug + UnwindSafe + RefUnwindSafe] ThreadPool, ScheduledPool);
assert_bounds!([Send + Sync + Debug + Clone + UnwindSafe + RefUnwindSafe]
    PoolHandle, ScheduledHandle, Keyed<u8>, Stateful<std::rc::Rc<u8>>);
assert_bounds!([Send + Sync + Debug + Clone]
    Policy, Queue, Stats, Histograms, RunningTask, ManualClock, Options<'_>, KeyedOptions<'_, u8>,
    StatefulOptions<'_, u8>);
assert_bounds!([Send + Sync + Debug + Default] Builder, ScheduledBuilder, InlineExecutor, ManualExecutor);
assert_bounds!([Send + Sync + Debug] Task, &Scope<'_, '_>, ScopedHandle<'_, u8>, Completions<u8>);
assert_bounds!([Send + Debug] Worker, Map<'_, std::ops::Range<u8>, u8>, current::OnCancel);
assert_bounds!([Send + Sync + Debug + Unpin + Future] TaskHandle<u8>, CancelOnDrop<u8>, PeriodicHandle, Terminated);
assert_bounds!([Send + Debug + Unpin + Future] Admission<'_, TaskHandle<u8>>, Drain);
assert_bounds!([Send + Sync + Error + 'static] BuildError, Rejected, JoinError, ScheduleError, InvokeError<String>);
assert_bounds!([Copy + Debug + Eq + Hash] Reason, RunState, Growth, MissedTicks, AfterPanic);
