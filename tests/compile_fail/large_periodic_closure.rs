//! Refused with: the limit is 48 bytes, aligned to at most 8

mod support;
use support::*;

static POOL: StaticPool<Inert, Timers<1>> = StaticPool::new(Inert);

pub fn submit(frame: [u8; 24 + EXCESS]) {
    POOL.schedule_at_fixed_rate(Duration::ZERO, Duration::MAX, move || {
        core::hint::black_box(frame);
        core::ops::ControlFlow::Continue(())
    });
}
