//! Waking on time for a timer.
//!
//! Linux may end a timed sleep late by the thread's *timer slack*, 50 µs by default, so as to serve
//! several with one interrupt. New threads and processes inherit the slack of the thread that starts
//! them, so a worker lowers its own only while it sleeps, and tasks never see the change.

/// Calls `sleep` with the least timer slack, and then gives the thread back the slack that it had.
///
/// That takes three system calls, so it is for the sleep until a timer is due and for no other.
#[inline]
pub(crate) fn without_timer_slack<R>(sleep: impl FnOnce() -> R) -> R {
    #[cfg(all(feature = "std", target_os = "linux", not(ctlpool_loom), not(miri)))]
    let _restore = {
        use core::num::NonZero;
        use rustix::thread::{current_timer_slack, set_current_timer_slack};

        const LEAST: NonZero<u64> = NonZero::<u64>::MIN;
        // A real-time thread has no slack. If a sandbox refuses a call, timers are only less prompt.
        let own = current_timer_slack().ok().and_then(NonZero::new).filter(|&own| own > LEAST);
        own.filter(|_| set_current_timer_slack(Some(LEAST)).is_ok())
            .map(|own| scopeguard::guard(own, |own| _ = set_current_timer_slack(Some(own))))
    };
    sleep()
}
