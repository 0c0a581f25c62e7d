//! The four harts of QEMU's `virt` machine: they sleep in `wfi`, and wake one another with the
//! CLINT's software interrupts. Interrupts stay masked, since a pending one is enough to end `wfi`.

use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use core::time::Duration;

use ctlpool::{Platform, WaitWord};
use riscv::asm::{fence, wfi};
use riscv::register::{mhartid, mie, time};

pub use riscv_rt::entry;

pub const HARTS: usize = 4;

const SOFTWARE_INTERRUPTS: *mut u32 = 0x0200_0000 as _;
const ALARMS: *mut [u32; 2] = 0x0200_4000 as _;
const NANOS_PER_TICK: u64 = 100;

/// The address of the word that each hart waits on, or 0.
static WAITS_ON: [AtomicUsize; HARTS] = [const { AtomicUsize::new(0) }; HARTS];
/// How often each hart has gone to sleep.
pub static SLEEPS: [AtomicU32; HARTS] = [const { AtomicU32::new(0) }; HARTS];

pub struct Board;

impl Platform for Board {
    fn now(&self) -> Duration {
        Duration::from_nanos(time::read64() * NANOS_PER_TICK)
    }

    fn wait(&self, word: &WaitWord, expected: u32, deadline: Option<Duration>) {
        let hart = hart();
        set_alarm(hart, deadline);
        WAITS_ON[hart].store(address(word), Relaxed);
        // With the fence in `wake_all`: either we see the new word, or the waker sees us waiting.
        fence();
        if word.load() == expected {
            SLEEPS[hart].fetch_add(1, Relaxed);
            wfi();
        }
        WAITS_ON[hart].store(0, Relaxed);
        set_software_interrupt(hart, false);
    }

    fn wake_all(&self, word: &WaitWord) {
        fence();
        for (hart, waits_on) in WAITS_ON.iter().enumerate() {
            if waits_on.load(Relaxed) == address(word) {
                set_software_interrupt(hart, true);
            }
        }
    }
}

pub fn hart() -> usize {
    mhartid::read()
}

fn address(word: &WaitWord) -> usize {
    core::ptr::from_ref(word).addr()
}

fn set_software_interrupt(hart: usize, is_pending: bool) {
    // SAFETY: the CLINT has this register for each hart.
    unsafe { SOFTWARE_INTERRUPTS.add(hart).write_volatile(is_pending.into()) };
    fence();
}

fn set_alarm(hart: usize, deadline: Option<Duration>) {
    let nanos = deadline.and_then(|deadline| u64::try_from(deadline.as_nanos()).ok());
    let ticks = nanos.map_or(u64::MAX, |nanos| nanos.div_ceil(NANOS_PER_TICK));
    // SAFETY: the CLINT has this register for each hart, and with interrupts masked nothing traps.
    unsafe {
        ALARMS.add(hart).write_volatile([ticks as u32, (ticks >> 32) as u32]);
        mie::set_mtimer();
    }
}

/// Lets the other harts into `main`. Hart 0 calls this, when it has initialised memory.
pub fn start_other_harts() {
    fence();
    (1..HARTS).for_each(|hart| set_software_interrupt(hart, true));
}

/// Returns a reader of the nanoseconds since this call.
pub fn stopwatch() -> impl Fn() -> u32 {
    let start = time::read();
    move || time::read().wrapping_sub(start) as u32 * NANOS_PER_TICK as u32
}

// Runs on every hart before there is a stack, and returns whether to initialise memory.
core::arch::global_asm!(
    ".section .init.mp_hook, \"ax\"",
    ".global _mp_hook",
    "_mp_hook:",
    "    csrsi mie, {SOFTWARE}",
    "    seqz a0, a0",
    "    bnez a0, 2f",
    "1:  wfi",
    "    csrr t0, mip",
    "    andi t0, t0, {SOFTWARE}",
    "    beqz t0, 1b",
    "    fence",
    "2:  ret",
    SOFTWARE = const 1 << 3,
);
