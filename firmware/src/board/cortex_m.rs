//! One Cortex-M core: it sleeps in `wfe`, and SysTick is its clock.

use core::time::Duration;

use cortex_m::peripheral::{SCB, SYST, syst::SystClkSource};
use ctlpool::{Platform, WaitWord};
use portable_atomic::{AtomicU32, Ordering::Relaxed};

pub use cortex_m_rt::entry;

/// The MPS2's Cortex-M3, or the micro:bit's Cortex-M0.
const CORE_HZ: u32 = if cfg!(target_has_atomic = "ptr") { 25_000_000 } else { 16_000_000 };
const MOST_CYCLES: u32 = 0xff_ffff;
const TICK_HZ: u32 = 2_500;
const NANOS_PER_SECOND: u32 = 1_000_000_000;

static SECONDS: AtomicU32 = AtomicU32::new(0);
static NANOS: AtomicU32 = AtomicU32::new(0);

pub struct Board;

impl Platform for Board {
    fn now(&self) -> Duration {
        cortex_m::interrupt::free(|_| Duration::new(SECONDS.load(Relaxed).into(), NANOS.load(Relaxed)))
    }

    /// A `sev` after the load is remembered, and ends the `wfe` at once. Each tick ends it too,
    /// which takes care of the deadline.
    fn wait(&self, word: &WaitWord, expected: u32, _deadline: Option<Duration>) {
        if word.load() == expected {
            cortex_m::asm::wfe();
        }
    }

    fn wake_all(&self, _word: &WaitWord) {
        // Another core must see the new word by the time that the event wakes it.
        cortex_m::asm::dsb();
        cortex_m::asm::sev();
    }
}

fn start_systick(reload: u32) -> SYST {
    // SAFETY: nothing else in these images uses SysTick.
    let mut systick = unsafe { cortex_m::Peripherals::steal() }.SYST;
    systick.disable_counter();
    systick.set_clock_source(SystClkSource::Core);
    systick.set_reload(reload);
    systick.clear_current();
    systick.enable_counter();
    systick
}

/// Starts the SysTick interrupt, whose handler must call [`tick`].
pub fn start_clock() {
    interrupt_every(CORE_HZ / TICK_HZ);
}

/// Raises the SysTick interrupt every so many cycles, at least 2, from now.
pub fn interrupt_every(cycles: u32) {
    start_systick(cycles - 1).enable_interrupt();
}

pub fn stop_interrupts() {
    start_systick(MOST_CYCLES).disable_interrupt();
    SCB::clear_pendst();
}

pub fn tick() {
    let nanos = NANOS.load(Relaxed) + NANOS_PER_SECOND / TICK_HZ;
    NANOS.store(nanos % NANOS_PER_SECOND, Relaxed);
    SECONDS.add(nanos / NANOS_PER_SECOND, Relaxed);
}

/// Returns a reader of the nanoseconds since this call, good for half a second.
pub fn stopwatch() -> impl Fn() -> u32 {
    start_systick(MOST_CYCLES);
    while SYST::get_current() == 0 {}
    || (MOST_CYCLES - SYST::get_current()) * (2 * NANOS_PER_SECOND / CORE_HZ) / 2
}
